"""The exponential scheme, against matrix exponentials and its own definition."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm, solve_continuous_lyapunov

import scales
from nested import Link, NestedError, compose, simulate, sweep, unit


def linear_unit(matrix, **options):
    names = [f"x{k}" for k in range(len(matrix))]
    terms = (" + ".join(map("{!r}*{}".format, row, names, strict=True)) for row in matrix.tolist())
    text = "\n".join(map("d{}/dt = k*({}) + I".format, names, terms, strict=True))
    return unit(text, params={"k": 1}, inputs=["I"], init=dict.fromkeys(names, 1), **options)


@pytest.mark.parametrize("size", [1, 2, 5, 24])
def test_a_linear_unit_is_exact_at_any_step(size):
    matrix = np.random.default_rng(size).normal(size=(size, size)) / size - np.eye(size)
    gains = np.array([0, 0.01, 1, 1000])
    model = linear_unit(matrix).repeat(4).set({"k": gains})
    run = simulate(model, 6, dt=2, method="exponential", inputs={"I": 0.5})
    for copy, gain in enumerate(gains):
        whole = np.block([[gain * matrix, np.full((size, 1), 0.5)], [np.zeros(size + 1)]])
        wanted = [expm(time * whole).sum(axis=1)[:-1] for time in run.time]
        assert_allclose(run[f"[{copy}]"], wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("gain", [0.1, 1, 1000])
@pytest.mark.parametrize("matrix", [[[-1.0]], [[-0.1, 3, 0], [-3, -1, 0], [1e-6, 0, -2]]])
def test_so_is_its_noise(gain, matrix):
    matrix = np.array(matrix)
    model = linear_unit(matrix, noise={"x0": 2}).set({"k": gain}).repeat(100)
    run = simulate(model, 2000, dt=2, method="exponential", seed=0)
    found = np.array([run[f"x{k}"][200:].ravel() for k in range(len(matrix))])
    wanted = solve_continuous_lyapunov(gain * matrix, -np.diag([4, 0, 0][: len(matrix)]))
    sizes = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal()))
    assert_allclose(np.cov(found) / sizes, wanted / sizes, atol=0.04)


def test_any_other_unit_takes_exponential_euler_steps():
    cell = unit(
        "dv/dt = g*(1 - v) - v + I; dg/dt = (sigmoid(v) - g)/0.01 - g**2",
        inputs=["I"],
        init={"g": 9},
    )
    run = simulate(compose({"c": cell}, [Link("c.g", "c.I", 0.5)]), 2, dt=0.1, method="exponential")
    v, g = run["c.v"][:-1], run["c.g"][:-1]
    slopes = g * (1 - v) - v + g / 2, (1 / (1 + np.exp(-v)) - g) / 0.01 - g**2
    for name, slope, rate in zip("vg", slopes, (-g - 1, -100 - 2 * g), strict=True):
        assert_allclose(np.diff(run[f"c.{name}"]), slope * np.expm1(0.1 * rate) / rate, atol=1e-13)


def test_hodgkin_huxley_converges_and_outlasts_euler():
    def potential(dt, method="exponential"):
        return simulate(
            scales.hodgkin_huxley(), 8, dt=dt, every=0.2, method=method, inputs={"I": 10}
        )["v"]

    exact = potential(0.001, "rk4")
    coarse, fine = (np.abs(potential(dt) - exact).max() for dt in (0.002, 0.001))
    assert coarse / fine == pytest.approx(2, rel=0.1)
    assert 0 < potential(0.2).max() < 50
    with pytest.raises(NestedError, match="stopped being finite"):
        potential(0.2, "euler")


def test_a_function_of_the_users_is_held_over_the_step():
    model = unit("dx/dt = f(x) - 50*x", functions={"f": numba.njit(lambda x: np.cos(x))})
    x = simulate(model, 3, dt=1, method="exponential")["x"]
    assert_allclose(x[1:], np.cos(x[:-1]) / 50)


def test_sweeps_and_resuming_change_no_bit():
    model, options = scales.hierarchy(2, noise=1), {"method": "exponential", "dt": 1}
    found = sweep(model, {"cols.ss.tau": [0.01, 2, 30]}, 40, seed=0, **options)
    for at, tau in enumerate([0.01, 2, 30]):
        run = simulate(model.set({"cols.ss.tau": tau}), 15, seed=int(found.seeds[at]), **options)
        assert_array_equal(run.resume(25)[""], found[""][at, 15:])


def test_too_many_states_are_refused_at_once():
    chain = unit("\n".join(f"dx{k}/dt = x{max(k - 1, 0)} - 2*x{k}" for k in range(41)))
    with pytest.raises(NestedError, match="up to 40 linear states"):
        simulate(chain, 1, dt=1, method="exponential")


@pytest.mark.parametrize("slope", ["1 - sqrt(x)", "1 - x + 1/(1 + exp(1000 - 20*x))"])
def test_a_derivative_that_is_not_finite_is_left_out(slope):
    model = unit(f"dx/dt = {slope}", dt=0.01)
    assert_allclose(
        simulate(model, 3, method="exponential")["x"], simulate(model, 3)["x"], atol=0.01
    )
