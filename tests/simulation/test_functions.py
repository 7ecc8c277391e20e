"""A model as a jitted step or flow, against runs, NumPy and a published problem."""

import numpy as np
import pytest
import scipy.integrate
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import Link, NestedError, compose, flow_function, simulate, step_function, unit
from tests.random_models import DT, random_model

CELL = unit("dv/dt = I - v; rate = 2*v + I", inputs=["I"], dt=0.1)


@pytest.mark.parametrize("seed", range(32, 44))
def test_steps_are_those_of_a_run_bit_for_bit(seed):
    rng, discrete = np.random.default_rng(seed), seed % 4 == 3
    model, dt = random_model(rng, 1 + seed % 5 // 2, discrete, True), 1 if discrete else DT
    options = {"dt": dt, "method": ["euler", "heun", "rk4"][seed % 3], "seed": seed}
    drive = np.r_[0, rng.normal(size=79)]  # a run's first row also drives the time before it
    run = simulate(model, 80 * dt, inputs={"I": drive}, **options)
    step, state = step_function(model, inputs=["I"], **options)
    count = len(model.paths("I"))
    assert_array_equal(state[: len(model.states)], run[""][0])
    assert_array_equal([step(state, np.full(count, value)) for value in drive], run[""][1:])


def test_a_controller_in_jitted_code():
    step, state = step_function(CELL, inputs=["I"], outputs=["v", "rate"])

    @njit
    def control(state):
        push = np.zeros(1)
        for _ in range(2000):
            seen = step(state, push)
            push[0] += 0.05 * (3 - seen[0])
        return seen

    assert_allclose(control(state), [3, 9])


def test_a_copy_of_the_state_is_a_run_of_its_own_and_states_can_be_set():
    model = scales.hierarchy(2, noise=0.1)
    step, state = step_function(model, seed=0)
    for _ in range(100):
        step(state, np.zeros(0))
    twin, kicked = state.copy(), state.copy()
    kicked[model.states.index("cols[0].sp.v")] += 1
    ends = [[step(own, np.zeros(0)) for _ in range(200)][-1] for own in (state, kicked, twin)]
    assert_array_equal(ends[0], simulate(model, 30, seed=0)[""][-1])
    assert_array_equal(ends[0], ends[2])
    assert np.abs(ends[1] - ends[0])[8:].max() > 1e-6  # it has reached the other column


def test_a_state_that_is_set_starts_the_step_as_an_initial_value_does():
    model = scales.neuron_pair()
    step, state = step_function(model)
    state[:4] = start = [1, 0.5, -1, 0.2]
    wanted = simulate(model.set(dict(zip(model.states, start, strict=True))), model.dt)
    assert_array_equal(step(state, np.zeros(0)), wanted[""][-1])


def test_bad_steps():
    step, state = step_function(CELL, inputs="I")
    for bad in (state[1:], state.astype(np.float32), state.astype(int), np.repeat(state, 2)[::2]):
        with pytest.raises(NestedError, match="the state from step_function"):
            step(bad, np.ones(1))
    with pytest.raises(NestedError, match="one value for each"):
        step(state, np.ones(2))
    with pytest.raises(NestedError, match="stopped being finite"):
        step(state, np.array([np.inf]))
    with pytest.raises(NestedError, match="'v' is a state"):
        step_function(CELL, inputs="v")
    with pytest.raises(NestedError, match="same input"):
        step_function(CELL, inputs=["I", "I"])


def test_the_flow_of_a_network_with_stateless_routes():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 40, 40))
    cell = unit(
        "dx/dt = I - x*sin(t); dy/dt = x; r = tanh(x)", inputs=["I"], noise={"x": "sqrt(x)"}
    )
    relay = unit("out = 2*J", inputs=["J"])
    links = [Link("n.r", "m.J", first), Link("m.out", "n.I", second)]
    model = compose({"m": relay.repeat(40), "n": cell.repeat(40)}, links).set({"n.y": 4})
    flow, start = flow_function(model, inputs={"m.J": 0.5})
    assert start.tolist() == [0, 4] * 40
    x = (y := rng.normal(size=80))[::2]
    wanted = np.c_[second @ (2 * (first @ np.tanh(x) + 0.5)) - x * np.sin(-0.7), x].ravel()
    assert_allclose(flow(-0.7, y), wanted, rtol=1e-12)
    assert_array_equal(njit(lambda y: flow(-0.7, y))(y), flow(-0.7, y))


def test_a_stiff_problem():
    """Robertson's reactions, whose values at time 40 are a standard test."""
    text = "da/dt = 1e4*b*c - 0.04*a; db/dt = 0.04*a - 1e4*b*c - 3e7*b**2; dc/dt = 3e7*b**2"
    flow, start = flow_function(unit(text, init={"a": 1}))
    end = scipy.integrate.solve_ivp(flow, (0, 40), start, "Radau", rtol=1e-9, atol=1e-13).y[:, -1]
    assert_allclose(end, [0.7158270687, 9.185534765e-6, 0.2841637457], rtol=1e-7)


def test_bad_flows():
    for model, message in ((scales.loop(), "discrete time"), (scales.hierarchy(2), "With delays")):
        with pytest.raises(NestedError, match=message):
            flow_function(model)
    with pytest.raises(NestedError, match="one number"):
        flow_function(CELL, inputs={"I": np.sin})
    with pytest.raises(NestedError, match="each of the model's states"):
        nested.flow_function(CELL)[0](0.0, np.ones(2))


def test_the_states_of_a_map_are_set_whole_or_not_at_all():
    cell = unit("x[t] = 0.5*x[t-1] + I[t-1] + J", inputs=["I", "J"])
    step, state = step_function(compose({"a": cell, "b": cell}, [Link("a.x", "b.J", delay=1)]))
    state[0] = 8
    assert step(state, np.zeros(0)).tolist() == [4, 8]
    step, state = step_function(compose({"a": cell, "b": cell}, [Link("a.x", "b.I")]))
    state[0] = 8
    with pytest.raises(NestedError, match="would miss the change"):
        step(state, np.zeros(0))
