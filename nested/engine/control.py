"""The tables and the ledger with which ``kernels.control`` watches one run."""

from __future__ import annotations

import numpy as np

from nested._util.arrays import Array
from nested.engine.codegen.routines import routine
from nested.engine.kernels import ledger
from nested.engine.kernels.records import ALLOWED, AMPLITUDE, ControlRecord, aligned_zeros
from nested.engine.plan.plan import Plan

# The error allowed in a step, as a share of the tolerance. Both it and the error of a whole run go
# as the square of the step. At this share, five periods of an oscillation are within tolerance.
LOCAL = 0.08
BUDGET_OPERATIONS = 2**27  # in trials between two pauses, so that Ctrl-C is heard

# How far the middle of a step may be from a line between its ends, as a share of a state's range,
# if a delayed link is to read it from its samples. The first is twelve samples in a period.
BEND_IN_CUBICS, BEND_IN_LINES, BEND_IN_NOISE = 0.02, 0.005, 0.25


class Control:
    def __init__(self, plan: Plan, states: Array, stimulus_width: int) -> None:
        """``states`` is ``[plane, slot]``."""
        storage, numerics, points = plan.storage, plan.numerics, plan.points
        self._keys, slots = storage.contents("state")
        self._slots, width = slots - storage.origins["state"], states.shape[1]
        self._plan, self._planes = plan, states
        self._budget = BUDGET_OPERATIONS // (plan.operations + 500)

        self.by_state = np.zeros((width, ledger.STATE_COLUMNS))
        self.by_state[:, : ledger.RISE_AT + 1] = np.inf, -np.inf, 0, np.inf, -1
        by_point = np.zeros((points + 1, ledger.POINT_COLUMNS))
        by_point[:, ledger.CAUSE] = width - 1  # a slot of padding
        by_point[-1, ledger.OUTCOME] = ledger.DIVERGED  # the padding's
        self.by_point, self._schedule = by_point[:-1], np.zeros(ledger.SCHEDULE_ENTRIES, np.int64)
        states[ALLOWED] = np.inf
        states[ALLOWED, self._slots] = 0

        owners, partners = np.full(width, points, np.int32), np.full(width, -1, np.int32)
        owners[self._slots] = self._keys // plan.model_size
        for placed in storage.placed:
            for row, partner in placed.group.body.partners.items():
                partners[placed.slots("state", row)] = placed.slots("state", partner)
        blended = stimulus_width + (plan.delays.targets if plan.delays else 0)
        self.record = ControlRecord(
            divide=routine("driver.divide", numerics.dtype),
            judge=routine("control.judge", numerics.dtype),
            tolerance=LOCAL * (numerics.tolerance or 0),
            dt=numerics.dt,
            noisy=bool(plan.streams.count),
            delayed=bool(plan.delays),
            compensated=numerics.compensated,
            states=storage.origins["state"],
            plane=width,
            points=points,
            owners=owners * np.int32(ledger.POINT_COLUMNS),
            partners=partners,
            blended=aligned_zeros(blended, numerics.dtype),
            by_state=self.by_state,
            by_point=by_point,
            schedule=self._schedule,
        )

    def prepare(self) -> None:
        """Before each call of the driver, since the ledger may have been written to."""
        depths = self.by_point[self.by_point[:, ledger.OUTCOME] == ledger.RUNNING, ledger.DEPTH]
        self._schedule[ledger.DIVIDING] = depths.any()
        self._schedule[ledger.NEXT_DEPTH] = depths.min() if len(depths) else 0
        self._schedule[ledger.BUDGET] = self._budget

    def causes(self) -> Array:
        """For each point, the address of the state for which it last refused a trial, or -1."""
        keys = np.full(len(self.by_state), -1)
        keys[self._slots] = self._keys
        return np.asarray(keys[self.by_point[:, ledger.CAUSE].astype(int)])

    def bent(self, steps: int) -> Array:
        """The addresses of the states that a sample in each step does not describe."""
        own, delays = self.by_state[self._slots], self._plan.delays
        widest = own[:, ledger.WIDEST]
        limit = widest * (BEND_IN_LINES if delays and delays.left_shift else BEND_IN_CUBICS)
        if self.record.noisy:  # a rough path is never a line, and its first steps are all its range
            rough = 3 * np.abs(self._planes[AMPLITUDE, self._slots]) * self.record.dt**0.5
            limit = (limit + np.minimum(rough, BEND_IN_NOISE * widest)) * (1 + (16 / steps) ** 2)
        magnitudes = self.by_point[self._keys // self._plan.model_size, ledger.MAGNITUDE]
        return np.sort(self._keys[own[:, ledger.BEND] > limit + ledger.FAINT * magnitudes])
