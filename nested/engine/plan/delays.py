"""Delayed edges, vectorised along time.

An edge delayed by at least k steps already knows its next k terms, and with the history stored
``[source, time]`` they are one contiguous load. So edges are sorted into tiers: those summed
every ``LONG`` steps, those summed every ``TILE`` steps, and the few that are gathered at each
step. Sums land in ``window[time, target]``. New values wait in ``recent[time, source]`` until
a tile of them can be transposed into the history.

A *phase* is a step counted from the start of the run.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.engine.codegen import jit
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.tables import Reader, Table, aligned_zeros, round_up
from nested.engine.codegen.values import I32, I64, REALS, Int, Pointer, Real, transpose
from nested.engine.plan.gather import Gather, Weights
from nested.engine.plan.moves import plan_moves
from nested.model.links.wires import Edges

TILE = 8
LONG = 32
WINDOW = 2 * TILE


@frozen
class TierArgs:
    starts: Array
    offsets: Array
    weights: Array


@frozen
class DelayArgs:
    store: int
    sum: int
    push: Table
    pull: Table
    tiers: Table
    near: Table | None
    recent: Array
    history: Array
    partial: Array
    window: Array
    sources: int
    targets: int
    depth: int
    span: int
    row: int
    left_shift: int


@frozen(eq=False)
class _Tier:
    starts: Array
    offsets: Array
    weights: Weights


class Delays:
    """The tables for edges between slots, whose delays are in steps.

    ``sources`` are the slots of the signals to remember. If ``left`` is given, they may jump on
    the grid, and their values just before each step's end lie that many slots further on. The
    edges then run twice: once for the start of a step, and once for its end.
    """

    def __init__(self, edges: Edges, sources: Array, left: int | None) -> None:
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

    def bound(self, values: Array, dtype: str) -> DelayArgs:
        tiers = (TierArgs(t.starts, t.offsets, t.weights.bound(values, dtype)) for t in self.tiers)
        return DelayArgs(
            store=jit.routine(f"store {dtype}", lambda module: _emit_store(module, dtype)).address,
            sum=jit.routine(f"sum {dtype}", lambda module: _emit_sum(module, dtype)).address,
            push=self.push,
            pull=self.pull,
            tiers=Table(*tiers),
            near=Table(self.near.bound(values, dtype)) if self.near else None,
            recent=aligned_zeros((2 * TILE, self.sources), dtype),
            history=aligned_zeros((self.sources, self.row), dtype),
            partial=aligned_zeros((self.targets, LONG), dtype),
            window=aligned_zeros((WINDOW, self.targets), dtype),
            sources=self.sources,
            targets=self.targets,
            depth=self.depth,
            span=self.span,
            row=self.row,
            left_shift=self.left_shift,
        )


def _ranks(slots: Array, wanted: Array) -> Array:
    table = np.zeros(slots[-1] + 1, np.int32)
    table[slots] = np.arange(len(slots))
    return np.asarray(table[wanted])


def set_past(args: DelayArgs, past: Array) -> None:
    """Fill in ``past[source, time]``, which ends just before phase 0 or is one held value."""
    known = args.history[: len(past), : args.depth]
    known[:, 0 if past.shape[1] == 1 else -past.shape[1] :] = past
    args.recent[:TILE, : len(past)] = known[:, -TILE:].T


def get_past(args: DelayArgs, phase: int, present: Array, steps: int) -> Array:
    """``[source, time]`` for some steps before a phase and the phase itself, without a copy."""
    sources, waiting = len(present), phase % TILE
    now = args.depth + phase % args.span
    args.history[:sources, now - waiting : now] = args.recent[TILE : TILE + waiting, :sources].T
    args.history[:sources, now] = present
    return args.history[:sources, now - steps : now + 1]


def _emit_store(module: Any, dtype: str) -> None:
    """``store(args, phase)`` moves the tile that ends just before the phase into the history."""
    code = Code(module, jit.ENTRY, REALS[dtype])
    args = Reader(code, DelayArgs, code.table)
    recent, width, span = args.array("recent"), args["sources"], args["span"]
    column = (code.args[0] - TILE) % span
    with code.shared_loop(width // TILE - 1) as tile:
        by_step = [recent.real((TILE + step) * width + tile * TILE, TILE) for step in range(TILE)]
        with code.when(args["near"] > 0):
            for step, values in enumerate(by_step):
                recent.store(step * width + tile * TILE, values)
        rows = args.array("history") + tile * TILE * args["row"]
        for source, values in enumerate(transpose(by_step)):
            rows.store(source * args["row"] + args["depth"] + column, values)
        with code.when((column + TILE).equals(span)), code.loop(0, TILE) as member:
            row = rows + member * args["row"]
            with code.loop(0, args["depth"], TILE) as at:
                row.store(at, row.real(at + span, TILE))
    code.finish()


def _emit_sum(module: Any, dtype: str) -> None:
    """``sum(args, phase)`` fills the window's next ``TILE`` rows from the two long tiers."""
    code = Code(module, jit.ENTRY, REALS[dtype])
    args, phase = Reader(code, DelayArgs, code.table), code.args[0]
    present = args.array("history") + args["depth"] + phase % args["span"]
    partial, sums = args.array("partial"), code.scratch(TILE * TILE)
    window = args.array("window") + phase % WINDOW * args["targets"]
    tiles = args["targets"] // TILE - 1
    with (
        code.when((phase % LONG).equals(0)),
        code.shared_loop(tiles) as tile,
        code.loop(tile * TILE, tile * TILE + TILE) as target,
    ):
        long_tier = args.inner("tiers", TierArgs, 0)
        partial.store(target * LONG, _tier_sum(long_tier, target, present, code.filled(0, LONG)))
    with code.shared_loop(tiles) as tile:
        with code.loop(0, TILE) as member:
            target = tile * TILE + member
            start = partial.real(target * LONG + phase % LONG, TILE)
            sums.store(
                member * TILE, _tier_sum(args.inner("tiers", TierArgs, 1), target, present, start)
            )
        for step, values in enumerate(transpose([sums.real(i * TILE, TILE) for i in range(TILE)])):
            window.store(step * args["targets"] + tile * TILE, values)
    code.finish()


def _tier_sum(tier: Reader, target: Int, present: Pointer, start: Real) -> Real:
    starts, offsets = tier.array("starts", I64), tier.array("offsets", I32)
    weights, total = tier.array("weights"), Variable(start)
    with tier.code.loop(starts.integer(target), starts.integer(target + 1)) as edge:
        delayed = present.real(offsets.integer(edge), start.lanes)
        total.set(weights.real(edge).splat(start.lanes).fma(delayed, total.get()))
    return total.get()
