import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from nested import jacobian, linearise, unit
from nested.linear import covariances
from tests.linear.samples import chain, delayed, random_network


@pytest.mark.parametrize(("b", "delay"), [(1, 1), (0.3, 0.05), (1, 1.55)])
def test_covariance_with_a_delay_has_its_closed_form(b, delay):
    """Küchler and Mensch 1992, within one delay."""
    variance = (1 + np.sin(b * delay)) / (2 * b * np.cos(b * delay))
    near = linearise(delayed(0, b, delay))
    for lag in (0, delay / 3, delay):
        expected = variance * np.cos(b * lag) - np.sin(b * lag) / (2 * b)
        assert_allclose(near.covariance("u.x", lag=lag), expected, atol=1e-8 * variance)


@pytest.mark.parametrize(("delay", "discrete"), [(0, False), (3, True)])
def test_integrals_agree_with_lyapunov(monkeypatch, delay, discrete):
    model, paths = random_network(0, 12, delay, discrete), ["n.x", "n[0].I[t-2]", "n[1].x[t+1]"]
    expected = linearise(model).covariance(paths)
    monkeypatch.setattr(covariances, "LYAPUNOV_SIZE", 0)
    assert_allclose(linearise(model).covariance(paths), expected, atol=1e-8)


def test_lagged_covariance_follows_the_matrix_exponential():
    near = linearise(random_network(1, 6, 0))
    jacobian = near.jacobian.toarray()
    present = scipy.linalg.solve_continuous_lyapunov(jacobian, -np.diag([1.0, 0] * 6))
    assert_allclose(
        near.covariance(lag=0.7), scipy.linalg.expm(0.7 * jacobian) @ present, atol=1e-12
    )
    assert not near.jacobian.toarray().diagonal()[0]


def test_a_long_lag_has_no_covariance():
    assert abs(linearise(delayed(1, 0.5, 1)).covariance("u.x", lag=100)) < 1e-8


@pytest.mark.parametrize("count", [20, 60])
def test_a_chain_that_amplifies_has_its_covariance(count):
    drift = jacobian(model := chain(count, 2, 0.1)).toarray()
    # Every term of this sum is positive, so each variance is accurate however small.
    moments, weights = np.polynomial.legendre.leggauss(12)
    within = [scipy.linalg.expm(drift * (moment + 1) / 8) for moment in moments]
    expected = sum(w / 8 * own @ own.T for w, own in zip(weights, within, strict=True))
    step = np.abs(scipy.linalg.expm(drift / 4))
    for _ in range(14):
        expected, step = expected + step @ expected @ step.T, step @ step
    found = linearise(model).covariance(["c[0].x", "c[-1].x"]).diagonal()
    assert_allclose(found, expected.diagonal()[[0, -1]], rtol=1e-4)


def test_states_in_very_different_units_have_a_lagged_covariance():
    model = unit("dv/dt = -10*v; dca/dt = 1e-7*v - ca/1e4", noise={"v": 1})
    found = linearise(model).covariance(["v", "ca", "ca[t-20000]"])
    variance = 1e-14 / (2 * 10 * 1e-4 * (10 + 1e-4))
    assert_allclose(found[1, 1:], [variance, variance * np.exp(-2) / (1 - 1e-5)], rtol=1e-8)
