"""Minimum vertex separators in the moral graph, by maximum flow.

A node and its parents are all neighbours in the moral graph. One vertex for each such *family*
stands for those edges, so the network is no larger than the graph.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, maximum_flow

from nested._util.arrays import Array
from nested.blankets.graph.weights import Weighted
from nested.linear.terms import reachable

Arcs = tuple[Any, Any, int]  # tails, heads and their capacity


class _Cuts:
    """The minimum cuts of a network whose last two vertices are its source and sink."""

    def __init__(self, size: int, arcs: list[Arcs]) -> None:
        columns = np.hstack([np.broadcast_arrays(*own) for own in arcs])
        tails, heads, capacity = columns.astype(np.int32)
        network = scipy.sparse.csr_array((capacity, (tails, heads)), (size, size))
        flow = maximum_flow(network, size - 2, size - 1).flow
        self.residual = scipy.sparse.csr_array(network - flow)
        self.residual.eliminate_zeros()
        self.smallest = reachable(self.residual, size - 2)
        self.largest = ~reachable(self.residual.T, size - 1)

    def sides(self, seeds: Array) -> Iterator[Array]:
        """Source sides of minimum cuts: the largest, the smallest, and some that hold a seed."""
        yield self.largest
        yield self.smallest
        seeds = seeds[(self.largest & ~self.smallest)[seeds]]
        component = connected_components(self.residual, connection="strong")[1]
        # Of two seeds in different components, one cannot reach the other.
        for seed in seeds[np.unique(component[seeds], return_index=True)[1][:2]]:
            yield self.smallest | reachable(self.residual, seed)


def families(graph: Weighted) -> tuple[Array, Array]:
    """Pairs of a member and the node whose family it is in."""
    own = np.arange(len(graph.names))
    return np.r_[own, graph.sources], np.r_[own, graph.targets]


def cover(graph: Weighted, first: Array, second: Array, moral: bool) -> Array:
    """A minimum vertex cover of the edges between two sets (König's theorem).

    Among equals it leaves some of each if it can, and then as much of the first as it can.
    """
    count = len(graph.names)
    ones, others = np.flatnonzero(first), np.flatnonzero(second)
    arcs: list[Arcs] = [(2 * count, ones, 1), (others, 2 * count + 1, 1)]
    if moral:
        member, family = families(graph)
        arcs.append((member[first[member]], count + family[first[member]], count))
        arcs.append((count + family[second[member]], member[second[member]], count))
    else:
        for one, other in ((graph.sources, graph.targets), (graph.targets, graph.sources)):
            direct = first[one] & second[other]
            arcs.append((one[direct], other[direct], count))
    cuts = _Cuts(2 * count + 2, arcs)
    sides = (side[:count] for side in cuts.sides(ones))
    side = next(
        (s for s in sides if (first & s).any() and (second & ~s).any()), cuts.largest[:count]
    )
    return np.asarray((first & ~side) | (second & side))


def separator(graph: Weighted, first: Array, second: Array) -> tuple[Array, Array]:
    """A minimum separator of two sets with no family in common, and the first one's side."""
    count, (member, family) = len(graph.names), families(graph)
    free = np.flatnonzero(~first & ~second)
    # Node splitting: node i becomes an arc of capacity 1, from vertex i to vertex i + count.
    arcs: list[Arcs] = [
        (3 * count, count + np.flatnonzero(first), count),
        (np.flatnonzero(second), 3 * count + 1, count),
        (free, count + free, 1),
        (count + member, 2 * count + family, count),
        (2 * count + family, member, count),
    ]
    entered, left = _Cuts(3 * count + 2, arcs).smallest[: 2 * count].reshape(2, count)
    return entered & ~left, left
