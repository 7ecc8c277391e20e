"""Kuramoto oscillators coupled with ``through=``, against the same written out by hand.

python through.py
"""

import timeit
from functools import partial

import numpy as np

import nested

DT, REPEATS, EDGE_STEPS = 0.1, 7, 4e7
PHASE = nested.unit("dtheta/dt = omega + I", params={"omega": 1}, inputs=["I"])
BY_HAND = nested.unit(
    "dtheta/dt = omega + c*S - s*C; s = sin(theta); c = cos(theta)",
    params={"omega": 1},
    inputs=["S", "C"],
)


def models(count, weight, delay):
    start = {"theta": np.random.default_rng(0).uniform(0, 6, count)}
    link = partial(nested.Link, weight=weight, delay=delay, name="coupling")
    return (
        nested.compose(
            {"n": PHASE.repeat(count).set(start)},
            link("n.theta", "n.I", through="w*sin(pre - post.theta)"),
        ),
        nested.compose(
            {"n": BY_HAND.repeat(count).set(start)}, [link("n.s", "n.S"), link("n.c", "n.C")]
        ),
    )


def couplings(count):
    rng = np.random.default_rng(1)
    sparse = 0.01 * nested.connect.in_degree(count, count, 10, seed=0)
    delays = sparse.copy()
    delays.data = rng.uniform(1, 10, sparse.nnz)
    yield "dense", rng.random((count, count)) / count, 0.0, count * count / 8
    yield "sparse", sparse, 0.0, 3 * sparse.nnz
    yield "delayed", sparse, delays, 3 * sparse.nnz


def microseconds(pair, steps, method):
    """For a step of each. They take turns, so that a busy machine slows both alike."""
    runs = [
        partial(nested.simulate, model, steps * DT, dt=DT, method=method, every=steps * DT)
        for model in pair
    ]
    np.testing.assert_allclose(*(run()["n.theta"] for run in runs), rtol=1e-6)
    times = [[timeit.timeit(run, number=1) for run in runs] for _ in range(REPEATS)]
    return 1e6 * np.min(times, axis=0) / steps


if __name__ == "__main__":
    print("nodes  links    method   through  by hand  ratio   (microseconds a step)")
    for count in (100, 500, 2000):
        for name, weight, delay, work in couplings(count):
            for method in ("heun", None):
                steps = int(EDGE_STEPS / work)
                ours, theirs = microseconds(models(count, weight, delay), steps, method)
                row = f"{count:5}  {name:8} {method or 'default':7} {ours:8.2f} {theirs:8.2f}"
                print(f"{row} {ours / theirs:6.2f}")
