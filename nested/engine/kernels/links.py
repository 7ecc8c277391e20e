"""Weighted sums over sparse edges. ``plan.gather`` lays out their tables."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    fma,
    gather,
    load,
    scatter_add,
    zeros_like,
)
from nested.engine.kernels.memory import Int32s, Int64s, Memory, Reals
from nested.engine.kernels.records import GatherRecord, TeamRecord
from nested.engine.kernels.team import share


@njit
def sparse_product(
    table: GatherRecord, out: Memory, values: Memory, scratch: Memory, team: TeamRecord
) -> int:
    if table.lanes == 8:
        _pages(table, table.narrow_sources, out, values, scratch, team, 8)
    elif table.is_narrow:
        _pages(table, table.narrow_sources, out, values, scratch, team, 16)
    else:
        _pages(table, table.wide_sources, out, values, scratch, team, 16)
    return 0


@njit
def _pages(
    table: GatherRecord,
    sources: Any,
    out: Memory,
    values: Memory,
    scratch: Memory,
    team: TeamRecord,
    lanes: int,
) -> None:
    bands, weights, targets, in_order = table.bands, table.weights, table.targets, table.in_order
    for page in share(team, table.pages):
        first, last = table.page_starts[page], table.page_starts[page + 1]
        starts = table.edge_starts + first * (bands - 1)
        for band in range(bands - 1):
            for at in range(first, last):
                total = load(scratch, at * lanes, lanes) if band else zeros_like(out, lanes)
                scratch[at * lanes] = _slice_sum(
                    starts + at, sources, weights, values, total, lanes
                )
            starts = starts + (last - first)
        at = first
        while at < last:
            total = load(scratch, at * lanes, lanes) if bands > 1 else zeros_like(out, lanes)
            total = _slice_sum(starts + at, sources, weights, values, total, lanes)
            _add_to(out, targets + at * lanes, in_order[at], total, lanes)
            at += 1


@njit
def _slice_sum(
    bounds: Int64s, sources: Any, weights: Reals, values: Memory, total: Any, lanes: int
) -> Any:
    edge, stop = bounds[0], bounds[1]
    while edge < stop:  # a range would keep a second counter
        total = fma(load(weights, edge, lanes), gather(values, sources + edge, lanes), total)
        edge += lanes
    return total


@njit
def _add_to(out: Memory, targets: Int32s, in_order: int, sums: Any, lanes: int) -> None:
    if in_order:
        out[targets[0]] = load(out, targets[0], lanes) + sums
    else:
        scatter_add(out, targets, sums)
