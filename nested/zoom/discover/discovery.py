"""``discover``: split a flat system into weakly coupled particles, by the Leiden algorithm."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import scipy.sparse
from graspologic_native import leiden_csr

from nested._util.arrays import Array, positive_number, real_array, whole_number
from nested._util.errors import NestedError
from nested._util.hashing import mix, text_hashes
from nested._util.text import counted
from nested.blankets.graph.nodes import nodes_of
from nested.blankets.graph.weights import Weighted
from nested.blankets.roles import INTERNAL
from nested.model.links.link import is_sparse
from nested.zoom.coarse import Tiling

WORK = 2_000_000  # edges times trials: small graphs get several tries
MOST_TRIALS = 8
REFINEMENTS = 32
STEPS_PER_OCTAVE = 3
PLATEAU = 3  # resolutions in a row that must give one split, for it to be a level


class Communities:
    """A graph with its nodes in an order that their wiring gives, and their names break ties."""

    def __init__(self, matrix: Any, names: Sequence[Any], seed: int) -> None:
        self._order = np.lexsort((text_hashes(map(str, names)), _colours(matrix)))
        self._seed = whole_number(seed, "seed", 0) % 2**64
        both = scipy.sparse.csr_array(matrix + matrix.T)[self._order][:, self._order]
        both.sort_indices()
        both.data /= both.data.max(initial=0) or 1
        self._both: Any = both / (both.data.mean() if both.nnz else 1)

    def at(self, resolution: float) -> Array:
        """Each node's community, numbered from the largest."""
        both, size = self._both, len(self._order)
        found = np.arange(size)
        if both.nnz:
            arrays = both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data
            trials = max(1, min(MOST_TRIALS, WORK // both.nnz))
            _, given = leiden_csr(
                *arrays, size, min(resolution, 1e15), iterations=2, seed=self._seed, trials=trials
            )
            found = np.array([given.get(at, size + at) for at in range(size)])
        _, first, found, sizes = np.unique(
            found, return_index=True, return_inverse=True, return_counts=True
        )
        return np.asarray(np.argsort(np.lexsort((first, -sizes)))[found][np.argsort(self._order)])

    def nearest(self, count: int) -> tuple[float, Array]:
        """The resolution that gives this many communities, or comes closest."""
        low, high, tried = -30.0, 30.0, list[tuple[int, float, Array]]()
        while high - low > 0.01:
            middle = 0.0 if not tried else (low + high) / 2
            found = self.at(2**middle)
            tried.append((abs(int(found.max()) + 1 - count), 2**middle, found))
            if not tried[-1][0]:
                break
            low, high = (middle, high) if found.max() + 1 < count else (low, middle)
        return min(tried, key=lambda row: row[0])[1:]


def _colours(matrix: Any) -> Array:
    """Colour refinement (Weisfeiler-Leman). Integer sums do not depend on their order."""
    edges, colours = matrix.tocoo(), np.zeros(matrix.shape[0], np.uint64)
    weights, kinds = edges.data.astype(np.float32).view(np.uint32).astype(np.uint64), 0
    for _ in range(REFINEMENTS):
        sums = colours.copy()
        for salt, (near, far) in enumerate(((edges.row, edges.col), (edges.col, edges.row))):
            np.add.at(sums, near, mix(colours[far] + mix(2 * weights + np.uint64(salt))))
        colours = mix(sums)
        if kinds in (len(colours), kinds := len(np.unique(colours))):
            break
    return colours


class Discovery(Tiling):
    """Particles, numbered from the largest.

    Attributes:
        labels: The particle of each node, in the source's own order.
        resolution: The one that gave this split.
    """

    def __init__(
        self,
        matrix: Any,
        names: Sequence[Any],
        search: Communities,
        resolution: float,
        labels: Array,
    ) -> None:
        super().__init__(matrix, names, range(int(labels.max()) + 1), labels)
        self.labels, self.resolution, self._search = labels, resolution, search

    @property
    def particles(self) -> list[frozenset[Any]]:
        return list(self.down.values())

    @property
    def coupling(self) -> float:
        """The share of the weight that runs between particles."""
        edges = self._matrix.tocoo()
        crossing = self.labels[edges.row] != self.labels[edges.col]
        return float(edges.data[crossing].sum() / (edges.data.sum() or 1))

    @property
    def internal_share(self) -> float:
        return float(np.mean(self._own == INTERNAL))

    @cached_property
    def levels(self) -> list[Discovery]:
        """The splits that hold over a range of resolutions, the finest first."""
        size, found = len(self.labels), []
        for direction in (-1, 1):
            for step in range(direction > 0, 20 * STEPS_PER_OCTAVE):
                resolution = 2 ** (direction * step / STEPS_PER_OCTAVE)
                found.append((resolution, labels := self._search.at(resolution)))
                ended = (
                    labels.max() >= size / 2
                    if direction > 0
                    else self._at(resolution, labels).coupling == 0
                )
                if ended:
                    break
        levels = []
        for _, alike in groupby(
            sorted(found, key=lambda row: -row[0]), lambda row: row[1].tobytes()
        ):
            if len(own := list(alike)) >= PLATEAU:
                levels.append(self._at(*own[len(own) // 2]))
        return levels

    def _at(self, resolution: float, labels: Array) -> Discovery:
        return Discovery(self._matrix, self._parts, self._search, resolution, labels)

    def __repr__(self) -> str:
        return (
            f"<{counted(len(self._nodes), 'particle')} of {counted(len(self.labels), 'node')} at "
            f"resolution {self.resolution:.3g}: {self.internal_share:.0%} internal, "
            f"{self.coupling:.1%} of the weight between them>"
        )


def discover(
    source: Any,
    resolution: float | None = None,
    *,
    particles: int | None = None,
    scale: str = "state",
    seed: int = 0,
) -> Discovery:
    """Split a model, a graph, a connectome or a Jacobian into weakly coupled particles.

    Args:
        source: A Jacobian is ``[target, source]``, dense or sparse. Weights count by their size.
        resolution: A higher one gives more particles. The default is 1.
        particles: Instead, look for the resolution that comes closest to this many.
        scale: For a model, the nodes to gather.
        seed: For the search.

    >>> import networkx as nx
    >>> [len(own) for own in discover(nx.ring_of_cliques(3, 5)).particles]
    [5, 5, 5]
    """
    if resolution is not None and particles is not None:
        raise NestedError("Give a resolution or a number of particles, not both.")
    names: Sequence[Any]
    if is_sparse(source) or isinstance(source, np.ndarray | list) or hasattr(source, "columns"):
        matrix = couplings(source)
        names = list(getattr(source, "columns", range(matrix.shape[0])))
    else:
        graph = Weighted(nodes_of(source, scale))
        matrix, names = graph.matrix, graph.names
    if not names:
        raise NestedError("There is no node to put in a particle.")
    search = Communities(matrix, names, seed)
    if particles is not None:
        return Discovery(
            matrix, names, search, *search.nearest(whole_number(particles, "particles"))
        )
    resolution = 1.0 if resolution is None else positive_number(resolution, "resolution")
    return Discovery(matrix, names, search, resolution, search.at(resolution))


def couplings(jacobian: Any) -> Any:
    """The sizes of the entries off the diagonal."""
    given = jacobian if is_sparse(jacobian) else real_array(jacobian, "The Jacobian")
    if given.ndim != 2 or given.shape[0] != given.shape[1]:
        raise NestedError(f"A Jacobian must be square, but this has shape {given.shape}.")
    matrix = abs(scipy.sparse.csr_array(given)).astype(float)
    if not math.isfinite(matrix.sum()):
        raise NestedError("The Jacobian has an entry that is not finite. Correct it.")
    matrix = scipy.sparse.csr_array(matrix - scipy.sparse.diags_array(matrix.diagonal()))
    matrix.eliminate_zeros()
    return matrix
