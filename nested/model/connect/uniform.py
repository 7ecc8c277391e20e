"""Rules under which all pairs are alike. Each settles how many edges a row has, then which.

Within a block of rows, a pair is one number: its row times the row's width, plus its column.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nested._util.arrays import Array, distinct, find, real_number, whole_number
from nested._util.errors import NestedError
from nested.model.connect.matrices import (
    generator,
    matrix_of,
    require_room,
    require_square,
    row_blocks,
)
from nested.model.particle import MAX_ADDRESSES

# From the draws in each row and the rows' width: the sorted pairs, and how often each was drawn.
Sampler = Callable[[np.random.Generator, Array, int], tuple[Array, Array | int]]


def random(
    targets: int, sources: int, p: float, *, seed: int, self_connections: bool = True
) -> csr_array[Any]:
    """Join each pair with one probability, independently of the others.

    Args:
        targets: The number of rows.
        sources: The number of columns.
        p: The probability of an edge.
        seed: The same seed gives the same matrix, so give each link its own.
        self_connections: If false, source ``i`` is never joined to target ``i``.

    >>> random(3, 3, p=1, seed=0, self_connections=False).toarray().tolist()
    [[0.0, 1.0, 1.0], [1.0, 0.0, 1.0], [1.0, 1.0, 0.0]]
    """
    targets, sources, width = _sizes(targets, sources, self_connections)
    p, rng = real_number(p, "p"), generator(seed)
    if not 0 <= p <= 1:
        raise NestedError(
            f"p is a probability, from 0 to 1, got {p:g}. "
            "For a number of sources for each target, use in_degree."
        )
    require_room(targets, p * targets * width)
    return _filled(rng, _without_replacement, rng.binomial(width, p, targets), sources, width)


def in_degree(
    targets: int, sources: int, k: int, *, seed: int, self_connections: bool = True
) -> csr_array[Any]:
    """Give each target the same number of distinct sources.

    Args:
        targets: The number of rows.
        sources: The number of columns.
        k: The number of sources of each target.
        seed: The same seed gives the same matrix, so give each link its own.
        self_connections: If false, source ``i`` is never joined to target ``i``.

    >>> in_degree(3, 100, k=10, seed=0).sum(axis=1).tolist()
    [10.0, 10.0, 10.0]
    """
    targets, sources, width = _sizes(targets, sources, self_connections)
    k, rng = whole_number(k, "k", least=0), generator(seed)
    if k > width:
        raise NestedError(
            f"k is {k:,}, but each target has only {width:,} sources to choose from. "
            "Lower it, or use total, which may join a pair more than once."
        )
    require_room(targets, targets * k)
    return _filled(rng, _without_replacement, np.full(targets, k), sources, width)


def total(
    targets: int, sources: int, count: int, *, seed: int, self_connections: bool = True
) -> csr_array[Any]:
    """Draw a fixed number of pairs with replacement, as in Potjans and Diesmann's microcircuit.

    A pair that is drawn twice has the entry 2, so the entries sum to ``count``.

    Args:
        targets: The number of rows.
        sources: The number of columns.
        count: The number of draws.
        seed: The same seed gives the same matrix, so give each link its own.
        self_connections: If false, source ``i`` is never joined to target ``i``.

    >>> float(total(20, 30, count=500, seed=0).sum())
    500.0
    """
    targets, sources, width = _sizes(targets, sources, self_connections)
    count, rng = whole_number(count, "count", least=0), generator(seed)
    if count > 2**53:
        raise NestedError("count is above 2**53, which floats cannot count up to. Lower it.")
    if count and not width:
        raise NestedError("A single cell can be joined only to itself. Allow self_connections.")
    require_room(targets, min(count, targets * width))
    return _filled(rng, _with_replacement, _shared_out(rng, count, targets), sources, width)


def _sizes(targets: object, sources: object, self_connections: bool) -> tuple[int, int, int]:
    """The third is the width: the number of sources that a target may have."""
    rows = whole_number(targets, "The number of targets")
    columns = whole_number(sources, "The number of sources")
    if max(rows, columns) > MAX_ADDRESSES:
        raise NestedError(f"A model holds {MAX_ADDRESSES:,} variables at most. Use fewer cells.")
    if not self_connections:
        require_square(rows, columns)
    return rows, columns, columns - (not self_connections)


def _filled(
    rng: np.random.Generator, sample: Sampler, draws: Array, sources: int, width: int
) -> csr_array[Any]:
    lengths = np.minimum(draws, width)
    values, columns, end = np.empty(lengths.sum()), np.empty(lengths.sum(), np.int32), 0
    for rows in row_blocks(lengths) if len(values) else ():
        pairs, counts = sample(rng, draws[rows], width)
        lengths[rows] = _row_lengths(pairs, len(draws[rows]), width)
        row = np.repeat(np.arange(len(draws[rows])), lengths[rows])
        column = pairs - row * width
        if width < sources:
            column += column >= row + rows.start  # step over the diagonal
        start, end = end, end + len(pairs)
        values[start:end], columns[start:end] = counts, column
    for array in (values, columns):
        array.resize(end, refcheck=False)  # in place, where repeated pairs left room
    return matrix_of(values, columns, lengths, sources)


def _without_replacement(rng: np.random.Generator, draws: Array, width: int) -> tuple[Array, int]:
    """Repeats are drawn again. That favours no column, so all sets of columns are as likely."""
    if 2 * draws.sum() > len(draws) * width:  # the gaps are fewer, and repeat less often
        present = np.ones(len(draws) * width, bool)
        present[_without_replacement(rng, width - draws, width)[0]] = False
        return np.flatnonzero(present), 1
    first, later = distinct(_pairs(rng, draws, width)), np.zeros(0, np.int64)
    short = draws - _row_lengths(first, len(draws), width)
    while (missing := short - _row_lengths(later, len(draws), width)).any():
        again = np.sort(_pairs(rng, missing, width))
        later = distinct(np.concatenate([later, again[find(first, again) < 0]]))
    return np.sort(np.concatenate([first, later]), kind="stable"), 1


def _with_replacement(rng: np.random.Generator, draws: Array, width: int) -> tuple[Array, Array]:
    if draws.sum() > len(draws) * width:  # the pairs are fewer than the draws
        counts = _shared_out(rng, draws, width).ravel()
        return np.flatnonzero(counts), counts[counts > 0]
    return np.unique(_pairs(rng, draws, width), return_counts=True)


def _shared_out(rng: np.random.Generator, draws: Array | int, places: int) -> Array:
    return rng.multinomial(draws, np.full(places, 1 / places))


def _pairs(rng: np.random.Generator, draws: Array, width: int) -> Array:
    starts = np.repeat(np.arange(len(draws)) * width, draws)
    return starts + rng.integers(width, size=len(starts))


def _row_lengths(pairs: Array, rows: int, width: int) -> Array:
    return np.diff(np.searchsorted(pairs, np.arange(rows + 1) * width))
