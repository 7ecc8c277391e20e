import itertools

import networkx as nx
import numpy as np
import pytest

import nested
import scales
from nested import Link, NestedError, Partition, check, compose, graph, partition, unit
from nested.blankets import checks
from nested.model.flatten import equation_edges, link_edges
from nested.model.paths.naming import paths_of
from tests.random_models import random_model

ROLES = ("internal", "active", "sensory", "external")
FORBIDDEN = {
    ("external", "internal"),
    ("external", "active"),
    ("internal", "external"),
    ("internal", "sensory"),
}


def roles(found):
    return [sorted(getattr(found, role)) for role in ROLES]


def faults(report):
    return {(v.particle, v.source, v.target, v.kind) for v in report.violations}


class TestThePaper:
    def test_fig_3(self):
        for inside, outside in itertools.permutations(["pre", "post"]):
            found = partition(scales.neuron_pair(), f"{inside}.w")
            assert roles(found) == [
                [f"{inside}.w"],
                [f"{inside}.v"],
                [f"{outside}.v"],
                [f"{outside}.w"],
            ]
            assert found.blanket == {"pre.v", "post.v"}
            assert found.autonomous == {f"{inside}.v", f"{inside}.w"}
            assert found.particular == found.blanket | found.internal

    @pytest.mark.parametrize("neurons", [None, 3])
    def test_fig_4_by_population(self, neurons):
        model = scales.hierarchy(2, neurons=neurons)
        found = partition(model, ["cols[0].ss", "cols[0].ii", "cols[0].dp"], scale="population")
        assert roles(found)[1:] == [
            ["cols[0].sp"],
            ["cols[1].dp"],
            ["cols[1].ii", "cols[1].sp", "cols[1].ss"],
        ]
        assert check(model, found).verdict == "holds"

    def test_fig_4_by_column(self):
        found = partition(scales.hierarchy(4), "cols[0]", scale="column")
        assert roles(found) == [[f"cols[{i}]"] for i in range(4)]

    def test_fig_5_both_ways_round(self):
        brain, attention = scales.brain(), ["dorsal_attention", "ventral_attention"]
        forward, backward = (
            partition(brain, name, "network") for name in ("visual", "sensorimotor")
        )
        assert roles(forward) == [["visual"], attention, ["default_mode"], ["sensorimotor"]]
        assert roles(backward) == [["sensorimotor"], ["default_mode"], attention, ["visual"]]
        assert check(brain, forward).verdict == check(brain, backward).verdict == "holds"

    def test_the_pyramidal_cells_of_one_column_are_no_blanket(self):
        wrong = Partition(["cols[0].ss", "cols[0].ii"], "cols[0].sp", "cols[0].dp", "cols[1]")
        assert ("", "cols[0].ii.v", "cols[0].dp.w", "internal->sensory") in faults(
            check(scales.hierarchy(2), wrong)
        )


def test_pearls_blanket():
    wiring = nx.DiGraph(["AC", "BC", "CD"])
    wiring.add_node("E")
    assert [partition(wiring, node).blanket for node in "DAE"] == [{"C"}, {"B", "C"}, set()]


