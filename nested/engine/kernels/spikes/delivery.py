"""The end of a step: deliver the spikes that arrive, fire, and feed the inputs that read spikes.

A source's edges with one delay are a *segment*. A spike in flight waits in a calendar for the step
of its next segment, so the work follows the spikes, whatever the delays. Each worker keeps the same
calendar, and serves its own targets. So each target gets its terms in one order on any threads.
"""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    broadcast,
    call,
    exp,
    exprel,
    load,
    prefetch,
    scatter_add,
)
from nested.engine.kernels.records import (
    MOVE_LANES,
    DeliveryRecord,
    MachineRecord,
    Memory,
    SynapsesRecord,
    TeamRecord,
)
from nested.engine.kernels.team import wait

ADDED, CALLED, SKIPPED = range(3)  # how a segment is served


@njit
def end_step(machine: MachineRecord, memory: Memory, step: int) -> int:
    spikes, team, pauses = machine.spikes[0], machine.team, 0
    for at in range(spikes.jump_count):
        table = spikes.jumps[at]
        if table.arrive:
            call(spikes.relax, table.synapses[0], step + 1, team)
        pauses |= call(spikes.deliver, table, memory, step - 1, step, 1)
    for at in range(spikes.firing_count):
        pauses |= call(spikes.firing[at].queue[0].fire, spikes.firing[at], memory, step)
    for at in range(spikes.renewed_count):
        call(spikes.renewed[at].refresh, spikes.renewed[at], memory)
    for at in range(spikes.jump_count):
        table = spikes.jumps[at]
        if table.arrive and table.synapses[0].learn:
            call(table.synapses[0].learn, table, memory, step)
    if spikes.pulsed:
        wait(team)
        for slot in range(spikes.first_pulse, spikes.pulse_stop):
            memory[slot] = 0.0
        pauses |= call(spikes.deliver, spikes.pulses[0], memory, step, step, 1)
    if pauses:
        machine.failed_at[0] = step + 1
    wait(team)
    return 0


@njit
def deliver(table: DeliveryRecord, memory: Memory, fired: int, step: int, acts: int) -> int:
    """Send off the spikes of the step ``fired``, and serve those due at ``step``.

    Unless it ``acts``, they only move on. Returns whether the calendar needs more room.
    """
    if not acts or table.arrive:
        return _deliver(table, table.wide_targets, memory, fired, step, CALLED if acts else SKIPPED)
    if table.is_narrow:
        return _deliver(table, table.narrow_targets, memory, fired, step, ADDED)
    return _deliver(table, table.wide_targets, memory, fired, step, ADDED)


@njit
def _deliver(
    table: DeliveryRecord, targets: Any, memory: Memory, fired: int, step: int, how: int
) -> int:
    flights, calendar, mask, waits = table.flights, table.calendar, table.mask, table.waits
    spare, used = flights[0].next, flights[0].segment
    for at in range(table.sender_count):
        queue, segments = table.senders[at].queue[0], table.senders[at].segments
        copies, counts = queue.copies, queue.counts
        entry, stop = queue.marks[fired & queue.mask], queue.marks[fired + 1 & queue.mask]
        while entry < stop:
            segment, count = segments[copies[entry]], counts[entry]
            if how == ADDED and segment >= 0 and table.straight[segment] >= 0:
                last = entry + MOVE_LANES - 1
                if last < stop and copies[last] - copies[entry] == last - entry:
                    _serve_vector(table, targets, memory, segment, counts + entry)
                    entry = last + 1
                    continue
            entry, segment = entry + 1, segment if count > 0 else -1
            if segment >= 0 and fired + table.lags[segment] == step:
                _serve(table, targets, memory, segment, count, how)
                segment = segment + 1 if waits[segment] else -1
            if segment >= 0:
                own = spare if spare else used + 1
                spare, used = (flights[own].next, used) if spare else (0, own)
                flights[own].segment, flights[own].count = segment, count
                day = fired + table.lags[segment] & mask
                flights[own].next, calendar[day] = calendar[day], own

    own, calendar[step & mask] = calendar[step & mask], 0
    while own:
        flight = flights[own]
        segment, later = flight.segment, flight.next
        if later:
            ahead = table.starts[flights[later].segment * table.workers + table.worker]
            prefetch(targets + ahead)
            prefetch(table.weights + (0 if table.is_shared else ahead))
        _serve(table, targets, memory, segment, flight.count, how)
        if waits[segment]:
            day = step + waits[segment] & mask
            flight.segment, flight.next, calendar[day] = segment + 1, calendar[day], own
        else:
            flight.next, spare = spare, own
        own = later
    flights[0].next, flights[0].segment = spare, used
    return 1 if used > table.room else 0


@njit
def _serve_vector(
    table: DeliveryRecord, targets: Any, memory: Memory, segment: int, counts: Any
) -> None:
    if table.straight[segment] == table.worker:
        edge = table.starts[segment * table.workers]
        weights = load(table.weights, segment if table.is_shared else edge, MOVE_LANES)
        out, jumps = (
            memory + table.base + targets[edge],
            as_float64(weights) * load(counts, 0, MOVE_LANES),
        )
        out[0] = as_float64(load(out, 0, MOVE_LANES)) + jumps


@njit
def _serve(
    table: DeliveryRecord, targets: Any, memory: Memory, segment: int, count: float, how: int
) -> None:
    part, out, weights = segment * table.workers + table.worker, memory + table.base, table.weights
    edge, stop = table.starts[part], table.starts[part + 1]
    if how != ADDED:
        while count > 0 and how == CALLED:
            call(table.arrive, table, memory, segment, part)
            count -= 1
    elif table.is_shared:
        jump = weights[segment] * count
        while edge + MOVE_LANES <= stop:
            scatter_add(out, targets + edge, broadcast(jump, MOVE_LANES))
            edge += MOVE_LANES
        while edge < stop:
            out[targets[edge]] += jump
            edge += 1
    else:
        while edge + 4 <= stop:
            scatter_add(out, targets + edge, as_float64(load(weights, edge, 4)) * count)
            edge += 4
        while edge < stop:
            out[targets[edge]] += weights[edge] * count
            edge += 1


@njit
def relax(synapses: SynapsesRecord, now: int, team: TeamRecord) -> int:
    """Bring the factors of each state to the step ``now``."""
    synapses.states[0].factors[3] = 1.0 * now
    for at in range(synapses.state_count):
        state = synapses.states[at]
        factors, age = state.factors, now % state.period
        if not age:
            if team.low == 0:
                _set_factors(factors, state.rate, state.drift, state.period)
                for entry in range(state.count):
                    state.values[entry] = state.values[entry] * factors[0] + factors[1]
            wait(team)
        if state.rate != 0 or state.drift != 0:
            _set_factors(factors, state.rate, state.drift, age)
    return 0


@njit
def _set_factors(factors: Any, rate: float, drift: float, age: int) -> None:
    exponent = broadcast(rate * age, 1)
    factors[0], factors[1] = exp(exponent), exprel(exponent) * (drift * age)
    factors[2] = 1 / factors[0]
