"""The spikes that one worker's share of a group has fired of late."""

import numpy as np

from nested._util.arrays import Array, ranges
from nested._util.memory import require_memory
from nested.engine.kernels.memory import Records
from nested.engine.kernels.spikes.records import OVERFLOWED, QueueRecord
from nested.engine.plan.storage import PlacedGroup
from nested.equations.firing import TRAIN
from nested.model.flatten import delay_steps

LONGEST_CALL = 2**14  # steps
SPARE_STEPS, LEAST_ROOM, MOST_ROOM = 256, 2**16, 2**22  # a run pauses when a queue is full
RUNAWAY = "Check the network's weights, and whether its cells have a reset and a refractory period."


class Queue:
    """For the copies from ``first`` to ``stop``. It remembers ``depth`` steps, for a checkpoint.

    Spikes are passed as rows of a step, a copy and a count.
    """

    def __init__(
        self, first: int, stop: int, lanes: int, depth: int, reach: int, **fields: object
    ) -> None:
        """No kernel looks further back than ``reach`` steps."""
        self.first, self.stop, self._depth = first, stop, depth + 1
        self._marks = np.zeros(1 << (reach + 2 + LONGEST_CALL).bit_length(), np.int64)
        self._overflowed = np.zeros(1, np.int64)
        self.record = Records(
            QueueRecord(
                copies=np.zeros(0, np.int64),
                counts=np.zeros(0),
                room=0,
                marks=self._marks,
                mask=len(self._marks) - 1,
                suspects=np.zeros((stop - first) // lanes + 2, np.int64),
                drawn=np.full(3 * lanes, np.nan),
                ramp=np.arange(lanes),
                played=np.zeros(1, np.int64),
                overflowed=self._overflowed,
                **fields,  # type: ignore[arg-type]
            )
        )

    def _bounds(self, first: int, stop: int) -> Array:
        return np.asarray(self._marks[np.arange(first, stop + 1) & len(self._marks) - 1])

    def between(self, first: int, stop: int) -> tuple[Array, Array, Array]:
        """The step, copy and count of each spike in these steps."""
        bounds, record = self._bounds(first, stop), self.record[0]
        own = slice(bounds[0], bounds[-1])
        steps = np.repeat(np.arange(first, stop), np.diff(bounds))
        return steps, record.copies[own], record.counts[own]

    def recent(self, step: int) -> tuple[Array, Array, Array]:
        return self.between(step - self._depth, step)

    def fill(self, step: int, steps: Array, copies: Array, counts: Array) -> None:
        """Start afresh at a step, with these spikes from before it, which are in order."""
        wanted = np.arange(step - self._depth, step + 1)
        bounds = np.searchsorted(steps, wanted)
        own, kept, share = (
            slice(bounds[0], bounds[-1]),
            bounds[-1] - bounds[0],
            self.stop - self.first,
        )
        if self.record[0].room <= 2 * kept:
            room = 4 * kept + max(LEAST_ROOM, min(SPARE_STEPS * share, MOST_ROOM))
            require_memory(16.0 * kept * 4, "Remembering the spikes in flight", RUNAWAY)
            arrays = {"copies": np.empty(room + share, np.int64), "counts": np.empty(room + share)}
            self.record.update(0, room=room, **arrays)
        self.record[0].copies[:kept], self.record[0].counts[:kept] = copies[own], counts[own]
        self._marks[wanted & len(self._marks) - 1] = bounds - bounds[0]

    def make_room(self, step: int) -> None:
        if 2 * self._bounds(step, step)[0] > self.record[0].room:
            self.fill(step, *self.recent(step))

    def overflowed(self) -> Array:
        """The Poisson sources whose rates have passed the limit since this was last asked."""
        if not self._overflowed[0]:
            return np.zeros(0, int)
        self._overflowed[0], free_at = 0, self.record[0].free_at
        found = self.first + np.flatnonzero(free_at[self.first : self.stop] == OVERFLOWED)
        free_at[found] = 0
        return found


def prescribed_spikes(placed: PlacedGroup, values: Array, dt: float) -> Array:
    """``[spike, (step, copy, count)]``, in order. One at time 0 is in the step -1."""
    bundle = placed.group.bundle
    unit = bundle.units[0]
    if not (unit.firing and (trains := unit.firing.trains)):
        return np.zeros((0, 3), np.int64)
    chosen = values[bundle.addresses((0, unit.slots[TRAIN]))]
    order = np.argsort(chosen, kind="stable")
    starts = np.searchsorted(
        chosen[order], np.add.outer([-0.5, 0.5], np.arange(trains.trains.max(initial=0) + 1))
    )
    copies = (starts[1] - starts[0])[trains.trains]  # several in a sweep, and none if cut away
    keys = np.repeat(delay_steps(trains.times, dt).astype(np.int64) << 32, copies)
    keys = np.sort(keys | order[ranges(starts[0][trains.trains], copies)])
    begins = np.flatnonzero(np.diff(keys, prepend=-1))
    keys, counts = keys[begins], np.diff(begins, append=len(keys))
    return np.column_stack([(keys >> 32) - 1, keys & 2**32 - 1, counts])
