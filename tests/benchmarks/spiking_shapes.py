"""Spiking networks of other shapes than the workloads, on one core.

    python tests/benchmarks/spiking_shapes.py [NAME ...]

Each is timed from its built model: a first run, which also plans it, and the best of two more.
"""

import sys
import time

import numpy as np

import nested
from nested import Link, connect


def cell(**options):
    return nested.unit(
        "dv/dt = (bias - v + s)/20; ds/dt = -s/5",
        params={"bias": 22},
        spike="v >= 20",
        reset="v = 10",
        refractory=2,
        dt=0.1,
        **options,
    )


def network(count, degree=100, bias=22.0, weight=-0.05, longest=None, seed=0):
    rng = np.random.default_rng(seed)
    values = {"v": rng.uniform(0, min(20, bias), count), "bias": rng.normal(bias, 0.3, count)}
    weights, delays = weight * connect.in_degree(count, count, min(degree, count), seed=seed), 1.5
    if longest:
        delays = weights.copy()
        delays.data = rng.uniform(0.1, longest, weights.nnz)
    link = Link("cells.spike", "cells.s", weights, delays)
    parts = {"cells": cell().repeat(count).set(values)}
    return nested.compose(parts, link, outputs={"rate": "cells.spike"} if count == 50 else None)


def populations(count):
    """Each of 50 cells, with its own wiring, its rate as an output, and links to three others."""
    parts = {f"p{at}": network(50, 20, seed=at) for at in range(count)}
    links = [
        Link(
            f"p{at}.cells.spike",
            f"p{(at + step) % count}.cells.s",
            0.1 * connect.random(50, 50, 0.1, seed=at),
            step % 20 + 1,
        )
        for at in range(count)
        for step in (1, 7, 31)
    ]
    return nested.compose(parts, links)


CASES = {
    "100 cells": (lambda: network(100), 10_000),
    "20,000 cells": (lambda: network(20_000), 1000),
    "200,000 cells": (lambda: network(200_000), 1000),
    "nearly silent": (lambda: network(20_000, bias=19.2), 1000),
    "bursting": (lambda: network(20_000, weight=0.5), 1000),
    "delays to 100 ms": (lambda: network(20_000, longest=100), 1000),
    "400 populations": (lambda: populations(400), 1000),
}


def timed(model, duration, **options):
    start = time.perf_counter()
    record = "*.cells.spike" if "p0" in model.parts else "cells.spike"
    run = nested.simulate(model, duration, record=record, threads=1, **options)
    return time.perf_counter() - start, run


def main():
    print("| Network | Rate, Hz | Build | First run | Exponential | Default |\n|" + "---|" * 6)
    for name in sys.argv[1:] or CASES:
        (make, duration), start = CASES[name], time.perf_counter()
        model, built = make(), time.perf_counter() - start
        first, run = timed(model, duration, method="exponential")
        exact = min(timed(model, duration, method="exponential")[0] for _ in range(2))
        default = min(timed(model, duration)[0] for _ in range(2))
        figures = 1000 * run.rates().mean(), built, first, exact, default
        print(f"| {name} | " + " | ".join(f"{x:.3g}" for x in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
