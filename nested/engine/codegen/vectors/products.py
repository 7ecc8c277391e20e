"""The innermost loops of matrix products. Every sum takes its terms in column order."""

from collections.abc import Iterator, Sequence
from functools import partial

from llvmlite import ir
from numba.core import cgutils

from nested.engine.codegen.tiles import line_length, tallest_tiles
from nested.engine.codegen.vectors.pointers import NUMBERS, Pointer
from nested.engine.codegen.vectors.types import lift
from nested.engine.codegen.vectors.values import (
    I64,
    POINTER,
    Int,
    Real,
    Value,
    constant,
)
from nested.engine.kernels.memory import CACHE_LINE

# A loop that is busy with arithmetic does not reach its next loads early enough by itself.
STRIP_AHEAD, SQUARE_AHEAD = 24, 96  # in lines


def _line(place: Pointer, at: Int | int) -> Real:
    line: Real = place.load(at, line_length(place.element))
    return line


def _lines(place: Pointer, count: int, ahead: int) -> Iterator[Real]:
    lanes = line_length(place.element)
    for at in range(count if ahead else 0):
        (place + (at + ahead) * lanes).prefetch()
    return (_line(place, at * lanes) for at in range(count))


lanes_of = lift(lambda place: Int(place.builder, I64(line_length(place.element))))
load_line = lift(_line)
load_square = lift(lambda place: tuple(_lines(place, line_length(place.element), SQUARE_AHEAD)))


@lift
def add_columns(total: Real, columns: tuple[Real, ...], factors: Pointer) -> Real:
    for at, column in enumerate(columns):
        total = column.fma(factors[at], total)
    return total


def _multiply(
    widths: Sequence[int],
    panel: Pointer,
    columns: Int,
    values: Pointer,
    starts: Pointer,
    height: Int,
    width: Int,
) -> Pointer:
    """A tile's sums as ``[vector, row]``, from a panel that is stored as ``[strip, column, row]``.

    Main memory serves several strips at once twice as fast as it serves one run.
    Each shape has a loop of its own. As jitted functions they would take seconds to compile.
    """
    builder, lanes = panel.builder, line_length(panel.element)
    tallest = tallest_tiles()
    shapes = [(high, wide) for wide in widths for high in range(1, tallest[wide] + 1)]
    size = lanes * max(high * wide for high, wide in shapes)
    room = cgutils.alloca_once(builder, ir.ArrayType(NUMBERS[panel.element], size))
    room.align = CACHE_LINE
    sums = Pointer(builder, builder.bitcast(room, POINTER), panel.element, panel.dtype)
    done = builder.append_basic_block()
    switch = builder.switch((height * len(tallest) + width).raw, done)
    for high, wide in shapes:
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(I64(high * len(tallest) + wide), builder.block)
        vectors = [values + starts[vector] for vector in range(wide)]
        for at, total in enumerate(_tile_sums(panel, high, vectors, columns)):
            sums.store(at * lanes, total)
        builder.branch(done)
    builder.position_at_end(done)
    return sums


def _tile_sums(panel: Pointer, height: int, vectors: list[Pointer], columns: Int) -> list[Real]:
    builder, lanes = panel.builder, line_length(panel.element)
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    initial = [I64(0), *[constant(NUMBERS[panel.element], lanes, 0.0)] * (height * len(vectors))]
    carried = [builder.phi(value.type) for value in initial]
    column, sums = Int(builder, carried[0]), [Real(builder, raw) for raw in carried[1:]]
    factors = [vector[column].splat(lanes) for vector in vectors]
    for strip in range(height):
        place = panel + columns * (strip * lanes) + column * lanes
        # With one vector, loads are what limits the speed.
        [weight] = _lines(place, 1, STRIP_AHEAD if len(vectors) > 1 else 0)
        sums[strip::height] = map(weight.fma, factors, sums[strip::height], strict=True)
    following = column + 1
    updated: list[Value] = [following, *sums]
    for phi, first, value in zip(carried, initial, updated, strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(value.raw, loop)
    builder.cbranch(following.equals(columns).raw, after, loop)
    builder.position_at_end(after)
    return sums


multiply_one = lift(partial(_multiply, [1]))
multiply_several = lift(partial(_multiply, list(tallest_tiles())[1:]))
