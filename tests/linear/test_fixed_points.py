import numpy as np
import pytest
from numpy.testing import assert_allclose

import nested
import scales
from nested import NestedError, linearise, unit
from tests.random_models import random_model


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("discrete", [False, True])
def test_random_models_rest_where_the_engine_says(seed, discrete):
    model = random_model(np.random.default_rng(seed), discrete=discrete)
    if "t)" in repr([part.own.source for part in nested.model.flatten.census(model.layout)]):
        with pytest.raises(NestedError, match="read t"):
            linearise(model)
        return
    inputs = {f"{state[:-1]}I": 0.3 for state in model.states}
    near = linearise(model, inputs=inputs)
    run = nested.simulate(near.model, 2, dt=1 if discrete else 0.125, inputs=inputs)
    assert_allclose(run[""][-1], near.fixed_point, atol=1e-10)
    assert_allclose(run["y"][-1], near["y"], atol=1e-10)


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("dx/dt = x - x**3", 0.1, 0),
        ("dx/dt = x - x**3", 0.6, 1),
        ("dx/dt = x - x**3", 0.5, 1),
        ("dx/dt = sigmoid(10*(x - 0.5)) - x", 0.68, 0.992811936),
        ("dx/dt = 1 - cos(x) - (1 + cos(x))/2", 0, -np.arccos(1 / 3)),
        ("dx/dt = 1e-9 - 1e9*x*x; dv/dt = -65 - v", 1e-7, 1e-9),
        ("dx/dt = (1 - x)*1e-6; dy/dt = (x - y)*1e3", 0, 1),
        ("dx/dt = -x**3", 1, 0),
        ("dx/dt = atan(x - 1)", 9, 1),
        ("dx/dt = 1 - x**3", 0, 1),
        ("dx/dt = -log(x)", 50, 1),
        ("dx/dt = (1e12 - x)/1e3", 0, 1e12),
        ("dx/dt = 4e-18 - x*x", 1e-9, 2e-9),
        ("x[t] = cos(x[t-3])", 0, 0.7390851332151607),
        ("dx/dt = y - x; dy/dt = x - y", 4, 2),
    ],
)
def test_fixed_points(text, start, expected):
    assert_allclose(linearise(unit(text, init={"x": start}))["x"], expected, rtol=1e-7, atol=1e-20)


def test_bodies_come_to_rest_a_spring_apart():
    near = linearise(scales.newtonian(3))
    assert_allclose(near["pairs.r2"], 1)
    assert not near.stable
