"""Reduced parts against full ones, in simulation and across frequencies."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import nested
import scales
from nested import Link, NestedError, simulate, unit, zoom_out
from nested.blankets.reports import Tally
from tests.zoom.samples import pooled


def misfit(found, wanted):
    return np.abs(found - wanted).max() / np.abs(wanted).max()


def responses(models, inputs, path, duration=300):
    return [
        nested.simulate(m, duration, inputs=inputs, record=[path], seed=0)[path] for m in models
    ]


def pulse(size):
    return lambda t: size * math.exp(-(((t - 20) / 4) ** 2))


def sheet(side=20):
    """Two-state masses, coupled at 0.95 of the strength at which rest loses stability."""
    line = scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    weights = scipy.sparse.kronsum(line, line) * 0.95 * 6 / 8 / (4 * math.cos(math.pi / (side + 1)))
    driven, read = (
        np.array(at) * side // 20 @ [side, 1]
        for at in ([[3, 3], [3, 16], [16, 3], [16, 16]], [[5, 9], [9, 14], [14, 10], [10, 5]])
    )
    return nested.compose(
        {"masses": scales.population().repeat(side * side)},
        [
            Link("masses.rate", "masses.I", weights),
            Link(list("abcd"), [f"masses[{at}].I" for at in driven], pairwise=True),
        ],
        inputs=list("abcd"),
        outputs={name: f"masses[{at}].v" for name, at in zip("wxyz", read, strict=True)},
    )


def test_a_sheet_of_800_states():
    full = sheet()
    zoom = nested.zoom_out(full)
    assert (len(zoom.model.states) <= 24, zoom.error <= 0.01, zoom.parts[""].method) == (
        True,
        True,
        "balanced",
    )
    frequencies = np.r_[0, np.geomspace(1e-5, 1, 80)]
    wanted, found = (
        nested.linearise(m).transfer(list("abcd"), list("wxyz"), frequencies)
        for m in (full, zoom.model)
    )
    assert (
        np.linalg.norm(found - wanted, 2, axis=(1, 2)).max()
        < 0.01 * np.linalg.norm(wanted, 2, axis=(1, 2)).max()
    )
    assert found[0] == pytest.approx(wanted[0], rel=1e-7)
    assert misfit(*responses((zoom.model, full), {"a": pulse(1e-3), "c": 1e-4}, "w", 2000)) < 0.01
    assert (
        nested.zoom_out(full, states=24, method="modes").error
        > 10 * nested.zoom_out(full, states=24).error
    )
    assert pickle.loads(pickle.dumps(zoom.model)) == zoom.model


def test_delays_noise_and_the_steady_state_are_kept():
    full = scales.hierarchy(6, delay=8, noise=0.05)
    ends, steady = ("cols[0].stimulus", "cols[2].sp.v"), {"cols[0].stimulus": 3.0}
    zoom = nested.zoom_out(full, keep=ends[1], inputs=steady, tolerance=0.02)
    assert len(zoom.model.states) < 40
    near, small = (nested.linearise(m, inputs=steady) for m in (full, zoom.model))
    frequencies = np.linspace(0, 0.2, 101)
    assert small[ends[1]] == pytest.approx(near[ends[1]], rel=1e-9)
    assert (
        misfit(
            small.transfer("cols[1].stimulus", ends[1], frequencies),
            near.transfer("cols[1].stimulus", ends[1], frequencies),
        )
        < 0.1
    )
    assert misfit(small.spectrum(ends[1], frequencies), near.spectrum(ends[1], frequencies)) < 0.02
    # Its modes show in its outputs, with no state in between.
    assert nested.check(zoom.model).by_scale["network"] == Tally(checked=1, vacuous=1)


@pytest.mark.parametrize("discrete", [False, True])
def test_direct_routes_are_neither_gained_nor_lost(discrete):
    text = "x[t] = a*x[t-1] + I[t-1]" if discrete else "dx/dt = I - x/(10*a)"
    cells = nested.unit(
        text, params={"a": 0}, inputs=["I"], noise={"x": 0.1}, dt=1 if discrete else 0.1
    ).repeat(30)
    parts = {
        "cells": cells.set({"a": np.linspace(0.1, 0.9, 30)}),
        "relay": nested.unit("y = u", inputs=["u"]),
    }
    links = [Link("I", "cells.I"), Link("I", "relay.u", 0.5, 3)]
    full = nested.compose(
        parts, links, inputs=["I"], outputs={"x": "cells.x", "y": ["relay.y", "cells[0].x"]}
    )
    small = nested.zoom_out(full, method="balanced").model
    frequencies, near = np.linspace(0, 0.5, 40), nested.linearise(full)
    assert len(small.states) <= 8
    for name in "xy":
        assert (
            misfit(
                nested.linearise(small).transfer("I", name, frequencies),
                near.transfer("I", name, frequencies),
            )
            < 0.02
        )
        assert (
            misfit(
                nested.linearise(small).spectrum(name, frequencies),
                near.spectrum(name, frequencies),
            )
            < 0.02
        )
    ring = nested.compose(
        {"a": small, "b": small}, [Link("a.x", "b.I", 0.1), Link("b.x", "a.I", 0.1)]
    )
    assert np.isfinite(nested.simulate(ring, 10)["a.x"]).all()


@pytest.mark.parametrize("method", [None, "balanced"])
def test_a_brain_around_one_column(method):
    full, column = scales.brain(neurons=8, noise=0), "visual.cols[1]"
    zoom = nested.zoom_out(full, around=column, method=method)
    assert zoom.model.part(column) == full.part(column)
    assert (zoom.states <= 152, nested.check(zoom.model).verdict) == (True, "holds")
    stimulus, path = {f"{column}.stimulus": pulse(30)}, f"{column}.sp.v"
    found, wanted = responses((zoom.model, full), stimulus, path)
    [alone] = responses([full.part(column)], {"stimulus": pulse(30)}, "sp.v")
    assert misfit(found, wanted) < min(0.02, misfit(alone, wanted) / 10)


def test_far_links_go_into_the_rest_of_a_network():
    rng = np.random.default_rng(0)
    tracts = nested.Connectome(range(40), rng.random((40, 40)), rng.uniform(10, 80, (40, 40)))
    full = scales.network(tracts, noise=0)
    zoom = nested.zoom_out(full, around="cols[3]")
    assert (zoom.states < 40, zoom.error <= 0.01) == (True, True)
    assert (
        misfit(*responses((zoom.model, full), {"cols[3].stimulus": pulse(1)}, "cols[3].forward"))
        < 0.02
    )
    with pytest.raises(nested.NestedError, match="matches nothing"):
        zoom.model.part("cols[2].sp")


def test_identical_neurons_lump_exactly():
    full = scales.hierarchy(3, neurons=50)
    zoom = nested.zoom_out(full, scale="population")
    assert (len(zoom.parts), len(zoom.model.states)) == (12, 24)
    found, wanted, masses = responses(
        (zoom.model, full, scales.hierarchy(3)), {"cols[0].stimulus": pulse(300)}, "cols.dp.rate"
    )
    assert max(misfit(found, wanted), misfit(found, masses)) < 1e-10


def test_spiking_cells_lump_by_kind_and_keep_their_weights():
    cells = scales.fitzhugh_nagumo().repeat(30).set({"a": np.repeat([0.7, 0.6], [10, 20])})
    links = [
        Link("I", "cells.I"),
        Link("cells.v", "cells.I", np.full((30, 30), 0.002), 2, name="all"),
    ]
    full = nested.compose({"cells": cells}, links, inputs=["I"], outputs={"v": "cells.v"})
    zoom = nested.zoom_out(full, inputs={"I": 0.6})
    assert (zoom.states, zoom.parts[""].method) == (4, "lumping")
    changed = (model.set({"all.gain": 2}) for model in (zoom.model, full))
    assert misfit(*responses(changed, {"I": 0.6}, "v")) < 1e-10


def test_a_lump_has_the_noise_of_the_mean():
    full = scales.population(64, noise=0.01)
    spectra = (
        nested.linearise(m).spectrum("v", [0, 0.01]) for m in (nested.zoom_out(full).model, full)
    )
    assert misfit(*spectra) < 1e-10


def test_unlike_neurons_lump_into_a_few():
    full = scales.population(200).set({"cells.tau": np.random.default_rng(0).uniform(4, 12, 200)})
    zoom = nested.zoom_out(full, method="lumping", amplitude=1)
    assert (4 <= zoom.states <= 20, zoom.parts[""].amplitude >= 1) == (True, True)
    assert misfit(*responses((zoom.model, full), {"I": pulse(1)}, "rate")) < 0.02


def test_theta_neurons_follow_their_mean_field():
    full = scales.theta_population(2000).set({"recurrent.gain": 0.9})
    zoom = nested.zoom_out(full, tolerance=0.02)
    assert (zoom.states, zoom.parts[""].method) == (2, "closed form")
    runs = (nested.simulate(m, 30, every=0.1, record=["x", "y"]) for m in (full, zoom.model))
    assert np.abs(np.subtract(*(run["x"] + 1j * run["y"] for run in runs))).max() < 0.02


def test_what_spikes_is_not_linearised():
    cell = scales.hodgkin_huxley()
    with pytest.raises(nested.NestedError, match=r"not stable.*oscillate or spike"):
        nested.zoom_out(cell, inputs={"I": 20}, keep="v")
    with pytest.raises(nested.NestedError, match="oscillates, spikes"):  # rest is stable too
        nested.zoom_out(cell, inputs={"I": 8}, keep="v", tolerance=0.2)
    with pytest.raises(nested.NestedError, match="the best error is"):
        nested.zoom_out(cell, keep="v", tolerance=0.1, amplitude=30)
    assert nested.zoom_out(cell, keep="v", tolerance=0.1).parts[""].amplitude < 5


def test_a_tolerance_out_of_reach_gives_the_best():
    with pytest.raises(nested.NestedError, match=r"the best error is \d+\.\d+%, with [1-3] states"):
        nested.zoom_out(sheet(6), tolerance=1e-3, states=3)


def test_roles_in_an_enclosing_blanket_are_kept_apart():
    full = scales.hierarchy(2, neurons=6)
    full = full.set({"cols.*.cells.tau": full.get("cols.*.cells.tau") * np.linspace(0.9, 1.1, 48)})
    small = nested.zoom_out(full, "cols[0]", method="balanced").model
    assert {"cols[0].dp.reduced", "cols[0].reduced"} < {
        path.partition(".modes")[0] for path in small.states
    }
    assert nested.check(small).verdict == "holds"
    with pytest.raises(
        nested.NestedError, match=r"different roles in the blanket of .*cols\[0\].ss"
    ):
        nested.zoom_out(full, "cols[0].ss.cells[0]", states=1)


def random_nest(seed):
    """Three groups of masses, with links that keep some promises, inside one that makes its own."""
    rng = np.random.default_rng(seed)
    masses = scales.population().repeat(6).set({"tau": rng.choice([4.0, 5.0], 6)})
    inner = [
        Link("m.rate", "m.I", 0.3 * rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.4)),
        Link("I", "m[:3].I"),
    ]
    group = nested.compose(
        {"m": masses},
        inner,
        inputs=["I"],
        blanket={"sensory": ["I"], "active": ["m[4:]"]},
        scale="group",
    )
    chain = [
        Link("g[:-1].m[5].rate", "g[1:].I", delay=float(rng.integers(3)), pairwise=True),
        Link("g[2].m[4].v", "g[0].I", 0.05),
    ]
    promise = [
        {"active": ["g[1].m[5]"]},
        {
            "active": ["g[0].m[5]"],
            "sensory": ["g[2].m[4]"],
            "external": ["g[1]", "g[2].m[:4]", "g[2].m[5]"],
        },
    ][seed % 2]
    return nested.compose({"g": group.repeat(3)}, chain, blanket=promise)


@pytest.mark.parametrize("seed", range(12))
def test_no_zoom_breaks_a_blanket_that_held(seed):
    full = random_nest(seed)
    choices = [
        {"path": "g[1]"},
        {"scale": "group"},
        {"around": "g[0]"},
        {"path": "g[:2]"},
        {"around": "g[1].m[0]"},
        {"path": "g[2].m"},
    ]
    zoom = nested.zoom_out(full, tolerance=0.3, keep="g[0].I", **choices[seed // 2])
    broken = [{v.particle for v in nested.check(model).violations} for model in (full, zoom.model)]
    assert broken[1] <= broken[0]
    assert len(zoom.model.states) < len(full.states)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "cols[0].ss.v"}, "Name a particle"),
        ({"path": ["cols[0]", "cols[0].ss"]}, "overlaps"),
        ({"path": "cols[0]", "scale": "column"}, "not both"),
        ({"method": "pca"}, "method must be one of"),
        ({"tolerance": -1}, "tolerance must be positive"),
        ({"around": ""}, "no state"),
        ({"inputs": {"cols[0].stimulus": math.sin}}, "must be steady"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.zoom_out(scales.hierarchy(2), **options)


def test_noise_that_parts_spiking_cells_bounds_the_claim():
    text = "dv/dt = v - v**3/3 - w + I; dw/dt = (v + 0.7 - 0.8*w)/12.5"
    cell = nested.unit(text, inputs=["I"], init={"v": -1.2, "w": -0.625}, noise={"v": 0.05}, dt=0.1)
    full = nested.compose(
        {"c": cell.repeat(100)}, [Link("I", "c.I")], inputs=["I"], outputs={"v": "c.v"}
    )
    # Noise moves each cell's mean by about 0.002, which is several percent of the output's range.
    assert nested.zoom_out(full, tolerance=0.1).parts[""].amplitude < 0.3
    for options in ({}, {"tolerance": 0.1, "amplitude": 0.35}):
        with pytest.raises(nested.NestedError, match="spikes"):
            nested.zoom_out(full, **options)


def test_slow_differences_are_waited_for():
    cell = nested.unit(
        "dx/dt = I - x - a; da/dt = (g*x - a)/5000", params={"g": 0}, inputs=["I"], dt=0.2
    )
    cells = cell.repeat(20).set({"g": np.linspace(0, 8, 20)})
    full = nested.compose({"c": cells}, [Link("I", "c.I")], inputs=["I"], outputs={"x": "c.x"})
    assert (
        misfit(
            *responses((nested.zoom_out(full, method="lumping").model, full), {"I": 1}, "x", 20_000)
        )
        < 0.02
    )


def test_what_is_gone_cannot_be_named():
    zoom = nested.zoom_out(scales.population(20).set({"cells.tau": np.repeat([2, 20], 10)}))
    assert (zoom.lumps["cells[19].v"], zoom.model.get("cells[10].tau")) == ("cells[10].v", 20)
    full = scales.hierarchy(6).set({"forward.gain": 2})
    rest = nested.zoom_out(full, around="cols[:2]").model
    for model, path in (
        (zoom.model, "cells[1].tau"),
        (rest, "forward.gain"),
        (rest, "cols[-1].dp"),
    ):
        with pytest.raises(nested.NestedError, match=r"matches nothing|merged copy 1"):
            model.get(path)
    assert misfit(*responses((rest, full), {"cols[0].stimulus": pulse(1)}, "cols[1].dp.v")) < 0.01


class TestSeveralParts:
    @staticmethod
    def systems(groups="AABBCC"):
        cell = nested.unit("dx/dt = -x + C; dy/dt = x - y", inputs=["C"], dt=0.1)
        count = len(groups)
        weights = np.random.default_rng(0).random((count, count)) / count * (1 - np.eye(count))
        flat = nested.compose({"r": cell.repeat(count)}, [Link("r.x", "r.C", weights)])
        return nested.regroup(flat, "r", list(groups), scale="system")

    @pytest.mark.parametrize("groups", ["AABBCC", "ABCDABCDBB"])
    def test_each_is_reduced_as_it_is_alone(self, groups):
        full, others = self.systems(groups), [f"r[{name}]" for name in sorted({*groups} - {"A"})]
        together = nested.zoom_out(full, scale="system", around="r[A]")
        in_turn = full
        for path in others:
            assert together.parts[path].states == nested.zoom_out(full, path).states
            in_turn = nested.zoom_out(in_turn, path).model
        listed = nested.zoom_out(full, others).model
        models = full, together.model, in_turn, listed
        wanted, *found = responses(models, {"r[A][0].C": pulse(1)}, "r[B][0].x", 40)
        assert len({len(model.states) for model in models[1:]}) == 1
        assert len(listed.states) < len(full.states)
        assert max(misfit(one, wanted) for one in found) < 0.01

    def test_a_part_that_is_called_reduced_is_left_alone(self):
        full = self.systems()
        full = nested.compose({**full.parts, "reduced": scales.neuron()}, full.links)
        assert nested.zoom_out(full, "r[B]").model.part("reduced") == scales.neuron()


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
