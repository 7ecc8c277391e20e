import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import nested
import scales
from nested import Link, NestedError, compose, follow, linearise, unit
from tests.linear.samples import LEAKY, assert_same_set, delayed, random_network
from tests.references import MS, reference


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


def test_cross_spectra_follow_the_convention_of_welch():
    model = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", 2, 1))
    run = nested.simulate(model, 100_000, dt=0.02, every=0.1, seed=0)
    cycles, measured = scipy.signal.csd(run["b.x"], run["a.x"], fs=10, nperseg=512, detrend=False)
    expected = linearise(model).cross_spectrum(["a.x", "b.x"], cycles[1:20])[:, 0, 1]
    assert_allclose(measured[1:20], expected, rtol=0.15)
    assert expected[0].imag > 0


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
