"""Synapses with states, against closed forms."""

import numpy as np
import pytest
import scipy.sparse

import nested
from nested import Link, compose, simulate, spike_times, synapse, unit
from tests.spiking.plain import PAIR, Network

SONG = synapse(
    "dx/dt = -x/tau; dy/dt = -y/tau",
    params={"tau": 20, "plus": 0.005, "minus": 0.00525},
    on_pre="jump = 0; w -= minus*y; x += 1",
    on_post="w += plus*x; y += 1",
)


def pair(gap, start=50):
    """The target fires ``gap`` after a spike arrives."""
    post = unit(f"dv/dt = 0; fire = abs(t - {start + gap}) < 0.05", spike="fire > 0", dt=0.1)
    link = Link("pre.spike", "post.v", 0.5, 1, "k", through=SONG)
    return compose({"pre": spike_times([start - 1]), "post": post}, link)


@pytest.mark.parametrize(
    ("gap", "change"), [(10, 0.003032653299), (-10, -0.003184285963), (0, 0.005)]
)
@pytest.mark.parametrize("start", [50, 3995, 20_000])  # the second spans a fresh start of the scale
def test_a_pair_of_spikes_moves_the_weight_as_song_miller_and_abbott_say(gap, change, start):
    run = simulate(pair(gap, start), start + 20, record=[])
    assert run.weights("k") - 0.5 == pytest.approx(change, abs=1e-12)


@pytest.mark.parametrize(
    ("values", "first", "steady"),
    [
        ((0.5, 800, 0), [0.5, 0.265146734, 0.154834621], 0.057125857),
        ((0.1, 100, 1000), [0.1, 0.174352793, 0.221998970], 0.335522139),
    ],
)
def test_releases_follow_tsodyks_and_markram(values, first, steady):
    short_term = synapse(
        "du/dt = -u/tau_f; dx/dt = (1 - x)/tau_d",
        params=dict(zip(("U", "tau_d", "tau_f"), values, strict=True)),
        init={"x": 1},
        on_pre="u += U*(1 - u); jump = w*u*x; x -= u*x",
    )
    parts = {"pre": spike_times(np.arange(200) * 50 + 10), "post": unit("dv/dt = 0", dt=1)}
    model = compose(parts, Link("pre.spike", "post.v", 2, through=short_term))
    releases = np.diff(simulate(model, 10_000, every=50)["post.v"]) / 2
    np.testing.assert_allclose([*releases[:3], releases[-1]], [*first, steady], atol=1e-9)


def test_a_weight_may_relax_and_statements_may_read_time():
    rule = synapse("dw/dt = (1 - w)/10; dclock/dt = 2; dlast/dt = 0", on_pre="last = t + clock")
    parts = {"pre": spike_times([4]), "post": unit("dv/dt = 0", dt=0.5)}
    run = simulate(compose(parts, Link("pre.spike", "post.v", 3, 1, "k", through=rule)), 20)
    assert run["post.v"][-1] == pytest.approx(1 + 2 * np.exp(-0.5))
    assert run.weights("k") == pytest.approx(1 + 2 * np.exp(-2))
    assert run.weights("k", "last") == pytest.approx(15)


def test_the_parameters_of_a_named_synapse_are_the_models():
    model = pair(10)
    assert model.get("k.tau") == 20
    assert compose(model.parts, model.set({"k.tau": 5}).links).get("k.tau") == 5
    result = nested.sweep(
        model, {"k.tau": [5, 20], "k.plus": [1, 2]}, 70, summary=lambda run: run.weights("k")
    )
    np.testing.assert_allclose(result.summary - 0.5, np.outer(np.exp([-2, -0.5]), [1, 2]))


def learning_network():
    network = Network(0, count=12)
    weights = np.random.default_rng(0).uniform(0, 0.05, (12, 12)) * (1 - np.eye(12))
    network.links = [("k", "cells", "s", weights, np.array(10), "pair", 1, False)]
    return network.model()


def test_learned_weights_go_back_into_a_model_with_the_zeros_among_them(tmp_path):
    model = learning_network()
    forgetful = synapse(on_pre="w = max(w - 0.002, 0)")
    model = compose(model.parts, model.links[0].changed(through=forgetful))
    run = simulate(model, 200)
    weights = run.weights("k")
    assert weights.nnz == 132
    assert (weights.data == 0).any()
    assert (model.get("k.weight") != weights.toarray()).any()
    nested.save(run.learned(), tmp_path / "learned.nested")
    learned = nested.load(tmp_path / "learned.nested")
    assert learned == run.learned() == model.set({"k.weight": weights})
    assert np.array_equal(simulate(learned, 0).weights("k").data, weights.data)


def test_each_copy_of_a_network_learns_for_itself():
    model = learning_network()
    copies = model.repeat(2).set({"[1].cells.bias": 3})
    run = simulate(copies, 50, method="euler")
    for at in range(2):
        alone = simulate(copies.part(f"[{at}]"), 50, method="euler").weights("k")
        np.testing.assert_allclose(run.weights(f"[{at}].k").data, alone.data, atol=1e-12)
        assert (run.learned().get(f"[{at}].k.weight") != run.weights(f"[{at}].k")).nnz == 0
    with pytest.raises(nested.NestedError, match="matches 2 links"):
        run.weights("k")


