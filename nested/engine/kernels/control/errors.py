"""How large each state's error is, beside its limit.

The error is the gap between Euler's step and Heun's. The limit is a share of the state's range so
far, so no unit matters. The step functions compare errors with ``ALLOWED``, and only a state that
is beyond it gets the closer look that is here.
"""

from math import inf
from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    beyond,
    fabs,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
)
from nested.engine.kernels.control.ledger import (
    CEILING,
    DEPTH,
    FAINT,
    HIGH,
    LARGEST,
    LOW,
    MAGNITUDE,
    OUTCOME,
    POSITION,
    RISE,
    RISE_AT,
    RUNNING,
    SCALE,
    SLOWING,
    SPENT,
    STATE_COLUMNS,
    SUSPECT,
    UNJUDGED,
    WIDEST,
    WORST,
)
from nested.engine.kernels.records import (
    ALLOWED,
    AMPLITUDE,
    MOVE_LANES,
    STAGED,
    STATE,
    TOTAL,
    ControlRecord,
    Memory,
    Sums,
)

STRICTER = 1 / 4  # a step that must be divided anyway may as well be divided with room to spare
SPARE = 1 / 5  # of a limit, for the parts to be doubled, which makes four times the error
# Errors add up over time, so a state may be this far over its limit for a few steps, such as those
# of a spike, in a small share of all steps.
BURST, BURST_STEPS, BURST_SHARE = 2.5, 24, 1 / 32
# Noise makes Euler's step rough, and not Heun's. So an error is also small enough if it is within
# a share of a usual move by noise, or of this move. That keeps variances right to a few percent.
OF_NOISE, OF_MOVE = 0.3, 0.12
GROWTH, DECAY = (
    2.0,
    1 / 12,
)  # weights of a change in slope: growth amplifies errors, decay damps them
FADING = 15 / 16  # of a scale at each survey, so that an early transient does not hide what follows
NARROWEST = 1e-3  # of the widest range, below which a scale does not fade
ROUNDING, COARSE_ROUNDING = 2.0**-48, 2.0**-23  # in float64 and float32
LEAST, COARSE_LEAST = 1e-290, 1e-36  # below these, numbers lose digits

# A state that leaves rest grows as a power of time. Its first errors are as large as its range so
# far, whatever the step, and are soon dwarfed. Those of exponential growth last.
HIGHEST_POWER = 16
ONSET_DEPTH = 8
GENTLE = 1 / 8  # the change of slope within a part, below which the next may be longer


@njit
def value_at(control: ControlRecord, states: Memory, plane: int, slot: int) -> Any:
    return as_float64(states[plane * control.plane + slot])


@njit
def survey(control: ControlRecord, states: Memory) -> None:
    """Start each range afresh, or that of a phase would grow for ever."""
    for slot in range(control.plane):
        if value_at(control, states, ALLOWED, slot) == UNJUDGED:
            continue
        own = control.by_state + slot * STATE_COLUMNS
        point, value = (
            control.by_point + control.owners[slot],
            value_at(control, states, TOTAL, slot),
        )
        own[SCALE] = maximum(FADING * own[SCALE], NARROWEST * own[WIDEST])
        note(own, point, value)
        own[LOW] = own[HIGH] = value
        point[MAGNITUDE] = point[LARGEST]
    for slot in range(control.plane):
        if value_at(control, states, ALLOWED, slot) != UNJUDGED:
            _allow(control, states, slot, control.by_point + control.owners[slot])


@njit
def note(own: Sums, point: Sums, value: float) -> None:
    own[LOW], own[HIGH] = minimum(own[LOW], value), maximum(own[HIGH], value)
    own[SCALE] = maximum(own[SCALE], minimum(own[HIGH] - own[LOW], own[CEILING]))
    own[WIDEST] = maximum(own[WIDEST], own[SCALE])
    point[LARGEST] = maximum(point[LARGEST], fabs(value))


@njit
def weigh_errors(
    control: ControlRecord, states: Memory, now: float, position: int, depth: int, review: bool
) -> bool:
    """Find each point's worst error, unless all are plainly small. Returns whether any is over."""
    plane, share, refused = control.plane, 1 / (1 << depth), False
    strictness = sqrt(share) if control.noisy else STRICTER if depth else 1.0
    strictness *= SPARE if review else 1.0
    for first in range(0, plane, MOVE_LANES):
        at = states + first
        errors = load(at, 0, MOVE_LANES) - load(at, STAGED * plane, MOVE_LANES)
        allowed = load(at, ALLOWED * plane, MOVE_LANES) * strictness
        lanes = beyond(errors, allowed)
        while lanes:
            slot, lanes = first + lowest_bit(lanes), lanes & lanes - 1
            point = control.by_point + control.owners[slot]
            if takes_part(point, position, depth):
                ratio = _over_limit(control, states, slot, point, now, depth)
                refused |= ratio > 1
                if ratio > maximum(point[WORST], SPARE if review else 1.0):
                    point[WORST], point[SUSPECT] = ratio, 1.0 * slot
    return refused


