"""Variational Laplace and model reduction, against SPM and exact results."""

import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import nested
import scales
from nested import LogNormal, NestedError, unit
from tests.references import reference

LAPLACE = reference("variational_laplace")
QUESTION = runpy.run_path(
    str(Path(__file__).parents[2] / "docs" / "examples" / "inside_or_between.py")
)


def cosine_fit(noise):
    model = nested.unit(
        "y = exp(a - exp(b)*t)*cos(2*exp(c)*t) + d", params=dict.fromkeys("abcd", 0), dt=0.25
    )
    priors = zip(LAPLACE["prior_mean"], np.sqrt(np.diag(LAPLACE["prior_cov"])), strict=True)
    return nested.fit(
        model,
        pd.DataFrame({"y": LAPLACE["y"]}, LAPLACE["t"]),
        dict(zip("abcd", priors, strict=True)),
        noise=noise,
    )


@pytest.mark.parametrize(
    ("case", "noise"), [("unknown_noise", LogNormal(math.exp(-2), 0.5)), ("known_noise", 0.1)]
)
def test_spms_fit(case, noise):
    found, spm = cosine_fit(noise), LAPLACE[case]
    assert list(found.mean.values()) == pytest.approx(spm["mean"], abs=2e-3)
    assert list(found.mean.values()) == pytest.approx(spm["converged_mean"], abs=5e-5)
    assert np.abs(found.covariance.to_numpy() - spm["cov"]).max() < 0.005 * np.max(spm["cov"])
    assert found.free_energy == pytest.approx(spm["F"], abs=0.005)
    assert -2 * math.log(found.noise["y"]) == pytest.approx(spm["h"], abs=1e-3)


def test_spms_model_reduction():
    full = cosine_fit(LogNormal(math.exp(-2), 0.5))
    for spm in LAPLACE["reduction_of_unknown_noise_posterior"]:
        priors = zip(
            spm["reduced_prior_mean"], np.sqrt(np.diag(spm["reduced_prior_cov"])), strict=True
        )
        small = full.reduced(dict(zip("abcd", priors, strict=True)))
        assert small.free_energy - full.free_energy == pytest.approx(spm["delta_F"], abs=0.005)
    assert [sd == 0 for sd in full.pruned().sd.values()] == [False, False, False, True]


def test_a_linear_models_free_energy_is_its_log_evidence():
    times = np.linspace(0.03, 2, 30)
    seen = 1 + times / 2 + np.random.default_rng(0).normal(0, 0.2, 30)
    model = nested.unit("dx/dt = slope", params={"slope": 0}, dt=0.1)
    full = nested.fit(
        model, pd.DataFrame({"x": seen}, times), {"x": (0, 2), "slope": (1, 3)}, noise=0.2
    )

    def evidence(slope, sd):
        return multivariate_normal(
            slope * times, 4 + sd**2 * np.outer(times, times) + 0.04 * np.eye(30)
        ).logpdf(seen)

    flat = full.reduced({"slope": (0.2, 0)})
    assert (full.free_energy, flat.free_energy) == pytest.approx(
        (evidence(1, 3), evidence(0.2, 0)), abs=1e-6
    )
    odds = math.exp(evidence(0.2, 0) - evidence(1, 3))
    assert nested.compare({"full": full, "flat": flat}).probability["flat"] == pytest.approx(
        odds / (1 + odds)
    )
    assert flat.prediction["x"].to_numpy() == pytest.approx(flat.mean["x"] + 0.2 * times)


@pytest.mark.parametrize("truth", QUESTION["HYPOTHESES"])
def test_inside_or_between(truth):
    wins = 0
    for seed in range(20):
        data = QUESTION["recordings"](truth, seed)
        fits = {name: QUESTION["fitted"](name, *data) for name in QUESTION["HYPOTHESES"]}
        ranking = nested.compare(fits)
        wins += ranking.index[0] == truth and ranking.difference.iloc[1] < -3
    assert wins >= 18
    assert fits[truth].model_in("after").get(QUESTION["HYPOTHESES"][truth]) == pytest.approx(
        1.5, rel=0.2
    )


def sampled(run, paths, noise, seed=0):
    table = pd.DataFrame({path: run[path] for path in paths}, run.time)
    return table + np.random.default_rng(seed).normal(0, noise, table.shape)