class TestDeclaredBlankets:
    def test_a_broken_promise_is_named_at_depth(self):
        inner = compose(
            {"cols": scales.column().repeat(2)},
            [Link("cols[0].ss.rate", "cols[1].forward", name="leak")],
        )
        report = check(compose({"area": inner.repeat(["V1", "V2", "V4"])}))
        first = report.violations[0]
        assert (report.verdict, len(report.violations)) == ("broken", 6)
        assert (first.particle, first.source, first.target) == (
            "area[V1].cols[0]",
            "area[V1].cols[0].ss.v",
            "area[V1].cols[1].ss.w",
        )
        assert first.kind == "internal->external"
        assert "area[V1].leak" in first.links
        assert (report.by_scale["column"].broken, report.by_scale["population"].verdict) == (
            3,
            "holds",
        )
        assert len(str(report).splitlines()) == 3
        assert "and 2 more like it" in str(report)

    def test_a_link_past_the_senses(self):
        model = compose(
            {"a": scales.neuron(), "c": scales.column()},
            [Link("a.v", "c.ii.I"), Link("a.v", "c.sp.I")],
        )
        report = check(model)
        assert faults(report) == {
            ("c", "a.v", "c.ii.w", "external->internal"),
            ("c", "a.v", "c.sp.w", "external->active"),
        }
        assert report.violations[0].links == ("a.v -> c.sp.I",)

    def test_a_listed_input_is_a_node_and_an_unlisted_one_is_looked_through(self):
        def fed(blanket):
            cell = unit("dv/dt = I - v", inputs=["I"], blanket=blanket)
            return check(compose({"a": unit("dx/dt = 1"), "b": cell}, [Link("a.x", "b.I")]))

        assert fed({"sensory": "I", "active": "v"}).verdict == "holds"
        assert faults(fed({"active": "v"})) == {("b", "a.x", "b.v", "external->active")}

    def test_no_weight_or_no_gain_is_no_edge(self):
        def leaky(weight):
            parts = {"a": scales.neuron(), "b": scales.neuron()}
            return compose(parts, [Link("a.w", "b.I", weight, name="leak")])

        models = leaky(1), leaky(0), leaky(1).set({"leak.gain": 0})
        assert [check(model).verdict for model in models] == ["broken", "holds", "holds"]

    def test_a_noise_amplitude_is_an_edge(self):
        model = unit("dx/dt = 0\ndy/dt = 0", noise={"x": "y"}, blanket={"external": "y"})
        assert faults(check(model)) == {("", "y", "x", "external->internal")}

    def test_observers_are_left_out(self):
        probe = unit("dx/dt = I - x", inputs=["I"], observer=True, blanket={"active": "x"})
        model = compose({"cell": scales.neuron(), "probe": probe}, [Link("cell.w", "probe.I")])
        assert str(check(model)) == "holds: 1 declared blanket obeys the flow rules"
        assert set(graph(model)) == {"cell.v", "cell.w"}
        assert check(model, partition(model, "cell.w")).verdict == "vacuous"

    def test_nothing_declared_is_vacuous(self):
        assert check(unit("dx/dt = 1")).verdict == "vacuous"

    def test_too_many_violations_leave_the_tally_exact(self, monkeypatch):
        monkeypatch.setattr(checks, "MAX_VIOLATIONS", 10)
        model = compose(
            {"n": scales.neuron().repeat(300)}, [Link("n.w", "n.I", np.roll(np.eye(300), 1, 0))]
        )
        report = check(model)
        assert (report.complete, len(report.violations), report.by_scale["neuron"].broken) == (
            False,
            10,
            300,
        )

    def test_a_population_costs_its_cells_and_not_their_pairs(self):
        assert check(scales.hierarchy(2, neurons=20_000)).verdict == "holds"


class TestPartitionsByHand:
    pair = scales.neuron_pair()

    @pytest.mark.parametrize(
        ("given", "message"),
        [
            ({"internal": "pre", "external": "post.v"}, "leaves out: 'post.w'"),
            ({"internal": "pre", "active": "pre.v", "external": "post"}, "lists twice: 'pre.v'"),
            ({"internal": "pre", "external": "pre"}, "'pre' twice"),
            ({"internal": "pree"}, "did you mean 'pre'"),
        ],
    )
    def test_each_state_needs_one_role(self, given, message):
        with pytest.raises(NestedError, match=message):
            check(self.pair, Partition(**given))

    def test_a_node_is_taken_whole(self):
        with pytest.raises(NestedError, match="only part of the node 'pre'"):
            partition(self.pair, "pre.v", "neuron")
        with pytest.raises(NestedError, match="did you mean 'neuron'"):
            graph(self.pair, "neurons")

    def test_paths_work_on_a_graph_too(self):
        model = scales.hierarchy(5)
        for path in ("cols[1]", "cols[:2].ss", "cols.*.v"):
            assert partition(graph(model), path) == partition(model, path)


