"""The tables and the ledgers with which ``kernels.control`` watches one run."""

from collections.abc import Mapping

import numpy as np

from nested._util.arrays import Array
from nested.engine.codegen.routines import routine
from nested.engine.kernels.control import ledger
from nested.engine.kernels.control.ledger import blank, lasting
from nested.engine.kernels.memory import aligned_zeros
from nested.engine.kernels.records import ALLOWED, ControlRecord
from nested.engine.plan.plan import Plan
from nested.engine.schemes import TOLERANCE, leeway

# The error allowed in a step, as a share of the tolerance. Both it and the error of a whole run go
# as the square of the step. At this share, five periods of an oscillation are within tolerance.
LOCAL = 0.08
ONCE = 0.8  # the same share, where errors do not add up
ANGLE_SCALE = 8 * np.pi  # at most, however often it turns
BUDGET_OPERATIONS = 2**25  # in trials between two pauses, so that Ctrl-C is heard

# What rounding does to a state, as a share of its size; the size below which numbers lose digits;
# and the share of its widest range below which what is left of its motion may be rounding.
_PRECISION = {
    "float64": {"rounding": 2.0**-48, "least": 1e-290, "narrowest": 1e-6},
    "float32": {"rounding": 2.0**-23, "least": 1e-36, "narrowest": 1e-3},
}


class Control:
    """``planes`` is the state region, as ``[plane, slot]``."""

    def __init__(self, plan: Plan, values: Array, planes: Array, stimulus_width: int) -> None:
        numerics, slots = plan.numerics, plan.storage.state_slots
        self.planes, self.slots, self.owners = planes, slots, slots.addresses // plan.model_size
        self._budget = BUDGET_OPERATIONS // (plan.operations + 500)
        self.unjudged = slots.addresses < 0
        if plan.exemptions and len(exempt := plan.exemptions.addresses(values)):
            self.unjudged |= np.isin(slots.addresses, exempt)
        planes[ALLOWED] = self.unjudged * ledger.UNJUDGED

        self.by_state = blank(ledger.StateLedger, planes.shape[1])
        self.by_state["ceiling"][slots.is_angle] = ANGLE_SCALE
        self.by_state["stretch"][slots.forgets_errors] = ONCE / LOCAL
        # Padding belongs to the point -1, whose entries lie before the others.
        by_point, kept = blank(ledger.PointLedger, plan.points + 1), np.zeros(plan.points + 1)
        by_point["outcome"][0] = ledger.SET_ASIDE
        self.by_point, self.schedule = by_point[1:], blank(ledger.Schedule, 1)
        tolerance = numerics.tolerance or TOLERANCE
        # Holding a changing amplitude over a step is an error of lower order, so it excuses less.
        changing = any(placed.group.body.changing_amplitudes for placed in plan.storage.placed)
        blended = stimulus_width + (plan.delays.targets if plan.delays else 0)
        self.record = ControlRecord(
            divide=routine("driver.divide", numerics.dtype),
            judge=routine("control.trials.judge", numerics.dtype),
            tolerance=LOCAL * tolerance,
            roughness=leeway(tolerance) / (2 if changing else 1),
            **_PRECISION[numerics.dtype],
            dt=numerics.dt,
            noisy=bool(plan.streams.count),
            delayed=bool(plan.delays),
            switches=plan.switches,
            compensated=numerics.compensated,
            states=plan.storage.origins["state"],
            plane=planes.shape[1],
            points=plan.points,
            owners=self.owners.astype(np.int32),
            partners=slots.partners,
            blended=aligned_zeros(blended, numerics.dtype),
            kept=kept[1:],
            by_state=self.by_state,
            by_point=self.by_point,
            schedule=self.schedule,
        )

    def notes(self, slots: Array) -> dict[str, Array]:
        """What a continuation needs to know of these states, and of the first point."""
        own, point = self.by_state[slots], self.by_point[:1].copy()
        found = {name: own[name] for name in lasting(ledger.LastingState)}
        found |= {name: point[name] for name in lasting(ledger.LastingPoint)}
        return found | {"allowed": self.planes[ALLOWED, slots]}

    def resume(self, notes: Mapping[str, Array], rows: Array, slots: Array) -> None:
        """These rows of the notes belong in these slots."""
        for name in lasting(ledger.LastingState):
            self.by_state[name][slots] = notes[name][rows]
        for name in lasting(ledger.LastingPoint):
            self.by_point[name] = notes[name]
        allowed = notes["allowed"][rows]  # a changed model may have other exemptions
        judged = ~self.unjudged[slots] & (allowed != ledger.UNJUDGED)
        self.planes[ALLOWED, slots[judged]] = allowed[judged]
        self.set_aside(slots[:0])

    def set_aside(self, points: Array) -> None:
        """Between two steps: take no more trials for these points."""
        self.by_point["outcome"][points] = ledger.SET_ASIDE
        depths = self.by_point["depth"][self.by_point["outcome"] == ledger.RUNNING]
        self.schedule["dividing"] = depths.any()
        self.schedule["depth"] = depths.min() if len(depths) else 0

    @property
    def within_step(self) -> bool:
        return bool(self.schedule["under_way"][0])

    def begin_call(self) -> None:
        self.schedule["budget"], self.schedule["failed"] = self._budget, 0

    def causes(self) -> Array:
        """For each point, the address of the state for which it last refused a trial, or -1."""
        return np.asarray(self.slots.addresses[self.by_point["cause"]])
