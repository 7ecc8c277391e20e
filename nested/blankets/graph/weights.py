"""The weighted graph between nodes, as one sparse matrix."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from nested._util.arrays import Array, refuse_entries
from nested._util.errors import NestedError, culprit
from nested._util.memory import require_memory
from nested.blankets.checks import assigned_roles
from nested.blankets.graph.nodes import NONE, Nodes, nodes_of
from nested.blankets.graph.wiring import NO_LINK
from nested.blankets.partitions import Partition, require_partition
from nested.blankets.role_tables import THROUGH
from nested.blankets.roles import ROLES

NO_ROLE = THROUGH
EXTREME = 1e150  # factors are kept within this of 1, so that no edge is lost to underflow

Edge = tuple[Any, Any, float]


class Weighted:
    """``matrix[target, source]`` sums, over each direct route, the product of its weights' sizes.

    ``extra`` are inputs and defined quantities that stand as nodes of their own.
    """

    def __init__(self, nodes: Nodes, extra: Array | None = None) -> None:
        self.nodes, self.names, self.owner = nodes, nodes.names, nodes.owner
        if extra is not None and len(extra):
            self.owner = self.owner.copy()
            self.owner[extra] = len(self.names) + np.arange(len(extra))
            self.names = [*self.names, *nodes.name(extra)]
        self.signed = nodes.wiring.weights()
        refuse_entries(np.isinf(self.signed), "An edge's weight is infinite", "Give a finite one.")
        self.matrix = self._between(np.abs(self.signed))
        edges = self.matrix.tocoo()
        self.sources, self.targets, self.weights = edges.col, edges.row, edges.data

    @cached_property
    def in_equations(self) -> Array:
        """Marks the edges that would be left if every link of a model were cut."""
        unlinked = self._between((self.nodes.wiring.links == NO_LINK).astype(float))
        return np.asarray((self.matrix.sign() + unlinked.sign()).tocoo().data > 1)

    def _between(self, weights: Array) -> Any:
        wiring, count, size = self.nodes.wiring, len(self.names), len(self.owner)
        # Nodes come first, and then each variable that is looked through.
        place = np.where(self.owner == NONE, count + np.arange(size), self.owner)
        live = (weights > 0) & (place[wiring.sources] != place[wiring.targets])
        ends = place[wiring.targets[live]], place[wiring.sources[live]]
        steps = scipy.sparse.csr_array((weights[live], ends), (count + size,) * 2)
        onward, front = steps[:, count:], steps[:, :count]
        found = front[:count]
        while (passing := front[count:]).nnz:
            products = float(np.diff(passing.indptr)[onward.indices].sum())
            require_memory(
                48 * min(products, float(np.count_nonzero(np.diff(onward.indptr))) * count),
                "The graph at this scale",
                "Use a coarser scale.",
            )
            for factor in (onward, passing):
                np.clip(factor.data, 1 / EXTREME, EXTREME, out=factor.data)
            front = onward @ passing
            found = found + front[:count]
        found = scipy.sparse.csr_array(found - scipy.sparse.diags_array(found.diagonal()))
        found.eliminate_zeros()
        found.sort_indices()
        return found

    def edges(self, chosen: Array) -> list[Edge]:
        columns = (own[chosen].tolist() for own in (self.sources, self.targets, self.weights))
        return [(self.names[a], self.names[b], w) for a, b, w in zip(*columns, strict=True)]

    def named(self, marked: Array) -> frozenset[Any]:
        return frozenset(self.names[at] for at in np.flatnonzero(marked).tolist())

    def children(self, marked: Array) -> Array:
        return np.asarray(self.matrix @ marked.astype(float) > 0)


def weighted_roles(source: Any, partition: Partition, scale: str) -> tuple[Weighted, Array]:
    """The graph, and each node's role, or ``NO_ROLE`` where the partition leaves it out."""
    nodes = nodes_of(source, scale)
    by_variable = assigned_roles(nodes, require_partition(partition), whole=False)
    graph = Weighted(nodes, np.flatnonzero((by_variable != NO_ROLE) & (nodes.owner == NONE)))
    owned = np.flatnonzero(graph.owner != NONE)
    roles = np.empty(len(graph.names), np.int8)
    roles[graph.owner[owned]] = by_variable[owned]
    if (at := culprit(owned[roles[graph.owner[owned]] != by_variable[owned]])) is not None:
        node = graph.owner[at]
        both = " and ".join((*ROLES, "without a role")[r] for r in (by_variable[at], roles[node]))
        raise NestedError(
            f"The states of the node {graph.names[node]!r} are {both}. Give it one role, or use "
            "a finer scale."
        )
    return graph, roles
