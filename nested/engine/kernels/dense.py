"""Products of a dense matrix with one or more vectors. ``plan.dense`` lays out their tables."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import atomic_load, load, transpose, zeros_like
from nested.engine.codegen.vectors.products import (
    add_columns,
    lanes_of,
    load_line,
    load_square,
    multiply_one,
    multiply_several,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.moves import COPY, move
from nested.engine.kernels.records import (
    DENSE_LANES,
    DenseRecord,
    PanelsRecord,
    TeamRecord,
    TriangleRecord,
)
from nested.engine.kernels.team import share, share_ends, wait


@njit
def vector_product(
    table: PanelsRecord, out: Memory, values: Memory, scratch: Memory, team: TeamRecord
) -> int:
    _product(table, out, values, scratch, team, multiply_one)
    return 0


@njit
def matrix_product(
    table: PanelsRecord, out: Memory, values: Memory, scratch: Memory, team: TeamRecord
) -> int:
    _product(table, out, values, scratch, team, multiply_several)
    return 0


@njit
def _product(
    table: PanelsRecord,
    out: Memory,
    values: Memory,
    scratch: Memory,
    team: TeamRecord,
    multiply: Any,
) -> None:
    if table.is_packed:
        move(table.packing[0], scratch, COPY, values, values, team)
        values = scratch
    first, stop = share_ends(team, table.tile_count)
    # A pass starts where the last one ended, with the part of the matrix that is still cached.
    backwards = atomic_load(table.backwards + first)
    table.backwards[first] = 1 - backwards
    lanes, columns, at = lanes_of(out), table.columns, first
    while at < stop:
        tile = table.tiles + 4 * (first + stop - 1 - at if backwards else at)
        row, height, vector, width = tile[0], tile[1], tile[2], tile[3]
        panel = table.matrix + row * columns
        sums = multiply(panel, columns, values, table.sources + vector, height, width)
        count = min(height * lanes, table.rows - row)
        while width:
            _add_rows(table, out, vector, row, count, sums)
            sums, vector, width = sums + height * lanes, vector + 1, width - 1
        at += 1


@njit
def symmetric_product(
    table: TriangleRecord, out: Memory, values: Memory, scratch: Memory, team: TeamRecord
) -> int:
    """Each square of the lower triangle serves for its mirror image too."""
    stride, lanes = table.stride, lanes_of(out)
    size = table.vectors * stride
    sums = scratch + size
    for at in share(team, size // DENSE_LANES):
        sums[at * DENSE_LANES] = zeros_like(sums, DENSE_LANES)
    move(table.packing[0], scratch, COPY, values, values, team)
    for wave in range(table.wave_count):
        blocks = table.blocks + table.waves[wave]
        first, last = share_ends(team, table.waves[wave + 1] - table.waves[wave])
        at, stop = blocks[first], blocks[last]
        while at < stop:  # a range would keep a second counter
            row, column = table.squares[2 * at], table.squares[2 * at + 1]
            square = load_square(table.matrix + at * lanes * lanes)
            _add_square(square, scratch + column, sums + row, stride, size)
            if row != column:
                _add_square(transpose(square), scratch + row, sums + column, stride, size)
            at += 1
        wait(team)
    for vector in share(team, table.vectors):
        _add_rows(table, out, vector, 0, table.rows, sums + vector * stride)
    return 0


@njit
def _add_square(square: Any, values: Memory, sums: Memory, stride: int, size: int) -> None:
    at = 0
    while True:  # there is always a first vector
        sums[at] = add_columns(load_line(sums, at), square, values + at)
        at += stride
        if at == size:
            return


@njit
def _add_rows(
    table: DenseRecord, out: Memory, vector: int, first: int, count: int, sums: Memory
) -> None:
    """Add some of a vector's sums, times its gain, to their targets."""
    start, gain = vector * table.stride + first, table.gains[vector]
    targets, in_order = table.targets + start, table.in_order + start
    at = 0
    while at < count:
        to = targets[at]
        if in_order[at]:
            out[to] = load(out, to, DENSE_LANES) + load(sums, at, DENSE_LANES) * gain
            at += DENSE_LANES
        else:
            out[to] += sums[at] * gain
            at += 1