def test_what_lies_outside_a_scale_stands_as_the_largest_particles():
    world = compose({"things": unit("dx/dt = 1").repeat(3), "table": unit("y = 1")})
    model = compose(
        {"pair": scales.neuron_pair(), "world": world, "relay": unit("y = I", inputs=["I"])},
        [Link("world.things.x", "relay.I"), Link("relay.y", "pair.pre.I")],
    )
    assert set(graph(model, "neuron").edges) == {
        ("world", "pair.pre"),
        ("pair.pre", "pair.post"),
        ("pair.post", "pair.pre"),
    }


def plain_graph(model):
    """The state graph, by removing each stateless variable and joining its neighbours."""
    links, (read, reader, _) = link_edges(model.layout), equation_edges(model.layout)
    ends = (
        paths_of(model.layout, np.r_[a, b])
        for a, b in ((read, links.source), (reader, links.target))
    )
    whole = nx.DiGraph(list(zip(*ends, strict=True)))
    whole.add_nodes_from(model.states)
    for node in set(whole) - set(model.states):
        whole.add_edges_from(
            list(itertools.product(whole.predecessors(node), whole.successors(node)))
        )
        whole.remove_node(node)
    whole.remove_edges_from(list(nx.selfloop_edges(whole)))
    return whole


def forbidden(wiring, role_of):
    return {
        ("", a, b, f"{role_of[a]}->{role_of[b]}")
        for a, b in wiring.edges
        if (role_of[a], role_of[b]) in FORBIDDEN
    }


@pytest.mark.parametrize("seed", range(40))
class TestProperties:
    @pytest.fixture
    def rng(self, seed):
        return np.random.default_rng(seed)

    @pytest.fixture
    def model(self, rng, seed):
        parts = {name: random_model(rng, 2, seed % 4 == 0, noisy=True) for name in "abcd"}
        return compose(parts, [Link(f"{a}.y", f"{b}.I") for a, b in ("ab", "bc", "cd")])

    def test_the_graph_looks_through_and_merges(self, model):
        expected = plain_graph(model)
        assert set(graph(model)) == set(expected)
        assert set(graph(model).edges) == set(expected.edges)
        for scale in model.scales:
            coarse = graph(model, scale)
            node = {
                s: next(n for n in coarse if s.startswith((f"{n}.", f"{n}["))) for s in expected
            }
            assert set(coarse.edges) == {
                (node[a], node[b]) for a, b in expected.edges if node[a] != node[b]
            }

    def test_derived_partitions_hold_at_their_scale_and_by_state(self, model, rng):
        for scale in ("state", *model.scales):
            wiring = graph(model, scale)
            inside = rng.choice(list(wiring), 2).tolist()
            found = partition(model, inside, scale)
            assert found == partition(wiring, inside)
            assert found.active == {child for node in inside for child in wiring[node]} - set(
                inside
            )
            assert not forbidden(
                wiring, {node: role for role in ROLES for node in getattr(found, role)}
            )
            expected = "holds" if found.external else "vacuous"
            assert check(wiring, found).verdict == check(model, found).verdict == expected
            for edge in rng.permutation(list(wiring.edges))[:5].tolist():
                wiring.remove_edge(*edge)
                assert check(wiring, found).verdict == expected

    def test_every_forbidden_edge_is_found(self, model, rng):
        role_of = {state: ROLES[rng.integers(4)] for state in model.states}
        listed = {role: [state for state in role_of if role_of[state] == role] for role in ROLES}
        expected = forbidden(plain_graph(model), role_of)
        assert faults(check(model, Partition(**listed))) == expected
        assert faults(check(graph(model), Partition(**listed))) == expected
        del listed["internal"]
        declared = compose(model.parts, model.links, blanket=listed)
        assert faults(check(declared)) == expected

    def test_a_planted_link_is_found_and_named(self, rng):
        brain = scales.brain(columns=2, neurons=2)
        network, column, inner = (
            rng.choice(list(brain.parts)),
            rng.integers(2),
            rng.choice(["ss", "ii"]),
        )
        owner = f"brain.{network}.cols[{column}]"
        source = f"{owner}.{inner}.cells[{rng.integers(2)}].v"
        model = compose(
            {"brain": brain, "cell": scales.neuron()}, [Link(source, "cell.I", name="planted")]
        )
        violations = check(model).violations
        assert owner in {v.particle for v in violations}
        assert {(v.source, v.target, v.links) for v in violations} == {
            (source, "cell.w", ("planted",))
        }


