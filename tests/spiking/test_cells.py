"""Thresholds, resets, sources and recordings, against values worked out by hand."""

import numpy as np
import pytest
import scipy.stats

import nested
from nested import Link, compose, poisson, simulate, spike_times, unit
from nested.simulation.recording import spikes as recording

METHODS = [None, "euler", "heun", "rk4", "exponential"]


def leaky(mu=25, **more):
    options = {"spike": "v >= 20", "reset": "v = 10", "refractory": 2, "init": {"v": 10}} | more
    return unit("dv/dt = (mu - v + I)/20", params={"mu": mu}, inputs=["I"], dt=0.1, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_steady_current_gives_the_period_on_the_grid(method, dtype):
    run = simulate(leaky(), 100, method=method, dtype=dtype)
    np.testing.assert_allclose(run.spikes()[0], [22, 46, 70, 94])
    assert (run["v"][220:241] == 10).all()
    assert run["v"][241] > 10


def test_a_jump_is_tested_at_once_after_its_delay():
    target = leaky(mu=0, init={"v": 0})
    model = compose({"a": leaky(), "b": target}, Link("a.spike", "b.v", 20.05, 1.5))
    np.testing.assert_allclose(simulate(model, 50).spikes("b")[0], [23.5, 47.5])


def test_the_least_delay_is_a_step_and_held_states_lose_their_jumps():
    cell = unit("dv/dt = 0; dn/dt = 0", spike="v > 1", reset="v = 0; n += 1", refractory=1, dt=0.5)
    links = [Link("given.spike", "cell.v", 2), Link("given.spike", "cell.n", 10)]
    run = simulate(compose({"given": spike_times([0, 0.5, 1, 1.5]), "cell": cell}, links), 3)
    assert run.spikes("cell")[0].tolist() == [0.5, 2]
    assert run["cell.n"].tolist() == [0, 11, 21, 31, 42, 42, 42]


def test_a_reset_runs_its_statements_in_order():
    cell = unit(
        "da/dt = 1; db/dt = 0; dc/dt = 0",
        spike="a >= 2",
        reset="before = a; a = 0; b += before + a; c = 2*b + t",
    )
    run = simulate(cell, 4, dt=1, method="euler")
    assert run[""][-1].tolist() == [0, 4, 12]


def test_noise_stops_while_a_state_is_held():
    run = simulate(leaky(noise={"v": 1}).repeat(20), 60, seed=0)
    for time, cell in zip(*run.spikes(), strict=True):
        assert (run["v"][round(time * 10) :, cell][:21] == 10).all()


def test_the_exponential_scheme_lets_others_see_a_held_state_as_held():
    cell = unit(
        "dv/dt = 30 - v - u; du/dt = (v - u)/10",
        spike="v > 5",
        reset="v = 2; u += 0",
        refractory=50,
    )
    run = simulate(cell, 20, dt=0.1, method="exponential")
    first = round(run.spikes()[0][0] * 10)
    expected = 2 + (run["u"][first] - 2) * np.exp(-(20 - first / 10) / 10)
    assert run["u"][-1] == pytest.approx(expected, rel=1e-3)


def test_a_threshold_without_a_reset_may_read_inputs_and_time():
    detector = unit("", inputs=["I"], spike="I > 0.5 and t < 7", refractory=1.5)
    run = simulate(detector, 10, dt=0.5, inputs={"I": lambda t: float(t >= 2)})
    assert run.spikes()[0].tolist() == [2.5, 4.5, 6.5]


def test_a_large_unit_fires_like_a_small_one():
    chain = "\n".join(f"dx{k}/dt = tanh(v/{k + 2}) - x{k}*(1 + x{k}**2)" for k in range(90))
    options = {"spike": "v >= 20", "reset": "v = 10", "refractory": 2, "init": {"v": 10}}
    run = simulate(unit(f"dv/dt = (25 - v)/20\n{chain}", **options), 50, dt=0.1)
    assert "piece" in run.kernel.source
    np.testing.assert_allclose(run.spikes()[0], [22, 46])


@pytest.mark.parametrize("method", METHODS)
def test_elsewhere_a_spike_is_its_count_over_the_step(method):
    cell = unit("dn/dt = spike; dv/dt = 1; twice = 2*spike", spike="v > 0.95", reset="v = 0")
    counter = unit("dx/dt = rate", inputs=["rate"])
    cells = compose({"cells": cell.repeat(4)}, outputs={"rate": "cells.spike"})
    model = compose({"p": cells, "counter": counter}, Link("p.rate", "counter.rate", 3, 1))
    run = simulate(model, 3.5, dt=0.25, method=method)
    pulses = np.isin(run.time, [1, 2, 3]) * 4
    for path, scale in (("p.rate", 1), ("p.cells[1].spike", 1), ("p.cells[1].twice", 2)):
        np.testing.assert_allclose(run[path], scale * pulses)
    assert run["p.cells[0].n"][-1] == pytest.approx(3)
    assert run["counter.x"][-1] == pytest.approx(6)


def test_a_smooth_link_reads_a_state_after_its_reset():
    follower = unit("dx/dt = 0; seen = I", inputs=["I"])
    links = [Link("a.v", "b.I"), Link("a.v", "c.I", delay=1)]
    run = simulate(compose({"a": leaky(), "b": follower, "c": follower}, links), 50)
    assert np.array_equal(run["b.seen"], run["a.v"])
    assert np.array_equal(run["c.seen"][10:], run["a.v"][:-10])


@pytest.mark.parametrize("mean", [0.002, 0.3, 2, 40, 450])
def test_poisson_counts_have_their_distribution(mean):
    run = simulate(poisson(mean / 0.1).repeat(200), 50 if mean < 10 else 5, dt=0.1, seed=3)
    counts = np.rint(run["spike"][1:] * 0.1).astype(int)
    values = np.arange(counts.max() + 1)
    found = np.cumsum(np.bincount(counts.ravel())) / counts.size
    assert np.abs(found - scipy.stats.poisson.cdf(values, mean)).max() < 1.63 / counts.size**0.5
    assert counts.mean() == pytest.approx(mean, abs=3 * (mean / counts.size) ** 0.5)
    for first, second in ((counts[1:], counts[:-1]), (counts[:, 1:], counts[:, :-1])):
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4 / counts.size**0.5


def test_a_poisson_source_keeps_its_spikes_in_any_company():
    alone = simulate(compose({"a": poisson(1).repeat(3)}), 20, dt=0.1, seed=0)
    model = compose({"b": poisson(2).repeat(50), "a": poisson(1).repeat(3)})
    assert np.array_equal(alone.spikes("a"), simulate(model, 20, dt=0.1, seed=0).spikes("a"))


def test_a_mass_drives_poisson_sources_and_a_negative_sum_counts_as_zero():
    mass = unit("dr/dt = -0.1", init={"r": 1})
    model = compose({"mass": mass, "out": poisson().repeat(4000)}, Link("mass.r", "out.drive"))
    rates = simulate(model, 15, dt=0.01, seed=0, record="out.spike").rates(every=5).mean(axis=1)
    np.testing.assert_allclose(rates, [0.75, 0.25, 0], atol=0.015)


def test_prescribed_spikes_take_the_nearest_step_and_may_share_one():
    run = simulate(spike_times([3.04, 0, 1.26, 1.3, 9], [0, 2, 1, 1, 0], 4), 5, dt=0.1)
    times, cells = run.spikes()
    np.testing.assert_allclose(times, [0, 1.3, 1.3, 3])
    assert cells.tolist() == [2, 1, 1, 0]
    assert run.rates().tolist() == [0.2, 0.4, 0.2, 0]
    assert run.resume(5).spikes()[0].tolist() == [9]


def test_spikes_are_kept_whatever_the_samples():
    model = leaky().repeat(3).set({"mu": [0, 25, 40]})
    whole, rare = simulate(model, 100), simulate(model, 100, every=50, average=True)
    assert np.array_equal(whole.spikes(), rare.spikes())
    np.testing.assert_allclose(rare["spike"][1:], whole.rates(every=50))
    assert whole.spikes("[1:]")[1].tolist() == (whole.spikes()[1] - 1).tolist()
    np.testing.assert_allclose(whole.rates(start=22, stop=70)[:2], [0, 2 / 48])


def test_only_the_spikes_that_were_asked_for_are_kept(tmp_path):
    model = compose({"a": leaky().repeat(3), "b": leaky()})
    run = simulate(model, 30, record=["a[1].spike", "b.v"], file=tmp_path / "run.npy")
    assert run.spikes("a[1]")[0].tolist() == [22]
    assert list(run.to_xarray()) == list(run.to_pandas()) == ["b.v"]
    with pytest.raises(nested.NestedError, match=r"'a\[0\].spike' was not recorded"):
        run.spikes("a")


def test_a_poisson_rate_past_the_limit_stops_the_run():
    mass = unit("dr/dt = r", init={"r": 1})
    model = compose({"mass": mass, "out": poisson()}, Link("mass.r", "out.drive"))
    with pytest.raises(nested.DivergenceError, match=r"'out.spike' expects over 500") as caught:
        simulate(model, 20, dt=0.1)
    assert caught.value.reason == "runaway"
    assert caught.value.time == pytest.approx(np.log(5000), abs=0.15)
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        result = nested.sweep(model, {"mass.r": [0, 1]}, 20, dt=0.1)
    assert np.isnan(result.rates()[:, 0]).tolist() == [False, True]


def test_a_runaway_network_stops_before_its_spikes_fill_memory(monkeypatch):
    def require_memory(size, *_):
        if size > 2e7:
            raise nested.NestedError

    monkeypatch.setattr(recording, "require_memory", require_memory)
    cells = unit("dv/dt = 0", init={"v": 2}, spike="v > 1").repeat(1000)
    with pytest.raises(nested.DivergenceError, match="than memory can hold") as caught:
        simulate(cells, 1e6, dt=1, record="spike", every=10)
    assert len(caught.value.run.spikes()[0]) == 1000 * caught.value.run.time[-1] > 0


def test_a_background_is_recorded_only_if_it_is_named():
    parts = {"noise": poisson(5).repeat(3), "cells": leaky().repeat(3), "other": poisson(1)}
    model = compose(parts, Link("noise.spike", "cells.v", 0.1, pairwise=True))
    run, named = (simulate(model, 30, seed=0, record=record) for record in (None, ["", "noise"]))
    assert len(run.rates()) == 4
    assert np.array_equal(run.spikes(), named.spikes())
    assert named.rates("noise").mean() == pytest.approx(5, rel=0.2)
    with pytest.raises(nested.NestedError, match="was not recorded"):
        run.spikes("noise")


@pytest.mark.parametrize("frequency", [1, 2, 3])
def test_a_resonant_cell_below_its_threshold_is_as_accurate_as_any_unit(frequency):
    text = f"dx/dt = -x/100 - {frequency}*y; dy/dt = {frequency}*x - y/100"
    run = simulate(unit(text, spike="y > 1", reset="x = 0; y = 0", init={"x": 0.9}), 10, dt=0.1)
    exact = 0.9 * np.exp(-run.time / 100) * np.sin(frequency * run.time)
    assert np.abs(run["y"] - exact).max() < 0.018


@pytest.mark.parametrize("weight", [30, 60, 100, 200, 600, 2000])
def test_strong_inhibition_is_followed_and_makes_no_spike(weight):
    text = "dv/dt = (-60 - v + g*(-80 - v))/20; dg/dt = -g/10"
    cell = unit(text, spike="v > -50", reset="v = -60", init={"v": -60}, dt=0.1)
    model = compose({"given": spike_times([1]), "c": cell}, Link("given.spike", "c.g", weight, 1))
    run, fine = simulate(model, 30), simulate(model, 30, dt=0.001, method="rk4", every=0.1)
    assert np.abs(run["c.v"] - fine["c.v"]).max() < 0.01 * np.ptp(fine["c.v"])


def test_a_spike_at_time_0_is_no_part_of_the_past():
    given = compose({"given": spike_times([0])}, outputs={"rate": "given.spike"})
    counter = unit("dx/dt = I", inputs=["I"], dt=0.1)
    model = compose({"p": given, "counter": counter}, Link("p.rate", "counter.I", delay=20))
    assert simulate(model, 30)["counter.x"][[200, -1]] == pytest.approx([0, 1])


def test_adding_to_a_state_does_not_hold_it_however_it_is_written():
    cells = [
        unit("dv/dt = 1; du/dt = -u", spike="v > 1", reset=f"v = 0; {text}", refractory=2)
        for text in ("u += 1", "u = u + 1")
    ]
    assert np.array_equal(*(simulate(cell, 10, dt=0.1)["u"] for cell in cells))


def test_a_drive_that_is_nan_stops_the_run():
    model = compose({"a": unit("y = sqrt(1 - t)"), "p": poisson()}, Link("a.y", "p.drive"))
    with pytest.raises(nested.DivergenceError, match="or NaN"):
        simulate(model, 5, dt=0.1)
