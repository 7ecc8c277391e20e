"""Models with dense, undelayed links, beside JAX and beside the limits of the machine.

    python dense.py PEER_PYTHON [part of a name ...]

All take turns on one core, and the best time of each counts, in microseconds for a step of all
points. JAX runs with and without the XLA flags of ``peer_jax.py``. The limits are:

read    loading the whole matrix once in each stage, and nothing else. Passes run all forwards or
        to and fro, in one stream or several, whichever is fastest. Half of a symmetric matrix can
        take less.
peak    the products' multiplications and additions, at the rate that registers alone allow.

A case meets its aim if it is no slower than JAX, and either twice as fast or within 20% of the
larger limit. The limits leave out the units' own equations. ``units`` is the time of the same
model with no matrix.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from dense_cases import CASES, SAMPLES

import nested
from nested import Link, compose, unit
from nested.engine.codegen.routines import c_function, routine
from nested.engine.codegen.tiles import tallest_tiles
from nested.engine.kernels.memory import address_of, aligned_zeros

ROUNDS = 7
SUMS = max(width * height for width, height in tallest_tiles().items())  # that fit the registers
HOPELESS = 5  # flags that make JAX this many times slower are not timed again
STAGES = {"euler": 1, "heun": 2, "rk4": 4}

# The equations, and the variable that feeds each input.
MODELS = {
    "wong_wang": (
        """
        excess = 270*(0.2609*(0.9*x + c) + 0.3) - 108
        dx/dt = -x/100 + (1 - x)*0.000641*excess/(1 - exp(-0.154*excess))
        """,
        {"c": "x"},
    ),
    "wilson_cowan": (
        """
        dx/dt = (-x + (1 - x)*sigmoid(1.5*(16*x - 12*y + c - 3)))/2.5
        dy/dt = (-y + (1 - y)*sigmoid(1.5*(15*x - 3*y - 3)))/3.75
        """,
        {"c": "x"},
    ),
    "hopf": (
        """
        growth = 0.1 - x*x - y*y - G*strength
        dx/dt = growth*x - omega*y + cx
        dy/dt = growth*y + omega*x + cy
        """,
        {"cx": "x", "cy": "y"},
    ),
    "kuramoto": (
        "sine = sin(x)\ncosine = cos(x)\ndx/dt = omega + s*cosine - c*sine",
        {"s": "sine", "c": "cosine"},
    ),
    "rates": ("r = tanh(x)\ndx/dt = omega - x + c", {"c": "r"}),
    "field": ("r = sigmoid(4*(x - 0.5))\ndx/dt = omega - x + c", {"c": "r"}),
}

# Each pass takes blocks of 4 kB, and ``turn`` says whether the next goes the other way. The
# lines that are loaded together lie ``apart``: side by side, or in streams of their own.
READ = """
@njit
def read(matrix: Memory, size: int, passes: int, turn: int, streams: int) -> int:
    totals = load_rows(rows(matrix, 8, 8), LINES)
    end, apart, stride = size, 8, 8 * LINES
    if streams:
        end = apart = size // stride * 8 + 8
        stride = 8
    for count in range(passes):
        for block in range(0, end, 512):
            start = (end - 1) // 512 * 512 - block if count & turn else block
            at, stop = start, min(start + 512, end)
            while at < stop:
                totals = fma(load_rows(rows(matrix + at, apart, 8), LINES), 2.0, totals)
                at += stride
    store_rows(rows(matrix + size, 8, 8), totals)
    return 0
""".replace("LINES", "8" if SUMS >= 8 else "4")
PEAK = f"""
@njit
def peak(memory: Memory, count: int) -> int:
    totals, factor = load_rows(rows(memory, 8, 8), {SUMS}), load(memory, 256, 8)
    while count > 0:
        totals = fma(factor, factor, totals)
        count -= {8 * SUMS}
    store_rows(rows(memory, 8, 8), totals)
    return 0
"""


def ours(case, linked=True):
    text, feeds = MODELS[case.model]
    weights, gains = case.weights(), case.gains()
    values = {"omega": case.spread(), "strength": weights.sum(axis=1), "G": gains[0]}
    values = {name: value for name, value in values.items() if name in text}
    node = unit(text, params=dict.fromkeys(values, 0), inputs=list(feeds))
    nodes = node.repeat(case.nodes).set(values | {"x": case.spread()})
    links = [Link(f"n.{a}", f"n.{b}", weights, name="w", gain=gains[0]) for b, a in feeds.items()]
    links = links if linked else [Link("n.x", f"n.{b}", name="w", pairwise=True) for b in feeds]
    model, duration = compose({"n": nodes}, links), case.steps * case.dt
    options = {"dt": case.dt, "method": case.method, "record": "n.x", "every": duration / SAMPLES}
    if case.points == 1:
        return lambda: nested.simulate(model, duration, **options, progress=False)["n.x"][-1]
    points = [dict.fromkeys(["w.gain", *["n.G"] * ("G" in values)], gain) for gain in gains]
    return lambda: nested.sweep(model, points, duration, **options, progress=False)["n.x"][:, -1]


def limits(case):
    """Four ways of reading, and the arithmetic."""
    size, passes = case.nodes**2, case.steps * STAGES[case.method]
    memory = aligned_zeros(size + 512, np.float64)
    memory[:] = np.random.default_rng(0).random(len(memory))
    read = c_function(routine(READ, "float64"), "iiiii")
    peak = c_function(routine(PEAK, "float64"), "ii")
    products = passes * case.points * len(MODELS[case.model][1])
    return (
        *(lambda way=way: read(address_of(memory), size, passes, *way) for way in np.ndindex(2, 2)),
        lambda: peak(address_of(memory), size * products),
    )


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def ask(peer, name):
    print(name, file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def compare(name, peers):
    case = CASES[name]
    turns = [partial(timed, work) for work in (ours(case), ours(case, linked=False), *limits(case))]
    turns += [partial(ask, peer, name) for peer in peers]
    results = [np.array(turn()[1]) for turn in turns]
    error = max(np.abs(results[0] - theirs).max() / np.abs(theirs).max() for theirs in results[7:])
    assert error < 1e-9, f"{name}: the results differ by {error:.0e}"
    best = np.array([turn()[0] for turn in turns])
    for _ in range(ROUNDS):
        for at in np.flatnonzero(best < HOPELESS * max(best[0], min(best[7:]))):
            best[at] = min(best[at], turns[at]()[0])
    best *= 1e6 / case.steps
    mine, read, peak, jax = best[0], min(best[2:6]), best[6], min(best[7:])
    speed, excess = jax / mine, mine / max(read, peak)
    met = speed >= 2 or (speed >= 1 and excess <= 1.2)
    times = "".join(f"{one:9.2f}" for one in (mine, *best[7:], read, peak, best[1]))
    print(f"{name:38}{times}{speed:8.2f}{excess:9.2f}{error:8.0e}  {'met' if met else 'MISSED'}")


def main(python, wanted):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    peers = [
        subprocess.Popen(
            [python, Path(__file__).with_name("peer_jax_dense.py"), flags],
            env={name: value for name, value in os.environ.items() if name != "XLA_FLAGS"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for flags in ("plain", "tuned")
    ]
    print(f"{'':38}   nested      JAX  + flags     read     peak    units  faster  / limit  differ")
    for name in CASES:
        if not wanted or any(part in name for part in wanted):
            compare(name, peers)
    for peer in peers:
        peer.communicate()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
