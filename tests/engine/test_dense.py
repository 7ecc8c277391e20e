"""Dense links, against NumPy's products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nested import Link, compose, simulate, sweep, unit
from nested.engine.plan import dense
from nested.simulation import stepper

NODE = unit(
    "dx/dt = a + b - k*x; dy/dt = c - y; r = tanh(x)", params={"k": 1}, inputs=[*"abc"], dt=0.1
)


def network(weights, other=None):
    """Two links have equal matrices, and two meet in one input."""
    nodes = NODE.repeat(len(weights)).set({"x": np.linspace(-1, 1, len(weights)), "y": 0.3})
    links = [
        Link("n.r", "n.a", weights, name="w"),
        Link("n.y", "n.c", weights.copy(), name="v", gain=-2),
    ]
    return compose({"n": nodes}, [*links, Link("n.y", "n.a", weights if other is None else other)])


def matrix(size, symmetric):
    weights = np.random.default_rng(size).normal(size=(size, size)) / size
    return weights + weights.T if symmetric else weights


@pytest.fixture(params=[False, True], ids=["panels", "triangle"])
def symmetric(request, monkeypatch):
    monkeypatch.setattr(dense, "SECOND_CACHE", 0)
    monkeypatch.setattr(dense, "THIRD_CACHE", 0)
    return request.param


@pytest.mark.parametrize("size", [33, 100, 263])
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-13), ("float32", 1e-5)])
def test_ports_are_the_products(size, symmetric, dtype, rtol):
    weights, other = matrix(size, symmetric), matrix(size, False)
    run = simulate(network(weights, other), 0.3, dtype=dtype, method="heun")
    assert_allclose(run["n.a"], run["n.r"] @ weights.T + run["n.y"] @ other.T, atol=rtol)
    assert_allclose(run["n.c"], -2 * run["n.y"] @ weights.T, atol=rtol)


@pytest.mark.parametrize("shape", [(9, 200), (200, 9), (41, 35)])
def test_a_rectangular_matrix_between_scattered_ends(shape):
    weights = np.random.default_rng(0).normal(size=shape)
    sources = NODE.repeat(2 * shape[1]).set({"x": np.linspace(-1, 1, 2 * shape[1])})
    parts = {"p": sources, "q": NODE.repeat(3 * shape[0])}
    run = simulate(compose(parts, [Link("p[::2].x", "q[1::3].a", weights)]), 0.2)
    assert_allclose(run["q[1::3].a"], run["p[::2].x"] @ weights.T, atol=1e-12)
    assert not run["q[::3].a"].any()


@pytest.mark.parametrize("points", [2, 3, 7, 20])
@pytest.mark.parametrize("method", [None, "euler"])
def test_a_point_of_a_sweep_is_its_own_run(points, method, symmetric):
    model, gains = network(matrix(70, symmetric)), np.geomspace(0.1, 100, points)
    found = sweep(model, {"w.gain": gains}, 1, method=method, threads=1)
    for at, gain in enumerate(gains):
        assert_array_equal(
            found[""][at], simulate(model.set({"w.gain": gain}), 1, method=method)[""]
        )


def test_a_point_that_diverges_reaches_no_other(symmetric):
    model = network(matrix(70, symmetric))
    with pytest.warns(UserWarning, match="1 of 3 runs failed"):
        found = sweep(model, {"n.k": [1, -1e200, 1]}, 1, method="euler", threads=1)
    assert_array_equal(found[""][[0, 2]], [simulate(model, 1, method="euler")[""]] * 2)


def test_threads_chunks_and_resuming_change_no_bit(symmetric, monkeypatch):
    model = network(matrix(263, symmetric))
    whole = simulate(model, 1, threads=1)[""]
    monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
    monkeypatch.setattr(stepper, "CHUNK_SECONDS", 0)
    assert_array_equal(simulate(model, 0.3).resume(0.7)[""], whole[3:])


def test_reading_half_of_a_symmetric_matrix_changes_no_bit(monkeypatch):
    whole = simulate(network(matrix(263, True)), 1)[""]
    monkeypatch.setattr(dense.Dense, "_suits_triangle", True)
    assert_array_equal(simulate(network(matrix(263, True)), 1)[""], whole)
