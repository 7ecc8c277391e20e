"""How a blanket shrinks, and what it then leaks, as light edges are ignored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen
from scipy.sparse.csgraph import connected_components

from nested._util.arrays import Array, real_array
from nested._util.errors import NestedError
from nested._util.text import table
from nested.blankets.graph.nodes import nodes_of
from nested.blankets.graph.weights import Weighted
from nested.blankets.partitions import Partition, partition_of, whole_nodes
from nested.blankets.repair.grades import FORBIDDEN, shares, weight_notes
from nested.blankets.roles import ROLES, blanket_outside, finder, no_blanket

STEPS = 20


@frozen(eq=False, repr=False)
class ThresholdCurve:
    """Arrays with an entry for each threshold, at which edges of that weight or more are kept.

    Attributes:
        components: The number of connected components under the kept edges.
        sizes: For each role, how many nodes have it.
        leak: For each forbidden direction, its share of the weight with every edge put back.
    """

    thresholds: Array
    edges_kept: Array
    weight_kept: Array
    components: Array
    sizes: Mapping[str, Array]
    leak: Mapping[str, Array]
    notes: tuple[str, ...]
    _names: list[Any]
    _roles: Array

    def partition(self, at: int) -> Partition:
        """The roles at the threshold in this position."""
        if at not in range(-len(self._roles), len(self._roles)):
            raise NestedError(f"There are {len(self._roles)} thresholds, and none is at {at!r}.")
        return partition_of(self._names, self._roles[at])

    def __repr__(self) -> str:
        columns = {
            "threshold": [f"{value:.3g}" for value in self.thresholds],
            "edges": [f"{value:.0%}" for value in self.edges_kept],
            "weight": [f"{value:.0%}" for value in self.weight_kept],
            "pieces": list(map(str, self.components)),
            **{role: list(map(str, self.sizes[role])) for role in ROLES[1:]},
            "worst leak": [f"{value:.1%}" for value in np.max(list(self.leak.values()), axis=0)],
            "": ["" if count else "vacuous" for count in self.sizes["external"]],
        }
        rows = list(map(list, zip(*columns.values(), strict=True)))
        return "\n".join([*table(list(columns), rows, 0), *self.notes])


def threshold_curve(
    source: Any, internal: Any, thresholds: Any = None, scale: str = "state"
) -> ThresholdCurve:
    """Derive the roles around ``internal`` from the edges at or over each threshold.

    By default, each threshold drops another twentieth of the edges.

    >>> import networkx as nx
    >>> wiring = nx.DiGraph([("a", "b", {"weight": 9}), ("a", "c", {"weight": 1})])
    >>> threshold_curve(wiring, "a", [0, 5]).sizes["active"]
    array([2, 1])
    """
    nodes = nodes_of(source, scale)
    graph, inside = Weighted(nodes), whole_nodes(nodes, internal)
    if not len(graph.weights) or not inside.any():
        raise NestedError("A threshold curve needs at least one edge and one internal node.")
    if thresholds is None:
        thresholds = np.unique(np.quantile(graph.weights, np.arange(STEPS) / STEPS, method="lower"))
    levels = real_array(thresholds, "thresholds").ravel()
    if not len(levels):
        raise NestedError("thresholds is empty. Give at least one.")
    found = [_at_threshold(graph, inside, level) for level in levels]
    edges, weight, components, roles = map(np.array, zip(*found, strict=True))
    leaks = np.array([shares(graph, own) for own in roles]).T
    return ThresholdCurve(
        levels,
        edges / len(graph.weights),
        weight / graph.weights.sum(),
        components,
        {role: (roles == at).sum(axis=1) for at, role in enumerate(ROLES)},
        dict(zip(FORBIDDEN, leaks, strict=True)),
        tuple(weight_notes(graph)),
        graph.names,
        roles,
    )


def _at_threshold(graph: Weighted, inside: Array, level: float) -> tuple[int, float, int, Array]:
    kept = graph.matrix.copy()
    kept.data[kept.data < level] = 0
    kept.eliminate_zeros()
    find = finder(lambda marked, back: (kept.T if back else kept) @ marked > 0)
    roles = blanket_outside(no_blanket(inside), find)
    pieces = connected_components(kept, directed=False)[0]
    return kept.nnz, kept.sum(), int(pieces), roles.astype(np.int8)
