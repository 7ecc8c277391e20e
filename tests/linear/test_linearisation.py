import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import lambertw

import nested
import scales
from nested import Link, NestedError, compose, follow, linearise, unit
from nested.equations.operations import FUNCTIONS
from nested.linear import covariances
from nested.linear.eigen import eigenvalues
from tests.random_models import random_model
from tests.references import MS, reference

LEAKY = unit("dx/dt = -a*x + I", params={"a": 1}, inputs=["I"], noise={"x": 1}, dt=0.01)


def delayed(a, b, delay):
    """dx/dt = -a x - b x(t - delay) + noise."""
    return compose({"u": LEAKY.set({"a": a})}, [Link("u.x", "u.I", -b, delay, name="back")])


def assert_same_set(found, expected, tolerance):
    distances = np.abs(np.subtract.outer(found, expected))
    assert len(found) == len(expected)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < tolerance


EXPRESSIONS = [f"{name}({', '.join('xyx'[:count])})" for name, (count, _) in FUNCTIONS.items()]
EXPRESSIONS += ["x/y - x*y", "-x % y", "x**3", "2**x", "x/(1 - exp(-x))", "exprel(x/100)"]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_each_slope_matches_differences(text):
    start = np.array([1.3 if "acosh" in text else 0.3, 0.7])
    model = unit(f"dx/dt = f; dy/dt = 0; f = {text}")

    def value(point):
        return nested.simulate(model.set(dict(zip("xy", point, strict=True))), 0, dt=1)["f"][0]

    expected = [(value(start + h) - value(start - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    found = nested.jacobian(model.set(dict(zip("xy", start, strict=True)))).toarray()[0]
    assert_allclose(found, expected, rtol=1e-7, atol=1e-10)


def test_a_rate_has_its_slope_at_zero_over_zero():
    rate = unit("du/dt = 0.1*u/(1 - exp(-u/10))")
    assert_allclose(nested.jacobian(rate).toarray(), [[0.05]], rtol=1e-14)


def test_a_branch_that_is_not_taken_may_be_undefined():
    assert linearise(
        unit("dx/dt = sqrt(x) if x > 0 else -2*(x + 1)", init={"x": -3})
    ).eigenvalues == [-2]


@pytest.mark.parametrize(("case", "columns"), [("one_column", 1), ("two_columns", 2)])
def test_the_microcircuit_matches_spm(case, columns):
    values, near = reference("cmc_jacobian")[case], linearise(scales.hierarchy(columns, delay=0))
    units = np.tile([1, MS], 4 * columns)
    found = near.jacobian.toarray() * MS * units[:, None] / units
    assert_allclose(found, values["jacobian"], rtol=1e-11, atol=1e-7)
    assert_same_set(near.eigenvalues * MS, np.array(values["eigenvalues"]) @ [1, 1j], 1e-7)

    spectra = reference("cmc_spectra")[case]

    def power(hertz, path="cols.*.v"):
        return np.abs(near.transfer("cols[0].stimulus", path, np.divide(hertz, MS))) ** 2

    assert_allclose(
        power(spectra["no_delay_power"]["hz"]), spectra["no_delay_power"]["power"], 1e-7
    )
    hertz = np.arange(1, 40, 0.002)
    peaks = hertz[power(hertz).argmax(axis=0)]
    assert_allclose(
        peaks, [p["local_peaks_hz"][0] for p in spectra["no_delay"].values()], atol=2e-3
    )
    assert peaks[1] > 3 * peaks[3]  # superficial cells are faster than deep ones


def test_peaks_with_exact_delays_match_the_reference():
    column = scales.column()
    inner = [
        Link(k.source, k.target, k.weight, float(k.source[:2] != k.target[:2] and "." in k.source))
        for k in column.links
    ]
    slow = compose(column.parts, inner, inputs=["forward", "backward", "stimulus"])
    hertz = np.arange(1, 128, 0.25)
    near = linearise(scales.hierarchy(2).replace("cols", slow))
    peaks = hertz[np.abs(near.transfer("cols[0].stimulus", "cols.*.v", hertz / MS)).argmax(axis=0)]
    expected = reference("cmc_spectra")["two_columns"]["exact_delay"].values()
    assert list(peaks) == [peak["grid_argmax_hz"] for peak in expected]


@pytest.mark.parametrize(("a", "b", "delay"), [(0, 1, 1), (1, 0.5, 3), (1, -2, 0.2), (0.1, 4, 9)])
def test_roots_with_a_delay_are_those_of_lambert(a, b, delay):
    roots = lambertw(-b * delay * np.exp(a * delay), np.arange(-9, 9)) / delay - a
    roots = roots[np.argsort(-roots.real)]
    count = 5 + (roots[0].imag != 0)
    near = linearise(delayed(a, b, delay))
    assert_same_set(near.leading_eigenvalues(count), roots[:count], 1e-8)
    assert near.stable == (roots[0].real < 0)
    assert {lag: m.toarray()[0, 0] for lag, m in near.jacobians.items() if lag} == {delay: -b}


@pytest.mark.parametrize(("b", "delay"), [(1, 1), (0.3, 0.05), (1, 1.55)])
def test_covariance_with_a_delay_has_its_closed_form(b, delay):
    """Küchler and Mensch 1992, within one delay."""
    variance = (1 + np.sin(b * delay)) / (2 * b * np.cos(b * delay))
    near = linearise(delayed(0, b, delay))
    for lag in (0, delay / 3, delay):
        expected = variance * np.cos(b * lag) - np.sin(b * lag) / (2 * b)
        assert_allclose(near.covariance("u.x", lag=lag), expected, atol=1e-8 * variance)


def test_a_delay_on_no_loop_shifts_time_and_moves_no_eigenvalue():
    def chain(delay):
        return linearise(
            compose({"a": LEAKY, "b": LEAKY.set({"a": 2})}, Link("a.x", "b.I", 3, delay))
        )

    assert_allclose(chain(5).eigenvalues, [-1, -2])
    assert_allclose(chain(0).covariance("b.x", "a.x"), 0.5)
    for lag in (-1, 0, 2):
        expected = chain(0).covariance("b.x", "a.x", lag)
        assert_allclose(chain(5).covariance("b.x", f"a.x[t-{5 + lag}]"), expected, atol=1e-8)
    omega = np.array([0, 0.3, 7])
    gain = 3 * np.exp(-5j * omega) / (1j * omega + 1) / (1j * omega + 2)
    assert_allclose(chain(5).transfer("a.I", "b.x", omega / (2 * np.pi)), gain)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("discrete", [False, True])
def test_random_models_rest_where_the_engine_says(seed, discrete):
    model = random_model(np.random.default_rng(seed), discrete=discrete)
    if "t)" in repr([part.own.source for part in nested.model.flatten.census(model.layout)]):
        with pytest.raises(NestedError, match="read t"):
            linearise(model)
        return
    inputs = {f"{state[:-1]}I": 0.3 for state in model.states}
    near = linearise(model, inputs=inputs)
    run = nested.simulate(near.model, 2, dt=1 if discrete else 0.125, inputs=inputs)
    assert_allclose(run[""][-1], near.fixed_point, atol=1e-10)
    assert_allclose(run["y"][-1], near["y"], atol=1e-10)


def random_network(seed, size, delay, discrete=False):
    rng = np.random.default_rng(seed)
    text = "x[t] = a*x[t-1] + I[t-1]" if discrete else "dx/dt = y; dy/dt = I - a*y - w*x"
    params = {"a": 0.3, "w": 1}
    cells = unit(text, params=params, inputs=["I"], noise={"x": 1}).repeat(size)
    cells = cells.set({"a": rng.uniform(0.3, 0.6, size), "w": rng.uniform(1, 9, size)})
    weights = rng.normal(size=(size, size)) * (rng.random((size, size)) < 8 / size) / 10
    delays = delay * rng.random((size, size))
    return compose({"n": cells}, Link("n.x", "n.I", scipy.sparse.csr_array(weights), delays))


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


def test_cross_spectra_follow_the_convention_of_welch():
    model = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", 2, 1))
    run = nested.simulate(model, 100_000, dt=0.02, every=0.1, seed=0)
    cycles, measured = scipy.signal.csd(run["b.x"], run["a.x"], fs=10, nperseg=512, detrend=False)
    expected = linearise(model).cross_spectrum(["a.x", "b.x"], cycles[1:20])[:, 0, 1]
    assert_allclose(measured[1:20], expected, rtol=0.15)
    assert expected[0].imag > 0


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("dx/dt = x - x**3", 0.1, 0),
        ("dx/dt = x - x**3", 0.6, 1),
        ("dx/dt = x - x**3", 0.5, 1),
        ("dx/dt = sigmoid(10*(x - 0.5)) - x", 0.68, 0.992811936),
        ("dx/dt = 1 - cos(x) - (1 + cos(x))/2", 0, -np.arccos(1 / 3)),
        ("dx/dt = 1e-9 - 1e9*x*x; dv/dt = -65 - v", 1e-7, 1e-9),
        ("dx/dt = (1 - x)*1e-6; dy/dt = (x - y)*1e3", 0, 1),
        ("dx/dt = -x**3", 1, 0),
        ("dx/dt = atan(x - 1)", 9, 1),
        ("dx/dt = 1 - x**3", 0, 1),
        ("dx/dt = -log(x)", 50, 1),
        ("dx/dt = (1e12 - x)/1e3", 0, 1e12),
        ("dx/dt = 4e-18 - x*x", 1e-9, 2e-9),
        ("x[t] = cos(x[t-3])", 0, 0.7390851332151607),
        ("dx/dt = y - x; dy/dt = x - y", 4, 2),
    ],
)
def test_fixed_points(text, start, expected):
    assert_allclose(linearise(unit(text, init={"x": start}))["x"], expected, rtol=1e-7, atol=1e-20)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: linearise(unit("dx/dt = 1 + x*x")), "No fixed point"),
        (lambda: linearise(unit("dx/dt = 1/(1 + x*x)")), "No fixed point"),
        (lambda: linearise(random_network(0, 9, 3, True), delays=False), "is a lag"),
        (lambda: linearise(unit("dx/dt = 1")), "No fixed point"),
        (lambda: linearise(unit("dx/dt = 1 + sin(x)/2")), "No fixed point"),
        (lambda: linearise(unit("dx/dt = 1/x")), "not finite at the initial"),
        (lambda: linearise(unit("dx/dt = max(x, 0)/2 - x")), "corner"),
        (lambda: linearise(unit("dx/dt = -sign(x)")), "corner"),
        (lambda: linearise(unit("dx/dt = -sqrt(x)")), "no finite slope"),
        (lambda: linearise(unit("dx/dt = sin(t) - x")), "read t"),
        (lambda: linearise(LEAKY, inputs={"I": np.sin}), "must be steady"),
        (lambda: linearise(LEAKY.set({"a": -1})).covariance(), "not stable"),
        (lambda: linearise(LEAKY.set({"a": 0})).mean("x"), "not stable"),
        (lambda: linearise(delayed(0, 1, 2)).spectrum("u.x", 1), "not stable"),
        (lambda: linearise(delayed(0, 1, 1)).eigenvalues, "infinitely many"),
        (lambda: linearise(delayed(0, 1, 1)).jacobian, "no single matrix"),
        (lambda: linearise(scales.column()).covariance(), "no noise"),
        (lambda: linearise(scales.loop()).covariance("mu[t-0.5]"), "must be whole"),
        (lambda: follow(LEAKY, "x", 0, 1), "along a parameter"),
        (lambda: follow(LEAKY, "a", 1, -1, inputs={"I": 1}), "was lost"),
    ],
)
def test_what_has_no_answer_is_refused(ask, message):
    with pytest.raises(NestedError, match=message):
        ask()


