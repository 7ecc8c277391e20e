"""Edges from spikes, sorted by source, then by delay, then by the worker that owns the target.

A source's edges with one delay are a *segment*, and each worker has a *share* of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nested._util.arrays import Array, joined
from nested.engine.codegen.routines import c_function, routine
from nested.engine.kernels.memory import address_of
from nested.engine.kernels.records import MOVE_LANES
from nested.engine.plan.spikes.routes import Places
from nested.model.flatten import delay_steps
from nested.model.links.wires import Edges

SORTED_AT_ONCE = 2**16

# Gives the edges, and for each a number to sort along with it. It is called twice.
Batches = Callable[[], Iterable[tuple[Edges, Array]]]


class EdgeTable:
    """``firsts`` has the first segment of each row of ``Places``, or -1.

    ``targets`` are counted from the slot ``base``. ``numbers`` has one entry for each edge or, if
    they agree within every segment and so ``is_shared``, one for each segment.
    """

    def __init__(
        self,
        batches: Batches,
        places: Places,
        owners: Array,
        workers: int,
        least_lag: int,
        dtype: Any,
    ) -> None:
        self.workers, dt = workers, places.storage.numerics.dt
        degrees, self.depth = np.zeros(places.rows, np.int64), least_lag
        for edges, _ in batches():
            np.add.at(degrees, places.row.take(edges.source), 1)
            longest = edges.delay.max(initial=0, keepdims=True)
            self.depth = max(self.depth, int(delay_steps(longest, dt)[0]))
        bounds = np.r_[0, np.cumsum(degrees)]

        self.targets, self.numbers = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], dtype)
        lags, cursors = np.empty(bounds[-1], np.min_scalar_type(self.depth)), bounds.copy()
        take_places = c_function(routine("tables.take_places", "float64"), "iiii")
        for edges, numbers in batches():
            rows, at = places.row.take(edges.source), np.empty(len(edges), np.int64)
            take_places(address_of(rows), len(rows), address_of(cursors), address_of(at))
            self.targets[at], self.numbers[at] = places.slot.take(edges.target), numbers
            lags[at] = delay_steps(edges.delay, dt) if self.depth > least_lag else 0

        used = np.flatnonzero(degrees)
        cuts = np.searchsorted(bounds[used], range(0, bounds[-1], SORTED_AT_ONCE))
        pieces = [
            self._sorted(used[first:stop], bounds, lags, owners, least_lag)
            for first, stop in pairwise([*np.unique(cuts[cuts < len(used)]), len(used)])
        ]
        self.rows, self.lags, starts, shared = (
            joined(piece[at] for piece in pieces).astype(np.int32) for at in range(4)
        )
        self.starts = np.r_[starts, bounds[-1]].astype(np.int32)
        is_first = np.diff(self.rows, prepend=-1) > 0
        self.firsts = np.full(places.rows, -1, np.int32)
        self.firsts[self.rows[is_first]] = np.flatnonzero(is_first)
        self.waits = (np.diff(self.lags, append=0) * ~np.roll(is_first, -1)).astype(np.int32)
        self.straight = np.zeros(0, np.int32)
        self.base, self.sources, self.is_shared = 0, len(used), bool(shared.all())

    def _sorted(
        self, rows: Array, bounds: Array, lags: Array, owners: Array, least_lag: int
    ) -> tuple[Array, ...]:
        """Sort some rows' edges. Gives their segments' rows, lags and starts, and ``is_shared``."""
        own, workers, span = (
            slice(bounds[rows[0]], bounds[rows[-1] + 1]),
            self.workers,
            self.depth + 1,
        )
        keys = np.repeat(np.arange(len(rows)) * span, bounds[rows + 1] - bounds[rows])
        keys += np.maximum(lags[own], least_lag)
        if workers > 1:
            keys = keys * workers + owners.take(self.targets[own])
        if (keys[1:] < keys[:-1]).any():  # with its position in each key, any sort is stable
            bits = len(keys).bit_length()
            keys = np.sort(keys << bits | np.arange(len(keys)))
            order, keys = keys & (1 << bits) - 1, keys >> bits
            self.targets[own], self.numbers[own] = (
                self.targets[own][order],
                self.numbers[own][order],
            )
        segments, numbers = keys // workers if workers > 1 else keys, self.numbers[own]
        begins = np.r_[True, segments[1:] != segments[:-1]]
        segments = segments[begins]
        starts = own.start + np.searchsorted(
            keys, (segments[:, None] * workers + range(workers)).ravel()
        )
        shared = (begins[1:] | (numbers[1:] == numbers[:-1])).all(keepdims=True)
        return rows[segments // span], segments % span, starts, shared

    def _segments(self, first: int, stop: int) -> slice:
        return slice(*np.searchsorted(self.rows, np.array([first, stop], np.int32)))

    def longest_lag(self, rows: slice) -> int:
        return int(self.lags[self._segments(rows.start, rows.stop)].max(initial=0))

    def concerns(self, worker: int, rows: slice, first: int, stop: int) -> bool:
        """Whether a worker has any edge from these copies of the group at ``rows``."""
        own = self._segments(rows.start + first, min(rows.start + stop, rows.stop))
        starts, stops = (self.starts[at :: self.workers][own] for at in (worker, worker + 1))
        return bool((stops > starts).any())

    def _straight(self, least_lag: int) -> Array:
        """For each segment, the worker that can serve it and the next few as one vector, or -1.

        They must be of sources in a row, with one edge each, the least delay and targets in a row.
        """
        sizes, first_edges = (
            np.diff(self.starts).reshape(-1, self.workers),
            self.starts[: -1 : self.workers],
        )
        owner, single = (
            sizes.argmax(axis=1),
            (sizes.sum(axis=1) == 1) & (self.lags == least_lag) & (self.waits == 0),
        )
        follows = (
            (np.diff(self.rows) == 1)
            & (np.diff(self.targets[first_edges]) == 1)
            & (np.diff(owner) == 0)
        )
        ends = np.flatnonzero(np.r_[~(follows & single[1:] & single[:-1]), True])
        at = np.arange(len(owner))
        return np.where(ends[np.searchsorted(ends, at)] - at + 1 >= MOVE_LANES, owner, -1).astype(
            np.int32
        )

    def compacted(self, least_lag: int) -> EdgeTable:
        """With less to read for each edge, where ``numbers`` are the weights."""
        self.straight = self._straight(least_lag)
        if self.is_shared:
            self.numbers = self.numbers[self.starts[: -1 : self.workers]]
        if len(self.targets) and np.ptp(self.targets) < 2**16:
            self.base = int(self.targets.min())
            self.targets -= self.base
            self.targets = self.targets.astype(np.uint16)
        return self

    @cached_property
    def shares(self) -> Array:
        """That of each edge."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))
