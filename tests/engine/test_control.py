"""Error control, against SciPy, exact answers and much shorter steps."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import DivergenceError, Link, NestedError, compose, simulate, sweep, unit
from nested.simulation import stepper
from tests import moved_models
from tests.moved_models import off_by
from tests.random_models import DT, random_model, stimulus

RELAXING = unit("dx/dt = (1 - x)/tau", params={"tau": 1}, dt=0.1)
DECAYING = unit("dx/dt = -x/tau", params={"tau": 1}, noise={"x": 1}, dt=0.1)


def busy(copies=3):
    """It divides some steps and not others, with noise, stimuli, and delays of every kind."""
    cell = unit(
        "dv/dt = (v - v**3/3 - w + I)/fast\ndw/dt = (v + 0.7 - 0.8*w)/3\ndslow/dt = (v - slow)/4\n"
        "out = slow + push/9",
        params={"fast": 0.3},
        inputs=["I", "push"],
        noise={"v": "0.01*(2 + sin(w))"},
        dt=0.1,
    )
    cells = cell.repeat(copies).set({"v": np.linspace(-1, 1, copies)})
    links = [Link("n.slow", "n.I", 0.1, delay, pairwise=True) for delay in (0.03, 0.27, 1.55, 4.01)]
    links += [Link("n.out", "n.I", 0.1, 0.64, pairwise=True), Link("n[0].v", "n.I", 0.1)]
    return compose({"n": cells}, links)


INPUTS = {"n.I": 0.4, "n.push": lambda t: np.sin(t) + (t > 3)}


class TestAccuracy:
    @pytest.mark.parametrize("name", ["column", "hodgkin_huxley", "wilson_cowan", "theta_neuron"])
    def test_the_catalogue_with_its_constants_moved(self, name):
        for seed in range(4):
            case = moved_models.from_catalogue(name, np.random.default_rng(seed))
            assert moved_models.default_error(*case) < 0.01

    @pytest.mark.parametrize("seed", range(8))
    def test_random_models_in_any_units(self, seed):
        assert (
            moved_models.default_error(*moved_models.at_random(np.random.default_rng(seed))) < 0.01
        )

    def test_a_step_at_which_heun_stands_still(self):
        run = simulate(RELAXING.set({"tau": 0.05}), 1)
        assert_allclose(run["x"], 1 - np.exp(-run.time / 0.05), atol=1e-3)
        assert (run.method, run.tolerance, run.division.cause) == ("adaptive", 0.01, "x")
        assert 0 < run.division.steps < run.division.parts
        assert f"{run.division.steps} steps divided" in repr(run)
        fixed = simulate(RELAXING.set({"tau": 0.05}), 1, method="heun")
        assert (fixed["x"].max(), fixed.division, fixed.tolerance) == (0, None, None)

    def test_each_point_of_a_sweep_finds_the_cycle(self):
        found = sweep(scales.wilson_cowan(), {"tau": [0.1, 0.06]}, 100)["e"][:, 500:]
        assert_allclose(
            [found.min(axis=1), found.max(axis=1)], [[0.103] * 2, [0.27] * 2], atol=1e-3
        )

    @pytest.mark.parametrize("size", [1e-15, 1, 1e9])
    @pytest.mark.parametrize("turn", [0.1, 3, 30])
    def test_five_periods_from_a_standstill(self, size, turn):
        model = unit("dx/dt = y; dy/dt = -w*w*x", params={"w": turn}, init={"x": size}, dt=1)
        run = simulate(model, np.ceil(10 * np.pi / turn))
        assert_allclose(run["x"] / size, np.cos(turn * run.time), atol=0.02)

    @pytest.mark.parametrize("rate", [0.3, 3, 30])
    @pytest.mark.parametrize("start", [1e-6, 0])
    def test_growth_is_not_taken_for_an_onset(self, rate, start):
        model = unit(
            "dx/dt = k*(x - x**3 + I)", params={"k": rate}, inputs=["I"], init={"x": start}
        )
        options = {"inputs": {"I": lambda t: 1e-6 * (t >= 2)}, "every": 1}
        wanted = simulate(model, 60, dt=0.002, method="rk4", **options)["x"]
        assert off_by(simulate(model, 60, dt=1, **options)["x"], wanted) < 0.01

    def test_a_phase_is_held_to_its_turn_and_not_to_all_that_it_has_turned(self):
        pair = unit(
            "da/dt = 1 + k*sin(b - a); db/dt = 1.5 + k*sin(a - b)", params={"k": 15}, dt=0.1
        )
        run = simulate(pair, 50_000, every=100)
        assert_allclose((run["b"] - run["a"])[1:], np.arcsin(0.5 / 30), atol=0.01 * 2 * np.pi)

    def test_the_tolerance_sets_the_error(self):
        model, errors = unit("dx/dt = y; dy/dt = -x", init={"x": 1}, dt=1), []
        for tolerance in (1e-2, 1e-4, 1e-6):
            run = simulate(model, 30, tolerance=tolerance)
            errors.append(off_by(run["x"], np.cos(run.time)) / tolerance)
        assert 0.02 < min(errors) <= max(errors) < 1

    def test_a_unit_that_is_cut_into_pieces(self):
        text = "\n".join(f"dx{k}/dt = (cos(t) - x{k})*{k + 1}/3" for k in range(200))
        model = unit(text, noise={"x0": "1e-9*x1"}, dt=0.5)
        run, rates = simulate(model, 10), np.arange(1, 201) / 3
        t = run.time[:, None]
        wanted = rates * (rates * (np.cos(t) - np.exp(-rates * t)) + np.sin(t)) / (1 + rates**2)
        assert "advance_in_pieces" in run.kernel.source
        assert off_by(np.column_stack([run[f"x{k}"] for k in range(200)]), wanted) < 1e-3

    def test_stimuli_are_held_or_joined_within_a_step(self):
        model = unit("dx/dt = (I - x)*50", inputs=["I"], dt=1)
        assert_allclose(simulate(model, 3, inputs={"I": [3, 1, 2]})["x"], [0, 3, 1, 2], atol=0.01)
        ramp = simulate(model, 3, inputs={"I": lambda t: t})["x"]
        assert_allclose(ramp[1:], np.arange(1, 4) - 1 / 50, atol=1e-3)

    @pytest.mark.parametrize("method", [None, "euler", "heun", "rk4", "exponential"])
    @pytest.mark.parametrize("offset", [100, 1e5])
    def test_pulses_with_an_offset_are_even(self, method, offset):
        model = unit(f"dx/dt = ((t + {offset}) % 1) < 0.3", dt=0.1)
        assert_allclose(np.diff(simulate(model, 100, every=1, method=method)["x"]), 0.3)

    def test_so_are_those_of_a_function(self):
        pulses = {"I": lambda t: (t + 100) % 1 < 0.3}
        run = simulate(unit("dx/dt = I", inputs=["I"], dt=0.1), 100, every=1, inputs=pulses)
        assert_allclose(np.diff(run["x"]), 0.3)

    def test_a_relaxation_oscillator_keeps_time(self):
        model = unit("dx/dt = y; dy/dt = 3*(1 - x*x)*y - x", init={"x": 2}, dt=0.1)
        assert moved_models.default_error(model, {}, 44) < 0.01

    def test_a_fast_decay_settles(self):
        model = unit("dv/dt = I - v/100; I = 25*(40 - v)", dt=0.1)
        assert_allclose(simulate(model, 1000)["I"][2000:], 0.4 / 1.0004, rtol=1e-3)

    @pytest.mark.parametrize(
        ("text", "start", "end"),
        [
            ("dx/dt = ((x - 2*y + 0.2 > 0) - x)/10; dy/dt = ((x - y > 0.1) - y)/5", 0, 0.4),
            ("dx/dt = 0.1*(x < 1) - x/100", 1, 1),
            ("dx/dt = where(x > 0, -1, 0) + 0.3", 0, 0),
            ("dx/dt = ((x < 0.5) - x)/10", 0, 0.5),
        ],
    )
    def test_a_state_slides_along_its_threshold(self, text, start, end):
        run = simulate(unit(text, init={"x": start}, dt=0.1), 10_000, every=100)
        assert_allclose(run["x"][1:], end, atol=0.005)
        assert run.division.parts < 32 * 100_000

    def test_an_observer_that_is_not_as_slow_as_it_declares(self):
        filtered = unit(
            "dy/dt = (I - y)/tau", params={"tau": 1}, inputs=["I"], dt=50, observer=True
        )
        model = nested.attach(compose({"a": RELAXING}), {"f": filtered}, Link("a.x", "f.I"))
        found = sweep(model, {"f.tau": [0.045, 1e9]}, 5)
        assert_allclose(found["f.y"][:, -1], [0.993, 0], atol=1e-3)

    def test_a_unit_may_vouch_for_a_step(self):
        model = unit("dx/dt = 10*(1 - x)", params={"trusted_step": 0.1})
        assert [simulate(model, 1, dt=dt).division.steps > 0 for dt in (0.1, 0.2)] == [False, True]

    def test_numbers_at_the_edge_of_underflow_are_not_stiff(self):
        model = unit("dx/dt = I - x", inputs=["I"], dt=0.1)
        assert simulate(model, 20, inputs={"I": 1e-322}).division.parts == 0


class TestNoise:
    @pytest.mark.parametrize("tau", [10, 0.4, 0.3, 0.2, 0.1, 0.003])
    @pytest.mark.parametrize("copies", [1, 50])
    def test_stationary_variance(self, tau, copies):
        duration = round(max(tau, 0.1) * 40_000 / copies)
        run = simulate(DECAYING.set({"tau": tau}).repeat(copies), duration, every=0.5, seed=1)
        assert run["x"][100:].var() == pytest.approx(tau / 2, rel=0.05)

    @pytest.mark.parametrize(("turn", "damping"), [(1, 0.01), (10, 0.3), (30, 30), (3, 100)])
    def test_of_a_resonator(self, turn, damping):
        text = "dx/dt = y; dy/dt = -w*w*x - g*y"
        model = unit(text, params={"w": turn, "g": damping}, noise={"y": 1}, dt=0.1).repeat(64)
        slowest = max(2 / damping, damping / turn**2, 0.5)
        run = simulate(model, round(200 * slowest), every=0.5, seed=2)
        wanted = scipy.linalg.solve_continuous_lyapunov(
            [[0, 1], [-(turn**2), -damping]], -np.diag([0, 1])
        )
        found = [run[name][len(run.time) // 20 :].var() for name in "xy"]
        assert_allclose(found, wanted.diagonal(), rtol=0.05)

    def test_of_noise_that_depends_on_the_state(self):
        """The stationary law is a gamma distribution, and the amplitude changes within a step."""
        model = unit("dx/dt = 3*(1 - x)", noise={"x": "2*sqrt(abs(x))"}, init={"x": 1}, dt=0.1)
        for copies in (1, 64):
            found = simulate(model.repeat(copies), 40_000 // copies, seed=3)["x"][100:]
            assert_allclose([found.mean(), found.var()], [1, 2 / 3], rtol=0.05)

    def test_of_noise_in_proportion_at_a_long_step(self):
        model = unit("dx/dt = 1 - x", noise={"x": "x/2"}, init={"x": 1}, dt=0.5)
        assert simulate(model, 400_000, seed=0)["x"].var() == pytest.approx(1 / 7, rel=0.05)

    def test_after_a_transient_that_dwarfs_it(self):
        model = DECAYING.set({"tau": 0.06, "x.noise": 1e-3, "x": 1})
        assert simulate(model, 2000, seed=0)["x"][1000:].var() == pytest.approx(3e-8, rel=0.05)

    def test_dividing_refines_the_same_path(self):
        model = unit(
            "dwalk/dt = 0; dx/dt = -k*x", params={"k": 0}, noise={"walk": 1, "x": 1}, dt=0.1
        )
        whole, divided = (simulate(model.set({"k": k}), 20, seed=4) for k in (0, 100))
        assert whole.division.steps == 0 < 190 < divided.division.steps
        assert_allclose(divided["walk"], whole["walk"], atol=1e-12)


class TestDelays:
    def test_a_loop_that_rounding_would_make_stable(self):
        loops = unit("dx/dt = -I", inputs=["I"], init={"x": 1}, dt=0.1).repeat(2)
        model = compose({"u": loops}, [Link("u.x", "u.I", np.diag([5, 0.01]), np.diag([0.34, 10]))])
        root = scipy.special.lambertw(-5 * 0.34) / 0.34
        run = simulate(model, 100)
        peaks = [np.abs(run["u[0].x"][at - 100 : at]).max() for at in (500, 1001)]
        assert np.log(peaks[1] / peaks[0]) / 50 == pytest.approx(root.real, rel=0.05)
        assert 1e7 < peaks[1] < 2e7

    @pytest.mark.parametrize("delay", [0.004, 0.06, 0.13, 0.25, 0.87, 0.95, 3.17, 3.35, 9.99])
    def test_any_delay_is_read_where_it_falls(self, delay):
        parts = {"a": unit("dx/dt = cos(t)", dt=0.1), "b": unit("dx/dt = I", inputs=["I"])}
        run = simulate(compose(parts, [Link("a.x", "b.I", delay=delay)]), 30)
        assert_allclose(run["b.I"][110:], np.sin(run.time - delay)[110:], atol=1e-3)

    @pytest.mark.parametrize("delay", [0.03, 0.25, 1.27])
    def test_a_delayed_pulse_keeps_its_area_and_does_not_ring(self, delay):
        parts = {"b": unit("dx/dt = I", inputs=["I"], dt=0.1)}
        model = compose(parts, [Link("I", "b.I", delay=delay)], inputs=["I"])
        run = simulate(model, 5, inputs={"I": lambda t: 1 <= t < 2})
        assert_allclose(run["b.x"], np.clip(run.time - 1 - delay, 0, 1), atol=1e-12)
        assert 0 <= run["b.I"].min() < run["b.I"].max() <= 1

    @pytest.mark.parametrize("seed", [0, 1, 2, 3, 5])
    def test_random_models_on_a_grid_that_misses_their_delays(self, seed):
        model, options = random_model(np.random.default_rng(seed)), {"inputs": {"I": stimulus}}
        wanted = simulate(model, 6, dt=DT / 50, every=0.3, method="heun", **options)[""]
        assert off_by(simulate(model, 6, dt=0.05, every=0.3, **options)[""], wanted) < 0.01

    @pytest.mark.parametrize("noise", [0, 1])
    def test_a_source_that_its_samples_miss_is_refused(self, noise):
        model = scales.hierarchy(2, noise=noise).set({"cols.sp.tau": 0.02})
        inputs = {"cols.stimulus": lambda t: 30.0 * (t % 1 < 0.5) * (not noise)}
        if not noise:
            model = model.set({"cols.sp.v": 1})
        with pytest.raises(DivergenceError, match=r"sp\.v' changes too much.*smaller dt") as error:
            simulate(model, 100, inputs=inputs, seed=0)
        assert error.value.reason == "undersampled"
        simulate(model, 100, inputs=inputs, seed=0, dt=0.005)
        simulate(model.set({"forward.delay": 0, "backward.delay": 0}), 100, inputs=inputs, seed=0)

    def test_so_is_an_angle_that_turns_too_far_in_a_step(self):
        parts = {
            "a": unit("dp/dt = 15; y = sin(p)", dt=0.1),
            "b": unit("dx/dt = I - x", inputs=["I"]),
        }
        with pytest.raises(DivergenceError, match=r"'a\.p' changes too much") as error:
            simulate(compose(parts, [Link("a.y", "b.I", delay=1)]), 6)
        assert len(error.value.run.time) == 60

    def test_a_kink_is_not_if_its_target_is_slow(self):
        cell = unit("dx/dt = (I - x)/10", inputs=["I"], dt=0.1)
        model = compose({"a": cell, "b": cell}, [Link("a.x", "b.I", delay=5)])
        inputs = {"a.I": lambda t: 10.05 < t < 10.55}
        wanted = simulate(model, 100, dt=0.001, every=0.1, method="heun", inputs=inputs)["b.x"]
        assert off_by(simulate(model, 100, inputs=inputs)["b.x"], wanted) < 0.002


class TestWhatMustNotMatter:
    @pytest.mark.parametrize("dtype", ["float64", "float32"])
    def test_chunks_threads_and_resuming(self, monkeypatch, tmp_path, dtype):
        model, options = busy(40), {"inputs": INPUTS, "seed": 5, "dtype": dtype}
        whole = simulate(model, 120, **options)
        assert whole.division.steps > 0
        run = simulate(model, 0, **options)
        for duration in (0.1, 0.2, 7.7, 94.4, 17.6):
            nested.save(run, tmp_path / "run.nc")
            run = nested.load(tmp_path / "run.nc").resume(duration, inputs=INPUTS)
            assert_array_equal(run[""][-1], whole[""][round(run.time[-1] / 0.1)])
        monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
        monkeypatch.setattr(stepper, "CHUNK_SECONDS", 0)
        monkeypatch.setattr("nested.engine.control.BUDGET_OPERATIONS", 0)
        again = simulate(model, 120, **options)
        assert_array_equal(again[""], whole[""])
        assert again.division == whole.division

    def test_the_other_points_of_a_sweep(self):
        values = np.r_[np.geomspace(0.2, 20, 30), 0.004, 0.001]
        found = sweep(busy(), {"n.fast": values}, 20, inputs=INPUTS, seed=6, threads=1)
        divided = set()
        for at, value in enumerate(values):
            model = busy().set({"n.fast": value})
            alone = simulate(model, 20, inputs=INPUTS, seed=int(found.seeds[at]))
            assert_array_equal(found[""][at], alone[""])
            divided.add(alone.division.steps)
        assert len(divided) > 5

    def test_steps_that_need_no_dividing_are_heuns(self):
        run = simulate(RELAXING.set({"tau": 20}), 50)
        assert run.division == nested.Division(0, 0, None)
        assert_array_equal(run["x"], simulate(RELAXING.set({"tau": 20}), 50, method="heun")["x"])

    @pytest.mark.parametrize("noise", [0, 0.1])
    def test_the_catalogue_divides_few_steps(self, noise):
        model = scales.hierarchy(8, noise=noise)
        run = simulate(model, 1000, every=100, inputs={"cols[0].stimulus": 1}, seed=0)
        assert run.division.parts < 0.15 * 10_000


class TestFailures:
    def test_a_state_that_is_too_stiff_is_named(self):
        model = compose({"slow": RELAXING, "fast": RELAXING.set({"tau": 1e-7})})
        with pytest.raises(DivergenceError, match=r"'fast\.x' is too stiff.*exponential") as error:
            simulate(model, 1000)
        assert (error.value.reason, error.value.time) == ("too stiff", 0.1)
        assert_allclose(simulate(model, 1, method="exponential")["fast.x"][1:], 1)

    def test_in_a_sweep_it_costs_no_other_point(self, tmp_path):
        with pytest.warns(UserWarning, match="1 of 3 runs failed.*too stiff"):
            found = sweep(RELAXING, {"tau": [1, 1e-7, 0.01]}, 1)
        nested.save(found, tmp_path / "sweep.nc")
        [failure] = nested.load(tmp_path / "sweep.nc").failures.values()
        assert (failure.values, failure.path, failure.reason) == ({"tau": 1e-7}, "x", "too stiff")
        assert_allclose(found["x"][:, -1], [1 - np.exp(-1), np.nan, 1], atol=2e-3)

    def test_a_real_divergence_is_found_on_time(self):
        with pytest.raises(DivergenceError, match="stopped being finite") as error:
            simulate(unit("dx/dt = x*x", init={"x": 1 / 1.05}, dt=0.1), 5)
        assert error.value.time == pytest.approx(1.1)

    def test_an_overshoot_into_nan_is_only_a_refused_trial(self):
        run = simulate(unit("dx/dt = 20*(0.1 - sqrt(x))", init={"x": 1}, dt=0.1), 2)
        assert run["x"][-1] == pytest.approx(0.01, abs=1e-3)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"tolerance": 0}, "tolerance"),
            ({"tolerance": 5}, "share of each state's range"),
            ({"tolerance": "tight"}, "tolerance"),
            ({"tolerance": 0.1, "method": "rk4"}, "no error control"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(NestedError, match=message):
            simulate(RELAXING, 1, **options)
