"""Sums over delayed edges, vectorised along time. ``plan.delays`` lays out their tables."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    fma,
    load,
    load_rows,
    rows,
    store_rows,
    transpose,
    windows,
    zeros_like,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import LONG, TAPS, TILE, WINDOW, DelayRecord, TeamRecord
from nested.engine.kernels.team import share, wait


@njit
def renew(delays: DelayRecord, memory: Memory, phase: int, team: TeamRecord) -> int:
    """Every ``TILE`` steps, store the last few values and sum the next few inputs."""
    if phase > 0:
        _store_tile(delays, memory, phase, team)
        wait(team)
    _sum_tiers(delays, memory, phase, team)
    wait(team)
    return 0


@njit
def _store_tile(delays: DelayRecord, memory: Memory, phase: int, team: TeamRecord) -> None:
    column = (phase - TILE) % delays.span
    for tile in share(team, delays.sources // TILE - 1):
        recent = rows(memory + delays.recent + tile * TILE, delays.sources, TILE)
        by_step = load_rows(recent + TILE, TILE)
        if delays.has_near:
            store_rows(recent, by_step)
        history = memory + delays.history + tile * TILE * delays.row
        store_rows(rows(history + delays.depth + column, delays.row, TILE), transpose(by_step))
        if column + TILE == delays.span:  # the rows are full, so their ends move to the front
            for source in range(TILE):
                row = history + source * delays.row
                for at in range(0, delays.depth, TILE):
                    row[at] = load(row, at + delays.span, TILE)


@njit
def _sum_tiers(delays: DelayRecord, memory: Memory, phase: int, team: TeamRecord) -> None:
    present = memory + delays.history + delays.depth + phase % delays.span
    partial, window = memory + delays.partial, memory + delays.window
    tiles = delays.targets // TILE - 1
    if phase % LONG == 0:
        for tile in share(team, tiles):
            for target in range(tile * TILE, (tile + 1) * TILE):
                zero = zeros_like(memory, LONG)
                partial[target * LONG] = _tier_sum(delays, 0, target, present, zero, LONG)
    sums = rows(partial + phase % LONG, LONG, TILE)
    for tile in share(team, tiles):
        for target in range(tile * TILE, (tile + 1) * TILE):
            sums[target] = _tier_sum(delays, 1, target, present, sums[target], TILE)
        by_step = rows(window + phase % WINDOW * delays.targets + tile * TILE, delays.targets, TILE)
        store_rows(by_step, transpose(load_rows(sums + tile * TILE, TILE)))


@njit
def _tier_sum(
    delays: DelayRecord, which: int, target: int, present: Memory, total: Any, lanes: int
) -> Any:
    tier = delays.tiers[which]
    edge, stop = tier.starts[target], tier.starts[target + 1]
    while edge < stop:  # a range would keep a second counter
        total = fma(tier.weights[edge], load(present, tier.offsets[edge], lanes), total)
        edge += 1
    if delays.has_taps:
        tier = delays.tiers[which + 2]
        edge, stop = tier.starts[target], tier.starts[target + 1]
        while edge < stop:
            weights = tier.weights + TAPS * edge
            taps = windows(present + tier.offsets[edge] + (1 - TAPS), lanes, TAPS)
            newer = fma(weights[1], taps[2], weights[0] * taps[3])
            total = total + fma(weights[3], taps[0], fma(weights[2], taps[1], newer))
            edge += 1
    return total
