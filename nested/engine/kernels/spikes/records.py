"""The records for spikes: who has fired, what is in flight, and synapses."""

import math
from typing import Annotated, Any

from attrs import define, frozen

from nested.engine.kernels.memory import (
    Counter,
    Float64s,
    Int32s,
    Int64s,
    Reals,
    Records,
    Sums,
    Uint16s,
)

MOST_SPIKES = 500  # that a Poisson source may expect in one step
OVERFLOWED = math.inf
SCALE, SHIFT, INVERSE = range(3)
BLOCK = 16  # flights
SPARE, USED = range(2)  # these two flights hold the first spare block, and the last one ever used


@define
class Flight:
    """A spike on its way, which arrives next at the edges of ``segment``."""

    segment: int = 0
    count: float = 0.0


@frozen
class QueueRecord:
    """The spikes that one worker's share of a group has fired, in order.

    Those of a step lie from ``marks[step & mask]`` up to the next mark. A count may be 0.
    """

    fire: int
    copies: Counter
    counts: Sums
    room: int  # for any step's spikes, if no more than this are listed
    marks: Counter
    mask: int
    free_at: Sums  # the first step in which each copy can fire, or OVERFLOWED
    suspects: Counter  # how many vectors may hold a spike, and where each starts
    dt: float
    slack: float  # under error control, the share of a state's move that its error may be
    keys: Int64s  # of Poisson sources
    drawn: Sums  # three vectors, for ``emit_poisson``
    ramp: Int64s  # 0, 1, 2 and so on
    due: Int64s  # prescribed spikes, as a step, a copy and a count each
    played: Counter  # how many of those
    overflowed: Counter  # whether any ``free_at`` is


@frozen
class SenderRecord:
    """One worker's share of a group that fires, and the first segment of each copy, or -1."""

    queue: Records[QueueRecord]
    segments: Int32s


@frozen
class RelaxingRecord:
    """A state of some synapses, stored so that only a spike touches it.

    Its value is ``stored * scale + shift``. Those two follow time, and start afresh every
    ``period`` steps, before they could underflow.
    """

    values: Sums
    count: int
    rate: float  # in a step
    drift: float
    period: int
    factors: Sums  # at SCALE, SHIFT and INVERSE, which is the scale's


@frozen
class DeliveryRecord:
    """One worker's view of some edges from spikes. ``plan.spikes.tables`` lays them out."""

    deliver: int
    senders: Records[SenderRecord]
    sender_count: int
    lags: Int32s  # of each segment
    waits: Int32s  # the steps from each segment to its source's next, or 0
    starts: Int32s  # of each segment's edges, worker by worker
    straight: Int32s  # the worker that can serve a vector of segments from each, or -1
    workers: int
    worker: int
    narrow_targets: Uint16s
    wide_targets: Int32s
    base: int  # the slot that targets are counted from
    is_shared: bool  # whether there is one weight for each segment, and not for each edge
    weights: Reals
    calendar: Counter  # for each step to come, the top of its stack of flights
    mask: int
    flights: Annotated[Any, Flight, False]
    room: int  # for any step's spikes, if no more flights than this have been used
    synapses: Records[SynapsesRecord]
    arrive: int  # the address of the synapses' ``on_pre``, if there are any


@frozen
class SynapsesRecord:
    """The edges into a copy are listed from ``column_starts[copy]``, each with its share."""

    states: Records[RelaxingRecord]
    state_count: int
    numbers: Float64s
    reads: Int64s  # the slots of the target's first copy that the statements read
    dt: float
    time: Sums
    learn: int  # the address of ``on_post``, if there is one
    fired: Records[QueueRecord]  # of the targets
    column_starts: Int32s
    column_edges: Int32s
    column_shares: Int32s
