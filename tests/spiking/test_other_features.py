"""What the rest of the library makes of spikes."""

import pickle
import re

import numpy as np
import pytest

import nested
from nested import Link, NestedError, compose, poisson, simulate, spike_times, synapse, unit
from nested._util import memory
from nested.cli.main import main
from nested.engine.codegen import routines
from tests.spiking.plain import PAIR, Network, stamped
from tests.spiking.test_networks import busy


def adapting(**more):
    options = {"spike": "v >= 1", "reset": "v = 0; u += 0.1", "dt": 0.1, "scale": "neuron"} | more
    blanket = {"sensory": ["s"], "active": ["v"]}
    return unit("dv/dt = 0.2 + s - u; ds/dt = -s; du/dt = -u/9", blanket=blanket, **options)


def two(onto="b.s", weight=1.0, **options):
    return compose({"a": adapting(), "b": adapting()}, Link("a.spike", onto, weight, **options))


def test_spikes_and_resets_make_edges():
    inner = [(f"{c}.{a}", f"{c}.{b}") for c in "ab" for a, b in ("sv", "uv", "vu")]
    assert set(nested.graph(two()).edges) == {*inner, ("a.v", "b.s")}
    assert nested.partition(two(), "b.u").sensory == {"b.s"}
    assert nested.coarse_grain(two(), "neuron").roles["b"].sensory == {"a.v"}
    assert nested.check(two()).verdict == "holds"
    assert "a.v -> b.u" in str(nested.check(two("b.u")))


def test_learning_makes_edges_even_from_a_weight_of_zero():
    assert not nested.graph(two(weight=0.0), "neuron").edges
    edges = set(nested.graph(two(weight=0.0, through=PAIR)).edges)
    assert edges - set(nested.graph(two(weight=0.0)).edges) == {("a.v", "b.s"), ("b.v", "b.s")}
    assert nested.check(two(through=PAIR)).verdict == "holds"
    reading = synapse(on_pre="w += post.u")
    assert "b.u -> b.s" in str(nested.check(two(through=reading)))


@pytest.mark.parametrize(("onto", "broken"), [("s", 0), ("v", 400)])
def test_a_large_network_is_checked_like_a_small_one(onto, broken):
    weights = nested.connect.in_degree(400, 400, 50, seed=0)
    model = compose(
        {"cells": adapting().repeat(400)}, Link("cells.spike", f"cells.{onto}", weights)
    )
    assert nested.check(model).by_scale["neuron"].broken == broken


@pytest.mark.parametrize("seed", range(6))
def test_zoom_in_gives_the_spikes_of_the_whole(seed):
    model = busy(seed)
    whole = simulate(model, 40, method="euler", seed=1)
    run = simulate(model, 40, method="euler", seed=1, record=nested.boundary(model, "cells[3:9]"))
    assert stamped(nested.zoom_in(model, "cells[3:9]", run), "cells[3:9]") == stamped(
        whole, "cells[3:9]"
    )


def test_zoom_in_needs_no_samples_where_only_spikes_arrive():
    model = Network(2, count=9).model()
    run = simulate(model, 40, method="heun", every=10)
    assert stamped(nested.zoom_in(model, "cells[4]", run), "cells[4]") == stamped(run, "cells[4]")


