import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import Link, NestedError, compose, simulate, sweep, unit

CELL = unit(
    "dv/dt = I - v/tau\nrate = 2*v", params={"tau": 2}, inputs=["I"], noise={"v": 0.1}, dt=0.1
)
LEAK = unit("dx/dt = -x/tau + I", params={"tau": 1}, inputs=["I"], dt=0.01)
LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))


def ring(count, weights=None, delay=0.5):
    weights = np.roll(np.eye(count), 1, 0) / 9 if weights is None else weights
    return compose({"n": CELL.repeat(count)}, [Link("n.rate", "n.I", weights, delay, name="ring")])


def test_shapes_and_times():
    run = simulate(ring(8), 100, record=["n.v"], every=1.0, seed=0)
    assert (run.time.shape, run["n.v"].shape, run["n[3].v"].shape) == ((101,), (101, 8), (101,))
    assert run.paths("n[:2].v") == ["n[0].v", "n[1].v"]
    assert_allclose(run.resume(50).time, np.arange(100, 151))


def test_both_ends_are_sampled_and_the_grid_goes_on():
    run = simulate(CELL, 2.5, every=1, seed=0)
    more = run.resume(1.7)
    assert_allclose(np.r_[run.time, more.time], [0, 1, 2, 2.5, 2.5, 3, 4, 4.2])
    assert_array_equal(
        np.r_[run["v"], more["v"]], simulate(CELL, 5, seed=0)["v"][[0, 10, 20, 25, 25, 30, 40, 42]]
    )


def test_what_was_not_recorded():
    run = simulate(ring(3), 1, record="n[0].v")
    assert_array_equal(run["n[0].rate"], 2 * run["n[0].v"])
    for path in ("n.v", "n[0].I"):
        with pytest.raises(NestedError, match="was not recorded"):
            run[path]


def test_a_drawn_seed_repeats_the_run():
    first, second = simulate(CELL, 1), simulate(CELL, 1)
    assert not np.array_equal(first["v"], second["v"])
    assert_array_equal(simulate(CELL, 1, seed=first.seed)["v"], first["v"])


def test_noise_follows_the_path():
    forward, backward = (
        simulate(CELL.repeat(labels), 1, seed=1) for labels in (list("abc"), list("cb"))
    )
    assert_array_equal(forward["[c].v"], backward["[c].v"])
    assert not np.array_equal(forward["[c].v"], forward["[b].v"])


class TestStimuli:
    counter = unit("dx/dt = I", inputs=["I"], dt=0.5).repeat(2)

    def test_numbers_arrays_and_functions_add_up(self):
        inputs = {"I": 1, "[0].I": [10, 20], "[:].I": lambda t: [100 * t, 1000]}
        assert_allclose(simulate(self.counter, 1, inputs=inputs)["x"][-1], [66, 1001])

    def test_a_row_drives_one_step_of_a_map(self):
        total = unit("x[t] = x[t-1] + I\nlate[t] = I[t-1]", inputs=["I"])
        run = simulate(total, 2, inputs={"I": [1, 10]})
        more = run.resume(2, inputs={"I": [100, 1000]})
        assert [*run["x"], *more["x"][1:]] == [0, 1, 11, 111, 1111]
        assert more["late"].tolist() == [1, 10, 100]

    def test_a_function_need_not_reach_past_the_end(self):
        table = [1.0, 3.0]
        assert (
            simulate(self.counter, 1, inputs={"I": lambda t: table[int(2 * t)]})["[0].x"][-1] == 2
        )

    def test_a_function_is_called_once_for_each_moment(self, monkeypatch):
        monkeypatch.setattr("nested.simulation.stepper.CHUNK_SECONDS", 0)
        times = []
        simulate(self.counter, 100, inputs={"I": lambda t: times.append(t) or 0})
        assert times == sorted(set(times))
        assert len(times) == 401

    def test_an_array_is_used_up(self):
        with pytest.raises(NestedError, match="used up"):
            simulate(self.counter, 1, inputs={"I": [1, 2]}).resume(1)

    @pytest.mark.parametrize("result", [None, np.nan, [1, 2, 3], "1"])
    def test_a_bad_result_is_named(self, result):
        with pytest.raises(NestedError, match=r"stimulus for 'I' at time 1\b"):
            simulate(self.counter, 2, inputs={"I": lambda t: result if t > 0.9 else 0})


