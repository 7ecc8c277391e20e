"""Hand-tuned JAX (jit + lax.scan), float64, exact equations.

Three choices matter. The sum over afferents is unrolled, so XLA fuses it with the gather.
Delayed input is gathered for several steps at once, which the shortest delay allows.
The XLA flags, in order: use 512-bit vectors, compile each loop as one kernel, keep sums
out of library calls, and avoid copying history buffers on every step. They are specific
to the pinned jaxlib, and are not applied if XLA_FLAGS is already set.
"""

import os
from collections.abc import Callable
from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np
import workloads as wl
from jax import Array, lax
from workloads import FHN, HH, JR, Case, Run, Workload

jax.config.update("jax_enable_x64", True)
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512"
    " --xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
    " --xla_cpu_experimental_ynn_fusion_type="
    " --xla_cpu_copy_insertion_use_region_analysis=true",
)

State = tuple[Array, ...]
Carry = tuple[State, Array, Array]
Readout = Callable[[State], Array]


def fitzhugh_nagumo(y: State, c: Array) -> State:
    v, w = y
    return v - v**3 / 3 - w + FHN["I"] + c, (v + FHN["a"] - FHN["b"] * w) / FHN["tau"]


def rate(v: Array) -> Array:
    return JR["vmax"] / (1 + jnp.exp(JR["r"] * (JR["v0"] - v)))


def jansen_rit(y: State, c: Array) -> State:
    a, b = JR["a"], JR["b"]
    excitation = JR["p"] + JR["C2"] * rate(JR["C1"] * y[0]) + c
    return (
        y[3], y[4], y[5],
        JR["A"] * a * rate(y[1] - y[2]) - 2 * a * y[3] - a * a * y[0],
        JR["A"] * a * excitation - 2 * a * y[4] - a * a * y[1],
        JR["B"] * b * JR["C4"] * rate(JR["C3"] * y[0]) - 2 * b * y[5] - b * b * y[2],
    )  # fmt: skip


def hodgkin_huxley(y: State, current: Array) -> State:
    v, m, h, n, *gate = y
    return (
        current
        + HH["gNa"] * m**3 * h * (HH["ENa"] - v)
        + HH["gK"] * n**4 * (HH["EK"] - v)
        + HH["gL"] * (HH["EL"] - v),
        0.1 * (v + 40) / (1 - jnp.exp(-(v + 40) / 10)) * (1 - m) - 4 * jnp.exp(-(v + 65) / 18) * m,
        0.07 * jnp.exp(-(v + 65) / 20) * (1 - h) - h / (1 + jnp.exp(-(v + 35) / 10)),
        0.01 * (v + 55) / (1 - jnp.exp(-(v + 55) / 10)) * (1 - n)
        - 0.125 * jnp.exp(-(v + 65) / 80) * n,
        *((1 - s) / (1 + jnp.exp(-v / 2)) - s / 10 for s in gate),
    )


def move(y: State, slope: State, dt: float) -> State:
    return tuple(x + dt * d for x, d in zip(y, slope, strict=True))


def kick(y: State, index: int, noise: Array) -> State:
    return (*y[:index], y[index] + noise, *y[index + 1 :])


def euler_fhn(y: State, c: Array, noise: Array, dt: float) -> State:
    return kick(move(y, fitzhugh_nagumo(y, c), dt), 0, noise)


def heun_jr(y: State, c: Array, noise: Array, dt: float) -> State:
    first, base = jansen_rit(y, c), kick(y, 4, noise)
    second = jansen_rit(move(base, first, dt), c)
    return move(move(base, first, dt / 2), second, dt / 2)


