"""A linear system as a list of terms, over states and stateless variables alike.

Stateless variables stay in, since a population's mean joins every cell to every other. They
form no loop among themselves, so they can always be written out when that is wanted.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from attrs import evolve, frozen
from scipy.sparse.csgraph import breadth_first_order, connected_components

from nested._util.arrays import Array, joined, ranges
from nested._util.memory import require_memory

BYTES_PER_TERM = 120  # at the peak of writing variables out
_COLUMNS = ("target", "source", "lag", "slope")


@frozen(eq=False)
class Terms:
    """Each term adds ``slope * source(t - lag)`` to its target or, for a flow, to its rate.

    ``noise`` holds the amplitude of each variable's own noise.
    """

    discrete: bool
    is_state: Array
    noise: Array
    target: Array
    source: Array
    lag: Array
    slope: Array

    @property
    def size(self) -> int:
        return len(self.is_state)

    @property
    def is_flow(self) -> Array:
        return np.asarray(self.is_state & (not self.discrete))

    @property
    def delayed(self) -> bool:
        """Whether it is a delay differential equation, which may have infinitely many modes."""
        return not self.discrete and bool(self.lag.any())

    def where(self, kept: Array) -> Terms:
        return evolve(self, **{name: getattr(self, name)[kept] for name in _COLUMNS})

    def among(self, kept: Array) -> Terms:
        """The system of the marked variables alone, numbered afresh."""
        inside, number = self.where(kept[self.target] & kept[self.source]), np.cumsum(kept) - 1
        return evolve(
            inside,
            is_state=self.is_state[kept],
            noise=self.noise[kept],
            target=number[inside.target],
            source=number[inside.source],
        )

    def matrix(self, entries: Array, diagonal: Array | None = None) -> Any:
        """A sparse ``[target, source]`` with an entry for each term."""
        rows, columns = self.target, self.source
        if diagonal is not None:
            own = np.arange(self.size)
            entries, rows, columns = np.r_[entries, diagonal], np.r_[rows, own], np.r_[columns, own]
        return scipy.sparse.csc_array((entries, (rows, columns)), (self.size, self.size))

    def characteristic(self, rate: complex) -> Any:
        """The characteristic matrix: singular if the system has a mode ``exp(rate * t)``."""
        return self.matrix(
            -self.slope * np.exp(-complex(rate) * self.lag), np.where(self.is_flow, rate, 1)
        )

    def reached(self, starts: Array, *, upstream: bool) -> Array:
        """Mark some variables, and all that they influence or are influenced by."""
        tails, heads = (self.target, self.source) if upstream else (self.source, self.target)
        ends = np.r_[tails, np.full(len(starts), self.size)], np.r_[heads, starts]
        graph = scipy.sparse.csr_matrix((np.ones(len(ends[0])), ends), (self.size + 1,) * 2)
        return reachable(graph, self.size)[:-1]

    @cached_property
    def loops(self) -> Terms:
        """The terms within strongly connected components. The others move no eigenvalue."""
        block = blocks_of(self.matrix(np.ones(len(self.slope))))
        return self.where(block[self.target] == block[self.source])

    @cached_property
    def between_states(self) -> Terms:
        """The system with its stateless variables written out."""
        into = self.where(~self.is_state[self.target])
        into = into.where(np.argsort(into.target, kind="stable"))
        counts = np.bincount(into.target, minlength=self.size)
        starts = np.cumsum(counts) - counts
        pending, done = self.where(self.is_state[self.target]), []
        while True:
            done.append(pending.where(self.is_state[pending.source]))
            fan = counts[pending.source]
            if not fan.any():
                break
            require_memory(
                BYTES_PER_TERM * float(fan.sum()),
                f"A Jacobian with {fan.sum():,} terms",
                "Leading eigenvalues, spectra and covariances do not need it.",
            )
            outer = pending.where(np.repeat(np.arange(len(fan)), fan))
            inner = into.where(ranges(starts[pending.source], fan))
            slope, lag = outer.slope * inner.slope, outer.lag + inner.lag
            pending = evolve(outer, source=inner.source, lag=lag, slope=slope)._merged()
        whole: dict[str, Any] = {name: joined(getattr(t, name) for t in done) for name in _COLUMNS}
        return evolve(self, **whole)._merged().among(self.is_state)

    def _merged(self) -> Terms:
        """Add up the terms that share their ends and their lag."""
        if not len(self.slope):
            return self
        pairs = self.target.astype(np.int64) * self.size + self.source
        order = np.lexsort((self.lag, pairs))
        first = np.flatnonzero(np.r_[1, np.diff(pairs[order]) | (np.diff(self.lag[order]) != 0)])
        merged = evolve(self.where(order[first]), slope=np.add.reduceat(self.slope[order], first))
        return merged.where(merged.slope != 0)

    def highest_frequency(self, growth: float = 0.0) -> float:
        """A bound on the angular frequency of any mode that grows at this rate or faster.

        Above it, every loop has a gain below 1, whatever its phase.
        """
        own = (self.target == self.source) & (self.lag == 0)
        damping = np.maximum(growth - self._diagonal, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            gains = self.matrix(np.abs(self.slope) * np.exp(-growth * self.lag) * ~own).tocsr()
            low, high = -40.0, 40.0
            for _ in range(11):
                middle = (low + high) / 2
                passed = np.where(self.is_state, 1 / np.hypot(2**middle, damping), 1)
                low, high = (low, middle) if _contracts(gains, passed) else (middle, high)
        return float(2**high)

    @property
    def damped(self) -> bool:
        """Whether every loop has a gain below 1 at all frequencies: the small-gain theorem."""
        if self.discrete:
            return _contracts(self.matrix(np.abs(self.slope)), np.full(self.size, 1 + 1e-9))
        if not (self._diagonal[self.is_state] < 0).all():
            return False
        others = self.where((self.target != self.source) | (self.lag > 0))
        passed = (1 + 1e-9) / np.where(self.is_state, -self._diagonal, 1)
        return _contracts(others.matrix(np.abs(others.slope)), passed)

    @cached_property
    def _diagonal(self) -> Array:
        own = self.where((self.target == self.source) & (self.lag == 0))
        return np.bincount(own.target, own.slope, self.size)

    @property
    def least_damping(self) -> float:
        """The slowest that any state would change on its own."""
        return float(min(np.abs(self._diagonal[self.is_state]), default=0))

    @cached_property
    def fastest_rate(self) -> float:
        """The size of the largest eigenvalue, roughly."""
        if self.discrete:
            return 1.0
        return self.loops.highest_frequency() + float(np.abs(self._diagonal).max(initial=0))


def _contracts(gains: Any, passed: Array) -> bool:
    """Whether a Collatz-Wielandt bound puts the spectral radius below 1."""
    level = np.ones(len(passed))
    for _ in range(32):
        fed = passed * (gains @ level)
        if (fed < level).all():
            return True
        level = 1 + fed
    return False


def blocks_of(matrix: Any) -> Array:
    """Label the strongly connected components."""
    pattern = scipy.sparse.csr_matrix(matrix != 0)
    return np.asarray(connected_components(pattern, connection="strong")[1])


def reachable(graph: Any, start: int) -> Array:
    marked = np.zeros(graph.shape[0], bool)
    marked[breadth_first_order(graph, start, return_predecessors=False)] = True
    return marked
