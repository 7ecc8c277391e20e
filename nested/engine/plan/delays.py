"""Delayed edges, vectorised along time.

An edge delayed by at least k steps already knows its next k terms, and with the history stored
``[source, time]`` they are one contiguous load. So edges are sorted into tiers: those summed
every ``LONG`` steps, those summed every ``TILE`` steps, and the few that are gathered at each
step. Sums land in ``window[time, target]``. New values wait in ``recent[time, source]`` until
a tile of them can be transposed into the history. Edges whose delay is between two steps have
tiers of their own, in which one stretch of the history serves all their taps.

A *phase* is a step counted from the start of the run.
"""

import math

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.engine.codegen.routines import routine
from nested.engine.kernels.memory import Records, round_up
from nested.engine.kernels.records import LONG, PADDING, TAPS, TILE, WINDOW, DelayRecord, TierRecord
from nested.engine.plan.gather import Gather, Weights
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.taps import spread, stencil
from nested.model.links.wires import Edges

EARLIER = 2  # the sums before a step's own, which a divided step reads too


@frozen(eq=False)
class _Tier:
    starts: Array
    offsets: Array
    weights: Weights


class Delays:
    """The tables for edges between slots, whose delays are in steps.

    ``sources`` are the slots of the signals to remember. ``may_jump`` marks, among all signals,
    the sources that may jump on the grid. If any does, the values just before each step's end lie
    in a second copy of the signals, and the edges run twice: once for the start of a step, and once
    for its end. The buffers lie in memory from ``start`` to ``stop``.
    """

    def __init__(
        self, edges: Edges, sources: Array, may_jump: Array, start: int, adaptive: bool
    ) -> None:
        targets = np.flatnonzero(np.bincount(edges.target))
        left, jumping = len(may_jump) if may_jump.any() else None, np.tile(may_jump[sources], 2)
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

        longest = int(edges.delay.max())
        # Room for any taps, so that a run can go on with shorter delays that are not whole steps.
        self.longest = max(longest, TAPS - 1) + TAPS // 2 + EARLIER if adaptive else longest
        self.depth = round_up(self.longest, TILE)
        # A row is not a ring, which a load could straddle. When full, its end moves to the front.
        self.span = round_up(self.depth // 2, LONG)
        self.row = (self.depth + self.span) // TILE | 1  # odd, to spread rows over cache sets
        self.row *= TILE
        what = f"The history for delays of up to {longest:,} steps"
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

        self.jumping = np.zeros(self.targets)  # 1 for the targets of such sources
        self.jumping[edges.target[jumping[edges.source]]] = 1

        tapped = []
        if edges.delay.dtype.kind == "f":
            edges = spread(edges, (edges.delay % 1 > 0) & (edges.delay < TILE + 1), jumping)
            between = edges[edges.delay % 1 > 0]
            edges = edges[edges.delay % 1 == 0]
            edges = evolve(edges, delay=edges.delay.astype(np.int32))
            first, weights = stencil(between.delay, jumping[between.source])
            tapped = self._tiers(evolve(between, delay=first), weights) if len(between) else []
        self.tiers = self._tiers(edges) + tapped
        self.near: Gather | None = None
        if len(near := edges[edges.delay < TILE]):
            near = evolve(near, source=near.source + (TILE - near.delay) * self.sources)
            self.near = Gather(near, self.sources - 1, self.targets - 1)

    def _tiers(self, edges: Edges, taps: Array | None = None) -> list[_Tier]:
        tiers = []
        for within in (edges.delay >= LONG, (edges.delay >= TILE) & (edges.delay < LONG)):
            at = np.flatnonzero(within)
            own = edges[at := at[np.argsort(edges.target[at], kind="stable")]]
            starts = np.r_[0, np.cumsum(np.bincount(own.target, minlength=self.targets))]
            offsets = (own.source * self.row - own.delay).astype(np.int32)
            weight, gain = np.ascontiguousarray(own.weight), own.gain
            if taps is not None:
                weight, gain = (weight[:, None] * taps[at]).ravel(), np.repeat(gain, TAPS)
            tiers.append(_Tier(starts, offsets, Weights.of(weight, gain)))
        return tiers

    def bound(self, values: Array, dtype: str) -> DelayRecord:
        tiers = (
            TierRecord(t.starts, t.offsets, t.weights.bound(values, dtype)) for t in self.tiers
        )
        return DelayRecord(
            renew=routine("delays.renew", dtype),
            push=self.push,
            pull=self.pull,
            tiers=Records(*tiers),
            jumping=self.jumping,
            has_taps=len(self.tiers) > 2,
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

    def sums(self, memory: Array) -> Array:
        """``[phase % WINDOW, target]``."""
        return self._buffer(memory, "window")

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
