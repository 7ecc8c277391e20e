"""Slips that would give a wrong number with no word. Each gets the right one, or a message."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import Link, NestedError, compose, simulate, sweep, unit, zoom_in, zoom_out

LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))
LABELLED = compose({"c": LEAKY.repeat(["A", "B", "C"])})
REVERSED = pd.Series({"C": 1.0, "B": 2.0, "A": 3.0})


def pooled(cells):
    group = compose({"c": cells}, Link("I", "c.I"), inputs=["I"], outputs={"mean": "c.y"})
    return compose({"p": group, "out": LEAKY}, Link("p.mean", "out.I"))


def test_composing_again_keeps_the_gains(tmp_path):
    tuned = PAIR.set({"k.gain": 3})
    assert compose(tuned.parts, tuned.links) == tuned
    assert compose(PAIR.parts, PAIR.links).get("k.gain") == 1
    more = nested.attach(
        tuned, {}, [Link("b.x", "a.I", name="k"), Link("a.x", "a.I", name="j", gain=2)]
    )
    assert (more.get("k.gain"), more.get("j.gain")) == (3, 2)
    nested.save(more, tmp_path / "a.nested")
    assert nested.load(tmp_path / "a.nested") == more
    with pytest.raises(NestedError, match="given two"):
        compose(PAIR.parts, [*tuned.links, Link("b.x", "a.I", name="k", gain=4)])
    with pytest.raises(NestedError, match="given two"):
        nested.attach(tuned, {}, Link("b.x", "a.I", name="k", gain=4))
    with pytest.raises(NestedError, match="with a name"):
        Link("a.x", "b.I", gain=2)


def test_a_delay_and_a_weight_can_be_set():
    wanted = compose(PAIR.parts, Link("a.x", "b.I", 0.5, 4, "k", gain=3))
    assert PAIR.set({"k.gain": 3, "k.delay": 4, "k.weight": 0.5}) == wanted
    second = PAIR.repeat(3).set({"[1].k.delay": 4})
    assert [second.get(f"[{at}].k.delay") for at in range(3)] == [1, 4, 1]
    assert (
        unit("dx/dt = gain*delay", params={"gain": 1, "delay": 2}).repeat(2).get("[0].delay") == 2
    )
    with pytest.raises(NestedError, match="matches 2 links"):
        second.get("k.delay")
    with pytest.raises(NestedError, match="negative"):
        PAIR.set({"k.delay": -1})
    with pytest.raises(NestedError, match="shape"):
        PAIR.set({"k.weight": np.ones((2, 2))})
    with pytest.raises(NestedError, match="Loop over models"):
        sweep(PAIR, {"k.delay": [1, 2]}, 1)


def test_parameters_are_listed_by_kind():
    cells = unit("dx/dt = I - x/tau", params={"tau": 1}, inputs=["I"], noise={"x": 1}).repeat(2)
    links = [Link("c[0].x", "c[1].I", name="k"), Link("c[1].x", "c[0].I")]
    assert set(compose({"c": cells}, links).parameters) == {"k.gain", "c.tau", "c.x.noise"}


@pytest.mark.parametrize(
    "call",
    [
        lambda own: simulate(LABELLED, 0.1, inputs={"c.I": own.to_frame().T}),
        lambda own: simulate(LABELLED, 0.1, inputs={"c.I": lambda t: own}),
        lambda own: sweep(LABELLED, {"c.x": [own]}, 0.1),
        lambda own: sweep(LABELLED, {"c.I": own.to_frame().T}, 0.1),
        lambda own: sweep(LABELLED, [{"c.x": own}], 0.1),
        lambda own: nested.Connectome(list("ABC"), pd.DataFrame(np.eye(3), own.index, own.index)),
    ],
)
def test_labels_in_another_order_are_refused(call):
    call(REVERSED.sort_index())
    with pytest.raises(NestedError, match="label 'C' in the place of"):
        call(REVERSED)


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


def test_the_cut_of_a_repair_can_be_made():
    roles = nested.Partition(internal="a", external="b")
    [(source, target, _)] = nested.repair(PAIR, roles, how="cut").cut
    assert nested.check(nested.cut(PAIR, source, target), roles).verdict == "holds"


def test_a_lump_whose_noise_moves_its_mean_is_refused():
    cell = unit("dx/dt = 0.3 - x + I; y = tanh(x)", inputs=["I"], noise={"x": 1}, dt=0.05)
    model = pooled(cell.repeat(10))
    with pytest.raises(NestedError, match="left alone"):
        zoom_out(model, "p")
    assert 0.01 < zoom_out(model, "p", 0.1, method="lumping").error < 0.1


def test_a_path_cannot_part_a_lump(tmp_path):
    model = pooled(unit("dy/dt = I - y", inputs=["I"], dt=0.1).repeat(40))
    nested.save(zoom_out(model, "p", keep="p.c[:5].I").model, tmp_path / "a.nested")
    small = nested.load(tmp_path / "a.nested")
    for path, share in (("p.c[:5].I", 5 / 40), ("p.c[5:].I", 35 / 40), ("p.c.I", 1)):
        assert_allclose(simulate(small, 40, inputs={path: 1})["p.mean"][-1], share)
    for path in ("p.c[:10].I", "p.c[-1].I", "p.c[20].I", "p.c[6:].I"):
        with pytest.raises(NestedError, match=r"merged copy \d+ of a repeat into \[5\]"):
            simulate(small, 1, inputs={path: 1})


def test_cells_that_differ_only_late_are_not_merged():
    cell = unit("dy/dt = I - y + (t > onset)", params={"onset": 0}, inputs=["I"], dt=0.05)
    model = pooled(cell.repeat(20).set({"onset": np.linspace(300, 900, 20)}))
    with pytest.raises(NestedError, match="duration="):
        zoom_out(model, "p")
    assert zoom_out(model, "p", duration=100).states == 1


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
        run = simulate(zoom_out(model, "p").model, 5, inputs=inputs)
        assert_allclose(zoom_in(model, "p", run)["p.mean"], run["p.mean"])


def test_an_observer_may_join_in_discrete_time():
    model = compose({"a": unit("x[t] = x[t-1]", init={"x": 2})})
    probe = unit("y[t] = y[t-2] + v", inputs=["v"], init={"y": 5}, observer=True)
    watched = nested.attach(model, {"probe": probe}, Link("a.x", "probe.v"))
    assert simulate(model, 4).resume(4, model=watched)["probe.y"].tolist() == [5, 7, 7, 9, 9]


def test_a_steep_branch_is_not_taken_for_lost():
    assert (
        nested.follow(unit("dx/dt = exp(I) - x", inputs=["I"]), "I", 0, 30, steps=10).values[-1]
        == 30
    )


def test_zoom_in_on_a_saved_run_needs_only_the_functions_that_reach_the_part(tmp_path):
    run = simulate(PAIR, 10, inputs={"a.I": np.sin}, method="euler")
    nested.save(run, tmp_path / "a.nc")
    loaded = nested.load(tmp_path / "a.nc")
    assert_allclose(zoom_in(PAIR, "b", loaded)["b.x"], run["b.x"], atol=1e-12)
    with pytest.raises(NestedError, match="inputs="):
        zoom_in(PAIR, "a", loaded)
    assert_array_equal(zoom_in(PAIR, "a", loaded, inputs={"a.I": np.sin})["a.x"], run["a.x"])


def test_a_branch_ends_after_its_folds():
    winding = unit("dx/dt = I - sin(x)", inputs=["I"])
    assert_allclose(nested.follow(winding, "I", -2 / 3, 2, folds=1).folds, [1])
    ridged = unit("dx/dt = I - x/100 - sin(x)", inputs=["I"])
    with pytest.warns(UserWarning, match="after 20 folds"):
        assert len(nested.follow(ridged, "I", -2, 3, steps=20).folds) == 20


def test_a_lost_branch_is_kept_so_far():
    with pytest.raises(NestedError, match="lost") as caught:
        nested.follow(unit("dx/dt = 1 - a*x", params={"a": 1}), "a", 1, -1, steps=20)
    branch = caught.value.branch
    assert_allclose(branch["x"][:20], 1 / branch.values[:20])


def test_row_numbers_are_not_taken_for_times(tmp_path):
    decay = unit("dx/dt = -x/tau", params={"tau": 5}, init={"x": 1}, dt=0.1)
    times = 2.0 * np.arange(30)
    table, priors = pd.DataFrame({"x": np.exp(-times / 10)}), {"tau": nested.LogNormal(5, 1)}
    table.to_csv(tmp_path / "a.csv")
    for rows in (table, table[table.x != table.x[3]], nested.read_recording(tmp_path / "a.csv")):
        with pytest.raises(NestedError, match="only number its rows"):
            nested.fit(decay, rows, priors)
        with pytest.raises(NestedError, match="only number its rows"):
            nested.cross_spectra(rows, 10)
    found = nested.fit(decay, table.set_axis(times), priors, noise=1e-3)
    assert_allclose(found.mean["tau"], 10, rtol=1e-3)


def test_tables_of_different_rates_are_not_pooled():
    runs = [simulate(scales.column(noise=1), 200, every=every, seed=0) for every in (0.5, 0.1)]
    with pytest.raises(NestedError, match="time between samples"):
        nested.independence([run.to_pandas() for run in runs], "sp.v", "ss.v[t-1]")


def test_runs_must_agree_closely_in_their_rate():
    runs = [simulate(scales.column(noise=1), 200 * dt, dt=dt, seed=0) for dt in (0.1, 0.10001)]
    with pytest.raises(NestedError, match="time between samples"):
        nested.independence(runs, "sp.v", "ss.v[t-1]")


def test_a_delay_in_textbook_form_points_to_links():
    with pytest.raises(NestedError, match="use a link"):
        unit("dv/dt = -v(t - 2)")