def test_a_report_is_not_a_truth_value():
    with pytest.raises(nested.NestedError, match="verdict"):
        bool(check(scales.neuron()))


class TestBlanketsThatShieldNothing:
    @staticmethod
    def coupled(text, active):
        cell = unit(text, inputs=["I"], blanket={"sensory": "I", "active": active}, scale="cell")
        links = [Link("a.out", "b.I", 0.9), Link("b.out", "a.I", 0.9)]
        return compose({"a": cell, "b": cell}, links)

    @pytest.mark.parametrize(
        ("text", "active", "verdict"),
        [
            ("dm/dt = -m + I; out = m", "out", "vacuous"),
            ("dm/dt = -m + I; dw/dt = m - w; out = tanh(m)", "out", "vacuous"),
            ("dm/dt = -m + I; dz/dt = -z; half = m/2; out = half", ["out", "z"], "vacuous"),
            ("dm/dt = -m + I; dz/dt = m - z; out = z", ["out", "z"], "holds"),
        ],
    )
    def test_some_state_must_stand_in_between(self, text, active, verdict):
        model = self.coupled(text, active)
        report = check(model)
        assert report.verdict == report.by_scale["cell"].verdict == verdict
        assert ("but in 2 no state stands between" in str(report)) == (verdict == "vacuous")
        listed = [f"a.{name}" for name in np.atleast_1d(active)]
        inside = [state for state in model.paths("a") if state not in listed]
        roles = Partition(inside, listed, "a.I", "b")
        assert check(model, roles).verdict == nested.grade(model, roles).verdict == verdict

    def test_one_state_that_shows_through_is_named(self):
        model = self.coupled("dm/dt = -m + I; dn/dt = m - n; dz/dt = n - z; out = m", ["out", "z"])
        roles = Partition(["a.m", "a.n"], ["a.out", "a.z"], "a.I", "b")
        for report in (check(model), check(model, roles)):
            assert str(report).endswith("an internal state shows through an active quantity")

    def test_they_are_named_beside_blankets_that_hold(self):
        empty = self.coupled("dm/dt = -m + I; out = m", "out")
        hollow = self.coupled("dm/dt = -m + I; out = m", "m")
        report = check(compose({"empty": empty, "hollow": hollow, "cell": scales.neuron()}))
        assert str(report) == (
            "holds: 5 declared blankets obey the flow rules, but in 2 no state stands between an "
            "internal state and the outside and in 2 there is no internal state to shield"
        )


@pytest.mark.parametrize("seed", range(12))
def test_dense_links_get_the_verdict_of_their_own_edges(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    cells = scales.neuron().repeat(5)
    weights = rng.random((5, 5)) * [np.eye(5), np.ones((5, 5)), np.tri(5)][seed % 3]
    source, target = ("a.v", "a.w")[seed // 3 % 2], ("a.I", "b.I")[seed // 6]
    model = compose({"a": cells, "b": cells}, [Link(source, target, weights)])
    roles = Partition("a[4]", external=["a[:4]", "b"])
    wanted = [str(check(model)), str(check(model, roles))]
    monkeypatch.setattr("nested.blankets.graph.wiring.LARGE_MATRIX", 1)
    assert [str(check(model)), str(check(model, roles))] == wanted


def test_a_dense_link_that_obeys_the_rules_is_not_listed(monkeypatch):
    model = compose({"a": scales.neuron().repeat(200)}, [Link("a.v", "a.I", np.ones((200, 200)))])
    monkeypatch.delattr("nested.model.links.wires.Wire.edges")
    assert check(model).verdict == "holds"
