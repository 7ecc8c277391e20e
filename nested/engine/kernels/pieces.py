"""The step of a group that is too large for one function. ``plan.bodies`` cuts it into pieces."""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import any_beyond, any_not_finite, call, fma, rows
from nested.engine.kernels.memory import Memory, Records
from nested.engine.kernels.records import (
    ALLOWED,
    AMPLITUDE,
    CARRY,
    KEPT_CARRY,
    LATER_AMPLITUDE,
    STAGED,
    STATE,
    TOTAL,
    GroupRecord,
    StageRecord,
)

START, SLOPES, STATE_SIGNALS, FEEDTHROUGH = range(4)


@njit
def advance_in_pieces(
    group: GroupRecord,
    memory: Memory,
    drawn: int,
    step: float,
    scheme: Records[StageRecord],
    first: int,
    last: int,
    lanes: int,
    adaptive: bool,
    compensated: bool,
) -> int:
    failed = False
    for stage in range(first, last):
        if stage == 0:
            _take_pass(group, START, memory, drawn, step, 0)
        now = step + (scheme[stage].node - group.scheme[stage].node)  # pieces add a whole step's
        _take_pass(group, SLOPES, memory, drawn, now, stage)
        failed = _integrate(group, memory, scheme[stage], stage, lanes, adaptive, compensated)
    _take_pass(group, STATE_SIGNALS, memory, drawn, step, last if last < group.stages else 0)
    return failed


@njit
def refresh_in_pieces(group: GroupRecord, memory: Memory) -> int:
    return _take_pass(group, STATE_SIGNALS, memory, 0, 0.0, 0)


@njit
def feed_through_in_pieces(
    group: GroupRecord, memory: Memory, drawn: int, step: float, stage: int, turn: int
) -> int:
    return _take_pass(group, FEEDTHROUGH, memory, drawn, step, stage)


@njit
def _take_pass(
    group: GroupRecord, which: int, memory: Memory, drawn: int, step: float, stage: int
) -> int:
    pieces, failed = group.pieces[which], 0
    for at in range(pieces.count):
        failed |= call(pieces.addresses[at], group, memory, drawn, step, stage)
    return failed


@njit
def _integrate(
    group: GroupRecord,
    memory: Memory,
    scheme: StageRecord,
    stage: int,
    lanes: int,
    adaptive: bool,
    compensated: bool,
) -> bool:
    """One stage of the scheme, from the slopes in scratch. The printer's steps are the same."""
    failed = False
    for copy in range(group.first, group.stop, lanes):
        slopes = rows(memory + group.scratch + copy, group.stride, lanes)
        for row in range(group.states):
            own = rows(memory + group.state + copy + row * group.stride, group.plane, lanes)
            start, slope = own[STATE], slopes[row]
            total = own[TOTAL] if stage else own[CARRY] if compensated else start
            if stage < group.stages - 1:
                own[STAGED] = fma(slope, scheme.reach, start)
                own[TOTAL] = fma(slope, scheme.weight, total)
                continue
            state = fma(slope, scheme.reach, total)
            if compensated:
                own[KEPT_CARRY], moved = own[CARRY], state
                state = start + moved
                own[CARRY] = moved - (state - start)
            own[STATE] = state
            if adaptive:
                guess = fma(own[AMPLITUDE] - own[LATER_AMPLITUDE], scheme.root, own[STAGED])
                own[STAGED], own[TOTAL] = guess, start
                failed |= any_beyond((state,), (guess,), own + ALLOWED, group.watched + copy)
            else:
                failed |= any_not_finite((state,), group.watched + copy)
    return failed
