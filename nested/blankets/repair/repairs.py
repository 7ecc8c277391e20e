"""The least change that makes a blanket hold, and the smallest blanket between two sets."""

from typing import Any, Literal

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit, listing
from nested._util.text import counted
from nested.blankets.graph.nodes import ModelNodes, nodes_of
from nested.blankets.graph.weights import Edge, Weighted, weighted_roles
from nested.blankets.partitions import Partition, partition_of, whole_nodes
from nested.blankets.repair.grades import vacuous, weight_notes
from nested.blankets.repair.separators import cover, families, separator
from nested.blankets.roles import ACTIVE, EXTERNAL, INTERNAL, SENSORY


@frozen(repr=False)
class Repair:
    """A partition that obeys the flow rules, and what it took.

    Attributes:
        verdict: ``"holds"``, ``"vacuous"``, or ``"impossible"``, when there is no partition.
        moved: The nodes that joined the blanket.
        cut: The edges to remove, as ``(source, target, weight)``, the heaviest first.
        direct_only: The fewer nodes, or edges, that would remove only the direct edges between
            internal and external nodes. That is not enough to obey the flow rules.
        exact: Whether no smaller repair exists at this scale.
    """

    verdict: Literal["holds", "vacuous", "impossible"]
    partition: Partition | None = None
    moved: frozenset[Any] = frozenset()
    cut: tuple[Edge, ...] = ()
    direct_only: frozenset[Any] = frozenset()
    exact: bool = True
    notes: tuple[str, ...] = ()

    @property
    def weight(self) -> float:
        """Of the edges to cut."""
        return float(sum(weight for _, _, weight in self.cut))

    def __repr__(self) -> str:
        if self.partition is None:
            return f"impossible: {' '.join(self.notes)}"
        change, kind = "just derive active and sensory afresh", "edge" if self.cut else "node"
        if self.cut:
            change = f"cut {counted(len(self.cut), 'edge')} of weight {self.weight:.4g}"
        elif self.moved:
            change = f"move {counted(len(self.moved), 'node')} into the blanket"
        lines = [f"{self.verdict}: {change}{' (the exact minimum)' * self.exact}"]
        if shown := [f"{a} -> {b}" for a, b, _ in self.cut] or sorted(self.moved, key=str):
            lines.append(listing(shown))
        if 0 < len(self.direct_only) < len(self.cut or self.moved):
            lines.append(
                f"{counted(len(self.direct_only), kind)} would remove just the direct edges "
                "between internal and external nodes."
            )
        return "\n  ".join([*lines, *self.notes])


def repair(
    source: Any, partition: Partition, scale: str = "state", *, how: Literal["move", "cut"] = "move"
) -> Repair:
    """Repair a partition of a model, a graph or a connectome.

    ``"move"`` takes the fewest internal and external nodes into the blanket. ``"cut"`` removes
    the lightest set of edges instead. Either way, nodes that the partition leaves out count as
    blanket, and active and sensory are derived afresh.

    >>> import networkx as nx, nested
    >>> wiring = nx.cycle_graph(["world", "eye", "brain", "hand"], nx.DiGraph)
    >>> wiring.add_edge("brain", "world")
    >>> roles = nested.Partition("brain", "hand", "eye", "world")
    >>> repair(wiring, roles, how="cut").cut
    (('brain', 'world', 1.0),)
    """
    if how not in ("move", "cut"):
        raise NestedError(f"how must be 'move' or 'cut', got {how!r:.60}.")
    graph, roles = weighted_roles(source, partition, scale)
    inside, outside = roles == INTERNAL, roles == EXTERNAL
    if how == "cut":
        return _by_cutting(graph, inside, outside)
    moved, direct = (cover(graph, inside, outside, moral) for moral in (True, False))
    inside, outside = inside & ~moved, outside & ~moved
    changes = {"moved": graph.named(moved), "direct_only": graph.named(direct)}
    return _repaired(graph, inside, outside, graph.children(inside), **changes)


def _by_cutting(graph: Weighted, inside: Array, outside: Array) -> Repair:
    """Each blanket node gives up its internal or its external parents, whichever are lighter."""
    costs = graph.weights
    if isinstance(graph.nodes, ModelNodes):
        costs = np.where(graph.in_equations, np.inf, costs)
    inner, outer = inside[graph.sources], outside[graph.sources]
    inward, outward = (np.bincount(graph.targets[e], costs[e], len(inside)) for e in (inner, outer))
    autonomous = inside | (~outside & (inward > 0) & (inward >= outward))
    edges = np.flatnonzero(np.where(autonomous[graph.targets], outer, inner))
    for source, target, _ in graph.edges(edges[np.isinf(costs[edges])][:1]):
        why = f"{source} -> {target} would have to go, but an equation makes it, not a link."
        return Repair("impossible", notes=(why,))
    edges = edges[np.argsort(-costs[edges], kind="stable")]
    direct = frozenset(graph.edges(edges[(inside | outside)[graph.targets[edges]]]))
    return _repaired(
        graph, inside, outside, autonomous, cut=tuple(graph.edges(edges)), direct_only=direct
    )


def separate(source: Any, internal: Any, external: Any, scale: str = "state") -> Repair:
    """The smallest blanket between two sets. Of several, it is the nearest to ``internal``.

    Each other node is internal or external, by the side of the blanket that it lies on.

    >>> import networkx as nx
    >>> separate(nx.path_graph("abc", nx.DiGraph), "a", "c").partition.blanket
    frozenset({'b'})
    """
    nodes = nodes_of(source, scale)
    first, second = whole_nodes(nodes, internal), whole_nodes(nodes, external, "external")
    graph = Weighted(nodes)
    if not first.any() or not second.any() or (first & second).any():
        both = (
            f", but both hold {listing(graph.named(first & second))}"
            if (first & second).any()
            else ""
        )
        raise NestedError(f"The two sets need a node each, and none in common{both}.")
    member, family = families(graph)
    if (
        shared := culprit(np.intersect1d(family[first[member]], family[second[member]]))
    ) is not None:
        own = member[family == shared]
        one, other = (own[side[own]][0] for side in (first, second))
        reason = f"share the child {graph.names[shared]}"
        reason = "are joined by an edge" if shared in (one, other) else reason
        why = f"No blanket exists: {graph.names[one]} and {graph.names[other]} {reason}."
        return Repair("impossible", notes=(why,))
    blanket, inside = separator(graph, first, second)
    outside = ~blanket & ~inside
    return _repaired(graph, inside, outside, graph.children(inside), moved=graph.named(blanket))


def _repaired(
    graph: Weighted, inside: Array, outside: Array, active: Array, **changes: Any
) -> Repair:
    roles = np.select([inside, outside, active], [INTERNAL, EXTERNAL, ACTIVE], SENSORY)
    return Repair(
        "vacuous" if vacuous(graph, roles) else "holds",
        partition_of(graph.names, roles),
        notes=(*vacuous(graph, roles), *weight_notes(graph)),
        **changes,
    )
