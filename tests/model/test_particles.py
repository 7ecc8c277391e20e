import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import Link, NestedError, compose, simulate, unit
from tests.model.samples import CELL, NET, NUMBERED, PAIR

LEAK = unit("dx/dt = -x/tau + I", params={"tau": 1}, inputs=["I"], dt=0.01)
W, D = np.array([[0, 0.5], [2, 0]]), np.array([[0, 7], [3, 0]])


def test_outputs_are_means_and_inputs_pass_inward():
    group = compose(
        {"cells": CELL.repeat(4)},
        [Link("I", "cells.I")],
        inputs=["I"],
        outputs={"rate": "cells.rate"},
    )
    run = simulate(group.set({"cells.v": [1, 2, 3, 6]}), 0, inputs={"I": 7})
    assert (run["rate"][0], run["cells.I"][0].tolist()) == (6, [7] * 4)


def test_noise_amplitudes_and_gains_are_parameters():
    noisy = unit("dx/dt = 0", noise={"x": 1}, dt=1)
    assert_allclose(
        simulate(noisy.set({"x.noise": 3}), 5, seed=0)["x"], 3 * simulate(noisy, 5, seed=0)["x"]
    )
    assert simulate(PAIR.set({"synapse.gain": 0.25, "pre.v": 2}), 0)["post.I"][0] == 1


def test_a_particle_is_a_value():
    copy = pickle.loads(pickle.dumps(NUMBERED))
    assert copy == NUMBERED != NET
    assert hash(copy) == hash(NUMBERED)
    with pytest.raises(ValueError, match="read-only"):
        copy.values[0] = 1
    with pytest.raises(AttributeError):
        copy.values = None


def test_the_tree():
    assert str(NET).splitlines() == [
        "composite (8 states)",
        "`- cols: 4 x composite (2 states; 1 link)",
        "   `- pre, post: cell (states v; inputs I)",
    ]


def test_deep_nesting():
    model = CELL
    for _ in range(120):
        model = compose({"p": model}, [Link("I", "p.I")], inputs=["I"], outputs={"v": "p.v"})
    assert_array_equal(
        simulate(model, 1, inputs={"I": 1})["v"], simulate(CELL, 1, inputs={"I": 1})["v"]
    )
    assert nested.graph(model.replace("p." * 119 + "p", CELL), "cell").number_of_nodes() == 1
    assert pickle.loads(pickle.dumps(model)) == model
    for _ in range(7):
        model = model.repeat(1)
    with pytest.raises(NestedError, match="depth of 128"):
        model.repeat(1)


def test_parameters_are_listed_by_kind():
    cells = unit("dx/dt = I - x/tau", params={"tau": 1}, inputs=["I"], noise={"x": 1}).repeat(2)
    links = [Link("c[0].x", "c[1].I", name="k"), Link("c[1].x", "c[0].I")]
    assert set(compose({"c": cells}, links).parameters) == {"k.gain", "c.tau", "c.x.noise"}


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
