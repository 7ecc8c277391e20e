"""Judge a trial, put back the points that must try again, and pick the next trial.

A point keeps a trial only if every one of its states is within its limit, and otherwise halves it.
What a point does depends on its own past alone, so neither its neighbours in a sweep nor the chunks
of a run can change a bit.
"""

from math import inf
from typing import Any

from numpy import int64

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    fabs,
    gather,
    load,
    maximum,
    where,
)
from nested.engine.kernels.control.errors import (
    SPARE,
    note,
    survey,
    takes_part,
    value_at,
    weigh_errors,
)
from nested.engine.kernels.control.ledger import (
    BEND,
    BUDGET,
    CALM,
    CAUSE,
    CHORD,
    DEPTH,
    DIVERGED,
    DIVIDED,
    DIVIDING,
    LARGEST,
    MAGNITUDE,
    MOST_TRIALS,
    NEXT_DEPTH,
    NEXT_POSITION,
    OUTCOME,
    PARTS,
    POINT_COLUMNS,
    POSITION,
    RESTORED,
    RISE,
    RISE_AT,
    RUNNING,
    STATE_COLUMNS,
    SURVEY_PERIOD,
    SUSPECT,
    TOO_STIFF,
    TRIALS,
    UNDER_WAY,
    UNJUDGED,
    WORST,
)
from nested.engine.kernels.records import (
    ALLOWED,
    CARRY,
    DEEPEST,
    KEPT_CARRY,
    MOVE_LANES,
    STATE,
    TOTAL,
    WHOLE,
    ControlRecord,
    Memory,
    Sums,
)

REVIEW = 8  # parts between looks at whether they could be doubled
PATIENCE = 3  # such looks, if there is noise, since one may be luck
KEPT, RETRIED = -1.0, -2.0  # in place of the worst error, once the trial is settled


@njit
def judge(control: ControlRecord, memory: Memory, step: int) -> int:
    """Returns whether the run must pause once this step is complete."""
    states, schedule = memory + control.states, control.schedule
    position, depth = schedule[NEXT_POSITION], schedule[NEXT_DEPTH]
    reached, restored = position + (WHOLE >> depth), False
    if step % SURVEY_PERIOD == 0 and not schedule[UNDER_WAY]:
        survey(control, states)
    review = depth > 0 and (step * WHOLE + reached) >> DEEPEST - depth & REVIEW - 1 == 0
    refused = weigh_errors(control, states, step + position / WHOLE, position, depth, review)
    if not (refused or schedule[DIVIDING] or schedule[UNDER_WAY]):
        schedule[RESTORED] = 0
        return 0
    for at in range(control.points):
        point = control.by_point + at * POINT_COLUMNS
        restored |= _settle(control, point, position, depth, review)
    if control.delayed and depth and (not position or 2 * reached % WHOLE == 0):
        _measure_bends(control, states, step, position, reached)
    if restored:
        _restore(control, states)
    schedule[RESTORED] = 1 if restored else 0
    schedule[BUDGET] -= 1
    _schedule(control)
    return schedule[BUDGET] < 0  # type: ignore[no-any-return]


@njit
def _settle(control: ControlRecord, point: Sums, position: int, depth: int, review: bool) -> Any:
    """Returns whether the point's states must be put back."""
    worst, point[WORST] = point[WORST], RETRIED
    if not takes_part(point, position, depth):
        return point[OUTCOME] == RUNNING
    point[TRIALS] += 1
    if depth or worst > 1:
        point[MAGNITUDE] = point[LARGEST]
    if worst > 1:
        point[CAUSE], point[CALM] = point[SUSPECT], 0.0
        if depth < DEEPEST:
            point[DEPTH] += 1
            return True
    position += WHOLE >> depth
    point[WORST], point[POSITION] = KEPT, 1.0 * position
    if depth:
        point[PARTS] += 1
        point[DIVIDED] += position // WHOLE
    if review:
        point[CALM] = point[CALM] + 1 if worst <= SPARE else 0.0
        if point[CALM] >= (PATIENCE if control.noisy else 1):
            point[DEPTH], point[CALM] = depth - 1.0, 0.0
    if worst == inf or point[TRIALS] > MOST_TRIALS:
        point[OUTCOME] = 1.0 * (DIVERGED if worst == inf else TOO_STIFF)
        control.schedule[BUDGET] = 0
    return False


@njit
def _measure_bends(
    control: ControlRecord, states: Memory, step: int, position: int, reached: int
) -> None:
    """Delayed links remember one sample a step, so they miss what a state does in between."""
    for slot in range(control.plane):
        own = control.by_state + slot * STATE_COLUMNS
        point, end = control.by_point + control.owners[slot], value_at(control, states, STATE, slot)
        if point[WORST] != KEPT or value_at(control, states, ALLOWED, slot) == UNJUDGED:
            continue
        if not position:
            own[CHORD] = value_at(control, states, TOTAL, slot) / 2
        if 2 * reached == WHOLE:
            own[CHORD] -= end
        elif reached == WHOLE and not (own[RISE_AT] >= step and own[RISE] < inf):
            own[BEND] = maximum(own[BEND], fabs(own[CHORD] + end / 2))
            note(own, point, end)


@njit
def _restore(control: ControlRecord, states: Memory) -> None:
    plane, lanes = control.plane, MOVE_LANES
    for first in range(0, plane, lanes):
        at = states + first
        kept = gather(control.by_point + WORST, control.owners + first, lanes) == KEPT
        at[0] = where(kept, load(at, 0, lanes), load(at, TOTAL * plane, lanes))
        if control.compensated:
            carry, before = load(at, CARRY * plane, lanes), load(at, KEPT_CARRY * plane, lanes)
            at[CARRY * plane] = where(kept, carry, before)


@njit
def _schedule(control: ControlRecord) -> None:
    """The points that are furthest behind go next, and of those the ones with the longest part."""
    position: Any = WHOLE
    depth: Any = DEEPEST
    dividing: Any = 0
    for at in range(control.points):
        point = control.by_point + at * POINT_COLUMNS
        if point[OUTCOME] == RUNNING:
            own_position, own_depth = int64(point[POSITION]), int64(point[DEPTH])
            if own_position < position or (own_position == position and own_depth < depth):
                position, depth = own_position, own_depth
            dividing |= own_depth
    if position == WHOLE:
        for at in range(control.points):
            point = control.by_point + at * POINT_COLUMNS
            point[POSITION] = point[TRIALS] = 0.0
    schedule = control.schedule
    schedule[NEXT_POSITION], schedule[NEXT_DEPTH] = position % WHOLE, depth if dividing else 0
    schedule[DIVIDING], schedule[UNDER_WAY] = dividing, 1 - position // WHOLE
