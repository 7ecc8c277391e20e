"""Judge a trial, put back the points that must try again, and pick the next trial.

A point keeps a trial only if every one of its states is within its limit, and otherwise halves it.
What a point does depends on its own past alone, so neither its neighbours in a sweep nor the chunks
of a run can change a bit.
"""

from math import inf

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import fabs, gather, load, maximum, where
from nested.engine.kernels.control.errors import SPARE, takes_part, weigh_errors
from nested.engine.kernels.control.ledger import (
    DIVERGED,
    MOST_TRIALS,
    RUNNING,
    SURVEY_PERIOD,
    TOO_STIFF,
    PointLedger,
)
from nested.engine.kernels.control.ranges import is_judged, note, survey, value_at
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import (
    CARRY,
    DEEPEST,
    KEPT_CARRY,
    MOVE_LANES,
    STATE,
    TOTAL,
    WHOLE,
    ControlRecord,
)

REVIEW = 8  # parts between looks at whether they could be doubled
PATIENCE = 3  # such looks, if there is noise, since one may be luck


@njit
def judge(control: ControlRecord, memory: Memory, step: int) -> int:
    states, schedule = memory + control.states, control.schedule[0]
    position, depth = schedule.position, schedule.depth
    reached, schedule.restored = position + (WHOLE >> depth), 0
    if step % SURVEY_PERIOD == 0 and not schedule.under_way:
        survey(control, states)
    review = depth > 0 and (step * WHOLE + reached) >> DEEPEST - depth & REVIEW - 1 == 0
    refused = weigh_errors(control, states, step + position / WHOLE, position, depth, review)
    if not (refused or schedule.dividing or schedule.under_way):
        return 0
    for at in range(control.points):
        point = control.by_point[at]
        kept = takes_part(point, position, depth) and _settle(control, point, review)
        control.kept[at] = 1.0 if kept else 0.0
        if not kept and point.outcome == RUNNING:
            schedule.restored = 1
    if control.delayed and depth and (not position or 2 * reached % WHOLE == 0):
        _measure_bends(control, states, step, position, reached)
    if schedule.restored:
        _restore(control, states)
    schedule.budget -= 1
    schedule.extra += schedule.under_way
    _schedule(control)
    return 0


@njit
def _settle(control: ControlRecord, point: PointLedger, review: bool) -> bool:
    """Returns whether the point keeps its trial."""
    worst, point.worst, depth = point.worst, 0.0, point.depth
    point.trials += 1
    if depth or worst > 1:
        point.magnitude = point.largest
    if worst > 1:
        point.cause, point.calm, point.restless = point.suspect, 0, 1
        if depth < DEEPEST:
            point.depth += 1
            return False
    point.position += WHOLE >> depth
    if depth:
        point.parts += 1
        point.divided += point.position // WHOLE
    if review:
        point.calm = point.calm + 1 if worst <= SPARE else 0
        if point.calm >= (PATIENCE if control.noisy else 1):
            point.depth, point.calm = depth - 1, 0
    if worst == inf or point.trials > MOST_TRIALS:
        point.outcome = DIVERGED if worst == inf else TOO_STIFF
        control.schedule[0].failed = 1
    return True


@njit
def _measure_bends(
    control: ControlRecord, states: Memory, step: int, position: int, reached: int
) -> None:
    """Delayed links remember one sample a step, so they miss what a state does in between."""
    for slot in range(control.plane):
        own, end = control.by_state[slot], value_at(control, states, STATE, slot)
        if not (control.kept[control.owners[slot]] and is_judged(control, states, slot)):
            continue
        if not position:
            own.chord = value_at(control, states, TOTAL, slot) / 2
        if 2 * reached == WHOLE:
            own.chord -= end
        elif reached == WHOLE and not (own.looked_at >= step and own.rise < inf):  # not an onset
            bend = fabs(own.chord + end / 2)
            own.worst_bend, own.bends = maximum(own.worst_bend, bend), own.bends + bend
            note(own, control.by_point[control.owners[slot]], end)


@njit
def _restore(control: ControlRecord, states: Memory) -> None:
    plane, lanes = control.plane, MOVE_LANES
    for first in range(0, plane, lanes):
        at, kept = states + first, gather(control.kept, control.owners + first, lanes)
        at[0] = where(kept, load(at, 0, lanes), load(at, TOTAL * plane, lanes))
        if control.compensated:
            carry, before = load(at, CARRY * plane, lanes), load(at, KEPT_CARRY * plane, lanes)
            at[CARRY * plane] = where(kept, carry, before)


@njit
def _schedule(control: ControlRecord) -> None:
    """The points that are furthest behind go next, and of those the ones with the longest part."""
    position, depth, dividing = WHOLE, DEEPEST, 0
    for at in range(control.points):
        point = control.by_point[at]
        if point.outcome == RUNNING:
            if point.position < position or (point.position == position and point.depth < depth):
                position, depth = point.position, point.depth
            dividing |= point.depth
    if position == WHOLE:
        for at in range(control.points):
            control.by_point[at].position = control.by_point[at].trials = 0
    schedule = control.schedule[0]
    schedule.position, schedule.depth = position % WHOLE, depth if dividing else 0
    schedule.dividing, schedule.under_way = dividing, 1 - position // WHOLE
