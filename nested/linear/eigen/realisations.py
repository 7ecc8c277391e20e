"""A state-space realisation of a system with lags, in which further nodes hold the past."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from attrs import frozen
from scipy.interpolate import BarycentricInterpolator
from scipy.sparse.linalg import splu

from nested._util.arrays import Array, joined, ranges
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.linear.terms import Terms

SPARE_NODES = 14
NODES_PER_RADIAN = 0.75
MOST_NODES = 1024

Entries = tuple[Array, Array, Array]  # rows, columns and values


@frozen(eq=False)
class Realisation:
    """A row of ``matrix`` gives a dynamic node's rate or next value, or another node's value.

    The last nodes hold the past, and ``owners`` gives the variable that each belongs to.
    """

    matrix: Any
    dynamic: Array
    owners: Array

    def among(self, kept: Array) -> Realisation:
        """Only for whole loops, which hold the owner of each node that they hold."""
        at, owners = np.flatnonzero(kept), self.owners[kept[len(kept) - len(self.owners) :]]
        return Realisation(self.matrix[at][:, at], self.dynamic[at], np.searchsorted(at, owners))

    @cached_property
    def readout(self) -> Any:
        """Every node in terms of the dynamic ones."""
        instant = self.matrix.multiply(~self.dynamic[:, None]).tocsr()
        instant.eliminate_zeros()
        total = reached = scipy.sparse.identity(len(self.dynamic), format="csr")[:, self.dynamic]
        while (reached := instant @ reached).nnz:
            total = total + reached
        return scipy.sparse.csr_array(total)

    @cached_property
    def transition(self) -> Any:
        return self.matrix[np.flatnonzero(self.dynamic)] @ self.readout

    def resolvent(self, shift: complex) -> Any:
        """A function that applies ``(shift - transition)**-1``, which is never formed."""
        diagonal = scipy.sparse.diags(np.where(self.dynamic, complex(shift), 1))
        whole, count = scipy.sparse.csc_array(diagonal - self.matrix), len(self.owners)
        split = len(self.dynamic) - count
        if not count:
            return self._on_dynamic(splu(whole).solve)
        # A Schur complement eliminates each variable's past first, which causes no fill-in.
        past: Any = splu(whole[split:, split:], permc_spec="NATURAL")
        follows = past.solve(-whole[split:, :split].sum(axis=1))
        spread = scipy.sparse.csr_array((follows, (np.arange(count), self.owners)), (count, split))
        reads = whole[:split, split:].tocsr()
        present: Any = splu((whole[:split, :split] + reads @ spread).tocsc())

        def solve(right: Array) -> Array:
            free = past.solve(right[split:])
            now = present.solve(right[:split] - reads @ free)
            return np.concatenate([now, free + follows * now[self.owners]])

        return self._on_dynamic(solve)

    def _on_dynamic(self, solve: Any) -> Any:
        def apply(vector: Array) -> Array:
            right = np.zeros(len(self.dynamic), complex)
            right[self.dynamic] = vector
            return np.asarray(solve(right)[self.dynamic])

        return apply


def realise(terms: Terms, reach: float = 0.0) -> Realisation:
    """Exact, but for delays in continuous time: those hold for modes up to ``reach`` in size."""
    now, past = terms.where(terms.lag == 0), terms.where(terms.lag > 0)
    lengths = np.zeros(terms.size)
    np.maximum.at(lengths, past.source, past.lag)
    counts, entries = (
        _registers(past, lengths) if terms.discrete else _collocation(past, lengths, reach)
    )
    rows, columns, values = map(
        joined, zip((now.target, now.source, now.slope), *entries, strict=True)
    )
    dynamic = np.r_[terms.is_flow, np.ones(counts.sum(), bool)]
    matrix = scipy.sparse.csr_array((values, (rows, columns)), (len(dynamic),) * 2)
    return Realisation(matrix, dynamic, np.repeat(np.arange(terms.size), counts))


def _first_nodes(counts: Array) -> Array:
    return np.asarray(len(counts) + np.cumsum(counts) - counts)


def _registers(past: Terms, lengths: Array) -> tuple[Array, list[Entries]]:
    """A shift register for each source's earlier values."""
    counts = lengths.astype(np.int64)
    require_memory(
        200.0 * counts.sum(), f"A past of {counts.sum():,} values", "Shorten the delays."
    )
    first = _first_nodes(counts)
    nodes = ranges(first, counts)
    fed_by = nodes - 1
    fed_by[first[counts > 0] - len(counts)] = np.flatnonzero(counts)
    reads = past.target, first[past.source] + past.lag.astype(np.int64) - 1, past.slope
    return counts, [(nodes, fed_by, np.ones(len(nodes))), reads]


def _collocation(past: Terms, lengths: Array, reach: float) -> tuple[Array, list[Entries]]:
    """Chebyshev pseudospectral discretisation of each source's past (Breda et al. 2005)."""
    needed = (lengths > 0) * np.ceil(NODES_PER_RADIAN * reach * lengths + SPARE_NODES)
    if needed.max(initial=0) > MOST_NODES:
        raise NestedError(
            f"A delay of {lengths.max():.6g} is too long beside the model's fastest loops, or too "
            "many eigenvalues were asked for. Check the unit of the delays."
        )
    counts = needed.astype(np.int64)
    first, entries = _first_nodes(counts), []
    for count in np.unique(counts[counts > 0]).tolist():
        shares = np.sin(np.pi * np.arange(count + 1) / (2 * count)) ** 2
        curve = BarycentricInterpolator(shares, np.eye(count + 1))
        sources = np.flatnonzero(counts == count)
        nodes = np.column_stack([sources, first[sources, None] + np.arange(count)])
        drift = -curve.derivative(shares)[1:] / lengths[sources, None, None]
        entries.append(_entries(nodes[:, 1:, None], nodes[:, None], drift))
        own = past.where(counts[past.source] == count)
        shapes = own.slope[:, None] * curve(own.lag / lengths[own.source])
        entries.append(
            _entries(own.target[:, None], nodes[np.searchsorted(sources, own.source)], shapes)
        )
    return counts, entries


def _entries(rows: Array, columns: Array, values: Array) -> Entries:
    rows, columns, values = (a.ravel() for a in np.broadcast_arrays(rows, columns, values))
    return rows, columns, values