def test_cross_spectra():
    model, paths = scales.neuron_pair(0.3, -0.4, noise=0.05), ["pre.v", "post.v"]
    table = sampled(nested.simulate(model, 200_000, every=2, seed=0), paths, 0.1)
    priors = {
        "forward.gain": (0.5, 1),
        "backward.gain": (0.5, 1),
        "*.w.noise": LogNormal(0.1, 1, shared=True),
    }
    found = nested.fit(model, nested.cross_spectra(table, 1000).between(0, 0.1), priors)
    for path, truth in zip(priors, (1, 1, 0.05), strict=True):
        assert abs(found.mean[path] - truth) < 3.5 * found.sd[path] < 0.15 * truth
    assert found.noise["pre.v"] == pytest.approx(0.1, rel=0.03)


def test_eeg_and_bold_together_tell_what_drives_the_vessels():
    model = scales.with_sensors(scales.hierarchy(2), "cols.sp.v", [[1, 0.5]])
    model = scales.with_bold(model, "cols.sp.rate", "cols.forward", weight=20)
    truth, inputs = (
        model.set({"forward.gain": 1.4, "bold_afferent.gain": 0}),
        {"cols[0].stimulus": 10},
    )
    eeg = sampled(nested.simulate(truth, 100, every=1, inputs=inputs), ["eeg[0].signal"], 0.002)
    bold = sampled(
        nested.simulate(truth, 12_000, every=500, inputs=inputs), truth.paths("bold.signal"), 0.01
    )
    priors = {
        "forward.gain": LogNormal(1, 0.5),
        "bold_afferent.gain": (0, 1),
        "bold_activity.gain": (0, 1),
    }
    found = nested.fit(model, [eeg, bold], priors, inputs=inputs, dt=0.5).pruned()
    assert list(found.mean.values()) == pytest.approx([1.4, 0, 1], abs=0.1)
    assert (found.sd["bold_afferent.gain"], [len(own) for own in found.prediction]) == (
        0,
        [101, 25],
    )


RUNAWAY = nested.unit("dx/dt = a*x**2", params={"a": 0}, init={"x": 1}, dt=0.001)
TIMES = np.linspace(0, 1, 21)
GROWTH = pd.DataFrame(
    {"x": 1 / (1 - 0.9 * TIMES) + np.random.default_rng(0).normal(0, 0.05, 21)}, TIMES
)


def test_a_trial_point_that_diverges_is_stepped_back_from():
    found = nested.fit(RUNAWAY, GROWTH, {"a": (0, 5)})
    assert (found.converged, found.mean["a"]) == (True, pytest.approx(0.9, abs=0.005))
    with pytest.warns(UserWarning, match="not converged"):
        assert "NOT CONVERGED" in str(nested.fit(RUNAWAY, GROWTH, {"a": (0, 5)}, iterations=2))


