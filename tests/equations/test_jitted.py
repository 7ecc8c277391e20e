"""Users' own jitted functions, against the same functions written as equations."""

import math
import pickle
import random
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import ModuleType

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import Link, NestedError, compose, simulate, unit


def scaled_tanh(height):
    return njit(lambda x, gain: height * math.tanh(gain * x))


SQUASH = scaled_tanh(2.0)
TEXT = "dv/dt = I + 0.3 - v - w; dw/dt = {} - w; rate = {}"


def ring(call="f({}, g)", function=SQUASH, count=11):
    cell = unit(
        TEXT.format(call.format("v"), call.format("v + w")),
        params={"g": 0.7},
        inputs=["I"],
        noise={"v": "0.01*" + call.format("1")},
        functions={"f": function} if "f(" in call else None,
        blanket={"sensory": "I", "active": ["v", "rate"]},
        dt=0.1,
    )
    weights = np.roll(np.eye(count), 1, 0) * np.linspace(0.1, 0.3, count)
    return compose({"n": cell.repeat(count)}, [Link("n.rate", "n.I", weights, 0.5, name="ring")])


JITTED, WRITTEN = ring(), ring("2*tanh(g*({}))")


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-13), ("float32", 1e-5)])
def test_a_run(dtype, error):
    ours, wanted = (simulate(model, 20, seed=0, dtype=dtype) for model in (JITTED, WRITTEN))
    for path in ("", "n.rate"):
        assert_allclose(ours[path], wanted[path], atol=error)


def test_checks_slopes_and_interventions():
    assert str(nested.check(JITTED)) == str(nested.check(WRITTEN))
    assert set(nested.graph(JITTED).edges) == set(nested.graph(WRITTEN).edges)
    ours, wanted = (nested.linearise(m).spectrum("n[0].v", [0, 0.1, 1]) for m in (JITTED, WRITTEN))
    assert_allclose(ours, wanted, rtol=1e-8)
    ours, wanted = (simulate(nested.clamp(m, "n[2].v", 1), 5, seed=0) for m in (JITTED, WRITTEN))
    assert_allclose(ours[""], wanted[""], atol=1e-13)
    assert "<mi>f</mi>" in JITTED._repr_html_()


def test_a_sweep_in_other_processes_and_in_a_store(tmp_path):
    def swept(model, **options):
        return nested.sweep(model, {"n.g": [0.5, 1]}, 5, seed=0, **options)["n.v"]

    here = swept(JITTED, store=tmp_path)
    assert_allclose(here, swept(WRITTEN), atol=1e-13)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_array_equal(swept(JITTED, executor=pool), here)
    assert_array_equal(swept(ring(function=scaled_tanh(2.0)), store=tmp_path), here)
    with pytest.raises(NestedError, match="differs from this one in its model"):
        swept(ring(function=scaled_tanh(3.0)), store=tmp_path)


def test_another_process_refuses_a_function_whose_values_have_changed():
    gain = 1.0
    scaled = njit(lambda x: gain * x)
    model = filtered(njit(lambda x: scaled(x)))
    gain = 3.0
    assert nested.sweep(model, {"I": [1]}, 40)["x"][0, -1] == pytest.approx(1)
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(NestedError, match="'f' compiles to other code here"),
    ):
        nested.sweep(model, {"I": [1]}, 40, executor=pool)


def test_a_changed_function_is_never_served_from_a_cache():
    for height in (1.0, 5.0):
        cell = unit("dx/dt = f(9, 9)", functions={"f": scaled_tanh(height)})
        assert simulate(pickle.loads(pickle.dumps(cell)), 1, dt=1)["x"][-1] == height


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: math.exp(x), np.exp),
        (lambda x: x**5, lambda x: 5 * x**4),
        (lambda x: max(x - 1, 0.0), lambda x: 1.0 * (x > 1)),
        (lambda x: math.tanh(x + 1) - math.tanh(1), lambda x: 1 - np.tanh(x + 1) ** 2),
        (lambda x: math.tanh(1e5 * x), lambda x: 1e5 * (1 - np.tanh(1e5 * x) ** 2)),
    ],
)
def test_slopes(function, slope):
    x = np.array([0, 1e-5, -0.3, 1.001, 5, -70])
    cells = unit(
        "dx/dt = a - x; dz/dt = f(x) - z", params={"a": 0}, functions={"f": njit(function)}
    )
    matrix = nested.jacobian(cells.repeat(len(x)).set({"a": x, "x": x}))
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
    assert_allclose(np.diag(matrix, -1)[::2], slope(x), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("function", [lambda x: abs(x), lambda x: 1.0 * (x > 0)])
def test_a_corner_or_a_jump_has_no_slope(function):
    with pytest.raises(NestedError, match="no finite slope"):
        nested.linearise(unit("dx/dt = f(x) - 2*x", functions={"f": njit(function)}))


def test_it_is_called_for_real_copies_only_and_may_raise():
    @njit
    def positive(x):
        if x <= 0:
            raise ValueError
        return 1.0

    cells = unit("dx/dt = -f(x)", init={"x": 2.5}, functions={"f": positive}).repeat(3)
    assert simulate(cells, 2, dt=1, method="euler")["x"][-1].tolist() == [0.5] * 3
    with pytest.raises(nested.DivergenceError, match="at time 4"):
        simulate(cells, 9, dt=1, method="euler")


@pytest.mark.parametrize(
    ("text", "function", "message"),
    [
        ("f(x)", math.tanh, "Decorate it with @numba.njit"),
        ("f(x)", SQUASH, "has 1 arguments; f takes 2"),
        ("g(x, x)", SQUASH, "unknown function 'g'"),
        ("f(x)", njit(lambda x: np.ones(2)), "return one number"),
        ("f(x)", njit(lambda x: x[0]), "must take numbers"),
    ],
)
def test_bad_functions(text, function, message):
    with pytest.raises(NestedError, match=message):
        unit(f"dx/dt = {text}", functions={"f": function})


def filtered(function):
    return unit("dx/dt = f(I) - x", inputs=["I"], functions={"f": function}, dt=0.1)


def test_a_store_refuses_a_function_whose_table_could_change(tmp_path):
    currents, rates = np.array([[0.0, 0], [2, 15], [4, 25]]).T
    model = filtered(njit(lambda x: np.interp(x, currents, rates)))
    assert nested.sweep(model, {"I": [3]}, 40)["x"][0, -1] == pytest.approx(20)
    with pytest.raises(NestedError, match="contiguous arrays"):
        nested.sweep(model, {"I": [3]}, 40, store=tmp_path)


def test_a_function_that_is_compiled_again_takes_effect():
    def scaled(x):
        return gain * x

    gain, function = 2.0, njit(scaled)
    for wanted in (2.0, 5.0):
        gain = wanted
        function.recompile()
        run = simulate(filtered(function), 1, dt=1, method="euler", inputs={"I": function})
        assert (
            run["I"][-1],
            simulate(filtered(function), 40, inputs={"I": 1})["x"][-1],
        ) == pytest.approx((gain, gain))


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.float32(np.tanh(x)), 1 / np.cosh(0.5) ** 2),
        (lambda x: 0.1 * np.tanh(np.float32(x)), 0.1 / np.cosh(0.5) ** 2),
        (lambda x: np.tanh(np.float32(x)) - 0.1 * x, 1 / np.cosh(0.5) ** 2 - 0.1),
        (lambda x: np.floor(x + 100.2), 0),
    ],
)
def test_rounding_is_told_from_real_stairs(function, slope):
    near = nested.linearise(filtered(njit(function)), inputs={"I": 0.5})
    assert near.transfer("I", "x", [0]).real == pytest.approx(slope, rel=1e-4)


