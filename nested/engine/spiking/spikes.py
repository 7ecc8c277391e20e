"""The spikes of one run: who has fired, what is in flight, and the records that kernels read."""

from collections.abc import Iterator, Mapping

import numpy as np

from nested._util.arrays import Array, joined
from nested._util.memory import require_memory
from nested.engine.codegen.routines import c_function, routine
from nested.engine.kernels.control.ledger import blank
from nested.engine.kernels.memory import Records, address_of, aligned_zeros, round_up
from nested.engine.kernels.records import NEVER, GroupRecord, SpikesRecord, TeamRecord
from nested.engine.kernels.spikes.records import BLOCK, USED, DeliveryRecord, Flight, SenderRecord
from nested.engine.plan.noise import stream_keys
from nested.engine.plan.plan import Plan
from nested.engine.plan.spikes.spiking import Spiking
from nested.engine.plan.spikes.tables import EdgeTable
from nested.engine.schemes import leeway
from nested.engine.spiking import synapses
from nested.engine.spiking.queues import RUNAWAY, Queue, prescribed_spikes
from nested.engine.spiking.synapses import Synapses

SLACK = 1 / 6  # at the default tolerance. Heun's step then follows a decay to within 1%.


class Spikes:
    """``queues[group][worker]`` is ``None`` where a worker has no copy of a group."""

    def __init__(
        self,
        plan: Plan,
        spiking: Spiking,
        values: Array,
        seeds: Array,
        teams: list[TeamRecord],
        step: int,
    ) -> None:
        self._plan, self._spiking, self._teams, self.places = plan, spiking, teams, spiking.places
        placed, dt = plan.storage.placed, plan.numerics.dt
        self._tables = tables = spiking.tables(values, [team.low for team in teams])
        self.synapses = [
            Synapses(own, placed[own.group].count, dt, step) for own in tables.synapses
        ]
        self._free_at = {at: aligned_zeros(placed[at].stride, float) for at in self.places.spikes}
        self._prescribed = {at: prescribed_spikes(placed[at], values, dt) for at in self._free_at}
        self.queues = {at: list(self._queues(at, seeds, step)) for at in self._free_at}
        self._jumps = [Records(*self._deliveries(worker, values)) for worker in range(len(teams))]
        self._pulses = [
            Records(*([self._delivery(tables.pulses, worker)] if tables.pulses else []))
            for worker in range(len(teams))
        ]

    def _rows(self, group: int) -> slice:
        first = self.places.first_rows[group]
        return slice(first, first + len(self.places.spikes[group]))

    def _queues(self, group: int, seeds: Array, step: int) -> Iterator[Queue | None]:
        plan, tables, rows = self._plan, self._tables, self._rows(group)
        placed, numerics, due = plan.storage.placed[group], plan.numerics, self._prescribed[group]
        depth = max((table.longest_lag(rows) for table in tables.every), default=0)
        keys = np.zeros(placed.stride, np.uint64)
        if len(self._spiking.identities):
            points, within = np.divmod(self.places.spikes[group], plan.model_size)
            keys[: placed.count] = stream_keys(self._spiking.identities[within], seeds[points])
        for team in self._teams:
            first, stop = placed.share(team.low), placed.share(team.high)
            own = due[np.searchsorted(due[:, 0], step) :]
            own = own if team.workers == 1 else own[(first <= own[:, 1]) & (own[:, 1] < stop)]
            yield (
                None
                if first == stop
                else Queue(
                    first,
                    stop,
                    placed.group.body.lanes,
                    depth,
                    tables.depth,
                    fire=routine(plan.kernel.functions[group].fire or "", numerics.dtype),
                    free_at=self._free_at[group],
                    dt=numerics.dt,
                    slack=SLACK * leeway(numerics.tolerance or 0),
                    keys=keys,
                    due=np.vstack([own, [NEVER, 0, 0]]),
                )
            )

    def _deliveries(self, worker: int, values: Array) -> Iterator[DeliveryRecord]:
        dtype = self._plan.numerics.dtype
        if self._tables.jumps:
            yield self._delivery(self._tables.jumps, worker)
        for own in self.synapses:
            queue = self.queues[own.plan.group][worker] if own.plan.group in self.queues else None
            yield self._delivery(
                own.plan.table,
                worker,
                weights=values[own.plan.gains].astype(dtype),
                synapses=Records(own.record(queue.record if queue else None, dtype)),
                arrive=routine(own.plan.printer.arrive(), dtype),
            )

    def _delivery(self, table: EdgeTable, worker: int, **fields: object) -> DeliveryRecord:
        senders = [
            SenderRecord(queue.record, table.firsts[self._rows(group)])
            for group, queues in self.queues.items()
            for queue in filter(None, queues)
            if table.concerns(worker, self._rows(group), queue.first, queue.stop)
        ]
        calendar = np.zeros(1 << table.depth.bit_length(), np.int64)
        # A step may start a block on each day, besides those that its own spikes fill.
        needed = round_up(2 * table.sources, BLOCK) + BLOCK * (
            min(table.depth, len(table.lags)) + 4
        )
        kind = "synapses" if fields else "narrow" if table.targets.dtype == np.uint16 else "wide"
        return DeliveryRecord(
            deliver=routine(f"spikes.delivery.to_{kind}", self._plan.numerics.dtype),
            senders=Records(*senders),
            sender_count=len(senders),
            lags=table.lags,
            waits=table.waits,
            starts=table.starts,
            straight=table.straight,
            workers=table.workers,
            worker=worker,
            narrow_targets=table.targets,
            wide_targets=table.targets,
            base=table.base,
            is_shared=table.is_shared,
            calendar=calendar,
            mask=len(calendar) - 1,
            flights=blank(Flight, 2 * needed),
            room=needed,
            **{"weights": table.numbers, "synapses": Records(), "arrive": 0} | fields,  # type: ignore[arg-type]
        )

    def record(self, worker: int, groups: Mapping[int, GroupRecord]) -> SpikesRecord:
        """``groups`` are the worker's own, by their positions."""
        team, dtype, spiking = self._teams[worker], self._plan.numerics.dtype, self._spiking
        firing = [groups[at] for at in groups if at in self.queues]
        moved = {*self.queues, *self._plan.storage.jumping}
        renewed = [groups[at] for at in groups if at in moved and groups[at].refresh]
        return SpikesRecord(
            routine=routine("spikes.ending.end_step", dtype),
            relax=routine("spikes.ending.relax", dtype) if self.synapses else 0,
            jumps=self._jumps[worker],
            jump_count=len(self._jumps[worker]),
            firing=Records(*firing),
            firing_count=len(firing),
            renewed=Records(*renewed),
            renewed_count=len(renewed),
            pulsed=bool(self._tables.pulses),
            pulses=self._pulses[worker],
            pulse_moves=spiking.pulse_moves,
            first_pulse=self.places.pulse_share(team.low),
            pulse_stop=self.places.pulse_share(team.high),
        )

    def every_queue(self) -> Iterator[tuple[Array, Queue]]:
        """Each with the addresses of its group's spikes."""
        for group, queues in self.queues.items():
            yield from ((self.places.spikes[group], queue) for queue in queues if queue)

    def make_room(self, step: int) -> None:
        for _, queue in self.every_queue():
            queue.make_room(step)
        self._grow_calendars()

    def _grow_calendars(self) -> None:
        for tables in (*self._jumps, *self._pulses):
            for at in range(len(tables)):
                flights, room = tables[at].flights, tables[at].room
                if flights["segment"][USED] > room:
                    require_memory(3.0 * flights.nbytes, "Keeping the spikes in flight", RUNAWAY)
                    tables.update(at, flights=np.r_[flights, flights], room=room + len(flights))

    def overflowed(self) -> Array:
        return joined(addresses[queue.overflowed()] for addresses, queue in self.every_queue())

    def diverged(self) -> Array:
        """The gains of the links that have a synapse whose state is not finite."""
        return joined(own.diverged() for own in self.synapses)

    def saved(self, step: int) -> dict[str, Array]:
        """What a continuation needs: rows of an address, a step and a count for the spikes
        ``fired``, of an address and a step for the ``refractory``, and ``SavedSynapses``.
        """
        recent = ((addresses, *queue.recent(step)) for addresses, queue in self.every_queue())
        fired = [
            np.column_stack([own[copies], steps, counts]) for own, steps, copies, counts in recent
        ]
        held = []
        for group, free_at in self._free_at.items():
            copies = np.flatnonzero(free_at > step)
            held.append(
                np.column_stack(
                    [self.places.spikes[group][copies], free_at[copies].clip(max=2**62)]
                )
            )
        tables = {
            "fired": np.vstack([own[own[:, 2] > 0] for own in fired]),
            "refractory": np.vstack(held),
        }
        return {n: own.astype(np.int64) for n, own in tables.items()} | synapses.saved(
            self.synapses, step
        ).arrays()

    def start(self, memory: Array, step: int, kept: Mapping[str, Array]) -> None:
        """From what was ``saved``, or with nothing ``kept``."""
        none, earliest = np.zeros((0, 3), np.int64), step
        for group, free_at in self._free_at.items():
            held = self._of_group(group, kept.get("refractory", none))
            free_at[held[:, 0]] = held[:, 1]
            fired, due = self._of_group(group, kept.get("fired", none)), self._prescribed[group]
            fired = fired if step else due[due[:, 0] < 0][:, [1, 0, 2]]
            fired = fired[np.lexsort(fired[:, :2].T)]
            earliest = fired[:, 1].min(initial=earliest)
            for queue in filter(None, self.queues[group]):
                copies, steps, counts = fired[
                    (queue.first <= fired[:, 0]) & (fired[:, 0] < queue.stop)
                ].T
                queue.fill(step, steps, copies, counts)
        if kept:
            synapses.restore(self.synapses, kept, step)
        self._send_again(memory, max(int(earliest), step - self._tables.depth - 1), step)

    def _of_group(self, group: int, table: Array) -> Array:
        """The rows whose address is a spike of the group, with its copy in place of that."""
        storage, table = self._plan.storage, table[table[:, 0] >= 0]
        copies = storage.copy_of[table[:, 0]]
        own = self.places.spikes[group].take(copies, mode="clip") == table[:, 0]
        return np.column_stack([copies[own], table[own, 1:]])

    def _send_again(self, memory: Array, first: int, stop: int) -> None:
        """Fill the calendars as those steps left them, and the pulses as the last one did."""
        for step in range(first, stop):
            for jumps, pulses in zip(self._jumps, self._pulses, strict=True):
                for tables, fired, acts in (
                    (jumps, step - 1, False),
                    (pulses, step, step == stop - 1),
                ):
                    for at in range(len(tables)):
                        deliver = c_function(tables[at].deliver, "iiiii")
                        deliver(tables.address_of(at), address_of(memory), fired, step, acts)
            self._grow_calendars()