@pytest.mark.parametrize(
    ("data", "priors", "message"),
    [
        (GROWTH.iloc[:2], {"a": (0, 1)}, "'x' has 2 samples"),
        (GROWTH * 0, {"a": (0, 1)}, "'x' is constant"),
        (GROWTH, {"aa": (0, 1)}, "prior on 'aa'.*did you mean 'a'"),
        (GROWTH, {"a": (3, 1)}, "prior means. The run fails: 'x' stopped being finite"),
        (GROWTH, {"a": 1}, r"must be \(mean, sd\)"),
        (GROWTH, {"a": LogNormal(0, 1)}, "positive median"),
        (GROWTH.add_prefix("y"), {}, "column 'yx' must be a path"),
        (GROWTH.to_numpy(), {}, "must be a data frame"),
    ],
)
def test_bad_input(data, priors, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.fit(RUNAWAY, data, priors)


DRIFTER = nested.unit(
    "dx/dt = (level - x)/tau", params={"tau": 10, "level": 0}, noise={"x": 1}, dt=0.25
)


def test_spectra_allow_for_aliasing():
    spectra = nested.cross_spectra(
        nested.simulate(DRIFTER, 200_000, every=10, seed=0).to_pandas(), 2000
    )
    found = nested.fit(
        DRIFTER, spectra, {"tau": LogNormal(5, 1), "x.noise": LogNormal(2, 1)}, noise=1e-3
    )
    assert list(found.mean.values()) == pytest.approx([10, 1], rel=0.05)


@pytest.mark.parametrize("noise", [None, 0.5, LogNormal(0.5, 0.1)])
def test_the_noise_of_spectra_is_a_standard_deviation(noise):
    model = nested.unit("dx/dt = -x/tau", params={"tau": 5000}, noise={"x": 0.02}, dt=100)
    tables = [
        sampled(nested.simulate(model, 10_000 * every, every=every, seed=every), ["x"], 0.5)
        for every in (2000, 500)
    ]
    spectra = [nested.cross_spectra(table, table.index[100]) for table in tables]
    priors = {"tau": LogNormal(3000, 1), "x.noise": LogNormal(0.01, 1)}
    for data in (spectra[0], dict(zip("ab", spectra, strict=True))):
        found = nested.fit(model, data, priors, noise=noise)
        assert found.noise["x"] == pytest.approx(0.5, rel=0.06)
        assert abs(found.mean["tau"] - 5000) < 3 * found.sd["tau"] < 1000


def test_a_known_noise_needs_the_interval_of_the_spectra():
    bare = nested.CrossSpectra(["x"], [0.1, 0.2], [[[2.0]], [[1.0]]], 10)
    with pytest.raises(nested.NestedError, match="interval="):
        nested.fit(DRIFTER, bare, {"tau": (10, 1)}, noise=0.5)


def test_a_known_noise_is_the_sd_of_autoregressive_noise_too():
    table = nested.simulate(DRIFTER, 4000, every=2, seed=0).to_pandas()
    found = nested.fit(DRIFTER, table, {"level": (0, 10)}, noise=math.sqrt(10 / 2))
    assert found.noise["x"] == pytest.approx(math.sqrt(10 / 2))
    # The mean of this process over a time T has the sd tau / sqrt(T).
    assert found.sd["level"] == pytest.approx(10 / math.sqrt(4000), rel=0.15)


def test_intervals_allow_for_the_models_own_noise():
    runs = (nested.simulate(DRIFTER, 1000, every=2, seed=seed) for seed in range(60))
    ends = [
        nested.fit(DRIFTER, run.to_pandas(), {"level": (0, 10)}).interval["level"] for run in runs
    ]
    assert np.mean([low < 0 < high for low, high in ends]) > 0.85


def test_one_array_of_stimuli_serves_tables_of_any_length():
    model, drive = scales.neuron(), np.ones(500)
    table = sampled(nested.simulate(model, 50, every=1, inputs={"I": drive}), ["v", "w"], 0.01)
    found = nested.fit(
        model, [table[["v"]], table[["w"]][:20]], {"tau": (6, 2)}, inputs={"I": drive}
    )
    drive[:] = 0
    assert np.abs(found.prediction[0].v - table.v).max() < 0.05
    with pytest.warns(match="explains nothing"), pytest.warns(match="no slope in 'tau'"):
        nested.fit(model, table, {"tau": (6, 2)})


def test_row_numbers_are_not_taken_for_times(tmp_path):
    decay = unit("dx/dt = -x/tau", params={"tau": 5}, init={"x": 1}, dt=0.1)
    times = 2.0 * np.arange(30)
    table, priors = pd.DataFrame({"x": np.exp(-times / 10)}), {"tau": nested.LogNormal(5, 1)}
    table.to_csv(tmp_path / "a.csv")
    for rows in (table, table[table.x != table.x[3]], nested.read_recording(tmp_path / "a.csv")):
        with pytest.raises(NestedError, match="only number its rows"):
            nested.fit(decay, rows, priors)
        with pytest.raises(NestedError, match="only number its rows"):
            nested.cross_spectra(rows, 10)
    found = nested.fit(decay, table.set_axis(times), priors, noise=1e-3)
    assert_allclose(found.mean["tau"], 10, rtol=1e-3)


@pytest.mark.parametrize(("noise", "shift"), [(1e-2, 0), (1e-5, 0), (1e-3, 0.05), (1e-3, 0.039)])
def test_a_time_constant_near_the_step_is_covered(noise, shift):
    model = nested.unit("dx/dt = (1 - x)/tau", params={"tau": 1}, dt=0.1)
    times = np.arange(1, 21) / 10 - shift
    seen = 1 - np.exp(-times / 0.15) + np.random.default_rng(0).normal(0, noise, len(times))
    found = nested.fit(model, pd.DataFrame({"x": seen}, times), {"tau": nested.LogNormal(0.3, 1)})
    low, high = found.to_pandas().loc["tau", ["2.5%", "97.5%"]]
    assert low < 0.15 < high < low + 2 * noise


def test_a_jump_within_a_difference_is_not_taken_for_a_slope():
    model = nested.unit("dx/dt = a + 0.001*(a > 1.0000005)", params={"a": 1}, dt=0.1)
    data = pd.DataFrame({"x": [1.0, 2, 3]}, [1.0, 2, 3])
    assert nested.fit(model, data, {"a": (1, 1)}, noise=0.1).sd["a"] == pytest.approx(
        1401**-0.5, rel=1e-3
    )