def test_a_signature_must_be_for_float64():
    for signature in ("f4(f4)", "f8(i8)"):
        with pytest.raises(NestedError, match="no signature for 1 float64"):
            filtered(njit(signature)(lambda x: x * x))


def test_the_search_for_a_fixed_point_may_start_on_a_corner():
    model = unit("dx/dt = 1 + 0.5*f(x) - x", functions={"f": njit(lambda x: max(x, 0.0))})
    assert nested.linearise(model)["x"] == pytest.approx(2)


def test_a_clamp_can_call_it():
    held = nested.clamp(filtered(njit(lambda x, power=2: x**power)), "x", "f(t)")
    assert simulate(held, 3)["x"][-1] == pytest.approx(9)


def test_it_cannot_be_saved(tmp_path):
    for name, thing in (("a.nested", JITTED), ("a.nc", simulate(JITTED, 1))):
        with pytest.raises(NestedError, match="your function 'f', and a file holds no code"):
            nested.save(thing, tmp_path / name)
    assert not list(tmp_path.iterdir())


class TestStimuli:
    CELLS = unit("dx/dt = I - x", inputs=["I"], dt=0.1).repeat(3)

    @pytest.mark.parametrize("method", ["euler", "heun", "rk4"])
    @pytest.mark.parametrize(
        "stimulus",
        [
            lambda t: 1 <= t < 2,
            lambda t: np.arange(3) * t,
            lambda t: (t, 2 * t, 0.5),
            lambda t: 3,
            lambda t: np.where(t > 31, 1.0, 0.0),
        ],
    )
    def test_they_give_what_python_gives(self, stimulus, method):
        ours, wanted = (
            simulate(self.CELLS, 30, inputs={"I": one}, method=method).resume(3)
            for one in (njit(stimulus), stimulus)
        )
        assert_array_equal(ours["x"], wanted["x"])
        assert_array_equal(ours["I"], wanted["I"])

    @pytest.mark.parametrize(
        ("stimulus", "message"),
        [
            (lambda t: np.nan if t > 1 else 0.0, "at time 1 is NaN"),
            (lambda t: np.ones(2), r"has shape \(2,\)"),
            (lambda t: np.ones(3 if t < 1 else 2), "as many values at every time"),
            (lambda t: "text", "must take a time"),
        ],
    )
    def test_bad_ones(self, stimulus, message):
        with pytest.raises(NestedError, match=message):
            simulate(self.CELLS, 3, inputs={"I": njit(stimulus)})

    def test_other_processes_get_the_same_values_or_refuse(self):
        height = 1.0
        steady, noisy = njit(lambda t: height), njit(lambda t: random.random())
        steady(0.0)
        height = 3.0
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:

            def last(stimulus):
                runs = nested.sweep(
                    self.CELLS, {"x": [0]}, 40, inputs={"I": stimulus}, executor=pool
                )
                return runs["x"][0, -1]

            assert last(njit(lambda t: height)) == pytest.approx(3)
            assert last(noisy) == pytest.approx(0.5, abs=0.4)
            with pytest.raises(NestedError, match="other values in the executor's workers"):
                last(steady)

    def test_data_are_not_read_past_their_end(self):
        data = np.arange(10.0)
        helpers = ModuleType("helpers")
        look_up = helpers.look_up = njit(lambda at: data[at])
        for stimulus in (
            lambda t: data[round(10 * t)],
            lambda t: look_up(round(10 * t)),
            lambda t: helpers.look_up(round(10 * t)),
        ):
            for duration, last in ((0.5, 5), (1, 9)):
                run = simulate(self.CELLS, duration, method="euler", inputs={"I": njit(stimulus)})
                assert run["I"][-1, 0] == last
