"""Chains and rings, whose modes crowd and are ill conditioned. Each has a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scales
from nested import Link, NestedError, compose, jacobian, linearise, renormalise, unit
from nested.linear.eigen import balancing
from tests.linear.samples import STAGE, chain

PASSING = unit("x[t] = I", inputs=["I"])


def modes_of_chain(count, forward, back):
    return 2 * np.sqrt(forward * back) * np.cos(np.pi * np.arange(1, count + 1) / (count + 1))


@pytest.mark.parametrize("count", [11, 200, 1000])
@pytest.mark.parametrize(("forward", "back"), [(2, 0.1), (50, 0.001), (0.4, 0.4)])
def test_a_chain_that_is_stronger_one_way_keeps_its_modes(count, forward, back):
    expected = modes_of_chain(count, forward, back)
    near, mapped = (linearise(chain(count, forward, back, cell)) for cell in (STAGE, PASSING))
    assert near.stable
    assert mapped.stable
    assert_allclose(near.leading_eigenvalues(3), expected[:3] - 1, atol=1e-9)
    assert_allclose(abs(mapped.leading_eigenvalues(1)), expected[0], atol=1e-9)
    if count < 1000:
        assert_allclose(near.eigenvalues, expected - 1, atol=1e-9)


def test_a_chain_just_past_its_threshold_is_unstable():
    assert not linearise(chain(900, 2.55, 0.1)).stable


def test_a_long_hierarchy_keeps_its_slowest_rate():
    # Gains of 3 and 1/3 only change each column's unit, to one that suits a dense solver.
    even = scales.hierarchy(80).set({"forward.gain": 3, "backward.gain": 1 / 3})
    expected = np.linalg.eigvals(jacobian(even, delays=False).toarray()).real.max()
    slowest = linearise(scales.hierarchy(80), delays=False).leading_eigenvalues(1)
    assert_allclose(slowest.real, expected, rtol=1e-8)
    levels = renormalise(scales.hierarchy(80), delays=False)
    assert_allclose([level.slowest_rate for level in levels], slowest.real[0], rtol=0.01)
    assert levels[-1].modes.sum() <= 16


def test_a_long_hierarchy_with_delays_has_a_spectrum():
    short, long = (linearise(scales.hierarchy(n, noise=0.3)) for n in (12, 200))
    spectra = [near.spectrum("cols[0].sp.v", [0.005, 0.02]) for near in (short, long)]
    assert_allclose(*spectra, rtol=1e-6)


@pytest.mark.parametrize(("along", "against"), [(0.3, 0.3), (0.5, 0.1)])
def test_a_chain_that_ends_in_a_ring(along, against):
    def joined(forward, back):
        parts = {"a": chain(100, forward, back), "b": chain(100, along, against, ring=True)}
        ends = Link("a.c[-1].x", "b.c[0].I", 0.1), Link("b.c[0].x", "a.c[-1].I", 0.1)
        return compose(parts, ends)

    expected = np.linalg.eigvals(jacobian(joined(0.2**0.5, 0.2**0.5)).toarray()).real.max()
    assert_allclose(linearise(joined(2, 0.1)).leading_eigenvalues(1).real, expected, atol=1e-8)


@pytest.mark.parametrize("cell", [STAGE, PASSING])
def test_a_mode_that_rounding_made_up_is_refused(monkeypatch, cell):
    monkeypatch.setattr(balancing, "ROUNDS", 0)
    near = linearise(chain(200, 2, 0.1, cell))
    for ask in (lambda: near.stable, lambda: near.eigenvalues):
        with pytest.raises(NestedError, match="lost in rounding"):
            ask()
