import pytest
from numpy.testing import assert_allclose

import nested
from nested import NestedError, unit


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