def test_what_counts_as_exact():
    assert linearise(scales.loop(0.3)).exact
    assert not linearise(scales.column()).exact
    assert not linearise(unit("dx/dt = 1 - x", noise={"x": "x"})).exact
    assert not linearise(unit("dx/dt = 1 - max(x, 0)")).exact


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


def test_bodies_come_to_rest_a_spring_apart():
    near = linearise(scales.newtonian(3))
    assert_allclose(near["pairs.r2"], 1)
    assert not near.stable


def test_a_long_lag_has_no_covariance():
    assert abs(linearise(delayed(1, 0.5, 1)).covariance("u.x", lag=100)) < 1e-8


@pytest.mark.parametrize("width", [0.1, 90 / 708, 1e-6])
@pytest.mark.parametrize(
    "gate",
    [
        "1/(1 + exp(z))",
        "v/(1 + 3*exp(z))**4",
        "(1 + exp(z))**-0.5",
        "1/(exp(z) + exp(-z))",
        "1/cosh(z)**2",
        "exp(-exp(z))",
        "1/(1 + 10**z)",
        "1/(1 + z**200)",
        "1 - tanh(exp(z))",
    ],
)
def test_a_gate_whose_exp_overflows_is_flat(gate, width):
    model = unit(f"dv/dt = -(v + 70) + {gate}; z = -(v - 20)/{width}", init={"v": -70})
    assert_allclose(linearise(model).eigenvalues, [-1], rtol=1e-12)


def test_a_pole_is_not_taken_for_an_overflow():
    # This is c/(1 + c), whose slope at 0 is 1. Zero times the infinite slope of 1/c is not 0.
    with pytest.raises(NestedError, match="no finite slope"):
        linearise(unit("dc/dt = -2*c + 1/(1 + 1/c)"))
