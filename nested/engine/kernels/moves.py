"""Move scattered values, by whole vectors wherever both sides run in order."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import load
from nested.engine.kernels.memory import Int32s, Memory
from nested.engine.kernels.records import MOVE_LANES, MovesRecord, TeamRecord
from nested.engine.kernels.team import share_ends, wait

COPY, ADD, MEAN = range(3)


@njit
def move(
    moves: MovesRecord, out: Memory, how: int, first: Any, second: Any, team: TeamRecord
) -> None:
    """Copy ``first`` to ``out``, add it to that, or put its mean with ``second`` there."""
    _move_each(
        moves.vectors, share_ends(team, moves.vector_count), out, how, first, second, MOVE_LANES
    )
    _move_each(moves.singles, share_ends(team, moves.single_count), out, how, first, second, 1)
    wait(team)


@njit
def _move_each(
    pairs: Int32s, ends: Any, out: Memory, how: int, first: Any, second: Any, lanes: int
) -> None:
    at, stop = ends
    while at < stop:  # a range would keep a second counter
        to, source = pairs[2 * at], pairs[2 * at + 1]
        value = load(first, source, lanes)
        if how == ADD:
            value = load(out, to, lanes) + value
        elif how == MEAN:
            value = (value + load(second, source, lanes)) * 0.5
        out[to] = value
        at += 1
