"""Everyday models, beside the plain Numba loop that a user would write for each.

    python untuned.py [case ...]

Both sides take Euler steps on one core, and their last samples must agree.
"""

import sys
from functools import partial

import numpy as np
import scipy.sparse
from numba import njit
from scaling import fastest

import nested
from nested import Link, compose, unit

DT = 0.01
RNG = np.random.default_rng(1)


def sparse(n, degree=10):
    sources = RNG.integers(0, n, n * degree)
    matrix = scipy.sparse.csr_array(
        (RNG.random(n * degree) / degree, sources, np.arange(n + 1) * degree), (n, n)
    )
    matrix.sum_duplicates()
    return matrix


def ours(model, steps, path, every=100, **options):
    dt = 1 if model.discrete else DT
    settings = {"dt": dt, "method": "euler", "record": [path], "every": every * dt, "threads": 1}
    return lambda: nested.simulate(model, steps * dt, **settings | options)[path]


@njit
def product(starts, sources, weights, x, out):
    for i in range(len(out)):
        total = 0.0
        for edge in range(starts[i], starts[i + 1]):
            total += weights[edge] * x[sources[edge]]
        out[i] = total


def wilson_cowan(n, steps):
    @njit
    def loop(starts, sources, weights, steps):
        e, i, c, out = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            product(starts, sources, weights, e, c)
            for k in range(n):
                de = -e[k] + (1 - e[k]) / (1 + np.exp(-1.5 * (16 * e[k] - 12 * i[k] + c[k] - 2)))
                di = -i[k] + (1 - i[k]) / (1 + np.exp(-1.5 * (15 * e[k] - 3 * i[k] - 3)))
                e[k] += DT * de / 2.5
                i[k] += DT * di / 3.75
            if step % 100 == 0:
                out[step // 100] = e
        return out

    mass = unit(
        "dr/dt = (-r + (1 - r)*sigmoid(1.5*(I - theta)))/tau",
        params={"tau": 2.5, "theta": 2},
        inputs=["I"],
    )
    w, local = sparse(n), {("E", "E"): 16, ("I", "E"): -12, ("E", "I"): 15, ("I", "I"): -3}
    links = [Link(f"{a}.r", f"{b}.I", weight, pairwise=True) for (a, b), weight in local.items()]
    parts = {"E": mass.repeat(n), "I": mass.set({"tau": 3.75, "theta": 3}).repeat(n)}
    model = compose(parts, [*links, Link("E.r", "E.I", w)])
    return ours(model, steps, "E.r"), partial(loop, w.indptr, w.indices, w.data, steps)


def kuramoto(n, steps):
    @njit
    def loop(starts, sources, weights, omega, steps):
        theta, s, c, out = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            sine, cosine = np.sin(theta), np.cos(theta)
            product(starts, sources, weights, sine, s)
            product(starts, sources, weights, cosine, c)
            for k in range(n):
                theta[k] += DT * (omega[k] + s[k] * cosine[k] - c[k] * sine[k])
            if step % 100 == 0:
                out[step // 100] = theta
        return out

    text = "dtheta/dt = omega + S*c - C*s\ns = sin(theta)\nc = cos(theta)"
    w, omega = sparse(n), RNG.uniform(1, 1.2, n)
    nodes = unit(text, params={"omega": 1}, inputs=["S", "C"]).repeat(n).set({"omega": omega})
    model = compose({"n": nodes}, [Link("n.s", "n.S", w), Link("n.c", "n.C", w)])
    return ours(model, steps, "n.theta"), partial(loop, w.indptr, w.indices, w.data, omega, steps)


def gap_junctions(n, steps):
    """A ring of FitzHugh-Nagumo cells."""

    @njit
    def loop(starts, sources, weights, bias, steps):
        v, w, c, out = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            product(starts, sources, weights, v, c)
            for k in range(n):
                dv = v[k] - v[k] ** 3 / 3 - w[k] + bias[k] + c[k] - v[k]
                w[k] += DT * (v[k] + 0.7 - 0.8 * w[k]) / 12.5
                v[k] += DT * dv
            if step % 100 == 0:
                out[step // 100] = v
        return out

    text = "dv/dt = v - v**3/3 - w + bias + neighbours - v\ndw/dt = (v + 0.7 - 0.8*w)/12.5"
    bias = RNG.uniform(0.4, 0.6, n)
    w = scipy.sparse.diags_array([0.5] * 4, offsets=[1 - n, -1, 1, n - 1], shape=(n, n)).tocsr()
    cells = unit(text, params={"bias": 0}, inputs=["neighbours"]).repeat(n).set({"bias": bias})
    model = compose({"n": cells}, [Link("n.v", "n.neighbours", w)])
    return ours(model, steps, "n.v"), partial(loop, w.indptr, w.indices, w.data, bias, steps)


def dense(n, steps):
    """The loop leaves the product to BLAS."""

    @njit
    def loop(w, steps):
        x, out = np.ones(n), np.ones((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            x += DT * (w @ np.tanh(x) - x)
            if step % 100 == 0:
                out[step // 100] = x
        return out

    w = RNG.normal(size=(n, n)) * (1 - np.eye(n)) / np.sqrt(n)
    rates = unit("dx/dt = I - x\nr = tanh(x)", inputs=["I"], init={"x": 1}).repeat(n)
    return ours(compose({"n": rates}, [Link("n.r", "n.I", w)]), steps, "n.x"), partial(
        loop, w, steps
    )


def thirty_kinds(n, steps):
    """Each kind has different numbers in its equations."""

    @njit
    def loop(starts, sources, weights, steps):
        x, c, out = np.ones(n), np.zeros(n), np.ones((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            product(starts, sources, weights, x, c)
            for kind in range(30):
                for k in range(kind * (n // 30), (kind + 1) * (n // 30)):
                    x[k] += DT * (np.tanh(c[k] + kind / 30) - x[k] * (1 + kind / 10))
            if step % 100 == 0:
                out[step // 100] = x
        return out

    parts = {
        f"k{k}": unit(
            f"dx/dt = tanh(I + {k / 30}) - x*{1 + k / 10}", inputs=["I"], init={"x": 1}
        ).repeat(n // 30)
        for k in range(30)
    }
    w = sparse(n)
    return ours(compose(parts, [Link("*.x", "*.I", w)]), steps, "*.x"), partial(
        loop, w.indptr, w.indices, w.data, steps
    )


def three_units(n, steps):
    @njit
    def loop(steps):
        a, b, c, out = 1.0, 0.0, 0.0, np.ones(steps // 100 + 1)
        for step in range(1, steps + 1):
            da, db, dc = -np.tanh(c) - a + 1, np.tanh(a) - b + 1, np.tanh(b) - c + 1
            a, b, c = a + DT * da, b + DT * db, c + DT * dc
            if step % 100 == 0:
                out[step // 100] = a
        return out

    cell = unit("dx/dt = I - x + 1\nr = tanh(x)", inputs=["I"])
    links = [Link("a.r", "b.I"), Link("b.r", "c.I"), Link("c.r", "a.I", -1)]
    model = compose(dict.fromkeys("abc", cell), links).set({"a.x": 1})
    return ours(model, steps, "a.x"), partial(loop, steps)


def linear_triple(n, steps):
    """Three units with almost no arithmetic, as copies joined by a matrix."""

    @njit
    def loop(w, steps):
        x, c, out = np.ones(n), np.zeros(n), np.ones((steps // 100 + 1, n))
        for step in range(1, steps + 1):
            for i in range(n):
                c[i] = 1 - x[i]
                for j in range(n):
                    c[i] += w[i, j] * x[j]
            for i in range(n):
                x[i] += DT * c[i]
            if step % 100 == 0:
                out[step // 100] = x
        return out

    w, cells = (
        RNG.random((n, n)) / n,
        unit("dx/dt = I - x + 1", inputs=["I"], init={"x": 1}).repeat(n),
    )
    return ours(compose({"n": cells}, [Link("n.x", "n.I", w)]), steps, "n.x"), partial(
        loop, w, steps
    )


def discrete(n, steps):
    """Logistic maps in their periodic range."""

    @njit
    def loop(r, steps):
        x, out = np.full(n, 0.5), np.full((steps // 100 + 1, n), 0.5)
        for step in range(1, steps + 1):
            for k in range(n):
                x[k] = r[k] * x[k] * (1 - x[k])
            if step % 100 == 0:
                out[step // 100] = x
        return out

    r = RNG.uniform(3.1, 3.4, n)
    maps = unit("x[t] = r*x[t-1]*(1 - x[t-1])", params={"r": 3}, init={"x": 0.5}).repeat(n)
    return ours(maps.set({"r": r}), steps, "x"), partial(loop, r, steps)


def noisy_loop(n, steps):
    """A linear-Gaussian loop in discrete time. Its noise differs, so only its speed compares."""

    @njit
    def loop(rng, steps):
        out = np.zeros((steps + 1, 4))
        for t in range(1, steps + 1):
            eta = 0.95 * out[t - 1, 0] - 0.5 * out[t - 1, 3] + 0.5 * rng.standard_normal()
            s = eta + 0.5 * rng.standard_normal()
            mu = 0.9 * out[t - 1, 2] + 0.3 * s + 0.5 * rng.standard_normal()
            out[t, 0], out[t, 1], out[t, 2], out[t, 3] = (
                eta,
                s,
                mu,
                mu + 0.5 * rng.standard_normal(),
            )
        return out[:1]

    text = "eta[t] = 0.95*eta[t-1] - 0.5*a[t-1]\ns[t] = eta\nmu[t] = 0.9*mu[t-1] + 0.3*s\na[t] = mu"
    model = unit(text, noise=dict.fromkeys(["eta", "s", "mu", "a"], 0.5))
    return lambda: nested.simulate(model, steps).time[:1], partial(loop, RNG, steps)


def recorded_and_stimulated(n, steps, stimulated):
    @njit
    def loop(drive, steps):
        v, w, out = (
            np.zeros(n),
            np.zeros(n),
            np.empty((2 if keep_all else 1, steps // every + 1, n)),
        )
        for step in range(1, steps + 1):
            for k in range(n):
                dv = v[k] - v[k] ** 3 / 3 - w[k] + (drive[step - 1, k] if stimulated else 0.5)
                w[k] += DT * (v[k] + 0.7 - 0.8 * w[k]) / 12.5
                v[k] += DT * dv
                if keep_all:
                    out[0, step, k], out[1, step, k] = v[k], w[k]
            if not keep_all and step % every == 0:
                out[0, step // every] = v
        return out[0]

    keep_all, every = not stimulated, 100 if stimulated else 1
    drive = RNG.random((steps if stimulated else 1, n))
    text = f"dv/dt = v - v**3/3 - w + {'I' if stimulated else 0.5}\ndw/dt = (v + 0.7 - 0.8*w)/12.5"
    options = {"inputs": {"I": drive}} if stimulated else {"record": None}
    return ours(unit(text, inputs=["I"]).repeat(n), steps, "v", every, **options), partial(
        loop, drive, steps
    )


CASES = {
    "wilson_cowan": (wilson_cowan, [(12, 200_000), (5000, 1000)]),
    "kuramoto": (kuramoto, [(12, 200_000), (5000, 1000)]),
    "gap_junctions": (gap_junctions, [(12, 400_000), (5000, 4000)]),
    "dense": (dense, [(20, 200_000), (200, 10_000), (2000, 200)]),
    "thirty_kinds": (thirty_kinds, [(30, 100_000), (6000, 1000)]),
    "three_units": (three_units, [(3, 2_000_000)]),
    "linear_triple": (linear_triple, [(3, 5_000_000)]),
    "discrete": (discrete, [(1, 10_000_000), (5000, 20_000)]),
    "noisy_loop": (noisy_loop, [(1, 2_000_000)]),
    "all_recorded": (
        partial(recorded_and_stimulated, stimulated=False),
        [(1, 4_000_000), (1000, 10_000)],
    ),
    "array_stimuli": (
        partial(recorded_and_stimulated, stimulated=True),
        [(1, 4_000_000), (1000, 10_000)],
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        build, sizes = CASES[name]
        for n, steps in sizes:
            ours_run, theirs_run = build(n, steps)
            np.testing.assert_allclose(ours_run()[-1], theirs_run()[-1], rtol=1e-5, atol=1e-5)
            mine, plain = fastest(ours_run), fastest(theirs_run)
            print(
                f"{name}, {n}: nested {1e3 * mine:.1f} ms, Numba {1e3 * plain:.1f} ms, "
                f"{plain / mine:.2f} times"
            )
