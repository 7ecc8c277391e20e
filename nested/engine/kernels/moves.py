"""Move scattered values, by whole vectors wherever both sides run in order."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import load
from nested.engine.kernels.records import MOVE_LANES, Memory, MovesRecord, TeamRecord
from nested.engine.kernels.team import share, wait

COPY, ADD, MEAN = range(3)


@njit
def move(
    moves: MovesRecord, out: Memory, how: int, first: Any, second: Any, team: TeamRecord
) -> None:
    """Copy ``first`` to ``out``, add it to that, or put its mean with ``second`` there."""
    for at in share(team, moves.vector_count):
        to, source = moves.vectors[2 * at], moves.vectors[2 * at + 1]
        old, other = load(out, to, MOVE_LANES), load(second, source, MOVE_LANES)
        out[to] = _combined(how, old, load(first, source, MOVE_LANES), other)
    for at in share(team, moves.single_count):
        to, source = moves.singles[2 * at], moves.singles[2 * at + 1]
        out[to] = _combined(how, load(out, to, 1), load(first, source, 1), load(second, source, 1))
    wait(team)


@njit
def _combined(how: int, old: Any, first: Any, second: Any) -> Any:
    return first if how == COPY else old + first if how == ADD else (first + second) * 0.5
