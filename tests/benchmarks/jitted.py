"""What compiling costs, and what a model costs when jitted code calls it or feeds it.

python jitted.py
"""

import math
import os
import tempfile
import timeit
from functools import partial

import numpy as np
from numba import njit
from scaling import fastest

import nested
import scales

STEPS = 2_000_000


def first_run(model):
    return timeit.timeit(partial(nested.simulate, model, 1, dt=0.1), number=1)


def compiling():
    first_run(nested.unit("dx/dt = -x*x*x + sin(x)"))  # So that the driver is not timed.
    for size in (20, 200, 2000):
        text = "\n".join(
            f"dx{k}/dt = -a*x{k} + tanh(x{(7 * k + 1) % size} - {0.1 + k / size}*x{(k + 3) % size})"
            for k in range(size)
        )
        print(f"{size} equations: {first_run(nested.unit(text, params={'a': 1})):.2f} s")
    units = {
        f"u{k}": nested.unit(
            f"dx/dt = -{1.001 + k / 1000}*x + tanh(I + {k / 7 + 0.1})", inputs=["I"]
        )
        for k in range(1000)
    }
    ring = [nested.Link(f"u{k}.x", f"u{(k + 1) % 1000}.I") for k in range(1000)]
    print(f"1,000 units with other numbers: {first_run(nested.compose(units, ring)):.2f} s")


def one_step(name, model, port, output):
    step, state = nested.step_function(model, inputs=[port], outputs=[output])

    @njit
    def loop(state):
        total = 0.0
        for _ in range(STEPS):
            total += step(state, np.array([0.5]))[0]
        return total

    print(f"a step of {name}: {1e9 * fastest(partial(loop, state)) / STEPS:.0f} ns")


def stimuli():
    cell = scales.neuron()

    def seconds(stimulus):
        run = partial(nested.simulate, cell, STEPS * cell.dt, every=100 * cell.dt, method="heun")
        return fastest(partial(run, inputs={"I": stimulus}))

    print(f"a steady stimulus: {seconds(0.5):.3f} s")
    for name, function in {
        "math.sin": lambda t: math.sin(t),
        "np.sin": lambda t: np.sin(t),
        "a pulse": lambda t: 30.0 * (20 <= t < 40),
    }.items():
        print(
            f"{name}: {seconds(function):.3f} s in Python, {seconds(njit(function)):.3f} s jitted"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NESTED_CACHE"] = empty
        compiling()
        one_step("a neuron", scales.neuron(), "I", "v")
        one_step("a pair", scales.neuron_pair(), "pre.I", "post.v")
        one_step("a noisy column", scales.column(noise=0.1), "stimulus", "sp.v")
        one_step("two columns", scales.hierarchy(2), "cols[0].stimulus", "cols[1].sp.v")
        stimuli()
