"""Costs that need no peer: latency, size and short delays.

python scaling.py [connectivity.zip ...]
"""

import multiprocessing
import resource
import sys
import time
import timeit

import numpy as np
import ours
import scipy.sparse

import nested
import scales


def fastest(work, repeat=5):
    work()
    return min(timeit.repeat(work, number=1, repeat=repeat))


def after_set():
    model, gains = scales.hierarchy(2), iter(np.linspace(1, 2, 1000))

    def run():
        return nested.simulate(model.set({"forward.gain": next(gains)}), 100)["cols.sp.v"]

    print(f"set, then 1,000 steps of two columns: {1e3 * fastest(run, 200):.2f} ms")


def large(states):
    """Two-state cells with ten afferents each, half of them delayed."""
    cells, rng = states // 2, np.random.default_rng(0)
    sources = rng.integers(0, cells // 10, (cells, 10)) + np.arange(10) * (cells // 10)
    pattern = sources.ravel(), np.arange(0, 10 * cells + 1, 10)
    weights, delays = (
        scipy.sparse.csr_array((values, *pattern), (cells, cells))
        for values in (
            rng.random(10 * cells),
            rng.uniform(0, 4, 10 * cells) * rng.integers(0, 2, 10 * cells),
        )
    )
    marks = [time.perf_counter()]
    model = nested.compose(
        {"n": scales.neuron(noise=0.1).repeat(cells)},
        [nested.Link("n.rate", "n.I", weights, delays)],
    )
    marks.append(time.perf_counter())
    verdict = nested.check(model).verdict
    marks.append(time.perf_counter())
    nested.simulate(model, 1)["n.v"]
    marks.append(time.perf_counter())
    build, check, run = np.diff(marks)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{states:,} states, {10 * cells:,} edges: build {build:.2f} s, check {check:.2f} s "
        f"({verdict}), ten steps {run:.2f} s, peak {peak:.2f} GiB"
    )


def short_delays(file):
    """The same network with its real delays, and with 4 ms added to each."""
    real = nested.read_connectome(file)
    weights = real.weights / real.weights.sum(axis=1).max()
    node = nested.unit(
        ours.FITZHUGH_NAGUMO, params=ours.FHN, inputs=["c"], noise={"v": 0.05}, dt=0.1
    )

    def cost(model):
        return fastest(lambda: nested.simulate(model, 1000, every=1000, threads=1))

    def cells(extra):
        link = nested.Link("n.v", "n.c", weights, real.lengths / 4 + extra)
        return nested.compose({"n": node.repeat(len(weights))}, [link])

    def columns(extra):
        return scales.network(
            nested.Connectome(real.labels, real.weights, real.lengths + 4 * extra)
        )

    for build in (cells, columns):
        short, long = cost(build(0)), cost(build(4))
        print(
            f"{len(weights)} {build.__name__}: real delays {short:.3f} s, long {long:.3f} s, "
            f"{short / long:.2f} times"
        )


if __name__ == "__main__":
    after_set()
    for states in (100_000, 1_000_000):
        process = multiprocessing.get_context("spawn").Process(target=large, args=[states])
        process.start()
        process.join()
    for file in sys.argv[1:]:
        short_delays(file)
