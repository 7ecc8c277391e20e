"""Delayed edges, vectorised along time.

An edge delayed by at least k steps already knows its next k terms, and with the history stored
``[source, time]`` they are one contiguous load. So edges are sorted into tiers: those summed
every ``LONG`` steps, those summed every ``TILE`` steps, and the few that are gathered at each
step. Sums land in ``window[time, target]``. New values wait in ``recent[time, source]`` until
a tile of them can be transposed into the history.

A *phase* is a step counted from the start of the run.
"""

from __future__ import annotations

import math

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.engine.codegen.routines import routine
from nested.engine.kernels.records import (
    LONG,
    PADDING,
    TILE,
    WINDOW,
    DelayRecord,
    Records,
    TierRecord,
    round_up,
)
from nested.engine.plan.gather import Gather, Weights
from nested.engine.plan.moves import plan_moves
from nested.model.links.wires import Edges


@frozen(eq=False)
class _Tier:
    starts: Array
    offsets: Array
    weights: Weights


class Delays:
    """The tables for edges between slots, whose delays are in steps.

    ``sources`` are the slots of the signals to remember. If ``left`` is given, they may jump on
    the grid, and their values just before each step's end lie that many slots further on. The
    edges then run twice: once for the start of a step, and once for its end. The buffers lie in
    memory from ``start`` to ``stop``.
    """

    def __init__(self, edges: Edges, sources: Array, left: int | None, start: int) -> None:
        targets = np.flatnonzero(np.bincount(edges.target))
        edges = evolve(
            edges, source=_ranks(sources, edges.source), target=_ranks(targets, edges.target)
        )
        self.pull = plan_moves(targets, np.arange(len(targets)))
        self.left_shift = 0 if left is None else round_up(len(targets), TILE)
        self.slots = sources
        if left is not None:
            twin = evolve(
                edges, source=edges.source + len(sources), target=edges.target + self.left_shift
            )
            edges, self.slots = Edges.join([edges, twin]), np.r_[sources, sources + left]
        self.push = plan_moves(np.arange(len(self.slots)), self.slots)
        self.tiles = round_up(len(self.slots), TILE) // TILE
        self.sources = (self.tiles + 1) * TILE  # the last tile stays zero
        self.targets = round_up(len(targets) + self.left_shift, TILE) + TILE

        self.longest = int(edges.delay.max())
        self.depth = round_up(self.longest, TILE)
        # A row is not a ring, which a load could straddle. When full, its end moves to the front.
        self.span = round_up(self.depth // 2, LONG)
        self.row = (self.depth + self.span) // TILE | 1  # odd, to spread rows over cache sets
        self.row *= TILE
        what = f"The history for delays of up to {self.longest:,} steps"
        advice = "Check the unit of the delays, or use a longer step."
        require_memory(8.0 * self.sources * self.row, what, advice)
        if self.sources * self.row >= 2**31:
            raise NestedError(f"{what} would hold more than 2**31 values. {advice}")

        shapes = {
            "recent": (2 * TILE, self.sources),
            "window": (WINDOW, self.targets),
            "partial": (self.targets, LONG),
            "history": (self.sources, self.row),
        }
        self._starts, self._shapes, self.stop = {}, shapes, start
        for name, shape in shapes.items():
            self._starts[name] = self.stop
            self.stop += round_up(math.prod(shape), PADDING)

        lag = edges.delay
        self.tiers = [
            self._tier(edges[lag >= LONG]),
            self._tier(edges[(lag >= TILE) & (lag < LONG)]),
        ]
        self.near: Gather | None = None
        if len(near := edges[lag < TILE]):
            near = evolve(near, source=near.source + (TILE - near.delay) * self.sources)
            self.near = Gather(near, self.sources - 1, self.targets - 1)

    def _tier(self, edges: Edges) -> _Tier:
        edges = edges[np.argsort(edges.target, kind="stable")]
        starts = np.r_[0, np.cumsum(np.bincount(edges.target, minlength=self.targets))]
        offsets = (edges.source * self.row - edges.delay).astype(np.int32)
        return _Tier(starts, offsets, Weights.of(np.ascontiguousarray(edges.weight), edges.gain))

    def bound(self, values: Array, dtype: str) -> DelayRecord:
        tiers = (
            TierRecord(t.starts, t.offsets, t.weights.bound(values, dtype)) for t in self.tiers
        )
        return DelayRecord(
            renew=routine("delays.renew", dtype),
            push=self.push,
            pull=self.pull,
            tiers=Records(*tiers),
            near=Records(*([self.near.bound(values, dtype)] if self.near else [])),
            has_near=bool(self.near),
            sources=self.sources,
            targets=self.targets,
            depth=self.depth,
            span=self.span,
            row=self.row,
            left_shift=self.left_shift,
            **self._starts,
        )

    def _buffer(self, memory: Array, name: str) -> Array:
        shape = self._shapes[name]
        return memory[self._starts[name] :][: math.prod(shape)].reshape(shape)

    def set_past(self, memory: Array, past: Array) -> None:
        """Fill in ``past[source, time]``, which ends just before phase 0 or is one held value."""
        known = self._buffer(memory, "history")[: len(past), : self.depth]
        known[:, 0 if past.shape[1] == 1 else -past.shape[1] :] = past
        self._buffer(memory, "recent")[:TILE, : len(past)] = known[:, -TILE:].T

    def get_past(self, memory: Array, phase: int, present: Array) -> Array:
        """``[source, time]`` over the longest delay and the phase itself, without a copy."""
        sources, waiting, now = len(present), phase % TILE, self.depth + phase % self.span
        history, recent = self._buffer(memory, "history"), self._buffer(memory, "recent")
        history[:sources, now - waiting : now] = recent[TILE : TILE + waiting, :sources].T
        history[:sources, now] = present
        return history[:sources, now - self.longest : now + 1]


def _ranks(slots: Array, wanted: Array) -> Array:
    table = np.zeros(slots[-1] + 1, np.int32)
    table[slots] = np.arange(len(slots))
    return np.asarray(table[wanted])
