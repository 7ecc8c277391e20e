"""How much of a graph's weight breaks each flow rule."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, whole_number
from nested._util.errors import NestedError, listing
from nested._util.text import counted
from nested.blankets.graph.nodes import NONE, ConnectomeNodes, ModelNodes
from nested.blankets.graph.weights import NO_ROLE, Edge, Weighted, weighted_roles
from nested.blankets.partitions import Partition
from nested.blankets.reports import Verdict
from nested.blankets.role_tables import UNSHIELDED, RoleTable
from nested.blankets.roles import ACTIVE, EXTERNAL, INTERNAL, ROLES, SENSORY

FORBIDDEN = {
    f"{ROLES[source]}->{ROLES[target]}": (source, target)
    for source, target in (
        (INTERNAL, EXTERNAL),
        (EXTERNAL, INTERNAL),
        (INTERNAL, SENSORY),
        (EXTERNAL, ACTIVE),
    )
}
WORST = 10
SYMMETRIC = 1e-3  # of the weight, the most that may lack a match in the other direction


@frozen
class Breach:
    """The edges in one forbidden direction.

    Attributes:
        share: Their part of the weight that runs from their role to any other.
        shuffled: The median share under random permutations of the roles.
        worst: The heaviest, as ``(source, target, weight)``.
        between: Their weight for each pair of groups, the heaviest first.
    """

    edges: int
    weight: float
    share: float
    shuffled: float
    worst: tuple[Edge, ...]
    between: Mapping[tuple[Any, Any], float]


@frozen(repr=False)
class Grade:
    """``breaches`` has a ``Breach`` for each direction, such as ``"internal->external"``."""

    verdict: Verdict
    breaches: Mapping[str, Breach]
    sizes: Mapping[str, int]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{count:,} {role}" for role, count in self.sizes.items() if count)
        lines = [f"{self.verdict}: {sizes}"]
        for kind, breach in self.breaches.items():
            lines.append(
                f"{kind:18} {breach.share:6.1%} ({breach.shuffled:.1%} if shuffled), "
                + counted(breach.edges, "edge")
                + "".join(f"; worst {a} -> {b} ({w:.3g})" for a, b, w in breach.worst[:1])
            )
        return "\n  ".join([*lines, *self.notes])


def grade(
    source: Any,
    partition: Partition,
    scale: str = "state",
    *,
    by: str | Mapping[Any, Any] | Callable[[Any], Any] | None = None,
    shuffles: int = 200,
    seed: int = 0,
) -> Grade:
    """Weigh what breaks each flow rule, in a model, a graph or a connectome.

    Args:
        source: Every edge counts, however light.
        partition: It may leave nodes out.
        scale: For a model, the nodes whose edges are listed and whose roles are shuffled.
        by: Groups to sum over: a coarser scale of a model, or a dict or function from a node to
            its group. The default for a connectome is its labels.
        shuffles: How many random permutations of the roles to draw.
        seed: For the shuffles.

    >>> import networkx as nx, nested
    >>> wiring = nx.cycle_graph(["world", "eye", "brain", "hand"], nx.DiGraph)
    >>> wiring.add_edge("brain", "world")
    >>> roles = nested.Partition("brain", "hand", "eye", "world")
    >>> grade(wiring, roles).breaches["internal->external"].share
    0.5
    """
    graph, roles = weighted_roles(source, partition, scale)
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    dealt = [
        shares(graph, rng.permutation(roles)) for _ in range(whole_number(shuffles, "shuffles"))
    ]
    groups, breaches = _groups(graph, by), {}
    for (kind, (start, end)), share, shuffled in zip(
        FORBIDDEN.items(), shares(graph, roles), np.median(dealt, axis=0), strict=True
    ):
        edges = np.flatnonzero((roles[graph.sources] == start) & (roles[graph.targets] == end))
        weights = graph.weights[edges]
        worst = graph.edges(edges[np.argsort(-weights, kind="stable")[:WORST]])
        between = _between(graph, edges, groups) if groups else {}
        breaches[kind] = Breach(
            len(edges), float(weights.sum()), float(share), float(shuffled), tuple(worst), between
        )
    counts = np.bincount(roles, minlength=NO_ROLE + 1).tolist()
    torn = (
        (roles == NO_ROLE) & graph.children(roles == INTERNAL) & graph.children(roles == EXTERNAL)
    )
    broken = torn.any() or any(breach.edges for breach in breaches.values())
    verdict: Verdict = "broken" if broken else "vacuous" if vacuous(graph, roles) else "holds"
    sizes = dict(zip((*ROLES, "without a role"), counts, strict=True))
    return Grade(verdict, breaches, sizes, (*_role_notes(graph, roles, torn), *weight_notes(graph)))


def shares(graph: Weighted, roles: Array) -> Array:
    """For each forbidden direction."""
    leaving = {}
    for role in (INTERNAL, EXTERNAL):
        sent = np.bincount(roles, graph.matrix @ (roles == role).astype(float), NO_ROLE + 1)
        sent[role] = 0
        leaving[role] = sent / (sent.sum() or 1)
    return np.array([leaving[start][end] for start, end in FORBIDDEN.values()])


def vacuous(graph: Weighted, roles: Array) -> list[str]:
    """The reasons why the blanket shields nothing, if there are any."""
    lacking = [
        f"There is no {ROLES[role]} node, so the blanket is vacuous."
        for role in (INTERNAL, EXTERNAL)
        if role not in roles
    ]
    table = RoleTable(graph.nodes.wiring, np.r_[roles, NO_ROLE][graph.owner], np.zeros(1, int))
    return lacking or [f"The blanket is vacuous: {UNSHIELDED}."] * table.is_vacuous()


def _role_notes(graph: Weighted, roles: Array, torn: Array) -> list[str]:
    notes = vacuous(graph, roles)
    if torn.any():
        notes.append(
            f"No role would fit {counted(int(torn.sum()), 'node')} left out, with both internal "
            f"and external parents: {listing(sorted(graph.named(torn), key=str))}."
        )
    return notes


def weight_notes(graph: Weighted) -> list[str]:
    notes, total = [], graph.weights.sum()
    if total and abs(graph.matrix - graph.matrix.T).sum() <= SYMMETRIC * total:
        notes.append("The wiring is symmetric, so it cannot tell sensory from active.")
    if isinstance(graph.nodes, ConnectomeNodes) and (graph.signed < 0).any():
        notes.append(
            "Negative weights count by their size. If they are logarithms, read with log=True."
        )
    return notes


def _groups(graph: Weighted, by: Any) -> list[Any] | None:
    nodes = graph.nodes
    if by is None:
        return list(nodes.labels) if isinstance(nodes, ConnectomeNodes) else None
    if isinstance(by, str) and isinstance(nodes, ModelNodes):
        coarse, groups = ModelNodes(nodes.model, by), list(graph.names)
        pairs = np.unique(np.c_[graph.owner, coarse.owner][coarse.owner != NONE], axis=0)
        if len(pairs) > len(nodes.names):
            raise NestedError(f"by={by!r} is finer than the scale {nodes.scale!r}. Swap them.")
        for node, group in pairs.tolist():
            groups[node] = coarse.names[group]
        return groups
    if isinstance(by, Mapping):
        return [by.get(name, name) for name in graph.names]
    if not callable(by):
        raise NestedError(f"by must be a model's scale, a dict or a function, got {by!r:.60}.")
    return list(map(by, graph.names))


def _between(graph: Weighted, edges: Array, groups: list[Any]) -> dict[tuple[Any, Any], float]:
    numbers: dict[Any, int] = {}
    group = np.array([numbers.setdefault(name, len(numbers)) for name in groups])
    keys = group[graph.sources[edges]] * len(numbers) + group[graph.targets[edges]]
    pairs, which = np.unique(keys, return_inverse=True)
    sums, names = np.bincount(which, graph.weights[edges]), list(numbers)
    return {
        (names[pairs[at] // len(names)], names[pairs[at] % len(names)]): float(sums[at])
        for at in np.argsort(-sums, kind="stable")
    }
