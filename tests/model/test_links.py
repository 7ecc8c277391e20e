import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import nested
from nested import Link, NestedError, compose, simulate, sweep, unit

RELAY = unit("y = u", inputs=["u", "I"])
LEAK = unit("dx/dt = -x/tau + I", params={"tau": 1}, inputs=["I"], dt=0.01)
W, D = np.array([[0, 0.5], [2, 0]]), np.array([[0, 7], [3, 0]])
LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))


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


def test_a_sparse_delay_that_lists_a_pair_twice_is_refused():
    twice = scipy.sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])), (2, 2))
    assert nested.Link("x", "I", twice).weight[0, 1] == 3
    with pytest.raises(nested.NestedError, match="lists a pair twice"):
        nested.Link("x", "I", twice, delay=twice)


def test_composing_again_keeps_the_gains(tmp_path):
    tuned = PAIR.set({"k.gain": 3})
    assert compose(tuned.parts, tuned.links) == tuned
    assert compose(PAIR.parts, PAIR.links).get("k.gain") == 1
    more = nested.attach(
        tuned, {}, [Link("b.x", "a.I", name="k"), Link("a.x", "a.I", name="j", gain=2)]
    )
    assert (more.get("k.gain"), more.get("j.gain")) == (3, 2)
    nested.save(more, tmp_path / "a.nested")
    assert nested.load(tmp_path / "a.nested") == more
    with pytest.raises(NestedError, match="given two"):
        compose(PAIR.parts, [*tuned.links, Link("b.x", "a.I", name="k", gain=4)])
    with pytest.raises(NestedError, match="given two"):
        nested.attach(tuned, {}, Link("b.x", "a.I", name="k", gain=4))
    with pytest.raises(NestedError, match="with a name"):
        Link("a.x", "b.I", gain=2)


def test_a_delay_and_a_weight_can_be_set():
    wanted = compose(PAIR.parts, Link("a.x", "b.I", 0.5, 4, "k", gain=3))
    assert PAIR.set({"k.gain": 3, "k.delay": 4, "k.weight": 0.5}) == wanted
    second = PAIR.repeat(3).set({"[1].k.delay": 4})
    assert [second.get(f"[{at}].k.delay") for at in range(3)] == [1, 4, 1]
    assert (
        unit("dx/dt = gain*delay", params={"gain": 1, "delay": 2}).repeat(2).get("[0].delay") == 2
    )
    with pytest.raises(NestedError, match="matches 2 links"):
        second.get("k.delay")
    with pytest.raises(NestedError, match="negative"):
        PAIR.set({"k.delay": -1})
    with pytest.raises(NestedError, match="shape"):
        PAIR.set({"k.weight": np.ones((2, 2))})
    with pytest.raises(NestedError, match="Loop over models"):
        sweep(PAIR, {"k.delay": [1, 2]}, 1)
