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
from tests.simulation.samples import CELL, PAIR, ring

LEAK = unit("dx/dt = -x/tau + I", params={"tau": 1}, inputs=["I"], dt=0.01)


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
        simulate(PAIR.set({"k.delay": 0.016}), 1, method="heun")
    with pytest.warns(UserWarning, match=r"up to 0\.15, which steps of 0\.1 make 0\.2"):
        sweep(PAIR.set({"k.delay": 0.15}), {"k.gain": [1]}, 1, method="heun")