class TestResume:
    def test_new_parameters(self):
        decay = unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.01)
        run = simulate(decay, 1, method="rk4").resume(1, model=decay.set({"tau": 2}))
        assert run["x"][-1] == pytest.approx(np.exp(-1.5))

    def test_a_rebuilt_model_is_matched_by_path(self):
        run = simulate(ring(4), 3, seed=2)
        rebuilt = compose({"n": CELL.repeat(4)}, [Link("n[0].v", "n[1].I", 0), *ring(4).links])
        assert_array_equal(run.resume(3, model=rebuilt)["n.v"], run.resume(3)["n.v"])

    @pytest.mark.parametrize("text", ["dx/dt = I - x", "x[t] = I"])
    @pytest.mark.parametrize("delay", [0, 2])
    def test_what_is_switched_off_stops_acting(self, text, delay):
        def wired(weight):
            parts = {"a": unit("y = 1").repeat(20), "b": unit(text, inputs=["I"]).repeat(20)}
            return compose(
                parts, [Link("a.y", "b.I", np.diag([weight] + [bool(delay)] * 19), delay)]
            )

        cut = simulate(wired(1), 5, dt=1).resume(60, model=wired(0))
        quiet = simulate(wired(0), 5, dt=1, inputs={"b[0].I": 5}).resume(60, inputs={})
        for run in (cut, quiet):
            assert not run["b[0].I"][1:].any()
            assert abs(run["b[0].x"][-1]) < 1e-12

    @pytest.mark.parametrize("method", ["heun", "rk4"])
    def test_a_jump_keeps_its_place_behind_a_delay(self, method):
        parts = {
            "r": unit("y = g + I", params={"g": 0}, inputs=["I"]),
            "a": unit("dx/dt = I", inputs=["I"]),
        }
        model, options = compose(parts, [Link("r.y", "a.I", 1, 2)]), {"dt": 0.5, "method": method}
        raised = simulate(model, 1, **options).resume(1, model=model.set({"r.g": 1})).resume(4)
        assert raised["a.x"][-1] == pytest.approx(3)
        pulsed = simulate(model, 1.5, inputs={"r.I": [0, 2, 0]}, **options).resume(2, inputs={})
        assert_allclose(pulsed["a.x"], [0, 0, 0, 1, 1])

    def test_what_the_run_did_not_keep(self):
        run = simulate(ring(4), 3)
        with pytest.raises(NestedError, match=r"no value for 'n\[4\].v'"):
            run.resume(1, model=ring(5))
        with pytest.raises(NestedError, match="further into the past"):
            run.resume(1, model=ring(4, delay=2))


@pytest.mark.parametrize(
    ("text", "dt", "when"), [("dx/dt = k*1e308", 0.5, 2), ("x[t] = log(1.5 - k*t)", 1, 2)]
)
def test_divergence_names_the_state_and_keeps_the_run(text, dt, when):
    cells = unit(text, params={"k": 0}).repeat(40)
    with pytest.raises(nested.DivergenceError, match=rf"'\[37\].x'.*time {when}\b") as caught:
        simulate(cells.set({"[37].k": 1}), 10, dt=dt)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.time, error.run.time[-1]) == ("[37].x", when, when - dt)
    assert np.isfinite(error.run["x"]).all()
    with pytest.raises(NestedError, match="cannot be resumed"):
        error.run.resume(1)


