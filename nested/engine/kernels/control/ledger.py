"""What error control remembers: a ledger for each state, one for each point, and a schedule.

Kernels change these records in place. Python sees the same memory as a structured array.
"""

from functools import cache
from math import inf

import numpy as np
from attrs import astuple, define, fields

from nested._util.arrays import Array

# The outcomes of a point. Saved sweeps hold these numbers.
RUNNING, DIVERGED, TOO_STIFF, UNDERSAMPLED, SET_ASIDE, RUNAWAY, OUT_OF_MEMORY, SYNAPSE = range(8)

SURVEY_PERIOD = 256  # steps between looks at every state
MOST_TRIALS = 2**13  # in one step
UNJUDGED = 2.0**127  # as the error allowed, for padding and for a state that need only stay finite
FAINT = 1e-13  # of a point's magnitude


@define
class LastingState:
    """A run's continuation needs these. Their names are part of the saved format."""

    low: float = inf  # of the range since the last survey
    high: float = -inf
    recent: float = 0.0  # the wider of that range and the one before
    scale: float = 0.0  # the widest such range, slowly fading
    widest: float = 0.0  # and not fading
    looked_at: float = -1.0  # when its error was last looked at closely, in steps
    rise: float = inf  # its slope over its curvature then, if it was gathering speed
    slowing: int = 0  # whether the rise had grown, as that of a power of time does
    spent: float = 0.0  # its recent steps over the limit
    kink: float = 0.0  # the change of its slope over the last trial, per step
    jump: float = 0.0  # such a change that halving the trial did not shrink
    chatter: float = 0.0  # its recent jumps


@define
class StateLedger(LastingState):
    """A *bend* is how far the middle of a step is from a line between its ends."""

    ceiling: float = inf  # of its ranges
    stretch: float = 1.0  # a factor on them
    chord: float = 0.0  # on the way to the next bend
    worst_bend: float = 0.0
    bends: float = 0.0  # their sum since the last survey
    most_bends: float = 0.0  # the largest such sum before it


@define
class LastingPoint:
    """As for ``LastingState``."""

    depth: int = 0
    calm: int = 0  # reviews in a row at which its parts could have been doubled
    restless: int = 0  # whether it has refused a trial since the last survey
    largest: float = 0.0  # the size of any of its states, so far
    magnitude: float = 0.0  # that size before this trial, whatever order states are looked at in


@define
class PointLedger(LastingPoint):
    outcome: int = RUNNING
    position: int = 0  # within the step
    trials: int = 0  # within the step
    worst: float = 0.0  # error over its limit, in this trial
    suspect: int = -1  # the slot with that error
    cause: int = -1  # the slot for which a trial was last refused
    divided: int = 0  # steps so far
    parts: int = 0  # into which those were divided


@define
class Schedule:
    position: int = 0  # of the next trial
    depth: int = 0
    dividing: int = 0  # whether any point's depth is above 0
    under_way: int = 0  # whether this step has begun and goes on
    restored: int = 0  # whether the last trial's states were put back for any point
    failed: int = 0  # whether a point has failed during this call
    extra: int = 0  # trials so far, beyond one a step
    budget: int = 0  # trials until the next pause


def blank(kind: type, count: int) -> Array:
    return _first(kind).repeat(count)


@cache
def _first(kind: type) -> Array:
    return np.array([astuple(kind())], [(field.name, field.type) for field in fields(kind)])


@cache
def lasting(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]
