import math

import numpy as np
import pytest

import nested
from nested import Link, compose, simulate, unit

STEPS = np.array([0.1, 0.05, 0.025, 0.0125])


def order(model, duration, path, exact, method, inputs=lambda dt: None):
    ends = [
        simulate(model, duration, dt=dt, method=method, inputs=inputs(dt))[path][-1] for dt in STEPS
    ]
    return np.polyfit(np.log(STEPS), np.log(np.abs(np.array(ends) - exact)), 1)[0]


@pytest.mark.parametrize(("method", "expected"), [("euler", 1), ("heun", 2), ("rk4", 4)])
class TestSmoothProblems:
    def test_a_nonlinear_equation_in_time(self, method, expected):
        model = unit("dx/dt = -2*t*x**2", init={"x": 1})
        assert order(model, 2, "x", 1 / 5, method) == pytest.approx(expected, abs=0.1)

    def test_a_loop_of_links_that_are_gathered(self, method, expected):
        ring = unit("dx/dt = I", inputs=["I"]).repeat(2).set({"x": [1, 0]})
        model = compose({"n": ring}, [Link("n.x", "n.I", [[0, -1], [1, 0]])])
        assert order(model, 1, "n[1].x", math.sin(1), method) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("method", ["heun", "rk4"])
class TestRoughProblems:
    leak = unit("dx/dt = I - x", inputs=["I"])

    def test_a_delay_of_whole_steps(self, method):
        model = compose(
            {"n": unit("dx/dt = I", inputs=["I"], init={"x": 1})}, [Link("n.x", "n.I", -1, 1)]
        )
        exact = 1 + sum((-1) ** k * (4.5 - k) ** k / math.factorial(k) for k in range(1, 5))
        assert order(model, 3.5, "n.x", exact, method) > 1.95

    @pytest.mark.parametrize("stimulus", [lambda t: t >= 0.3, lambda t: t > 0.3, None])
    def test_a_step_stimulus(self, method, stimulus):
        def inputs(dt):
            return {"I": stimulus or np.arange(round(1 / dt)) >= round(0.3 / dt)}

        fitted = order(self.leak, 1, "x", 1 - math.exp(-0.7), method, inputs)
        assert fitted == pytest.approx({"heun": 2, "rk4": 4}[method], abs=0.1)

    def test_a_step_written_in_the_equations(self, method):
        assert order(unit("dx/dt = (t > 0.3) - x"), 1, "x", 1 - math.exp(-0.7), method) > 1.95

    def test_a_step_stimulus_that_arrives_through_a_delay(self, method):
        model = compose({"n": self.leak}, [Link("u", "n.I", delay=0.4)], inputs=["u"])
        fitted = order(
            model, 2, "n.x", 1 - math.exp(-1.3), method, lambda dt: {"u": lambda t: t >= 0.3}
        )
        assert fitted > 1.95


@pytest.mark.parametrize("method", ["euler", "heun", "rk4"])
class TestNoise:
    def test_multiplicative_noise_converges_to_the_ito_solution(self, method):
        """The same path and seed give the same Brownian motion, so a twin unit reveals it."""
        growth = unit("dx/dt = x/2", init={"x": 1}, noise={"x": "0.8*x"}).repeat(2000)
        brownian = unit("dx/dt = 0", noise={"x": 1}).repeat(2000)
        steps, errors = [2.0**-k for k in (4, 6, 8, 10)], []
        for dt in steps:
            x, w = (
                simulate(m, 1, dt=dt, method=method, every=1, seed=3)["x"][1]
                for m in (growth, brownian)
            )
            errors.append(np.abs(x - np.exp(0.5 - 0.32 + 0.8 * w)).mean())
        assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(0.5, abs=0.1)
        assert errors[-1] < 0.025  # the Stratonovich solution is 0.6 away

    @pytest.mark.parametrize("dt", [0.01, 0.001])
    def test_the_stationary_variance(self, method, dt):
        cells = unit("dx/dt = -x", noise={"x": 1}).repeat(4000)
        x = simulate(cells, 100, dt=dt, method=method, every=1, seed=1)["x"][10:]
        assert x.var() == pytest.approx(0.5, rel=0.012)


def test_normals_are_normal_and_independent():
    from scipy import stats

    x = nested.simulate(unit("x[t] = 0", noise={"x": 1}).repeat(1000), 2000, seed=0)["x"][1:]
    bound = 4.5 / math.sqrt(x.size)
    assert stats.kstest(x.ravel(), "norm").pvalue > 0.001
    assert (np.abs(x) > 4).sum() == pytest.approx(x.size * 2 * stats.norm.sf(4), abs=45)
    for values in (x, (x**2 - 1) / math.sqrt(2)):
        for a, b in (
            (values[1:], values[:-1]),
            (values[2:], values[:-2]),
            (values[:, 1:], values[:, :-1]),
        ):
            assert abs((a * b).mean()) < bound
    pairs = np.corrcoef(x.T)[np.triu_indices(1000, 1)] * math.sqrt(len(x))
    assert pairs.std() == pytest.approx(1, abs=0.01)
