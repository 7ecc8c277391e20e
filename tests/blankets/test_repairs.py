"""Grades, threshold curves and repairs, against brute force and published connectomes."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

import nested
import scales
from nested import Link, Partition, compose, unit

LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))


def random_case(seed, size=9):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(size, rng.uniform(0.08, 0.3), seed=seed, directed=True)
    nx.set_edge_attributes(graph, {e: rng.uniform(0.1, 2) for e in graph.edges}, "weight")
    return graph, Partition(internal=[0, 1, 2], sensory=[3], active=[4], external=range(6, size))


def subsets(nodes):
    return (set(own) for size in range(len(nodes) + 1) for own in combinations(nodes, size))


def joined(graph, first, second):
    return any(graph.has_edge(a, b) for a, b in product(first, second))


@pytest.mark.parametrize("seed", range(150))
def test_moving_takes_the_fewest_nodes(seed):
    graph, roles = random_case(seed)
    mended = nested.repair(graph, roles)

    def smallest(edges):
        covers = [
            own
            for own in subsets(roles.internal | roles.external)
            if not joined(edges, roles.internal - own, roles.external - own)
        ]
        return [own for own in covers if len(own) == len(covers[0])]

    best = smallest(nx.moral_graph(graph))
    assert mended.moved in best
    assert mended.direct_only in smallest(graph.to_undirected())
    useful = any(roles.internal - own and roles.external - own for own in best)
    assert mended.verdict == ("holds" if useful else "vacuous")
    assert nested.check(graph, mended.partition).verdict == mended.verdict


def test_a_repair_keeps_some_of_each_side_where_it_can():
    graph = nx.DiGraph([(0, 2), (1, 3)])
    assert nested.repair(graph, Partition(internal=[0, 1], external=[2, 3])).verdict == "holds"


@pytest.mark.parametrize("seed", range(40))
def test_cutting_takes_the_least_weight(seed):
    graph, roles = random_case(seed)
    mended = nested.repair(graph, roles, how="cut")
    costs = []
    for active in subsets([3, 4, 5]):
        split = Partition(roles.internal, active, {3, 4, 5} - active, roles.external)
        broken = nested.check(graph, split).violations
        costs.append(sum(graph[v.source][v.target]["weight"] for v in broken))
    assert mended.weight == pytest.approx(min(costs))
    graph.remove_edges_from(mended.cut)
    assert nested.check(graph, mended.partition).verdict == "holds"


@pytest.mark.parametrize("seed", range(60))
def test_the_smallest_blanket_between_two_nodes(seed):
    graph, _ = random_case(seed, 12)
    found, moral = nested.separate(graph, 0, 1), nx.moral_graph(graph)
    if moral.has_edge(0, 1):
        assert (found.verdict, found.partition) == ("impossible", None)
        assert "No blanket exists: 0 and 1" in str(found)
        return
    assert len(found.partition.blanket) == nx.node_connectivity(moral, 0, 1)
    assert (0 in found.partition.internal, 1 in found.partition.external) == (True, True)
    assert nested.check(graph, found.partition).verdict == "holds"


def test_links_can_be_cut_and_equations_cannot():
    cells = {"pre": scales.neuron(), "post": scales.neuron()}
    model = nested.compose(cells, [nested.Link("pre.w", "post.I", -0.25)])
    roles = Partition(internal="pre.w", active="pre.v", external="post")
    assert nested.repair(model, roles, how="cut").cut == (("pre.w", "post.w", 0.25),)
    inside = Partition(internal="pre.w", external=["pre.v", "post"])
    assert "an equation makes it" in str(nested.repair(model, inside, how="cut"))


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_those_of_the_violations(seed):
    graph, roles = random_case(seed)
    roles = Partition(roles.internal, [4, 5], roles.sensory, roles.external)
    graded, checked = (
        nested.grade(graph, roles, by=lambda node: node % 2),
        nested.check(graph, roles),
    )
    assert graded.verdict == checked.verdict
    for kind, breach in graded.breaches.items():
        edges = [(v.source, v.target) for v in checked.violations if v.kind == kind]
        weights = {edge: graph.edges[edge]["weight"] for edge in edges}
        start = getattr(roles, kind.partition("->")[0])
        leaving = sum(w for _, _, w in nx.edge_boundary(graph, start, data="weight"))
        assert breach.share == pytest.approx(sum(weights.values()) / (leaving or 1))
        assert [edge[:2] for edge in breach.worst] == sorted(weights, key=weights.get)[::-1]
        odd = sum(w for (a, b), w in weights.items() if a % 2 and not b % 2)
        assert breach.between.get((1, 0), 0) == pytest.approx(odd)


def test_a_models_weights_multiply_along_a_route_and_add_up_by_scale():
    cell = nested.unit("dx/dt = I - x", inputs=["I"])
    group = nested.compose(
        {"cells": cell.repeat(4)},
        [nested.Link("I", "cells.I", 3)],
        inputs=["I"],
        outputs={"x": "cells.x"},
        scale="group",
    )
    model = nested.compose({"a": group, "b": group}, [nested.Link("a.x", "b.I", -2, name="ab")])
    graded = nested.grade(model.set({"ab.gain": 5}), Partition("a", external="b"), by="group")
    breach = graded.breaches["internal->external"]
    assert (breach.edges, breach.worst[0][2], breach.between) == (16, 7.5, {("a", "b"): 120})
    assert list(nested.graph(model, "group").edges(data="weight")) == [("a", "b", 24)]
    with pytest.raises(nested.NestedError, match="node 'a' are"):
        nested.grade(model, Partition("a.cells[0]", external="b"), "group")


def test_a_node_left_out_may_fit_no_role():
    graded = nested.grade(nx.DiGraph([(0, 2), (1, 2)]), Partition(internal=0, external=1))
    assert (graded.verdict, "No role would fit 1 node" in str(graded)) == ("broken", True)
    assert nested.grade(nx.path_graph(3), Partition(0, 1, 2)).verdict == "vacuous"


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_is_the_partition_of_each_thresholded_graph(seed):
    graph, _ = random_case(seed, 25)
    curve = nested.threshold_curve(graph, [0, 1])
    assert (curve.weight_kept[0], *(leak[0] for leak in curve.leak.values())) == pytest.approx(
        (1, 0, 0, 0, 0), abs=1e-15
    )
    for at, level in enumerate(curve.thresholds):
        kept = graph.copy()
        kept.remove_edges_from([e for e in graph.edges(data="weight") if e[2] < level])
        assert curve.partition(at) == nested.partition(kept, [0, 1])
        assert curve.components[at] == nx.number_weakly_connected_components(kept)
        breach = nested.grade(graph, curve.partition(at), shuffles=1).breaches["external->active"]
        assert curve.leak["external->active"][at] == breach.share


@pytest.mark.parametrize("seed", range(20))
def test_pearls_blanket_on_acyclic_graphs(seed):
    """It is the least set that d-separates. ``benchmarks/blankets.py`` compares with pgmpy."""
    dag = nx.DiGraph((a, b) for a, b in nx.gnp_random_graph(12, 0.25, seed=seed).edges)
    for node in dag:
        roles = nested.partition(dag, node)
        assert not roles.external or nx.is_d_separator(dag, {node}, roles.external, roles.blanket)
        for other in roles.blanket:
            assert not nx.is_d_separator(dag, {node}, {other}, set(dag) - {node, other})


FIGURE_5 = Partition("*_Vis_*", "*Attn_*", "*_Default_*", "*_SomMot_*")


@pytest.mark.parametrize(
    ("parcels", "edges", "percents", "stored", "direct", "moved", "verdict"),
    [
        (100, 6, (2.3, 17, 27, 81), 3.7, 3, 14, "vacuous"),
        (400, 11, (1.3, 22, 27, 81), 2.3, 6, 45, "holds"),
    ],
)
def test_figure_5(real_data, parcels, edges, percents, stored, direct, moved, verdict):
    file = real_data / "schaefer_enigma" / f"strucMatrix_ctx_schaefer_{parcels}.csv"
    brain = nested.read_connectome(file, log=True)
    graded = nested.grade(brain, FIGURE_5)
    across, _, sensed, acted = graded.breaches.values()
    assert (across.edges, round(100 * across.share, 1)) == (edges, percents[0])
    assert 100 * across.shuffled == pytest.approx(percents[1], abs=1.5)
    assert (round(100 * sensed.share), round(100 * acted.share)) == percents[2:]
    assert "symmetric" in str(graded)
    logs = nested.grade(nested.read_connectome(file), FIGURE_5).breaches["internal->external"]
    assert round(100 * logs.share, 1) == stored

    mended = nested.repair(brain, FIGURE_5)
    assert (len(mended.direct_only), len(mended.moved), mended.verdict) == (direct, moved, verdict)
    assert nested.check(brain, mended.partition).verdict == verdict
    lighter, graph = nested.repair(brain, FIGURE_5, how="cut"), nested.graph(brain)
    graph.remove_edges_from(lighter.cut)
    assert (nested.check(graph, lighter.partition).verdict, len(lighter.direct_only)) == (
        "holds",
        2 * edges,
    )


def test_the_visual_network_at_three_thresholds(real_data):
    file = real_data / "schaefer_enigma" / "strucMatrix_ctx_schaefer_400.csv"
    curve = nested.threshold_curve(nested.read_connectome(file, log=True), "*_Vis_*")
    found = np.array([curve.sizes[role][[0, 10, 15]] for role in ("active", "sensory", "external")])
    assert found.T.tolist() == [[107, 215, 17], [55, 152, 132], [31, 46, 262]]
    assert curve.weight_kept[[10, 15]].round(2).tolist() == [0.95, 0.8]


def test_the_worms_pharynx(real_data):
    worm = nested.graph(nested.read_connectome(real_data / "celegans" / "herm_full_edgelist.csv"))
    neurons = worm.subgraph(name for name in worm if name.upper() == name)
    stems = ["I1", "I2", "I3", "I4", "I5", "I6", "M1", "M2", "M3", "M4", "M5", "MC", "MI", "NSM"]
    pharynx = [name for name in neurons if name in stems or name[:-1] in stems]
    roles = nested.partition(neurons, pharynx)
    assert (len(neurons), len(pharynx), roles.active) == (300, 20, {"RIPL", "RIPR"})
    assert (len(roles.sensory), len(roles.external)) == (32, 246)
    assert nx.node_boundary(neurons.to_undirected(), pharynx) == {"RIPL", "RIPR"}


def test_regions_that_share_a_label(tvb_folder):
    brain = nested.read_connectome(tvb_folder / "connectivity_998.zip")
    outside = [len(nested.partition(brain, label).external) for label in set(brain.labels)]
    assert round(100 * np.median(outside) / 998) == 53
    graded = nested.grade(brain, Partition("rLOF", external=["rFP", "rMOF"]))
    assert set(graded.breaches["internal->external"].between) == {("rLOF", "rFP"), ("rLOF", "rMOF")}


def test_the_cut_of_a_repair_can_be_made():
    roles = nested.Partition(internal="a", external="b")
    [(source, target, _)] = nested.repair(PAIR, roles, how="cut").cut
    assert nested.check(nested.cut(PAIR, source, target), roles).verdict == "holds"
