"""Tests on data beside tigramite, partitions beside networkx and pgmpy, and other timings.

pip install tigramite pgmpy && python blankets.py
"""

import os
import time
from itertools import combinations

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import networkx as nx
import numpy as np
import scipy.sparse
from pgmpy.base import DAG
from scipy.signal import lfilter
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr

import nested


def timed(work, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def many_tests(samples, channels, given):
    """Every pair of channels, at each of four lags, given some others one step back."""
    rng = np.random.default_rng(0)
    series = lfilter([1], [1, -0.5], rng.normal(size=(samples, channels)), axis=0)
    tests = [
        ((x, lag), (y, 0), [(int(z), 1) for z in rng.permutation(channels) if z != x][:given])
        for x, y in combinations(range(channels), 2)
        for lag in range(4)
    ]
    named = [
        (f"c{x}[t-{lag}]", f"c{y}", [f"c{z}[t-1]" for z, _ in known])
        for (x, lag), (y, _), known in tests
    ]
    table = {f"c{at}": column for at, column in enumerate(series.T)}

    def peer():
        test = ParCorr(significance="analytic")
        test.set_dataframe(DataFrame(series))
        return [
            test.run_test([(x, -lag)], [y], [(z, -1) for z, _ in known], 3, "max_lag_or_tau_max")[0]
            for (x, lag), y, known in tests
        ]

    (theirs, values), (ours, found) = (
        timed(peer, 1),
        timed(lambda: nested.independences(table, named)),
    )
    print(
        f"{len(tests):,} tests given {given} on {samples:,} samples: {ours:.4f} s, tigramite "
        f"{theirs:.2f} s, {theirs / ours:.0f} times; correlations differ by "
        f"{np.abs(found.correlation - values).max():.0e}"
    )


def sparse_model(cells):
    rng, edges = np.random.default_rng(0), 10 * cells
    wiring = scipy.sparse.csr_array(
        (rng.random(edges), rng.integers(cells, size=(2, edges))), (cells, cells)
    )
    cell = nested.unit("dx/dt = I - x", inputs=["I"])
    return wiring, nested.compose({"c": cell.repeat(cells)}, [nested.Link("c.x", "c.I", wiring)])


def partitions(cells=100_000):
    wiring, model = sparse_model(cells)

    def peer():
        graph, inside = nx.DiGraph(), set(range(100))
        graph.add_nodes_from(range(cells))
        graph.add_edges_from(zip(*(ends.tolist() for ends in wiring.T.nonzero()), strict=True))
        active = nx.node_boundary(graph, inside)
        sensory = nx.node_boundary(graph.reverse(copy=False), inside | active)
        return active, sensory, set(graph) - inside - active - sensory

    (theirs, sets), (ours, roles) = timed(peer), timed(lambda: nested.partition(model, "c[:100]"))
    assert [{f"c[{at}].x" for at in own} for own in sets] == [
        roles.active,
        roles.sensory,
        roles.external,
    ]
    print(
        f"partition, {wiring.nnz:,} edges: {ours:.3f} s, networkx {theirs:.2f} s, "
        f"{theirs / ours:.0f} times"
    )


def agreement_with_pgmpy(graphs=200):
    for seed in range(graphs):
        edges = list(nx.gnp_random_graph(20, 0.15, seed=seed).edges)
        ours, theirs = nx.DiGraph(edges), DAG(edges)
        for node in ours:
            assert nested.partition(ours, node).blanket == set(theirs.get_markov_blanket(node))
    print(f"Pearl's blanket is pgmpy's for every node of {graphs} random acyclic graphs")


def growth(cells):
    _, model = sparse_model(cells)
    roles = nested.Partition(f"c[:{cells // 10}]", external=f"c[{cells // 2}:]")
    for name, work in {
        "grade": lambda: nested.grade(model, roles),
        "threshold_curve": lambda: nested.threshold_curve(model, "c[:10]"),
        "repair by moving": lambda: nested.repair(model, roles),
        "repair by cutting": lambda: nested.repair(model, roles, how="cut"),
        "separate": lambda: nested.separate(model, "c[0]", "c[1]"),
    }.items():
        print(f"{name}, {10 * cells:,} edges: {timed(work, 1)[0]:.2f} s")


if __name__ == "__main__":
    for job in ((500, 60, 3), (1200, 94, 3), (5000, 60, 3), (1200, 60, 0), (1200, 60, 10)):
        many_tests(*job)
    partitions()
    agreement_with_pgmpy()
    growth(10_000)
    growth(100_000)
