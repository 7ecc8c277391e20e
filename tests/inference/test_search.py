"""Fits find the best of many optima, and own up to data that they do not explain."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nested
from nested import LogNormal

pytestmark = pytest.mark.filterwarnings("error")

ROTATION = "dx/dt = w*y; dy/dt = -w*x"
OSCILLATOR = nested.unit(ROTATION, params={"w": 2}, init={"x": 1}, dt=0.01)
DECAY = nested.unit("x = a*exp(-t/tau)", params={"a": 0, "tau": 5}, dt=0.1)
TIMES = np.arange(301) / 10
FREE_PHASE = {"w": LogNormal(1.8, 0.6), "x": (0, 1), "y": (0, 1)}


def seen(noise=0.05, times=TIMES, **columns):
    table = pd.DataFrame(columns, times)
    return table + np.random.default_rng(0).normal(0, noise, table.shape)


def assert_recovers(found, truth):
    assert found.converged
    for key, value in truth.items():
        # The slack is for Heun's error of frequency, since the data are exact.
        assert np.all(np.abs(found.mean[key] - value) < 4 * found.sd[key] + 3e-4 * np.abs(value))


@pytest.mark.parametrize("prior", [(1.8, 1), (3.5, 1), (0.8, 0.2), LogNormal(0.7, 1)])
@pytest.mark.parametrize("noise", [None, 0.05])
def test_a_frequency_is_found_from_afar(prior, noise):
    data = seen(x=np.cos(2 * TIMES))
    found = nested.fit(OSCILLATOR, data, {"w": prior}, noise=noise)
    assert_recovers(found, {"w": 2})
    # The Cramér-Rao bound.
    assert found.sd["w"] == pytest.approx(0.05 / np.linalg.norm(TIMES * np.sin(2 * TIMES)), rel=0.1)
    assert found.explained == pytest.approx(
        1 - (data.x - np.cos(2 * TIMES)).var() / data.x.var(), abs=1e-4
    )
    assert "explains 99.5% of the data" in repr(found)


def test_the_priors_choose_among_mirror_images():
    speeds = np.array([1.5, 1.6, 3, 1.05])
    data = seen(**{f"[{at}].x": np.cos(w * TIMES) for at, w in enumerate(speeds)})
    assert_recovers(nested.fit(OSCILLATOR.repeat(4), data, {"w": (2, 1)}), {"w": speeds})


def test_a_faint_rhythm_is_found_beside_a_strong_one():
    model = nested.unit("x = sin(u*t) + b*sin(v*t)", params=dict.fromkeys("ubv", 1), dt=0.1)
    data = seen(x=np.sin(1.3 * TIMES) + 0.1 * np.sin(4.2 * TIMES))
    found = nested.fit(model, data, {"u": (1, 0.3), "b": LogNormal(0.3, 1), "v": (3, 0.7)})
    assert_recovers(found, {"u": 1.3, "b": 0.1, "v": 4.2})


def test_a_weak_rhythm_in_much_noise_keeps_its_intervals():
    times = np.arange(1001) / 10
    found = nested.fit(OSCILLATOR, seen(1, times, x=0.4 * np.cos(3 * times)), FREE_PHASE)
    assert_recovers(found, {"w": 3, "x": 0.4, "y": 0})
    assert found.explained < 0.12


def test_an_effect_on_a_frequency():
    task = nested.Condition(seen(x=np.cos(3.3 * TIMES)), {"w": LogNormal(1, 0.4)})
    data = {"rest": seen(x=np.cos(2.2 * TIMES)), "task": task}
    found = nested.fit(OSCILLATOR, data, {"w": (1.5, 1)})
    assert_recovers(found, {"w": 2.2, ("task", "w"): 1.5})
    assert list(found.explained_by_channel) == [("rest", "x"), ("task", "x")]


def test_a_start_with_no_slope_is_left():
    model = nested.unit("x = a**2*exp(-t/5)", params={"a": 0}, dt=0.1)
    found = nested.fit(model, seen(x=4 * np.exp(-TIMES / 5)), {"a": (0, 1)})
    assert abs(found.mean["a"]) == pytest.approx(2, abs=0.02)


RESONATOR = nested.unit(
    "dx/dt = w*y - x/20; dy/dt = -w*x - y/20", params={"w": 8}, noise={"x": 0.3}, dt=0.005
)


def resonance():
    table = nested.simulate(RESONATOR, 2000, every=0.2, seed=0).to_pandas("x")
    return nested.cross_spectra(seen(0.5, table.index, x=table.x), 100)


def test_a_spectral_peak_is_found_from_afar():
    found = nested.fit(RESONATOR, resonance(), {"w": LogNormal(3, 0.7)})
    assert_recovers(found, {"w": 8})
    assert found.explained > 0.9


@pytest.mark.parametrize(
    ("model", "data", "priors", "options"),
    [
        (OSCILLATOR, seen(x=np.cos(2 * TIMES)), {"w": (1.8, 1)}, {"search": False}),
        (OSCILLATOR, seen(x=np.cos(5 * TIMES)), FREE_PHASE | {"w": (1, 0.05)}, {}),
        (OSCILLATOR, seen(1, x=0 * TIMES), FREE_PHASE, {}),
        (DECAY, seen(x=np.cos(2 * TIMES)), {"a": (0, 1)}, {}),
        (DECAY, seen(1, x=0 * TIMES), {"a": (0, 1)}, {"noise": 0.01}),
        (RESONATOR, resonance(), {"w": (2, 0.01)}, {"iterations": 16}),
    ],
)
def test_a_fit_that_explains_nothing_gives_no_intervals(model, data, priors, options):
    with pytest.warns(UserWarning, match="explains nothing"):
        found = pickle.loads(pickle.dumps(nested.fit(model, data, priors, **options)))
    assert (found.converged, found.explained < 0.06) == (False, True)
    assert found.to_pandas()[["sd", "2.5%", "97.5%"]].isna().all(axis=None)
    assert np.isfinite(list(found.mean.values())).all()
    assert "explains nothing" in repr(found)
    for use in (found.pruned, lambda: found.reduced(priors), lambda: nested.compare({"a": found})):
        with pytest.raises(nested.NestedError, match=r"explains nothing|not converged"):
            use()


def test_one_explained_channel_does_not_vouch_for_another():
    model = nested.unit(
        f"{ROTATION}; dz/dt = -z/tau", params={"w": 2, "tau": 1}, init={"x": 1, "z": 99}, dt=0.01
    )
    data = seen(x=np.sqrt(TIMES), z=99 * np.exp(-TIMES / 5))
    with pytest.warns(UserWarning, match="nothing of 'x'.*no intervals for 'w'"):
        found = nested.fit(model, data, {"w": (2, 0.1), "tau": LogNormal(3, 1)}, iterations=32)
    assert (found.converged, np.isnan(found.sd["w"])) == (False, True)
    assert abs(found.mean["tau"] - 5) < 4 * found.sd["tau"] < 0.01
    assert found.explained_by_channel == pytest.approx({"x": 0, "z": 1}, abs=1e-4)
    with pytest.raises(nested.NestedError, match="'w' rests on data"):
        found.pruned()


def test_a_null_model_can_be_compared():
    data = seen(x=np.cos(2 * TIMES))
    full = nested.fit(OSCILLATOR, data, {"w": (1.8, 1), "x": (1, 1)})
    with pytest.warns(UserWarning, match="explains nothing"):
        null = nested.fit(DECAY, data, {})
    detuned = full.reduced({"w": (1, 0)})
    assert (detuned.converged, np.isnan(detuned.sd["x"])) == (False, True)
    assert nested.compare({"null": null, "full": full, "detuned": detuned}).probability["full"] == 1


def test_no_effect_in_plain_noise_is_a_result():
    found = nested.fit(DECAY, seen(1, x=0 * TIMES), {"a": (0, 1)})
    assert_recovers(found, {"a": 0})
    assert found.sd["a"] == pytest.approx((1 + np.exp(-TIMES / 2.5).sum()) ** -0.5, rel=0.1)
    assert found.pruned().sd["a"] == 0


def test_intervals_follow_residuals_far_above_a_known_noise():
    shape = np.exp(-TIMES / 5)
    with pytest.warns(UserWarning, match="times as large as noise= allows"):
        found = nested.fit(DECAY, seen(0.1, x=2 * shape), {"a": (0, 5)}, noise=0.001)
    assert_recovers(found, {"a": 2})
    assert found.sd["a"] == pytest.approx(0.1 / np.linalg.norm(shape), rel=0.1)


def test_a_fit_with_a_function_as_its_stimulus_can_be_pickled():
    model = nested.unit("dx/dt = a*I", params={"a": 1}, inputs=["I"], dt=0.1)
    found = nested.fit(model, seen(x=TIMES**2), {"a": (0, 3)}, inputs={"I": lambda t: t})
    loaded = pickle.loads(pickle.dumps(found))
    assert loaded.prediction.x.to_numpy() == pytest.approx(TIMES**2, abs=0.05)
    assert repr(loaded) == repr(found)
