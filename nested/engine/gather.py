"""Weighted sums over sparse edges, in sliced ELLPACK form: a lane for each target.

A target's edges are cut into rows of bounded length, and rows of like length share a slice.
Slices are gathered into pages that share no target, so workers never write to the same one.
Each target's terms are added in the order given, whatever else is in the table.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from nested.engine.codegen import jit
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.tables import Reader, aligned_zeros
from nested.engine.codegen.values import I16, I32, I64, REALS, vector
from nested.model.arrays import Array, ranges
from nested.model.wires import Edges

LANES = 8
LONGEST_ROW = 256
PAGE = 256


@frozen
class GatherArgs:
    routine: int
    pages: int
    page_starts: Array
    slice_starts: Array
    targets: Array
    sources: Array
    weights: Array


@frozen(eq=False)
class Weights:
    """Edge weights in a kernel's order, before the gains are known."""

    weight: Array
    gain: Array

    def bound(self, values: Array, dtype: str) -> Array:
        weights = aligned_zeros(len(self.weight), dtype)
        return np.multiply(self.weight, values[self.gain], out=weights, casting="same_kind")


@frozen(eq=False)
class Gather:
    page_starts: Array
    slice_starts: Array
    targets: Array
    sources: Array
    weights: Weights

    def bound(self, values: Array, dtype: str) -> GatherArgs:
        narrow = self.sources.dtype == np.uint16
        routine = jit.routine(f"gather {dtype} {narrow}", lambda m: _emit(m, dtype, narrow))
        return GatherArgs(
            routine.address,
            len(self.page_starts) - 1,
            self.page_starts,
            self.slice_starts,
            self.targets,
            self.sources,
            self.weights.bound(values, dtype),
        )


def plan_gather(edges: Edges, zero: int, spare: int) -> Gather:
    """Edges run between slots. Padding reads the slot ``zero`` and adds to the slot ``spare``."""
    order = np.argsort(edges.target, kind="stable")
    degrees = np.bincount(edges.target)
    pieces = -(-degrees // LONGEST_ROW)
    row_target = np.repeat(np.arange(len(degrees)), pieces)
    passed = ranges(np.zeros_like(pieces), pieces) * LONGEST_ROW
    row_length = np.minimum(degrees[row_target] - passed, LONGEST_ROW)

    page = row_target // PAGE
    ranked = np.lexsort((-row_length, page))
    rows_in_page = np.bincount(page)
    page_starts = np.r_[0, np.cumsum(-(-rows_in_page // LANES))]
    seat = np.empty_like(ranked)
    seat[ranked] = ranges(page_starts[:-1] * LANES, rows_in_page)
    targets, lengths = (
        np.full(page_starts[-1] * LANES, spare),
        np.zeros(page_starts[-1] * LANES, int),
    )
    targets[seat], lengths[seat] = row_target, row_length
    slice_starts = np.r_[0, np.cumsum(lengths[::LANES])] * LANES

    first = slice_starts[seat // LANES] + seat % LANES
    place = np.empty_like(order)
    place[order] = np.repeat(first, row_length) + ranges(np.zeros_like(first), row_length) * LANES
    narrow = max(zero, edges.source.max()) < 2**16
    sources = np.full(slice_starts[-1], zero, np.uint16 if narrow else np.int32)
    # Padding takes the gain of a real edge, which is a valid address.
    weight, gain = np.zeros(len(sources)), np.full(len(sources), edges.gain[0], np.int32)
    sources[place], weight[place], gain[place] = edges.source, edges.weight, edges.gain
    return Gather(
        page_starts, slice_starts, targets.astype(np.int32), sources, Weights(weight, gain)
    )


def _emit(module: Any, dtype: str, narrow: bool) -> None:
    """``gather(args, out, values)`` adds each target's sum to ``out``."""
    code = Code(module, jit.ENTRY, REALS[dtype])
    args = Reader(code, GatherArgs, code.table)
    out, values = code.pointer(code.args[0]), code.pointer(code.args[1])
    page_starts, slice_starts = args.array("page_starts", I64), args.array("slice_starts", I64)
    sources, targets = args.array("sources", I16 if narrow else I32), args.array("targets", I32)
    weights = args.array("weights")
    with (
        code.shared_loop(args["pages"]) as page,
        code.loop(page_starts.integer(page), page_starts.integer(page + 1)) as at,
    ):
        total = Variable(code.filled(0, LANES))
        with code.loop(slice_starts.integer(at), slice_starts.integer(at + 1), LANES) as edge:
            read = vector([values.real((sources + edge).integer(lane)) for lane in range(LANES)])
            total.set(weights.real(edge, LANES).fma(read, total.get()))
        for lane in range(LANES):
            target = targets.integer(at * LANES + lane)
            out.store(target, out.real(target) + total.get().lane(lane))
    code.finish()