@njit
def takes_part(point: Sums, position: int, depth: int) -> Any:
    return point[POSITION] == position and point[DEPTH] == depth and point[OUTCOME] == RUNNING


@njit
def _over_limit(
    control: ControlRecord, states: Memory, slot: int, point: Sums, now: float, depth: int
) -> Any:
    """A state's error as a multiple of its limit."""
    own, share = control.by_state + slot * STATE_COLUMNS, 1 / (1 << depth)
    start, end = value_at(control, states, TOTAL, slot), value_at(control, states, STATE, slot)
    move = value_at(control, states, STAGED, slot) - start
    error = end - value_at(control, states, STAGED, slot)
    if not fabs(error) < inf or value_at(control, states, ALLOWED, slot) == UNJUDGED:
        return inf
    note(own, point, start)
    rounding, reach = _allow(control, states, slot, point), _range(control, states, slot)
    tolerance = control.tolerance * (STRICTER if depth and not control.noisy else 1.0)
    ratio = fabs(error) / (rounding + tolerance * reach)
    if move != 0:  # a slope that hardly changes will carry the state far, whatever its range so far
        weight = DECAY if error * move < 0 else GROWTH
        ratio = minimum(ratio, weight * (error / move) * (error / move) / tolerance)
    partner = control.partners[slot]
    if partner >= 0 and _noise(control, states, partner) > 0:
        moved = value_at(control, states, STAGED, partner) - value_at(
            control, states, TOTAL, partner
        )
        usual = OF_NOISE * _noise(control, states, partner) * sqrt(share)
        rough = control.roughness * maximum(usual, OF_MOVE * minimum(fabs(moved), 20 * usual))
        rough *= reach / _range(control, states, partner)
        ratio = minimum(ratio, (error / rough) * (error / rough))

    speeds_up = error * move >= 0 and reach > own[SCALE]
    rise = share * move / (2 * error) if speeds_up else inf
    if own[RISE_AT] != now:
        own[SPENT] = maximum(own[SPENT] - (now - own[RISE_AT]) * BURST_SHARE, 0.0)
        own[SLOWING] = 1.0 if rise - own[RISE] >= (now - own[RISE_AT]) / HIGHEST_POWER else 0.0
    own[RISE], own[RISE_AT] = rise, now
    if speeds_up and fabs(error) < FAINT * point[MAGNITUDE]:
        return 0.0
    if speeds_up and (own[SLOWING] or (depth >= ONSET_DEPTH and own[SCALE] <= fabs(end - start))):
        return minimum(ratio, 0.0 if share < GENTLE * rise else 1.0)
    if not depth and 1 < ratio <= BURST and own[SPENT] < BURST_STEPS:
        own[SPENT] += 1
        return 1.0
    return ratio


@njit
def _allow(control: ControlRecord, states: Memory, slot: int, point: Sums) -> Any:
    """Set the error that needs no closer look, and return the part of it that rounding makes."""
    size, partner = fabs(value_at(control, states, TOTAL, slot)), control.partners[slot]
    rounding = ROUNDING * point[MAGNITUDE]
    rounding += (
        COARSE_ROUNDING * size + COARSE_LEAST if control.compensated else ROUNDING * size + LEAST
    )
    share = control.tolerance
    if partner >= 0 and _range(control, states, partner) > 0:
        usual = OF_NOISE * _noise(control, states, partner) / _range(control, states, partner)
        share = maximum(share, control.roughness * usual)
    scale = control.by_state[slot * STATE_COLUMNS + SCALE]
    states[ALLOWED * control.plane + slot] = rounding + share * scale
    return rounding


@njit
def _noise(control: ControlRecord, states: Memory, slot: int) -> Any:
    """How far it usually moves a state in a whole step."""
    return fabs(value_at(control, states, AMPLITUDE, slot)) * sqrt(control.dt)


@njit
def _range(control: ControlRecord, states: Memory, slot: int) -> Any:
    """A state's scale, with both ends of the trial in it."""
    own = control.by_state + slot * STATE_COLUMNS
    start, end = value_at(control, states, TOTAL, slot), value_at(control, states, STATE, slot)
    high, low = maximum(own[HIGH], maximum(start, end)), minimum(own[LOW], minimum(start, end))
    return maximum(own[SCALE], minimum(high - low, own[CEILING]))
