import numpy as np
import pytest
from numpy.testing import assert_allclose

import nested
import scales
from nested import simulate, unit


def test_single_precision_follows_double():
    model, pulse = scales.brain(2, 9), {"visual.cols[0].stimulus": lambda t: 30 * (t < 20)}
    double, single = (
        simulate(model, 100, inputs=pulse, seed=0, dtype=d)[""] for d in (float, np.float32)
    )
    assert (double.dtype, single.dtype) == (np.float64, np.float32)
    assert_allclose(single, double, atol=2e-5)


def test_single_precision_keeps_time():
    late = nested.simulate(unit("x[t] = sin(t/3)"), 2**24 + 5, every=2**24 + 5, dtype="float32")
    assert late["x"][-1] == pytest.approx(np.sin((2**24 + 5) / 3), abs=1e-6)


@pytest.mark.parametrize("threshold", ["limit", "0.1"])
def test_single_precision_values_are_the_ones_that_drove_the_model(threshold):
    model = unit(
        f"dx/dt = 0\ndn/dt = s\ns = x > {threshold}", params={"limit": 0.1}, init={"x": 0.1}
    )
    run = simulate(model, 2, dt=np.float32(0.1), dtype="float32")
    assert not run["s"].any()
    assert not run["n"].any()


@pytest.mark.parametrize("method", [None, "euler", "rk4", "exponential"])
def test_small_steps_add_up(method):
    """Five minutes of a phase at 40 Hz, and of a state that moves by 1e-9 of itself in a step."""
    model = nested.unit(
        "dphase/dt = w; dslow/dt = 1e-8", params={"w": 0.08 * np.pi}, init={"slow": 1}
    )
    run = nested.simulate(model, 300_000, dt=0.1, every=1000, dtype="float32", method=method)
    assert np.diff(run["phase"])[-1] / (2 * np.pi) == pytest.approx(40, abs=0.005)
    assert run["slow"][-1] == pytest.approx(1.003, abs=1e-6)