def delayed(w: Workload, advance: Callable[..., State], send: Readout, observe: Readout) -> Run:
    n = w.nodes
    block = max(k for k in range(1, w.lags.min() + 2) if w.stride % k == 0)
    horizon = (int(w.lags.max()) // block + 1) * block
    lanes = (len(w.gains),) if len(w.gains) > 1 else ()
    pad = (1,) * len(lanes)
    gain = np.reshape(w.gains, lanes)
    weights = w.weights.T.reshape(-1, n, 1, *pad)
    # ring[node, time] holds each value twice, a horizon apart, so reading needs no modulo.
    starts = (w.sources * 2 * horizon + horizon - 1 - w.lags).T[..., None].astype(np.int32)
    axes = lax.GatherDimensionNumbers(tuple(range(1, 2 + len(lanes))), (), (0,))
    chunk = min(w.samples, 1000 if n * len(w.gains) < 100 else 10)  # samples per call

    def step(y: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
        y = advance(y, gain * inputs[0], w.sigma * w.dt**0.5 * inputs[1], w.dt)
        return y, send(y)

    def steps(carry: Carry, noise: Array) -> tuple[Carry, None]:
        y, ring, at = carry
        flat = ring.reshape(-1, *lanes)
        c = sum(
            weight * lax.gather(flat, start + at, axes, (block, *lanes), mode="promise_in_bounds")
            for weight, start in zip(weights, starts, strict=True)
        )
        y, sent = lax.scan(step, y, (jnp.swapaxes(c, 0, 1), noise))
        for offset in (at, at + horizon):
            ring = lax.dynamic_update_slice_in_dim(ring, sent.swapaxes(0, 1), offset, 1)
        return (y, ring, (at + block) % horizon), None

    def sample(carry: Carry, noise: Array) -> tuple[Carry, Array]:
        carry, _ = lax.scan(steps, carry, noise)
        return carry, observe(carry[0])

    simulate = jax.jit(lambda carry, noise: lax.scan(sample, carry, noise), donate_argnums=0)

    def run() -> wl.Array:
        rng = np.random.Generator(np.random.SFC64(0))
        y = tuple(jnp.array(np.broadcast_to(x.reshape(n, *pad), (n, *lanes))) for x in w.initial)
        carry = y, jnp.broadcast_to(send(y)[:, None], (n, 2 * horizon, *lanes)), jnp.int32(0)
        out = []
        for _ in range(w.samples // chunk):
            noise = rng.standard_normal((chunk, w.stride // block, block, n, *lanes))
            carry, part = simulate(carry, noise)
            out.append(np.asarray(part))
        return np.concatenate(out)

    return run


def connectome(w: Workload) -> Run:
    return delayed(w, euler_fhn, lambda y: y[0], lambda y: y[0])


def cortex(w: Workload) -> Run:
    return delayed(w, heun_jr, lambda y: rate(y[1] - y[2]), lambda y: y[1] - y[2])


def recorded(w: Workload, step: Callable[[State], State], initial: State) -> Run:
    def sample(y: State, _: None) -> tuple[State, Array]:
        y = lax.fori_loop(0, w.stride, lambda _, x: step(x), y)
        return y, y[0]

    # The final state is returned too, or XLA would drop an unused gate.
    simulate = jax.jit(lambda y: lax.scan(sample, y, length=w.samples))
    return lambda: np.asarray(simulate(initial)[1]).reshape(w.samples, w.nodes)


def conductance(w: Workload, gate: Array) -> Array | int:
    return sum(
        weight * gate.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for weight, source in zip(w.weights.T, w.sources.T.astype(np.int32), strict=True)
    )


def sheet(w: Workload) -> Run:
    def step(y: State) -> State:
        g = conductance(w, y[4])
        return move(y, hodgkin_huxley(y, w.bias + g * (HH["Esyn"] - y[0])), w.dt)

    return recorded(w, step, tuple(w.initial))


def cell(w: Workload) -> Run:
    def step(y: State) -> State:
        k1 = hodgkin_huxley(y, w.bias[0])
        k2 = hodgkin_huxley(move(y, k1, w.dt / 2), w.bias[0])
        k3 = hodgkin_huxley(move(y, k2, w.dt / 2), w.bias[0])
        k4 = hodgkin_huxley(move(y, k3, w.dt), w.bias[0])
        return move(
            y,
            tuple(a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)),
            w.dt / 6,
        )

    return recorded(w, step, tuple(w.initial[:, 0]))


CASES = {
    "connectome": Case(wl.connectome, connectome),
    "sweep": Case(wl.sweep, connectome),
    "cortex": Case(wl.cortex, cortex),
    "sheet": Case(wl.sheet, sheet),
    "sheet_uncoupled": Case(wl.sheet_uncoupled, sheet),
    "cell": Case(wl.cell, cell),
}

if __name__ == "__main__":
    wl.main("jax", version("jax"), CASES)
