"""The integrate-and-fire cells, against closed forms and SciPy's event location."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.special import erfcx

import nested
import scales
from nested import Link, NestedError, compose, simulate

SYNAPSES = {
    "jumps": ["v"],
    "one_current": ["syn"],
    "currents": ["ie", "ii"],
    "conductances": ["ge", "gi"],
}
CELLS = [
    scales.leaky_integrate_and_fire,
    scales.adaptive_exponential,
    scales.izhikevich,
    scales.quadratic_integrate_and_fire,
]


def spike_times(cell, duration, current, **options):
    return simulate(cell, duration, inputs={"I": current}, **options).spikes()[0]


def located_spikes(flow, start, peak, reset, duration):
    def crossing(_, state):
        return state[0] - peak

    crossing.terminal, times = True, [0]
    while True:
        found = solve_ivp(
            flow, (times[-1], duration), start, "DOP853", events=crossing, rtol=1e-9, atol=1e-9
        )
        if not found.status:
            return np.array(times[1:])
        times.append(found.t[-1])
        start = reset(found.y[1, -1])


def assert_on_the_grid(found, exact, lag):
    """Each reset waits for the end of its step, so each spike may add this ``lag``."""
    assert len(found) == len(exact)
    assert (found >= exact - 1e-6).all()
    assert (found - exact <= lag * np.arange(1, len(exact) + 1)).all()


def test_a_leaky_cell_under_a_constant_current():
    cell = scales.leaky_integrate_and_fire().set({"v": -60})
    assert_allclose(spike_times(cell, 1000, 25), np.arange(22, 1000, 24))
    assert_allclose(np.diff(spike_times(cell, 100, 25, dt=0.001)), 23.972245773, atol=0.001)
    assert not len(spike_times(cell, 1000, 19.99))


def siegert(shift):
    return 1000 / (2 + 20 * np.sqrt(np.pi) * quad(lambda u: erfcx(-u), shift - 1, shift + 1)[0])


def test_a_leaky_cell_under_white_noise():
    assert_allclose([siegert(0), siegert(0.5826 * np.sqrt(0.1 / 20))], [9.4607998, 8.87], rtol=5e-4)
    cells = scales.leaky_integrate_and_fire("jumps", noise=5 / np.sqrt(20)).repeat(8000)
    rates = []
    for dt in (0.1, 0.02):
        run = simulate(cells, 1200, dt=dt, inputs={"I": 15}, record="spike", seed=0)
        rates.append(1000 * run.rates(start=200).mean())
        # A grid misses crossings, as if the threshold were higher. The standard error is 0.3%.
        assert_allclose(rates[-1], siegert(0.5826 * np.sqrt(dt / 20)), rtol=0.012)
    assert rates[0] < rates[1] < siegert(0)


@pytest.mark.parametrize("synapse", SYNAPSES)
def test_postsynaptic_potentials(synapse):
    targets = [f"cells[{at}].{state}" for at, state in enumerate(SYNAPSES[synapse])]
    cells = scales.leaky_integrate_and_fire(synapse).repeat(len(targets))
    model = compose(
        {"pre": nested.spike_times([1]), "cells": cells}, Link("pre.spike", targets, 0.5, 1)
    )
    run = simulate(model, 42)
    time = run.time[20:] - 2
    inputs = {
        "v": lambda t, v: 0,
        "syn": lambda t, v: np.exp(-t / 5),
        "ie": lambda t, v: np.exp(-t / 5),
        "ii": lambda t, v: -np.exp(-t / 10),
        "ge": lambda t, v: np.exp(-t / 5) * (0 - v),
        "gi": lambda t, v: np.exp(-t / 10) * (-80 - v),
    }
    for state, found in zip(SYNAPSES[synapse], run["cells.v"][20:].T, strict=True):
        [exact] = solve_ivp(
            lambda t, v, current=inputs[state]: (-70 - v + 0.5 * current(t, v)) / 20,
            (0, time[-1]),
            [-70 + 0.5 * (state == "v")],
            t_eval=time,
            rtol=1e-11,
        ).y
        assert_allclose(found, exact, atol=1e-3 * np.abs(exact + 70).max())


def izhikevich_spikes(a, b, c, d, duration):
    def flow(_, state):
        v, u = state
        return 0.04 * v**2 + 5 * v + 140 - u + 10, a * (b * v - u)

    return located_spikes(flow, [-65, -65 * b], 30, lambda u: [c, u + d], duration)


def test_izhikevich_regular_spiking():
    exact = izhikevich_spikes(0.02, 0.2, -65, 8, 1000)
    assert len(exact) == 23
    assert_allclose(exact[[0, 1, 2, -1]], [3.127055, 26.226025, 71.057097, 967.30537], atol=1e-4)
    # While the reset waits, u grows as at the peak. With that, SciPy gives these very times.
    found = spike_times(scales.izhikevich(), 1000, 10)
    assert_allclose(found[[0, 1, 2, -1]], [3.2, 26.5, 71.4, 969.4])
    assert_on_the_grid(found, exact, 0.15)
    assert_on_the_grid(spike_times(scales.izhikevich(), 1000, 10, dt=0.01), exact, 0.015)
    assert_allclose(spike_times(scales.izhikevich(), 1000, 10, method="euler")[-1], 974.2)


@pytest.mark.parametrize(
    ("pattern", "values"),
    [
        ("intrinsically_bursting", (0.02, 0.2, -55, 4)),
        ("chattering", (0.02, 0.2, -50, 2)),
        ("fast_spiking", (0.1, 0.2, -65, 2)),
        ("low_threshold_spiking", (0.02, 0.25, -65, 2)),
        ("thalamocortical", (0.02, 0.25, -65, 0.05)),
        ("resonator", (0.1, 0.26, -65, 2)),
    ],
)
def test_izhikevich_patterns(pattern, values):
    found = spike_times(scales.izhikevich(pattern), 100, 10, dt=0.001)
    assert_allclose(found, izhikevich_spikes(*values, 100), atol=0.05)


def adaptive_exponential_spikes(peak):
    def flow(_, state):
        v, w = min(state[0], peak + 1), state[1]
        upswing = 30 * 2 * np.exp((v + 50.4) / 2)
        return (30 * (-70.6 - v) + upswing - w + 800) / 281, (4 * (v + 70.6) - w) / 144

    return located_spikes(flow, [-70.6, 0], peak, lambda w: [-70.6, w + 80.5], 1000)


def test_adaptive_exponential():
    exact = adaptive_exponential_spikes(-40.4)
    assert len(exact) == 17
    assert_allclose(exact[[0, 1, 2, -1]], [17.655898, 40.353587, 71.061863, 971.12089], atol=1e-4)
    cell = scales.adaptive_exponential()
    assert_on_the_grid(spike_times(cell, 1000, 800), exact, 0.1)
    assert_allclose(spike_times(cell, 1000, 800, method="euler")[-1], 973.3)


@pytest.mark.parametrize("peak", [0, 20])
def test_adaptive_exponential_with_a_high_peak(peak):
    exact = adaptive_exponential_spikes(-20)  # from there, infinity is 2e-6 ms away
    cell = scales.adaptive_exponential().set({"peak": peak})
    assert len(exact) == 17
    # More than a step, since w grows as at the peak while the reset waits.
    assert_on_the_grid(spike_times(cell, 1000, 800), exact, 0.15)
    assert_on_the_grid(spike_times(cell, 1000, 800, method="rk4"), exact, 0.15)
    assert_on_the_grid(spike_times(cell, 1000, 800, dt=0.01), exact, 0.02)


def test_a_quadratic_cell_keeps_its_period_off_the_grid():
    etas = np.array([0.3, 1, 7, 50])
    cells = scales.quadratic_integrate_and_fire(1).repeat(4).set({"eta": etas})
    times, fired = simulate(cells, 60, record="spike").spikes()
    periods = [np.diff(times[fired == at]).mean() for at in range(4)]
    assert_allclose(periods, np.pi / np.sqrt(etas), atol=0.2 * cells.dt)
    assert np.ptp(simulate(scales.quadratic_integrate_and_fire(-4), 1)["v"]) == 0


@pytest.mark.parametrize(("bracket", "rate"), [((0, 0.2), 0.071466), ((0.7, 2), 1.002207)])
def test_quadratic_cells_have_both_rates_that_montbrio_predicts(bracket, rate):
    ranks = np.arange(1, 1001)
    etas = -5 + np.tan(np.pi * (2 * ranks - 1001) / 2002)
    predicted = brentq(lambda r: np.sqrt((etas + 15 * r).clip(0)).mean() / np.pi - r, *bracket)
    assert_allclose(predicted, rate, atol=1e-6)
    # The cells start at rest or at evenly spread phases, for a rate that is a tenth too high.
    drive, phases = etas + 15 * 1.1 * rate, np.pi * (ranks * 0.618034 % 1 - 0.5)
    v = np.sqrt(np.abs(drive)) * np.where(drive > 0, np.tan(phases), -1)
    cells = scales.quadratic_integrate_and_fire().repeat(1000)
    model = compose(
        {"cells": cells.set({"eta": etas, "v": v.clip(-99, 99)})},
        Link("rate", "cells.I", 15),
        outputs={"rate": "cells.spike"},
    )
    run = simulate(model, 70, record="cells.spike")
    assert_allclose(run.rates(start=20).mean(), predicted, rtol=2e-3)


@pytest.mark.parametrize("synapse", SYNAPSES)
@pytest.mark.parametrize("build", CELLS)
def test_blankets_hold_between_cells_and_time_is_in_milliseconds(build, synapse):
    if (build, synapse) == (scales.quadratic_integrate_and_fire, "conductances"):
        with pytest.raises(NestedError, match="synapse must be one of 'jumps'"):
            build(synapse=synapse)
        return
    cells = build(synapse=synapse, noise=1).repeat(2)
    links = [Link("cells.spike", f"cells.{state}", 1 - np.eye(2)) for state in SYNAPSES[synapse]]
    model = compose({"cells": cells}, links)
    assert (cells.scales, nested.check(model).verdict) == (("neuron",), "holds")
    assert scales.with_bold(model, "cells.v") == scales.with_bold(model, "cells.v", second=1000)


def test_jumps_in_an_active_potential_break_the_blanket():
    cells = scales.izhikevich().repeat(2)
    model = compose({"cells": cells}, Link("cells.spike", "cells.v", 1 - np.eye(2)))
    assert nested.check(model).verdict == "broken"


def test_bad_arguments():
    with pytest.raises(NestedError, match=r"pattern must be one of .*'chattering'.*got 'CH'"):
        scales.izhikevich("CH")
    with pytest.raises(NestedError, match="synapse must be one of"):
        scales.adaptive_exponential(["jumps"])
    with pytest.raises(NestedError, match="noise must be a finite number"):
        scales.leaky_integrate_and_fire(noise=np.nan)
    with pytest.raises(NestedError, match="eta must be a finite number"):
        scales.quadratic_integrate_and_fire("jumps")
