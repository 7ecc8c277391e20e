"""The tables and the ledger with which ``kernels.control`` watches one run."""

import numpy as np

from nested._util.arrays import Array, distinct
from nested.engine.codegen.routines import routine
from nested.engine.kernels.control import ledger
from nested.engine.kernels.records import ALLOWED, AMPLITUDE, ControlRecord, aligned_zeros
from nested.engine.plan.plan import Plan
from nested.engine.schemes import TOLERANCE

# The error allowed in a step, as a share of the tolerance. Both it and the error of a whole run go
# as the square of the step. At this share, five periods of an oscillation are within tolerance.
LOCAL = 0.08
ANGLE_SCALE = 8 * np.pi  # at most, however often it turns
BUDGET_OPERATIONS = 2**25  # in trials between two pauses, so that Ctrl-C is heard

# How far the middle of a step may be from a line between its ends, as a share of a state's range,
# if a delayed link is to read it from its samples. That is eleven samples in a period.
MOST_BEND = 0.02
# A noisy state whose range holds fewer of its noise's moves forgets them within a step.
FEWEST_MOVES = 4.5


class Control:
    """``planes`` is the state region, as ``[plane, slot]``."""

    def __init__(self, plan: Plan, planes: Array, stimulus_width: int) -> None:
        numerics, slots = plan.numerics, plan.storage.state_slots
        self._planes, self._slots = planes, slots
        self._budget = BUDGET_OPERATIONS // (plan.operations + 500)
        unjudged = slots.addresses < 0
        if len(plan.unjudged):
            unjudged |= np.isin(slots.addresses % plan.model_size, plan.unjudged)
        planes[ALLOWED] = unjudged * ledger.UNJUDGED

        self.by_state = np.zeros((planes.shape[1], ledger.STATE_COLUMNS))
        self.by_state[:, : ledger.RISE_AT + 1] = np.inf, -np.inf, 0, 0, np.inf, -1
        self.by_state[:, ledger.CEILING] = np.where(slots.is_angle, ANGLE_SCALE, np.inf)
        by_point = np.zeros((plan.points + 1, ledger.POINT_COLUMNS))
        by_point[0, ledger.OUTCOME] = ledger.SET_ASIDE  # the padding's
        by_point[:, ledger.CAUSE] = -1
        self.by_point, self._schedule = by_point[1:], np.zeros(ledger.SCHEDULE_ENTRIES, np.int64)
        self._owners = slots.addresses // plan.model_size
        tolerance = numerics.tolerance or TOLERANCE
        blended = stimulus_width + (plan.delays.targets if plan.delays else 0)
        self.record = ControlRecord(
            divide=routine("driver.divide", numerics.dtype),
            judge=routine("control.trials.judge", numerics.dtype),
            tolerance=LOCAL * tolerance,
            roughness=min(tolerance / TOLERANCE, 4) ** 0.5,
            dt=numerics.dt,
            noisy=bool(plan.streams.count),
            delayed=bool(plan.delays),
            compensated=numerics.compensated,
            states=plan.storage.origins["state"],
            plane=planes.shape[1],
            points=plan.points,
            owners=(self._owners * ledger.POINT_COLUMNS).astype(np.int32),
            partners=slots.partners,
            blended=aligned_zeros(blended, numerics.dtype),
            by_state=self.by_state,
            by_point=self.by_point,
            schedule=self._schedule,
        )

    def resume(self, lasting: Array) -> None:
        """From the first columns of the one point of an earlier run."""
        self.by_point[0, : ledger.LASTING] = lasting
        self._schedule[[ledger.DIVIDING, ledger.NEXT_DEPTH]] = lasting[ledger.DEPTH]

    def set_aside(self, points: Array) -> None:
        """Take no more trials for these points."""
        self.by_point[points, ledger.OUTCOME] = ledger.SET_ASIDE
        depths = self.by_point[self.by_point[:, ledger.OUTCOME] == ledger.RUNNING, ledger.DEPTH]
        self._schedule[ledger.DIVIDING] = depths.any()
        self._schedule[ledger.NEXT_DEPTH] = depths.min() if len(depths) else 0

    def renew_budget(self) -> None:
        self._schedule[ledger.BUDGET] = self._budget

    def causes(self) -> Array:
        """For each point, the address of the state for which it last refused a trial, or -1."""
        return np.asarray(self._slots.addresses[self.by_point[:, ledger.CAUSE].astype(int)])

    def undersampled(self, steps: int) -> Array:
        """The addresses of the states that a sample in each step does not describe."""
        slots, points = self._slots, self.by_point[self._owners]
        bend, widest = self.by_state[:, ledger.BEND], self.by_state[:, ledger.WIDEST]
        faint = ledger.FAINT * points[:, ledger.MAGNITUDE]
        if not self.record.noisy:
            return distinct(slots.addresses[bend > MOST_BEND * widest + faint])
        # A rough path is never a line, and its first steps are all its range.
        moves = np.abs(self._planes[AMPLITUDE]) * self.record.dt**0.5
        rough = (3 * moves / (widest + faint + 1e-300))[slots.partners]
        found = bend > (MOST_BEND + rough) * (1 + (16 / steps) ** 2) * widest + faint
        seen = points[:, ledger.DIVIDED] * (points[:, ledger.DIVIDED] >= 32)
        found |= widest < np.minimum(np.sqrt(seen) / 4, FEWEST_MOVES) * moves - faint
        found &= slots.addresses >= 0
        return distinct(slots.addresses[np.where(slots.is_integral, found[slots.partners], found)])
