"""Faults that users of other simulators have met."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import Link, compose, simulate, unit

RELAY = unit("y = u", inputs=["u", "I"])
LEAK = unit("dx/dt = -x/tau + I", params={"tau": 1}, inputs=["I"], dt=0.01)
W, D = np.array([[0, 0.5], [2, 0]]), np.array([[0, 7], [3, 0]])


def wrapped(particle, depth):
    for _ in range(depth):
        particle = compose({"p": particle})
    return particle


@pytest.mark.parametrize(
    "links",
    [
        [Link("n.y", "n.I", W, D)],
        [Link("n.y", "n.I", np.asfortranarray(W), D.T.copy().T)],
        [Link("n.y", "n.I", scipy.sparse.csc_matrix(W), scipy.sparse.coo_array(D))],
        [Link(["n[B].y", "n[A].y"], "n.I", W[:, ::-1], D[:, ::-1])],
        [Link("n[A].y", "n[B].I", 2, 3), Link("n[B].y", "n[A].I", 0.5, 7)],
    ],
)
def test_weights_and_delays_run_the_same_way(links):
    model = compose({"n": RELAY.repeat(["A", "B"])}, links)
    for sender, receiver, weight, delay in (("A", "B", 2, 3), ("B", "A", 0.5, 7)):
        run = simulate(model, 12, dt=0.5, inputs={f"n[{sender}].u": lambda t: t >= 1})
        assert_array_equal(run[f"n[{receiver}].I"], weight * (run.time >= 1 + delay))


@pytest.mark.parametrize("depth", [0, 3])
@pytest.mark.parametrize("method", ["euler", "heun", "rk4"])
@pytest.mark.parametrize("dt", [0.1, 0.05])
def test_a_delay_is_as_long_as_requested(depth, method, dt):
    lags, inner = np.array([0, 1, 2, 7, 8, 20, 31, 32, 200]), "p." * depth
    parts = {"a": wrapped(RELAY, depth), "b": wrapped(RELAY.repeat(len(lags)), depth)}
    model = compose(parts, [Link(f"a.{inner}y", f"b.{inner}I", delay=lags * 0.1)])
    pulse = np.arange(round(40 / dt)) == round(0.5 / dt)
    received = simulate(model, 40, dt=dt, method=method, inputs={f"a.{inner}u": pulse})[
        f"b.{inner}I"
    ]
    assert_array_equal(
        received, np.arange(len(received))[:, None] == np.rint((5 + lags) * 0.1 / dt)
    )


def test_the_time_axis_is_as_long_as_the_data():
    run = simulate(LEAK, 0.07, every=0.01)
    assert run.time.shape == run["x"].shape == (8,)
    assert run.time[-1] == pytest.approx(0.07)


def test_chunking_leaves_a_noisy_run_alone():
    cell = unit("dx/dt = -x + I", inputs=["I"], noise={"x": 1}, dt=1e-2)
    model = compose(
        {"a": cell, "b": cell}, [Link("a.x", "b.I", delay=0.05), Link("b.x", "a.I", -1, 0.05)]
    )
    first = simulate(model, 0.03, seed=4)
    second = pickle.loads(pickle.dumps(first)).resume(3.3)
    third = second.resume(6.67)
    pieces = np.vstack([first["*.x"], second["*.x"][1:], third["*.x"][1:]])
    assert_array_equal(pieces, simulate(model, 10, seed=4)["*.x"])


def test_running_rewrites_nothing():
    taus, starts, weights = np.array([1.0, 2.0]), np.array([3.0, 4.0]), W.copy()
    for array in (taus, starts, weights):
        array.flags.writeable = False
    model = compose({"n": LEAK.repeat(2)}, [Link("n.x", "n.I", weights)]).set(
        {"n.tau": taus, "n.x": starts}
    )
    assert_array_equal(simulate(model, 1, seed=1)["n.x"], simulate(model, 1, seed=1)["n.x"])
    assert (model.get("n.tau").tolist(), model.get("n.x").tolist()) == ([1, 2], [3, 4])


def test_changing_an_array_later_leaves_the_model_alone():
    weights, taus = W.copy(), np.ones(2)
    model = compose({"n": LEAK.repeat(2)}, [Link("n.x", "n.I", weights)]).set(
        {"n.tau": taus, "n.x": 1}
    )
    run = simulate(model, 1)
    before = run["n.x"].copy()
    weights[:] = taus[:] = run["n.x"][:] = 9
    assert_array_equal(run["n.x"], before)
    assert_array_equal(simulate(model, 1, method="heun", dt=0.01, inputs={"n.I": 0})["n.x"], before)


@pytest.mark.parametrize("order", [(1, 4), (4, 1)])
def test_one_model_does_not_leak_into_the_next(order):
    for duration in order:
        model = unit(f"dx/dt = (t < {duration})*I", inputs=["I"], dt=0.01)
        assert simulate(model, 5, inputs={"I": 1})["x"][-1] == pytest.approx(duration)


def test_the_same_equations_keep_their_own_values():
    def decay(tau):
        return unit("dx/dt = -x/tau", params={"tau": tau}, init={"x": 1}, dt=0.01)

    assert_allclose(
        simulate(compose({"a": decay(1), "b": decay(2)}), 1)["*.x"][-1], [0.3679, 0.6065], atol=5e-5
    )
    shared = decay(1)
    twice = compose({"a": shared, "b": shared})
    assert twice.set({"a.tau": 5}).get("*.tau").tolist() == [5, 1]
    assert (twice.get("a.tau"), shared.get("tau")) == (1, 1)


def constant(value):
    return unit("dx/dt = 0", init={"x": value}, dt=1)


def test_inputs_add_up():
    inner = compose({"two": constant(2), "cell": LEAK}, [Link("two.x", "cell.I")])
    for names in itertools.permutations(["three", "column"]):
        parts = {name: {"three": constant(3), "column": inner}[name] for name in names}
        assert (
            simulate(compose(parts, [Link("three.x", "column.cell.I")]), 1)["column.cell.I"][-1]
            == 5
        )
    links = [Link("a.y", "b.I", 1, 1), Link("a.y", "b.I", 10, 2), Link("a.y", "b.I", 10, 2)]
    run = simulate(compose({"a": RELAY, "b": RELAY}, links), 4, dt=1, inputs={"a.u": [0, 1, 0, 0]})
    assert run["b.I"].tolist() == [0, 0, 1, 20, 0]


@pytest.mark.parametrize(
    ("source_depth", "target_depth"), list(itertools.product(range(4), repeat=2))
)
def test_several_circuits_into_one(source_depth, target_depth):
    source, target = f"a.{'p.' * source_depth}x", f"b.{'p.' * target_depth}I"
    for weights, expected in (
        ([[3]], [3]),
        ([[3, 4]], [11]),
        ([[3], [4]], [3, 4]),
        ([[3, 4], [5, 6]], [11, 17]),
    ):
        targets, sources = np.shape(weights)
        a = constant(0).repeat(sources).set({"x": [1, 2][:sources]})
        parts = {"a": wrapped(a, source_depth), "b": wrapped(LEAK.repeat(targets), target_depth)}
        assert (
            simulate(compose(parts, [Link(source, target, weights)]), 1)[target][-1].tolist()
            == expected
        )


def test_parts_made_in_a_loop_are_all_run():
    head = LEAK.set({"x": 1})
    by_hand = compose(
        {"c0": head, "c1": LEAK, "c2": LEAK}, [Link("c0.x", "c1.I"), Link("c1.x", "c2.I")]
    )
    looped = compose(
        {f"c{i}": LEAK if i else head for i in range(3)},
        (Link(f"c{i}.x", f"c{i + 1}.I") for i in range(2)),
    )
    assert looped == by_hand
    assert sorted(nested.graph(looped).edges) == [("c0.x", "c1.x"), ("c1.x", "c2.x")]
    assert simulate(looped, 2, method="rk4")["c2.x"][-1] == pytest.approx(2 * np.exp(-2))


def test_noise_is_drawn_once():
    follower = unit("x[t] = I", inputs=["I"])
    model = compose(
        {"n": unit("x[t] = 0", noise={"x": 1}), "f": follower.repeat(2)}, [Link("n.x", "f.I")]
    )
    run = simulate(model, 50, seed=0)
    assert_array_equal(run["f.x"], np.column_stack([run["n.x"]] * 2))
    assert run["n.x"].std() > 0.5
    assert sorted(nested.graph(model).edges) == [("n.x", "f[0].x"), ("n.x", "f[1].x")]