def test_zoom_in_follows_a_rate_back_to_its_spikes():
    cells = compose(
        {"cells": Network(1, 20).model().part("cells")}, outputs={"rate": "cells.spike"}
    )
    mass = unit("dr/dt = (I - r)/5", inputs=["I"])
    model = compose({"p": cells, "mass": mass}, Link("p.rate", "mass.I", 2, 1))
    run = simulate(model, 40)
    np.testing.assert_allclose(
        nested.zoom_in(model, "mass", run)["mass.r"], run["mass.r"], atol=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_regrouping_changes_no_spike(seed):
    model = Network(seed, count=8).model()
    grouped = nested.regroup(model, "cells", list("aaaabbbb"))
    assert stamped(simulate(grouped, 40)) == stamped(simulate(model, 40))


def test_a_clamped_state_is_no_longer_reset():
    run = simulate(nested.clamp(adapting(), "u", 0.1), 25, method="euler")
    np.testing.assert_allclose(run.spikes()[0], [10, 20], atol=0.21)


def test_a_model_with_spikes_survives_files_and_pickling(tmp_path):
    model = busy(5)
    nested.save(model, tmp_path / "model.nested")
    assert nested.load(tmp_path / "model.nested") == model == pickle.loads(pickle.dumps(model))


def test_a_sweep_keeps_its_spikes_in_a_store_and_in_a_file(tmp_path):
    def swept(rates):
        return nested.sweep(
            busy(0), {"noise.rate": rates}, 20, seed=0, record="cells.spike", store=tmp_path / "s"
        )

    first, both = swept([1.0]), swept([1.0, 3.0])
    nested.save(both, tmp_path / "sweep.nc")
    assert np.array_equal(first.spikes("cells")[0], both.spikes("cells")[0])
    assert np.array_equal(nested.load(tmp_path / "sweep.nc").rates("cells"), both.rates("cells"))
    assert both.rates("cells")[1].mean() > both.rates("cells")[0].mean() > 0


@pytest.mark.parametrize("model", [two(), compose({"drive": poisson(0.1).repeat(3)})])
def test_report_gives_rates(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nested.save(model, "model.nested")
    main(["report", "model.nested", "--dt", "0.1"])
    assert re.search(r"spikes per unit time.*\n.*\.spike +\d +0\.\d", capsys.readouterr().out)


def test_a_notebook_shows_the_threshold_and_the_reset():
    assert all(word in adapting()._repr_html_() for word in ("spike if", "then", "fires"))


def one(**options):
    return unit("dv/dt = I", params={"c": 0}, inputs=["I"], **{"spike": "v > 1"} | options)


BAD = {
    "'x' is not a state; did you mean|'x' is not a state; choose": lambda: one(reset="x = 0"),
    "unknown name 'x'": lambda: one(reset="v = x"),
    "'c' is not a state, so it cannot be set": lambda: one(reset="c = 1"),
    "is not a statement": lambda: one(reset="v == 0"),
    "spike must be a condition": lambda: one(spike="v"),
    "spike must be one piece of text": lambda: one(spike=-50),
    "need a condition to fire on": lambda: one(spike=None, reset="v = 0"),
    "refractory period is -1": lambda: one(refractory=-1),
    "may read parameters alone": lambda: one(refractory="v"),
    "loop spike -> spike": lambda: one(spike="spike > 0"),
    "both the unit's own spike and a defined": lambda: unit("spike = 1", spike="1 > 0"),
    "needs continuous time": lambda: unit("v[t] = v[t-1]", spike="v > 1"),
    "'b.c' is a parameter, but a link from spikes": lambda: compose(
        {"b": one()}, Link("b.spike", "b.c")
    ),
    "'b.v' is a state, but a link must end at an input": lambda: compose(
        {"b": one()}, Link("b.v", "b.v")
    ),
    "mixes spikes": lambda: compose({"b": one()}, Link(["b.spike", "b.v"], "b.I")),
    "mixes states": lambda: compose({"b": one()}, Link("b.spike", ["b.v", "b.I"])),
    "The rate is -2": lambda: poisson(-2),
    r"The rate of '\[1\]' is -1": lambda: simulate(
        poisson().repeat(2).set({"rate": [1, -1]}), 1, dt=1
    ),
    "The rate is -3": lambda: nested.sweep(poisson(), {"rate": [1, -3]}, 1, dt=1),
    r"time is negative at \[1\]": lambda: spike_times([1, -1]),
    "times is NaN": lambda: spike_times([np.nan]),
    "holds no position": lambda: spike_times([1], [0.5]),
    "position 5, but count is 2": lambda: spike_times([1], [5], 2),
    "two flat lists": lambda: spike_times([1, 2], [0]),
    "must be linear in x": lambda: synapse("dx/dt = -x**2"),
    "must be linear in y": lambda: synapse("dx/dt = -x; dy/dt = x - y"),
    "must be linear in z": lambda: synapse("dz/dt = -(z > 0)"),
    "x grows by itself": lambda: synapse("dx/dt = x + 1"),
    "blankets cannot be traced": lambda: compose(
        {"p": poisson()}, Link("p.spike", "p.drive", delay=1)
    ),
    "In on_pre: 'ww' is not a state": lambda: synapse(on_pre="ww = 1"),
    "In on_post: unknown name 'q'": lambda: synapse(on_post="w += q"),
    "w starts at the link's weight": lambda: synapse(init={"w": 1}),
    "reads post.uu": lambda: two(through=synapse(on_pre="w += post.uu")),
    "never fires": lambda: compose(
        {"a": one(), "b": unit("dv/dt = 0")}, Link("a.spike", "b.v", through=PAIR)
    ),
    "must run from a unit's spike to a state": lambda: compose(
        {"a": one()}, Link("a.v", "a.I", through=PAIR)
    ),
    "takes through=nested.synapse": lambda: two(through="w*pre*post.v"),
    "no derivative.*Simulate": lambda: nested.linearise(two()),
    "no derivative": lambda: nested.zoom_out(two(), "neuron"),
    "steps at most": lambda: simulate(two(), 1e9, every=1e8),
    "Use run.resume": lambda: nested.step_function(two()),
    "is no flow": lambda: nested.flow_function(two()),
    "Search with sweep": lambda: nested.fit(one(), {}, {"c": nested.Normal(0, 1)}),
    "stands for spikes": lambda: nested.clamp(two(), "a.spike", 0),
    "threshold or reset": lambda: nested.cut(two(), "a.spike", "a.u"),
    "Check the unit of the delays": lambda: simulate(two(delay=1e9), 1),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_refused_before_anything_compiles(message, monkeypatch):
    monkeypatch.setattr(routines, "_loaded", None)
    with pytest.raises(NestedError, match=message):
        BAD[message]()


def test_a_network_too_large_for_memory_is_refused_before_anything_compiles(monkeypatch):
    weights = nested.connect.random(300, 300, 0.5, seed=0)
    model = compose({"cells": adapting().repeat(300)}, Link("cells.spike", "cells.s", weights))
    model = model.repeat(300)
    monkeypatch.setattr(memory, "_allowances", lambda _: [1.9e8])
    monkeypatch.setattr(routines, "_loaded", None)
    with pytest.raises(NestedError, match="edges from spikes needs"):
        simulate(model, 1, method="euler", record=[])


def test_a_run_that_ends_before_any_prescribed_spike_says_so():
    with pytest.warns(UserWarning, match="first prescribed spike of 'given' is at 500"):
        simulate(compose({"given": spike_times([500, 700])}), 1, dt=0.1)