def test_a_continuation_keeps_what_was_learned_unless_it_is_given_new_weights():
    model = learning_network()
    run = simulate(model, 50)
    slower = run.resume(0, model=model.set({"k.tau": 3}))
    for state in "wxy":
        np.testing.assert_allclose(slower.weights("k", state).data, run.weights("k", state).data)
    fresh = run.resume(0, model=model.set({"k.weight": 2 * model.get("k.weight")}))
    np.testing.assert_allclose(fresh.weights("k").toarray(), 2 * model.get("k.weight"))
    assert np.array_equal(fresh.weights("k", "x").data, run.weights("k", "x").data)


def test_a_cut_synapse_cannot_learn_its_way_back():
    cut = nested.cut(learning_network(), "cells[0]", "cells[1]")
    weights = simulate(cut, 100).weights("k")
    assert weights.nnz == 131
    assert weights[1, 0] == 0
    assert not nested.graph(cut).has_edge("cells[0].v", "cells[1].s")


def test_a_synapse_may_join_several_kinds_of_cell():
    def cell(rate):
        return unit(f"dv/dt = {rate}; ds/dt = -s", spike="v > 1", reset="v = 0", dt=0.1)

    parts = {"a": cell("0.2").repeat(2), "b": cell("0.13 + s**2/9").repeat(1)}
    weights = scipy.sparse.csr_array(np.full((3, 3), 0.3))
    joint = Link(["a.spike", "b.spike"], ["a.s", "b.s"], weights, 1, "k", through=PAIR)
    apart = (
        Link("a.spike", "b.s", [0.3, 0.3], 1, "k", through=PAIR),
        Link("b.spike", "b.s", 0.3, 1, through=PAIR),
    )
    found = simulate(compose(parts, joint), 40).weights("k").toarray()[2, :2]
    np.testing.assert_allclose(found, simulate(compose(parts, apart), 40).weights("k"))


def test_a_state_of_the_target_may_have_a_name_that_python_reserves():
    parts = {"pre": spike_times([0]), "post": unit("dlambda/dt = 0", init={"lambda": 3}, dt=1)}
    link = Link("pre.spike", "post.lambda", through=synapse(on_pre="jump = post.lambda"))
    assert simulate(compose(parts, link), 2)["post.lambda"].tolist() == [3, 6, 6]


def test_a_lesion_after_learning_changes_its_own_edge_alone():
    model = learning_network()
    run = simulate(model, 50)
    for factor, left in ((0, 0), (2, 2 * model.get("k.weight")[1, 0])):
        later = run.resume(0, model=nested.scale_links(model, "cells[0]", "cells[1]", factor))
        expected = run.weights("k").toarray()
        expected[1, 0] = left
        np.testing.assert_allclose(later.weights("k").toarray(), expected)


def test_regrouping_keeps_what_was_learned():
    model, order = learning_network(), np.r_[0:12:2, 1:12:2]
    run = simulate(model, 50)
    later = run.resume(0, model=nested.regroup(model, "cells", list("ab" * 6)))
    np.testing.assert_allclose(
        later.weights("k").toarray(), run.weights("k").toarray()[order][:, order]
    )


def test_unnamed_synapses_go_on_by_their_ends():
    parts = {
        "a": spike_times([1, 2, 8]),
        "b": spike_times([1, 8]),
        "sum": unit("dx/dt = 0; dy/dt = 0", dt=1),
    }
    counting = synapse(on_pre="w += 1")
    links = [Link("a.spike", "sum.x", through=counting), Link("b.spike", "sum.y", through=counting)]
    later = simulate(compose(parts, links), 5).resume(5, model=compose(parts, links[::-1]))
    assert later["sum"][-1].tolist() == [6, 3]


@pytest.mark.parametrize(("first", "then"), [(0.5, 2), (3, 0.5)])
def test_a_delay_cannot_change_under_a_spike(first, then):
    parts = {"pre": spike_times([0, 4]), "post": unit("dx/dt = 0", dt=0.1)}
    model = compose(parts, Link("pre.spike", "post.x", delay=first, name="k"))
    changed = model.set({"k.delay": then})
    with pytest.raises(nested.NestedError, match="twice or never"):
        simulate(model, 4.5).resume(5, model=changed)
    for pause in (3.5, 8):
        assert simulate(model, pause).resume(5, model=changed)["post.x"][-1] == 2


def test_a_weight_that_is_not_finite_fails_the_run():
    parts = {"pre": spike_times([1]), "post": unit("dx/dt = 0", dt=1)}
    model = compose(
        parts, Link("pre.spike", "post.x", name="k", through=synapse(on_pre="w = log(-w)"))
    )
    with pytest.raises(nested.DivergenceError, match="The link 'k' has a synapse"):
        simulate(model, 5)
