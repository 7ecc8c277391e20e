"""Observers, against SPM and exact results."""

import numpy as np
import pandas as pd
import pytest

import nested
import scales
from tests.references import reference

BALLOON = reference("balloon")
STATES = ["V.z", "bold[0].s", "bold[0].log_f", "bold[0].log_v", "bold[0].log_q"]


def scanned():
    return scales.with_bold(scales.regions(["V"], {("u", "V"): 1}), "V.z")


def test_the_balloons_flow_is_spms():
    flow = BALLOON["flow"]
    for x, u, rates, bold in zip(flow["x"], flow["u"], flow["f"], flow["bold"], strict=True):
        model = scanned().set(dict(zip(STATES, x, strict=True)))
        run = nested.simulate(model, 1, dt=1, method="euler", inputs={"u": u})
        assert 1000 * np.diff(run[""], axis=0)[0] == pytest.approx(rates, abs=1e-10)
        assert run["bold[0].signal"][0] == pytest.approx(bold, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "start"),
    [("s0_1", {"bold.s": 1}), ("s0_0.1", {"bold.s": 0.1}), ("z0_0.1", {"V.z": 0.1})],
)
def test_the_balloons_responses_are_spms(name, start):
    for options, within in (({"dt": 10, "method": "rk4"}, 2e-8), ({}, 5e-3)):
        run = nested.simulate(scanned().set(start), 32_000, every=200, **options)
        assert run["bold[0].signal"] == pytest.approx(BALLOON[f"bold_{name}"], abs=within)


@pytest.mark.parametrize("model", [scales.hierarchy(2, noise=1), scales.neuron(noise=1).repeat(2)])
def test_observers_change_nothing(model):
    path = "cols.sp.v" if "cols" in model.parts else "v"
    seen = scales.with_field_potentials(model, {path: 2})
    inner = path if "cols" in model.parts else f"model.{path}"
    seen = scales.with_sensors(
        scales.with_bold(seen, inner), inner, pd.DataFrame([[1, -1]], ["Cz"])
    )
    plain, run = (nested.simulate(m, 20, seed=0) for m in (model, seen))
    assert np.array_equal(run[inner], plain[path])
    assert run["lfp.signal"] == pytest.approx(2 * plain[path])
    assert run["eeg[Cz].signal"] == pytest.approx(plain[path] @ [1, -1])
    assert str(nested.check(seen)) == str(nested.check(model))


def test_bold_in_seconds_is_spms():
    cell = nested.unit("dz/dt = -z/2", init={"z": 0.1}, dt=0.01)
    regions = scales.regions(["V"], {}, second=1).set({"V.z": 0.1})
    for model, path in ((cell, "z"), (regions, "V.z")):
        run = nested.simulate(scales.with_bold(model, path, second=1), 32, every=0.2)
        assert run["bold[0].signal"] == pytest.approx(BALLOON["bold_z0_0.1"], abs=5e-3)


@pytest.mark.parametrize("dt", [None, 0.001, 0.1, 1, 3, 100])
def test_bold_asks_for_a_unit_of_time_that_it_cannot_know(dt):
    with pytest.raises(nested.NestedError, match=r"second=1 if.*second=1000 if"):
        scales.with_bold(nested.unit("dz/dt = -z", dt=dt).repeat(3), "z")


@pytest.mark.parametrize(
    "model",
    [
        scales.jansen_rit(noise=1),
        scales.column(),
        scales.wilson_cowan().set({"tau": 20}),
        scales.morris_lecar(),
        scales.theta_population(5),
        scales.current_clamp(scales.hodgkin_huxley()),
    ],
)
def test_the_catalogue_is_in_milliseconds(model):
    assert scales.with_bold(model, model.states[0]).get("bold[0].second") == 1000


@pytest.mark.parametrize(
    "model",
    [
        scales.wilson_cowan().set({"tau": 0.01}),
        scales.neuron(tau=0.008).repeat(3),
        scales.jansen_rit().set({"a": 100, "b": 50}),
        scales.morris_lecar().set({"C": 0.02, "phi": 40}),
        nested.compose({"a": scales.theta_neuron(), "b": scales.population(tau=0.008)}),
    ],
)
def test_a_part_of_the_catalogue_may_have_been_put_in_seconds(model):
    with pytest.raises(nested.NestedError, match="second=1 if"):
        scales.with_bold(model, model.states[0])
    assert scales.with_bold(model, model.states[0], second=1).get("bold[0].second") == 1


@pytest.mark.parametrize(("second", "other"), [(1, 1000), (1000, 1)])
def test_regions_state_their_unit_of_time(second, other):
    model = scales.regions(["V"], {("u", "V"): 0.1}, second=second)
    for own, path in ((model, "*.z"), (nested.compose({"left": model}), "left.V.z")):
        assert scales.with_bold(own, path).get("bold[0].second") == second
        with pytest.raises(nested.NestedError, match="both 1 and 1000"):
            scales.with_bold(own, path, second=other)


@pytest.mark.parametrize("dt", [1, 50, 200])
@pytest.mark.parametrize("drive", [-0.3, -0.33, -1, -70])
def test_a_drive_that_stops_the_blood_flow_is_named(drive, dt):
    model = scales.with_bold(nested.unit("dz/dt = 0", init={"z": drive}), "z", second=1000)
    with pytest.raises(nested.DivergenceError, match="blood flow has stopped") as caught:
        nested.simulate(model, 60_000, dt=dt)
    assert "dt" not in str(caught.value)
    data = pd.DataFrame({"bold.signal": [0, 1, 2]}, [0, 3e4, 6e4])
    with pytest.raises(nested.NestedError, match="blood flow has stopped"):
        nested.fit(model, data, {"bold_activity.gain": (1, 1)}, dt=dt)


def test_a_step_too_long_for_the_vessels_is_not_blamed_on_the_drive():
    model = scales.with_bold(nested.unit("dz/dt = 0", init={"z": 5}), "z", second=1000)
    with pytest.raises(nested.DivergenceError, match="smaller dt"):
        nested.simulate(model, 60_000, dt=500, method="heun")
    coarse, fine = (
        nested.simulate(model, 60_000, dt=dt, every=500)["bold.signal"] for dt in (500, 1)
    )
    assert abs(coarse - fine).max() < 0.01 * np.ptp(fine)
    assert np.isfinite(nested.simulate(model.set({"model.z": -0.28}), 60_000, dt=50)[""]).all()


def test_bold_in_chunks():
    model, options = (
        scales.with_bold(scales.hierarchy(3, noise=1), "cols.sp.rate", "cols.forward"),
        {"every": 500, "seed": 0, "record": "bold.signal"},
    )
    whole, first = (nested.simulate(model, length, **options) for length in (4000, 1500))
    assert np.array_equal(whole["bold.signal"][3:], first.resume(2500)["bold.signal"])


def test_observers_leave_the_step_and_take_the_labels():
    slow = nested.unit("dx/dt = -x/1000", dt=100).repeat(["A", "b c"])
    seen = scales.with_bold(slow, "x", second=1000)
    assert (seen.dt, seen.paths("bold.signal")) == (100, ["bold[A].signal", 'bold["b c"].signal'])
    with pytest.raises(nested.NestedError, match="another order"):
        scales.with_field_potentials(slow, "x", labels=["b c", "A"])
