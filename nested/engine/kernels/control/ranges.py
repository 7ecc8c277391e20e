"""The ranges that errors are measured against, and the errors that need no closer look."""

from math import inf, tau
from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import as_float64, fabs, maximum, minimum, sqrt
from nested.engine.kernels.control.ledger import UNJUDGED, PointLedger, StateLedger
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import ALLOWED, AMPLITUDE, STAGED, STATE, TOTAL, ControlRecord

FADING = 63 / 64  # of a scale at each survey
NARROWEST = 1e-3  # of the widest range, below which a scale does not fade
ROUNDING = 2.0**-48  # of the largest state, which any slope may have in its sums
OF_NOISE = 0.3  # of what noise usually moves in a step, which an error may take too


@njit
def value_at(control: ControlRecord, states: Memory, plane: int, slot: int) -> Any:
    return as_float64(states[plane * control.plane + slot])


@njit
def is_judged(control: ControlRecord, states: Memory, slot: int) -> Any:
    return value_at(control, states, ALLOWED, slot) != UNJUDGED


@njit
def survey(control: ControlRecord, states: Memory) -> None:
    """Start each range afresh, so that neither a transient nor a drift hides what follows."""
    for slot in range(control.plane):
        if is_judged(control, states, slot):
            own, point = control.by_state[slot], control.by_point[control.owners[slot]]
            value = value_at(control, states, TOTAL, slot)
            own.scale = maximum(FADING * own.scale, NARROWEST * own.widest)
            own.recent = control.narrowest * own.widest
            note(own, point, value)
            own.low = own.high = value
            own.most_bends, own.bends = maximum(own.most_bends, own.bends), 0.0
            point.magnitude = point.largest
    for slot in range(control.plane):
        if is_judged(control, states, slot):
            own, point = control.by_state[slot], control.by_point[control.owners[slot]]
            # Holding a state to its recent range costs looks, so it takes some cause.
            error = value_at(control, states, STATE, slot) - value_at(control, states, STAGED, slot)
            doubtful = (
                point.depth or point.restless or 4 * fabs(error) > control.tolerance * own.recent
            )
            allow(control, states, slot, point, own.recent if doubtful else own.scale)
    for at in range(control.points):
        control.by_point[at].restless = 0


@njit
def note(own: StateLedger, point: PointLedger, value: float) -> None:
    own.low, own.high = minimum(own.low, value), maximum(own.high, value)
    own.recent = maximum(own.recent, _bounded(own, own.high - own.low))
    own.scale = maximum(own.scale, own.recent)
    own.widest = maximum(own.widest, own.scale)
    point.largest = maximum(point.largest, fabs(value))


@njit
def allow(
    control: ControlRecord, states: Memory, slot: int, point: PointLedger, width: float
) -> Any:
    """Set the error that needs no closer look, and return the part of it that rounding makes."""
    own, partner = control.by_state[slot], control.partners[slot]
    rounding = control.rounding * fabs(value_at(control, states, TOTAL, slot))
    rounding += ROUNDING * point.magnitude + control.least
    allowed = control.tolerance * width
    if partner >= 0 and scale_of(control, states, partner) > 0:
        share = noise_limit(control, states, partner) / scale_of(control, states, partner)
        allowed = maximum(
            allowed, share * (own.scale if partner != slot else scale_of(control, states, slot))
        )
    states[ALLOWED * control.plane + slot] = rounding + allowed
    return rounding


@njit
def noise_limit(control: ControlRecord, states: Memory, slot: int) -> Any:
    """The error of a whole step that a noisy state's roughness excuses."""
    usual_move = fabs(value_at(control, states, AMPLITUDE, slot)) * sqrt(control.dt)
    return control.roughness * OF_NOISE * usual_move


@njit
def range_with_trial(control: ControlRecord, states: Memory, slot: int) -> Any:
    own = control.by_state[slot]
    start, end = value_at(control, states, TOTAL, slot), value_at(control, states, STATE, slot)
    high, low = maximum(own.high, maximum(start, end)), minimum(own.low, minimum(start, end))
    return _bounded(own, high - low)


@njit
def _bounded(own: StateLedger, width: float) -> float:
    """An angle that has gone all the way round has its ceiling, however often it turns."""
    return own.ceiling if width > tau and own.ceiling < inf else width * own.stretch


@njit
def scale_of(control: ControlRecord, states: Memory, slot: int) -> Any:
    return maximum(control.by_state[slot].scale, range_with_trial(control, states, slot))
