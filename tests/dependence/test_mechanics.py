"""Bayesian mechanics of Gaussian steady states."""

import numpy as np
import pytest
import scipy.linalg
from scipy.stats import multivariate_normal

import nested
import scales
from nested import Partition
from tests.dependence.samples import four


def linear(drift, noise):
    cell = nested.unit("dx/dt = I", inputs=["I"], params={"s": 1}, noise={"x": "s"})
    link = nested.Link("c.x", "c.I", drift)
    return nested.compose({"c": cell.repeat(len(drift))}, [link]).set({"c.s": noise})


@pytest.mark.parametrize("seed", range(5))
def test_mechanics_against_gaussian_densities(seed):
    rng = np.random.default_rng(seed)
    drift, noise = rng.normal(size=(7, 7)) - 4 * np.eye(7), rng.uniform(0.5, 2, 7)
    joint = scipy.linalg.solve_continuous_lyapunov(drift, -np.diag(noise**2))
    found = nested.mechanics(linear(drift, noise), Partition("c[:3]", "c[3]", "c[4]", "c[5:]"))
    blanket, internal = rng.normal(size=2), rng.normal(size=3)
    expected = joint[:, 3:5] @ np.linalg.solve(joint[3:5, 3:5], blanket)
    assert found.expected_internal(blanket) == pytest.approx(expected[:3])
    assert found.minimum(blanket) == pytest.approx(expected[:3])
    assert found.synchronisation @ expected[:3] == pytest.approx(expected[5:])

    particular, outer = (multivariate_normal(cov=joint[s, s]) for s in (slice(5), slice(5, 7)))
    whole = multivariate_normal(cov=joint)
    assert found.self_entropy == pytest.approx(particular.entropy())
    assert found.relative_entropy == pytest.approx(
        particular.entropy() + outer.entropy() - whole.entropy()
    )
    belief = multivariate_normal(
        found.synchronise(internal), np.linalg.inv(np.linalg.inv(joint)[5:, 5:])
    )
    energy = 1 - whole.logpdf(np.r_[internal, blanket, belief.mean])  # 1 is half the dimension
    assert found.free_energy(internal, blanket) == pytest.approx(energy - belief.entropy())

    states = whole.rvs(200_000, random_state=seed)
    nudged = [states[:, :3] + step * (states @ drift.T)[:, :3] for step in (1e-5, -1e-5)]
    after, before = (found.free_energy(own, states[:, 3:5]) for own in nudged)
    rates = (after - before) / 2e-5
    assert found.descent.rate == pytest.approx(
        rates.mean(), abs=4 * rates.std() / len(rates) ** 0.5
    )


def test_descent_is_everywhere_at_equilibrium_and_on_average_in_a_ring():
    chain = four({"eta": "s/2", "s": "eta/2 + a/4", "a": "s/4 + mu/2", "mu": "a/2"})
    roles = Partition("mu", "a", external=["s", "eta"])
    assert nested.mechanics(chain, roles).descent.verdict == "everywhere"
    ring = four({"eta": "-a", "s": "0", "a": "eta + mu", "mu": "-a/3"}, (2, 1, 1, 0.5))
    descent = nested.mechanics(ring, roles).descent
    assert (descent.verdict, descent.rests) == ("on average", False)


def test_one_internal_state_cannot_stand_for_two_directions_of_the_blanket():
    found = nested.mechanics(scales.loop())
    assert found.synchronisation is None
    with pytest.raises(nested.NestedError, match=r"no synchronisation map.*expected eta"):
        found.free_energy([0], [0, 0])


def test_discrete_descent_and_means_that_are_not_zero():
    text = "e[t] = 0.8*e[t-1] + 1\nb[t] = e[t]\nm[t] = 0.5*m[t-1] + b[t-1]"
    model = nested.unit(text, noise=dict.fromkeys("ebm", 1))
    found = nested.mechanics(model, Partition("m", sensory="b", external="e"))
    assert (*found.minimum([5]), *found.synchronise([10])) == pytest.approx((10, 5))
    run = nested.simulate(model, 100_000, seed=0)
    inner, blanket = run["m"][100:, None], run["b"][100:, None]
    change = found.free_energy(0.5 * inner + blanket, blanket) - found.free_energy(inner, blanket)
    assert found.descent.rate == pytest.approx(change.mean(), abs=0.02)
