import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import Link, NestedError, compose, simulate, unit, zoom_in, zoom_out
from tests.zoom.samples import LEAKY, noisy_network, pooled

PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))


@pytest.mark.parametrize("part", ["cols[4]", "cols[4].ss", ["cols[1]", "cols[7].dp"]])
def test_zooming_in_under_euler_is_exact(part):
    model, stimuli = (
        noisy_network(),
        {"cols.stimulus": np.random.default_rng(0).normal(size=(500, 9))},
    )
    options = {"method": "euler", "seed": 3, "inputs": stimuli | {"cols[4].backward": np.sin}}
    sparse = nested.simulate(model, 50, record=nested.boundary(model, part), **options)
    inside, whole = nested.zoom_in(model, part, sparse), nested.simulate(model, 50, **options)
    assert len(inside.model.states) <= 10
    for path in inside.model.states:
        np.testing.assert_allclose(inside[path], whole[path], atol=1e-13)


@pytest.mark.parametrize(("method", "order"), [("heun", 2), ("rk4", 4)])
def test_zooming_in_keeps_the_order(method, order):
    model, errors = scales.hierarchy(3, delay=0), []
    for dt in (0.2, 0.1):
        run = nested.simulate(
            model,
            40,
            dt=dt,
            method=method,
            inputs={"cols[0].stimulus": lambda t: 30 * np.sin(t / 3) ** 4},
        )
        errors.append(
            np.abs(
                nested.zoom_in(model, "cols[1]", run)["cols[1].sp.v"] - run["cols[1].sp.v"]
            ).max()
        )
    assert np.log2(errors[0] / errors[1]) > order - 0.2


def test_zooming_in_in_discrete_time_and_after_zooming_out():
    cell = nested.unit("x[t] = 0.5*x[t-1] + I", inputs=["I"], noise={"x": 1}, init={"x": 1})
    model = nested.compose(
        {"a": cell, "b": cell}, [Link("a.x", "b.I"), Link("b.x", "a.I", -0.3, 2)]
    )
    run = nested.simulate(model, 20, seed=0)
    np.testing.assert_allclose(nested.zoom_in(model, "b", run)["b.x"], run["b.x"], atol=1e-13)

    model, options = (
        scales.hierarchy(3, neurons=5),
        {"inputs": {"cols[0].stimulus": 9}, "method": "euler"},
    )
    coarse = nested.simulate(nested.zoom_out(model, scale="population").model, 40, **options)
    path = "cols[1].ii.cells[3].v"
    np.testing.assert_allclose(
        nested.zoom_in(model, "cols[1]", coarse)[path],
        nested.simulate(model, 40, **options)[path],
        atol=1e-13,
    )


def test_zooming_in_says_what_the_run_lacks():
    model = scales.hierarchy(3)
    with pytest.raises(nested.NestedError, match="did not record every step"):
        nested.zoom_in(model, "cols[1]", nested.simulate(model, 5, every=1))
    with pytest.raises(nested.NestedError, match=r"cols\[0\].sp.rate' was not recorded"):
        nested.zoom_in(model, "cols[1]", nested.simulate(model, 5, record="cols.dp"))


def test_a_stimulus_to_a_lump_reaches_all_its_cells():
    model, options = (
        scales.hierarchy(3, neurons=4),
        {"inputs": {"cols[1].sp.cells.I": 1}, "method": "euler"},
    )
    coarse = nested.simulate(nested.zoom_out(model, scale="column").model, 20, **options)
    found = nested.zoom_in(model, "cols[1]", coarse)["cols[1].sp.v"]
    np.testing.assert_allclose(
        found, nested.simulate(model, 20, **options)["cols[1].sp.v"], atol=1e-13
    )


@pytest.mark.parametrize("method", ["euler", "heun", "rk4"])
def test_zoom_in_notices_a_stimulus_that_has_changed(method):
    end, rows = 4, 1.0 * (np.arange(2000) == 1500)
    steady = pd.Series(np.sin(np.arange(2000) * np.pi / 50), dtype="float32")
    stimuli = [steady, lambda t: np.sin(t) if t > 90 else [0], lambda t: 3 < t < end, rows]
    runs = [simulate(PAIR, 200, inputs={"a.I": own}, method=method) for own in stimuli]
    for run in runs:
        assert_allclose(zoom_in(PAIR, "a", run)["a.x"], run["a.x"])
    end, rows[:] = 5, np.roll(rows, 1)
    for run in runs[2:]:
        with pytest.raises(NestedError, match="no longer gives"):
            zoom_in(PAIR, "a", run)


def test_zoom_in_gives_a_lumps_stimulus_to_its_members():
    cells = unit("dy/dt = I - y/tau", params={"tau": 1}, inputs=["I"], dt=0.1).repeat(40)
    model = pooled(cells.set({"tau": np.tile([1, 2], 20)}))
    for inputs in ({"p.c[1].I": 1}, {"p.c.I": lambda t: [1, 3]}):
        run = simulate(zoom_out(model, "p").model, 5, inputs=inputs, method="heun")
        assert_allclose(zoom_in(model, "p", run)["p.mean"], run["p.mean"])


def test_zoom_in_on_a_saved_run_needs_only_the_functions_that_reach_the_part(tmp_path):
    run = simulate(PAIR, 10, inputs={"a.I": np.sin}, method="euler")
    nested.save(run, tmp_path / "a.nc")
    loaded = nested.load(tmp_path / "a.nc")
    assert_allclose(zoom_in(PAIR, "b", loaded)["b.x"], run["b.x"], atol=1e-12)
    with pytest.raises(NestedError, match="inputs="):
        zoom_in(PAIR, "a", loaded)
    assert_array_equal(zoom_in(PAIR, "a", loaded, inputs={"a.I": np.sin})["a.x"], run["a.x"])
