"""How large each state's error is, as a multiple of its limit.

The error is the gap between Euler's step and Heun's, and the limit is a share of the state's range,
so no unit matters. The step functions compare errors with ``ALLOWED``, and only a state that is
beyond it gets the closer look that is here.
"""

from math import inf
from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    beyond,
    fabs,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
)
from nested.engine.kernels.control.ledger import FAINT, RUNNING, PointLedger, StateLedger
from nested.engine.kernels.control.ranges import (
    allow,
    is_judged,
    noise_limit,
    note,
    range_with_trial,
    scale_of,
    value_at,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import ALLOWED, MOVE_LANES, STAGED, STATE, TOTAL, ControlRecord

STRICTER = 1 / 4  # a step that must be divided anyway may as well be divided with room to spare
SPARE = 1 / 5  # of a limit, for the parts to be doubled, which makes four times the error

GROWTH, DECAY = 2.0, 1 / 12  # growth amplifies the error of a changing slope, and decay damps it
OF_MOVE, LARGEST_MOVE = 0.12, 20  # the second is in noise limits: beyond it, no noise made the move

HIGHEST_POWER = 16  # of time, at an onset
ONSET_DEPTH = 8  # at which a state's first move is let through
GENTLE = 1 / 8  # the change of slope within a part of an onset, below which the next may be longer

CHATTER = 32  # recent jumps, from which a state counts as sliding
SLIDING = 5  # times the usual limit
PINNED, AS_IF = 1 / 128, 8  # in moves of a whole step by the jump: no range at all, and a stand-in

BURST, BURST_STEPS, BURST_SHARE = 2.5, 24, 1 / 32


@njit
def weigh_errors(
    control: ControlRecord, states: Memory, now: float, position: int, depth: int, review: bool
) -> bool:
    """Find each point's worst error, unless all are plainly small. Returns whether any is over."""
    plane, refused = control.plane, False
    strictness = sqrt(1 / (1 << depth)) if control.noisy else _strictness(control, depth)
    strictness *= SPARE if review else 1.0
    for first in range(0, plane, MOVE_LANES):
        at = states + first
        errors = load(at, 0, MOVE_LANES) - load(at, STAGED * plane, MOVE_LANES)
        lanes = beyond(errors, load(at, ALLOWED * plane, MOVE_LANES) * strictness)
        while lanes:
            slot, lanes = first + lowest_bit(lanes), lanes & lanes - 1
            point = control.by_point[control.owners[slot]]
            if takes_part(point, position, depth):
                ratio = _look_closely(control, states, slot, point, now, depth)
                refused |= ratio > 1
                if ratio > maximum(point.worst, SPARE if review else 1.0):
                    point.worst, point.suspect = ratio, slot
    return refused


@njit
def takes_part(point: PointLedger, position: int, depth: int) -> bool:
    return point.position == position and point.depth == depth and point.outcome == RUNNING


@njit
def _strictness(control: ControlRecord, depth: int) -> float:
    return STRICTER if depth and not control.noisy else 1.0


@njit
def _look_closely(
    control: ControlRecord, states: Memory, slot: int, point: PointLedger, now: float, depth: int
) -> Any:
    """Bring a state's ledger up to date, and return its error over its limit."""
    own, guess = control.by_state[slot], value_at(control, states, STAGED, slot)
    start = value_at(control, states, TOTAL, slot)
    move, error = guess - start, value_at(control, states, STATE, slot) - guess
    if not (fabs(error) < inf and is_judged(control, states, slot)):
        return inf
    note(own, point, start)
    rounding = allow(control, states, slot, point, own.scale if control.switches else own.recent)
    scale = scale_of(control, states, slot)
    since, own.looked_at = now - own.looked_at, now
    own.spent = maximum(own.spent - since * BURST_SHARE, 0.0)

    tolerance = control.tolerance * _strictness(control, depth)
    excused = minimum(
        _by_slope(move, error, tolerance), _by_noise(control, states, slot, error, depth)
    )
    excused = minimum(excused, _by_onset(own, point, move, error, scale, since, depth))
    if control.switches:
        excused = minimum(excused, _by_sliding(own, error, control.tolerance, since, depth))
    ratio = of_late = minimum(excused, fabs(error) / (rounding + tolerance * scale))
    # After a large transient, what is left is held to its own size. Chatter has no size of its own.
    if not control.switches and range_with_trial(control, states, slot) <= own.recent:
        of_late = minimum(excused, fabs(error) / (rounding + tolerance * own.recent))
    return 1.0 if of_late > 1 and _is_burst(own, ratio, depth) else of_late


@njit
def _is_burst(own: StateLedger, ratio: float, depth: int) -> bool:
    """Errors add up over time, so a few steps, such as those of a spike, may be over the limit.

    A state that goes far over it has spikes that are steep enough to show any error in timing.
    """
    if ratio > (1 if depth > 1 else BURST):
        own.spent = 2.0 * BURST_STEPS
    if depth or own.spent >= BURST_STEPS:
        return False
    own.spent += 1
    return True


@njit
def _by_slope(move: float, error: float, tolerance: float) -> float:
    """A slope that hardly changes will carry the state far, whatever its range so far."""
    weight = DECAY if error * move < 0 else GROWTH
    return weight * (error / move) * (error / move) / tolerance if move != 0 else inf


@njit
def _by_noise(control: ControlRecord, states: Memory, slot: int, error: float, depth: int) -> Any:
    """Noise makes Euler's step rough, and not Heun's. These limits keep variances right."""
    partner = control.partners[slot]
    if partner < 0 or not noise_limit(control, states, partner) > 0:
        return inf
    usual = noise_limit(control, states, partner) * sqrt(1 / (1 << depth))
    move = value_at(control, states, STAGED, partner) - value_at(control, states, TOTAL, partner)
    limit = maximum(usual, OF_MOVE * minimum(control.roughness * fabs(move), LARGEST_MOVE * usual))
    ratio = error / limit * scale_of(control, states, partner) / scale_of(control, states, slot)
    return ratio * ratio if fabs(ratio) < inf else inf  # squared, to go as the step's square too


@njit
def _by_onset(
    own: StateLedger,
    point: PointLedger,
    move: float,
    error: float,
    scale: float,
    since: float,
    depth: int,
) -> float:
    """A state that leaves rest grows as a power of time.

    Its first errors are as large as its range so far, whatever the step, and are soon dwarfed.
    Those of exponential growth last. Slope over curvature rises in the first alone.
    """
    share, speeds_up = 1 / (1 << depth), error * move >= 0 and scale > own.scale
    rise = share * move / (2 * error) if speeds_up else inf
    if since:
        own.slowing = 1 if rise - own.rise >= since / HIGHEST_POWER else 0
    own.rise = rise
    if speeds_up and fabs(error) < FAINT * point.magnitude:
        return 0.0
    if speeds_up and (own.slowing or (depth >= ONSET_DEPTH and own.scale <= fabs(move + error))):
        return 0.0 if share < GENTLE * rise else 1.0
    return inf


@njit
def _by_sliding(own: StateLedger, error: float, tolerance: float, since: float, depth: int) -> Any:
    """A state that slides along a threshold crosses it all the time, and those errors cancel."""
    kink = 2 * fabs(error) * (1 << depth)
    if not since and fabs(kink - own.kink) < kink / 10:
        own.jump = kink
    own.kink, own.chatter = kink, maximum(own.chatter - since, 0.0)
    if not own.jump / 4 < kink < 4 * own.jump:
        return inf
    own.chatter += 1
    if own.chatter < CHATTER:
        return inf
    own.chatter = 2.0 * CHATTER
    if own.widest < PINNED * own.jump:  # it has never left the threshold
        own.widest = AS_IF * own.jump
    return fabs(error) / (SLIDING * tolerance * own.widest)
