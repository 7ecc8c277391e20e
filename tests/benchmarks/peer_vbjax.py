"""vbjax's delay integrator, make_sdde, in float64 with the exact drift.

It is always stochastic Heun, gathers the delayed input in both stages, and keeps the
history of every state. The cortex therefore evaluates a sigmoid on every edge.
"""

import contextlib
import sys
from collections.abc import Callable
from importlib.metadata import version

import peer_jax  # isort: skip  (sets the XLA flags, so it comes first)

import jax
import jax.numpy as jnp
import numpy as np
import workloads as wl
from jax import Array, lax
from peer_jax import Readout, State
from workloads import Case, Run, Workload

with contextlib.redirect_stdout(sys.stderr):
    import vbjax


def delayed(
    w: Workload, drift: Callable[..., State], send: Readout, observe: Readout, noisy: int
) -> Run:
    lanes = (len(w.gains),) if len(w.gains) > 1 else ()
    pad = (1,) * len(lanes)
    shape = (*w.initial.shape, *lanes)
    horizon, chunk = int(w.lags.max()), min(w.samples, 20)
    weights = w.weights.T.reshape(-1, w.nodes, *pad)
    lags, sources = w.lags.T.astype(np.int32), w.sources.T.astype(np.int32)

    def field(history: Array, y: Array, t: Array, gain: Array) -> Array:
        def past(lag: wl.Array, source: wl.Array) -> State:
            return tuple(
                history.at[t - lag, i, source].get(mode="promise_in_bounds") for i in range(len(y))
            )

        if w.sources.shape[1] == w.nodes:  # unrolling is faster only for the dense network
            c = sum(
                weight * send(past(*edge))
                for weight, *edge in zip(weights, lags, sources, strict=False)
            )
        else:
            c = (weights * send(past(lags, sources))).sum(0)
        return jnp.stack(drift(tuple(y), gain * c))

    _, loop = vbjax.make_sdde(w.dt, horizon, field, w.sigma)

    @jax.jit
    def simulate(history: Array, noise: Array) -> tuple[Array, Array]:
        future = jnp.zeros((len(noise), *shape)).at[:, noisy].set(noise)
        history, y = loop(lax.concatenate([history, future], 0), np.reshape(w.gains, lanes))
        return history[-horizon - 1 :], observe(y[w.stride - 1 :: w.stride].swapaxes(0, 1))

    def run() -> wl.Array:
        rng = np.random.Generator(np.random.SFC64(0))
        history = jnp.broadcast_to(w.initial.reshape(*shape[:2], *pad), (horizon + 1, *shape))
        out = []
        for _ in range(w.samples // chunk):
            history, part = simulate(history, rng.standard_normal((chunk * w.stride, *shape[1:])))
            out.append(np.asarray(part))
        return np.concatenate(out)

    return run


def connectome(w: Workload) -> Run:
    return delayed(w, peer_jax.fitzhugh_nagumo, lambda y: y[0], lambda y: y[0], 0)


def cortex(w: Workload) -> Run:
    def potential(y: State) -> Array:
        return y[1] - y[2]

    return delayed(w, peer_jax.jansen_rit, lambda y: peer_jax.rate(potential(y)), potential, 4)


CASES = {
    "connectome": Case(wl.connectome, connectome),
    "sweep": Case(wl.sweep, connectome, fraction=0.25),
    "cortex": Case(wl.cortex, cortex, fraction=0.1),
}

if __name__ == "__main__":
    wl.main("vbjax", version("vbjax"), CASES)
