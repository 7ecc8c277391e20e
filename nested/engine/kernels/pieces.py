"""The step of a group that is too large for one function. ``plan.bodies`` cuts it into pieces."""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import any_not_finite, call, fma, rows
from nested.engine.kernels.records import GroupRecord, Memory

START, SLOPES, STATE_SIGNALS, FEEDTHROUGH = range(4)


@njit
def advance_in_pieces(
    group: GroupRecord, memory: Memory, drawn: int, step: float, first: int, last: int, lanes: int
) -> int:
    failed = False
    for stage in range(first, last):
        if stage == 0:
            _take_pass(group, START, memory, drawn, step, 0)
        _take_pass(group, SLOPES, memory, drawn, step, stage)
        failed = _integrate(group, memory, stage, lanes)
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
def _integrate(group: GroupRecord, memory: Memory, stage: int, lanes: int) -> bool:
    """One stage of the scheme, from the slopes in scratch."""
    scheme, count, failed = group.scheme[stage], group.states, False
    is_last = stage == group.stages - 1
    for copy in range(group.first, group.stop, lanes):
        start = rows(memory + group.state + copy, group.stride, lanes)
        scratch = rows(memory + group.scratch + copy, group.stride, lanes)
        for row in range(count):
            slope = scratch[2 * count + row]
            total = scratch[count + row] if stage else start[row]
            state = scratch[row] = fma(slope, scheme.reach, total if is_last else start[row])
            scratch[count + row] = fma(slope, scheme.weight, total)
            if is_last:
                start[row] = state
                failed |= any_not_finite((state,), group.watched + copy)
    return failed
