"""The cases of ``dense.py`` in JAX, with jit, scan and vmap.

For each name that arrives, it runs that case once and answers with the time and the last sample.
Of the ways to write a product, it takes the fastest. With the argument ``tuned`` it uses the XLA
flags of ``peer_jax.py``.
"""

import json
import sys
import time
import timeit
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from dense_cases import CASES, SAMPLES
from jax import lax

jax.config.update("jax_enable_x64", True)
if "tuned" in sys.argv:
    import peer_jax  # noqa: F401


def wong_wang(y, couple, omega, strength):
    (s,) = y
    excess = 270 * (0.2609 * (0.9 * s + couple(s)[0]) + 0.3) - 108
    return (-s / 100 + (1 - s) * 0.000641 * excess / (1 - jnp.exp(-0.154 * excess)),)


def wilson_cowan(y, couple, omega, strength):
    e, i = y
    return (
        (-e + (1 - e) * jax.nn.sigmoid(1.5 * (16 * e - 12 * i + couple(e)[0] - 3))) / 2.5,
        (-i + (1 - i) * jax.nn.sigmoid(1.5 * (15 * e - 3 * i - 3))) / 3.75,
    )


def hopf(z, couple, omega, strength):
    (x, y), (cx, cy) = z, couple(*z)
    growth = 0.1 - x * x - y * y - strength
    return growth * x - omega * y + cx, growth * y + omega * x + cy


def kuramoto(y, couple, omega, strength):
    sine, cosine = jnp.sin(y[0]), jnp.cos(y[0])
    s, c = couple(sine, cosine)
    return (omega + s * cosine - c * sine,)


def rates(y, couple, omega, strength):
    return (omega - y[0] + couple(jnp.tanh(y[0]))[0],)


def field(y, couple, omega, strength):
    return (omega - y[0] + couple(jax.nn.sigmoid(4 * (y[0] - 0.5)))[0],)


def move(y, slope, dt):
    return tuple(x + dt * d for x, d in zip(y, slope, strict=True))


def euler(f, y, dt):
    return move(y, f(y), dt)


def heun(f, y, dt):
    first = f(y)
    return move(move(y, first, dt / 2), f(move(y, first, dt)), dt / 2)


def rk4(f, y, dt):
    k1 = f(y)
    k2 = f(move(y, k1, dt / 2))
    k3 = f(move(y, k2, dt / 2))
    k4 = f(move(y, k3, dt))
    return move(y, [a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)], dt / 6)


def prepare(case, transposed, stacked):
    weights, spread = case.weights(), jnp.asarray(case.spread())
    strength = jnp.asarray(weights.sum(axis=1))
    slopes, scheme = globals()[case.model], globals()[case.method]
    initial = (spread, jnp.zeros_like(spread))[: 1 + (slopes in (hopf, wilson_cowan))]

    def simulate(matrix, gain):
        def couple(*sent):
            if stacked:
                sums = jnp.stack(sent) @ matrix if transposed else (matrix @ jnp.stack(sent, 1)).T
                return gain * sums
            return [gain * (x @ matrix if transposed else matrix @ x) for x in sent]

        f = partial(slopes, couple=couple, omega=spread, strength=gain * strength)

        def sample(y, _):
            y = lax.fori_loop(0, case.steps // SAMPLES, lambda _, x: scheme(f, x, case.dt), y)
            return y, y[0]

        return lax.scan(sample, initial, length=SAMPLES)[1]

    swept = case.points > 1
    run = jax.jit(jax.vmap(simulate, (None, 0)) if swept else simulate)
    matrix = jnp.asarray(weights.T.copy() if transposed else weights)
    gains = jnp.asarray(case.gains() if swept else case.gains()[0])
    return lambda: np.asarray(run(matrix, gains))[..., -1, :]


def fastest_form(case):
    stackings = (False, True) if case.model in ("hopf", "kuramoto") else (False,)
    forms = [prepare(case, *form) for form in product((False, True), stackings)]
    return min(forms, key=lambda run: min(timeit.repeat(run, number=1, repeat=2)))


if __name__ == "__main__":
    ready = {}
    for name in map(str.strip, sys.stdin):
        if name not in ready:
            ready = {name: fastest_form(CASES[name])}
        began = time.perf_counter()
        last = ready[name]()
        print(json.dumps([time.perf_counter() - began, last.tolist()]), flush=True)
