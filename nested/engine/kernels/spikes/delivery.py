"""Spikes in flight, and what they add to their targets.

A source's edges with one delay are a *segment*. A spike waits in a calendar for its next
segment, so the work follows the spikes, whatever the delays. Each worker keeps the same calendar,
and serves its own targets. So each target gets its terms in one order on any threads.

A day of the calendar is a stack of flights, in blocks. The first entry of a block is no flight: its
``segment`` is the top of the block below, or in a spare block the next spare one.

Each entry sends off the spikes of the step ``fired``, and serves those due at ``step``. Unless it
``acts``, they only move on. It returns whether the calendar needs more room.
"""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    broadcast,
    call,
    load,
    prefetch,
    scatter_add,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import MOVE_LANES
from nested.engine.kernels.spikes.records import BLOCK, SPARE, USED, DeliveryRecord


@njit
def to_narrow(table: DeliveryRecord, memory: Memory, fired: int, step: int, acts: int) -> int:
    return _deliver(table, table.narrow_targets, memory, fired, step, acts, False)


@njit
def to_wide(table: DeliveryRecord, memory: Memory, fired: int, step: int, acts: int) -> int:
    return _deliver(table, table.wide_targets, memory, fired, step, acts, False)


@njit
def to_synapses(table: DeliveryRecord, memory: Memory, fired: int, step: int, acts: int) -> int:
    return _deliver(table, table.wide_targets, memory, fired, step, acts, True)


@njit
def _deliver(
    table: DeliveryRecord,
    targets: Any,
    memory: Memory,
    fired: int,
    step: int,
    acts: int,
    calls: bool,
) -> int:
    for at in range(table.sender_count):
        queue, segments = table.senders[at].queue[0], table.senders[at].segments
        copies, counts = queue.copies, queue.counts
        entry, stop = queue.marks[fired & queue.mask], queue.marks[fired + 1 & queue.mask]
        while entry < stop:
            segment, last = segments[copies[entry]], entry + MOVE_LANES - 1
            straight = not calls and segment >= 0 and table.straight[segment] >= 0
            if straight and last < stop and copies[last] - copies[entry] == last - entry:
                if acts and table.straight[segment] == table.worker:
                    _add_vector(table, targets, memory, segment, counts + entry)
                entry = last
            elif segment >= 0 and counts[entry] > 0:
                _push(table, fired + table.lags[segment], segment, counts[entry])
            entry += 1

    flights, top = table.flights, table.calendar[step & table.mask]
    table.calendar[step & table.mask] = 0
    while top:
        block = top & -BLOCK
        _fetch(table, targets, block, top)
        while top > block:
            segment, count = flights[top].segment, flights[top].count
            share, times = segment * table.workers + table.worker, count
            while calls and acts and times > 0:
                call(table.arrive, table, memory, segment, share)
                times -= 1
            if acts and not calls:
                _add(table, targets, memory + table.base, segment, share, count)
            if table.waits[segment]:
                _push(table, step + table.waits[segment], segment + 1, count)
            top -= 1
        top, flights[block].segment = flights[block].segment, flights[SPARE].segment
        flights[SPARE].segment = block
    return 1 if flights[USED].segment > table.room else 0


@njit
def _push(table: DeliveryRecord, day: int, segment: int, count: float) -> None:
    flights, top = table.flights, table.calendar[day & table.mask]
    if not top or top & BLOCK - 1 == BLOCK - 1:
        block = flights[SPARE].segment
        if block:
            flights[SPARE].segment = flights[block].segment
        else:
            block = flights[USED].segment = flights[USED].segment + BLOCK
        flights[block].segment, top = top, block
    flights[top + 1].segment, flights[top + 1].count = segment, count
    table.calendar[day & table.mask] = top + 1


@njit
def _fetch(table: DeliveryRecord, targets: Any, block: int, top: int) -> None:
    """Start to load what a block's flights need, which is seldom cached."""
    for at in range(block + 1, top + 1):
        segment = table.flights[at].segment
        edge = table.starts[segment * table.workers + table.worker]
        prefetch(table.waits + segment)
        prefetch(targets + edge)
        prefetch(table.weights + (segment if table.is_shared else edge))


@njit
def _add_vector(
    table: DeliveryRecord, targets: Any, memory: Memory, segment: int, counts: Any
) -> None:
    edge = table.starts[segment * table.workers]
    weights = as_float64(load(table.weights, segment if table.is_shared else edge, MOVE_LANES))
    out = memory + table.base + targets[edge]
    out[0] = as_float64(load(out, 0, MOVE_LANES)) + weights * load(counts, 0, MOVE_LANES)


@njit
def _add(
    table: DeliveryRecord, targets: Any, out: Memory, segment: int, share: int, count: float
) -> None:
    edge, stop, weights = table.starts[share], table.starts[share + 1], table.weights
    if table.is_shared:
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
