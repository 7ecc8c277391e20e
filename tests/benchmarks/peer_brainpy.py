"""BrainPy's integrators and loops (JAX underneath), float64, exact equations.

The drift and the sum over afferents are those of peer_jax. The integrands carry no type
hints because bp.odeint pastes their signatures into generated code.
"""

from collections.abc import Callable
from importlib.metadata import version

import peer_jax  # isort: skip  (sets the XLA flags, so it comes first)

import brainpy as bp
import brainpy.math as bm
import jax.numpy as jnp
import numpy as np
import workloads as wl
from jax import Array
from peer_jax import State
from workloads import HH, Case, Run, Workload

bm.enable_x64()


def recorded(w: Workload, initial: wl.Array, step: Callable[..., State]) -> Run:
    state = [bm.Variable(jnp.asarray(x)) for x in initial]

    def advance(_: Array) -> None:
        for variable, value in zip(state, step(*(x.value for x in state)), strict=False):
            variable.value = value

    def sample(_: Array) -> Array:
        bm.for_loop(advance, jnp.arange(w.stride))
        return state[0].value

    simulate = bm.jit(lambda: bm.for_loop(sample, jnp.arange(w.samples)))

    def run() -> wl.Array:
        for variable, value in zip(state, initial, strict=False):
            variable.value = jnp.asarray(value)
        return np.asarray(simulate()).reshape(w.samples, w.nodes)

    return run


def sheet(w: Workload) -> Run:
    @bp.odeint(method="euler", dt=w.dt)
    def integral(v, m, h, n, s, t, g):  # type: ignore[no-untyped-def]
        return peer_jax.hodgkin_huxley((v, m, h, n, s), w.bias + g * (HH["Esyn"] - v))

    def step(*y: Array) -> State:
        return integral(*y, 0.0, peer_jax.conductance(w, y[4]))

    return recorded(w, w.initial, step)


def cell(w: Workload) -> Run:
    @bp.odeint(method="rk4", dt=w.dt)
    def integral(v, m, h, n, t):  # type: ignore[no-untyped-def]
        return peer_jax.hodgkin_huxley((v, m, h, n), w.bias[0])

    return recorded(w, w.initial[:, 0], lambda *y: integral(*y, 0.0))


CASES = {
    "sheet": Case(wl.sheet, sheet),
    "sheet_uncoupled": Case(wl.sheet_uncoupled, sheet),
    "cell": Case(wl.cell, cell),
}

if __name__ == "__main__":
    wl.main("brainpy", version("brainpy"), CASES)
