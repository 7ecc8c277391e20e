import numpy as np
import pytest
from numpy.testing import assert_allclose

import nested
import scales
from nested import NestedError, follow, linearise, unit
from tests.linear.samples import delayed


def test_a_steep_branch_is_not_taken_for_lost():
    assert (
        nested.follow(unit("dx/dt = exp(I) - x", inputs=["I"]), "I", 0, 30, steps=10).values[-1]
        == 30
    )


def test_a_branch_ends_after_its_folds():
    winding = unit("dx/dt = I - sin(x)", inputs=["I"])
    assert_allclose(nested.follow(winding, "I", -2 / 3, 2, folds=1).folds, [1])
    ridged = unit("dx/dt = I - x/100 - sin(x)", inputs=["I"])
    with pytest.warns(UserWarning, match="after 20 folds"):
        assert len(nested.follow(ridged, "I", -2, 3, steps=20).folds) == 20


def test_a_lost_branch_is_kept_so_far():
    with pytest.raises(NestedError, match="lost") as caught:
        nested.follow(unit("dx/dt = 1 - a*x", params={"a": 1}), "a", 1, -1, steps=20)
    branch = caught.value.branch
    assert_allclose(branch["x"][:20], 1 / branch.values[:20])


def test_follow_goes_round_folds():
    branch = follow(unit("dx/dt = I + x - x**3", inputs=["I"], init={"x": -1}), "I", -1, 1)
    assert_allclose(branch.folds, np.array([2, -2]) / 27**0.5, rtol=1e-9)
    assert_allclose(branch["x"] ** 3 - branch["x"], branch.values, atol=1e-10)
    assert list(branch.stable) == list(3 * branch["x"] ** 2 > 1)


@pytest.mark.parametrize(
    ("model", "path", "stop", "kind", "value", "frequency"),
    [
        (delayed(0, 1, 1), "back.gain", 2, "hopf", np.pi / 2, 0.25),
        (unit("dx/dt = (r - 1)*x - x**3", params={"r": 0}), "r", 2, "branch", 1, 0),
        (unit("x[t] = 1 - r*x[t-1]**2", params={"r": 0}), "r", 1, "flip", 0.75, 0.5),
        (unit("x[t] = x[t-1] - r*x[t-2]", params={"r": 0}), "r", 2, "hopf", 1, 1 / 6),
    ],
)
def test_each_kind_of_bifurcation(model, path, stop, kind, value, frequency):
    [found] = follow(model, path, 0.5, stop, steps=20).bifurcations
    assert found.kind == kind
    assert_allclose(
        [found.value, found.frequency, found.model.get(path)], [value, frequency, value], atol=1e-7
    )


def test_follow_sees_a_small_state_beside_a_large_one():
    text = "dc/dt = (r + x - x**3)/1000; x = 1000*c; dv/dt = -65 - v"
    branch = follow(unit(text, params={"r": 0}, init={"c": -0.002}), "r", -1, 1, steps=20)
    assert_allclose(branch.folds, np.array([2, -2]) / 27**0.5, rtol=1e-8)


def test_a_pitchfork_is_seen_from_its_outer_arm():
    model = unit("dx/dt = r*x - x**3", params={"r": 0}, init={"x": 1})
    [found] = follow(model, "r", 1, -1, steps=20).bifurcations
    assert (found.kind, round(found.value, 6)) == ("branch", 0)


def test_a_bifurcation_can_be_taken_up_again():
    [hopf] = follow(scales.hodgkin_huxley(), "I", 0, 20, steps=10).bifurcations
    slowest = linearise(hopf.model, inputs=hopf.inputs).eigenvalues[0]
    assert_allclose(slowest, 2j * np.pi * hopf.frequency, atol=1e-7)