def test_lanes_that_hold_no_copy_cannot_diverge():
    cells = unit("dx/dt = log(x) + 1/I", inputs=["I"], init={"x": 1}).repeat(3)
    assert simulate(cells, 1, dt=0.1, inputs={"I": 1})["x"].min() == 1


def test_the_progress_bar(capsys):
    simulate(CELL, 10)
    assert not capsys.readouterr().err
    simulate(CELL, 10, progress=True)
    assert "100/100" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs Unix signals")
@pytest.mark.parametrize("columns", [1, 20_000])
def test_ctrl_c_stops_a_run_that_would_take_hours(columns):
    script = f"""
import nested, scales, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
model = scales.hierarchy({columns})
nested.simulate(model, 1)
print(flush=True)
nested.simulate(model, 1e11, every=1e11)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


def test_the_time_axis_is_as_long_as_the_data():
    run = simulate(LEAK, 0.07, every=0.01)
    assert run.time.shape == run["x"].shape == (8,)
    assert run.time[-1] == pytest.approx(0.07)


def test_chunking_leaves_a_noisy_run_alone():
    cell = unit("dx/dt = -x + I", inputs=["I"], noise={"x": 1}, dt=1e-2)
    model = compose(
        {"a": cell, "b": cell}, [Link("a.x", "b.I", delay=0.05), Link("b.x", "a.I", -1, 0.05)]
    )
    first = simulate(model, 0.03, seed=4)
    second = pickle.loads(pickle.dumps(first)).resume(3.3)
    third = second.resume(6.67)
    pieces = np.vstack([first["*.x"], second["*.x"][1:], third["*.x"][1:]])
    assert_array_equal(pieces, simulate(model, 10, seed=4)["*.x"])


@pytest.mark.parametrize("order", [(1, 4), (4, 1)])
def test_one_model_does_not_leak_into_the_next(order):
    for duration in order:
        model = unit(f"dx/dt = (t < {duration})*I", inputs=["I"], dt=0.01)
        assert simulate(model, 5, inputs={"I": 1})["x"][-1] == pytest.approx(duration)


def test_noise_is_drawn_once():
    follower = unit("x[t] = I", inputs=["I"])
    model = compose(
        {"n": unit("x[t] = 0", noise={"x": 1}), "f": follower.repeat(2)}, [Link("n.x", "f.I")]
    )
    run = simulate(model, 50, seed=0)
    assert_array_equal(run["f.x"], np.column_stack([run["n.x"]] * 2))
    assert run["n.x"].std() > 0.5
    assert sorted(nested.graph(model).edges) == [("n.x", "f[0].x"), ("n.x", "f[1].x")]


def test_a_delay_that_the_step_cannot_hold_is_reported():
    with pytest.warns(UserWarning, match=r"up to 0\.016, which steps of 0\.1 make 0\."):
        simulate(PAIR.set({"k.delay": 0.016}), 1)
    with pytest.warns(UserWarning, match=r"up to 0\.15, which steps of 0\.1 make 0\.2"):
        sweep(PAIR.set({"k.delay": 0.15}), {"k.gain": [1]}, 1)


def test_an_observer_may_join_a_resumed_run():
    probe = unit("dy/dt = v", inputs=["v"], init={"y": 5}, observer=True)
    run = simulate(PAIR, 50, inputs={"a.I": 2})
    more = run.resume(3, model=nested.attach(PAIR, {"probe": probe}, Link("a.x", "probe.v")))
    assert_allclose(more["probe.y"], 5 + 2 * (more.time - 50))


def test_an_observer_may_join_in_discrete_time():
    model = compose({"a": unit("x[t] = x[t-1]", init={"x": 2})})
    probe = unit("y[t] = y[t-2] + v", inputs=["v"], init={"y": 5}, observer=True)
    watched = nested.attach(model, {"probe": probe}, Link("a.x", "probe.v"))
    assert simulate(model, 4).resume(4, model=watched)["probe.y"].tolist() == [5, 7, 7, 9, 9]
