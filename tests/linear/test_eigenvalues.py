import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import lambertw

import nested
import scales
from nested import Link, compose, jacobian, linearise, unit
from nested.linear.eigen import eigenvalues
from tests.linear.samples import LEAKY, assert_same_set, chain, delayed, random_network


@pytest.mark.parametrize(("a", "b", "delay"), [(0, 1, 1), (1, 0.5, 3), (1, -2, 0.2), (0.1, 4, 9)])
def test_roots_with_a_delay_are_those_of_lambert(a, b, delay):
    roots = lambertw(-b * delay * np.exp(a * delay), np.arange(-9, 9)) / delay - a
    roots = roots[np.argsort(-roots.real)]
    count = 5 + (roots[0].imag != 0)
    near = linearise(delayed(a, b, delay))
    assert_same_set(near.leading_eigenvalues(count), roots[:count], 1e-8)
    assert near.stable == (roots[0].real < 0)
    assert {lag: m.toarray()[0, 0] for lag, m in near.jacobians.items() if lag} == {delay: -b}


@pytest.mark.parametrize(("delay", "discrete"), [(0, False), (2, False), (0, True), (4, True)])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_what_a_dense_solver_does(monkeypatch, seed, delay, discrete):
    model = random_network(seed, 25 if delay else 150, delay, discrete)
    expected = linearise(model).leading_eigenvalues(6)
    monkeypatch.setattr(eigenvalues, "QUICK_BLOCK", 0)
    assert_allclose(linearise(model).leading_eigenvalues(6), expected, atol=1e-8)


def test_the_real_998_network_has_the_eigenvalues_of_its_modes(tvb_folder):
    model = scales.network(tvb_folder / "connectivity_998.zip")
    column, forward = nested.jacobian(scales.column()).toarray(), np.zeros((8, 8))
    forward[[1, 7], 2] = 0.2 / 6 / 2, 0.1 / 6 / 28
    modes = np.linalg.eigvals(model.links[0].weight)[:, None, None]
    expected = np.linalg.eigvals(column + modes * forward).ravel()
    found = linearise(model, delays=False).leading_eigenvalues(6)
    assert_same_set(found, expected[np.argsort(-expected.real)][:6], 1e-10)


def test_the_search_splits_no_conjugate_pair():
    rng = np.random.default_rng(5)
    weights = rng.normal(size=(900, 900)) * (rng.random((900, 900)) < 0.01) / 6.2
    cells = unit("x[t] = 0.5*x[t-1] + I", inputs=["I"]).repeat(900)
    found = linearise(compose({"c": cells}, Link("c.x", "c.I", weights, 1))).leading_eigenvalues()
    expected = 0.5 + np.linalg.eigvals(weights)
    assert_same_set(found, expected[np.argsort(-np.abs(expected))][:6], 1e-9)


@pytest.mark.parametrize(("weight", "stable"), [(0.9, True), (1.1, False)])
def test_a_long_ring_has_a_verdict(weight, stable):
    ring = Link("c.x", "c.I", weight * np.roll(np.eye(820), 1, axis=0))
    assert linearise(compose({"c": LEAKY.repeat(820)}, ring)).stable == stable


def test_the_slowest_modes_of_a_crowded_ring_are_found(monkeypatch):
    monkeypatch.setattr(eigenvalues, "LARGEST_BLOCK", 0)
    turn = np.exp(2j * np.pi * np.array([0, 1, -1]) / 3000)
    found = linearise(chain(3000, 0.7, 0.1, ring=True)).leading_eigenvalues(3)
    assert_allclose(found, 0.7 * turn + 0.1 / turn - 1, atol=1e-9)


def test_a_damped_oscillation_is_not_passed_over_for_a_nearer_mode(monkeypatch):
    monkeypatch.setattr(eigenvalues, "QUICK_BLOCK", 0)
    cell = unit("dx/dt = -a*x - w*y + I; dy/dt = w*x - a*y", params={"a": 1, "w": 0}, inputs=["I"])
    values = {"c.a": np.linspace(1.05, 1.2, 60), "c.w": 0.01, "c[7].a": 1, "c[7].w": 0.9}
    model = chain(60, 0.01, 0.01, cell, ring=True).set(values)
    every = np.linalg.eigvals(jacobian(model).toarray())
    assert_allclose(linearise(model).leading_eigenvalues(1).real, every.real.max(), atol=1e-9)
