"""The records through which kernels find their tables and memory, and the sizes that they share.

All that changes during a run lies in one array, ``memory``, and records hold places in it.
"""

import math
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

import numpy as np
from attrs import AttrsInstance, define, evolve, field, frozen

from nested._util.arrays import Array
from nested.engine.kernels.control.ledger import PointLedger, Schedule, StateLedger

CACHE_LINE = 64
SHARE_BITS = 16  # a worker's share of a loop is counted in 2**16 parts
PADDING = 16  # regions are whole vectors long, and end in a spare one that holds zeros
MOVE_LANES, NOISE_LANES, DENSE_LANES = 8, 16, 8
TILE, LONG, WINDOW = 8, 32, 16  # in steps: see ``plan.delays``
TAPS = 4  # the samples from which a delay between two steps is read
GOLDEN = 0x9E3779B97F4A7C15
NEVER = 2**63 - 1
MOST_SPIKES = 500  # that a Poisson source may expect in one step
OVERFLOWED = math.inf
SCALE, SHIFT, INVERSE = range(3)
BLOCK = 16  # flights
SPARE, USED = range(2)  # these two flights hold the first spare block, and the last one ever used

# What the driver is asked to do: work out the signals that follow from states, sum the first
# delayed inputs, work out the first ports and the signals that follow from them, or take steps.
REFRESH, RECALL, FEED, RUN = range(4)
FIRST, LAST = 1, 2  # marks the first and the last of a group's passes within one stage

# The planes of the state region, each with a slot for every state. Within a step, STAGED has a
# stage's states and TOTAL the running sum. After an adaptive step they have Euler's result and the
# start, and KEPT_CARRY what CARRY was. ALLOWED is the error that needs no closer look.
STATE, STAGED, TOTAL, CARRY, KEPT_CARRY, ALLOWED, AMPLITUDE, LATER_AMPLITUDE = range(8)

# A step may be halved this many times. Positions within it are counted in the finest parts.
DEEPEST = 20
WHOLE = 1 << DEEPEST

# Arrays, by the type of their entries and whether they stay as they are during a call.
Memory = Annotated[Any, "model", False]
Reals = Annotated[Any, "model", True]
Float64s = Annotated[Any, "float64", True]
Sums = Annotated[Any, "float64", False]
Uint16s = Annotated[Any, "uint16", True]
Int32s = Annotated[Any, "int32", True]
Int64s = Annotated[Any, "int64", True]
Counter = Annotated[Any, "int64", False]


class Records[R: AttrsInstance]:
    """Records laid end to end, with one word for each field. It keeps alive what they point to.

    A field may be a number, a contiguous array, or one or more further records.
    """

    def __init__(self, *records: R) -> None:
        self._records = list(records)
        self._inner: list[Records[Any]] = []
        words = (self._word(getattr(r, field.name)) for r in records for field in r.__attrs_attrs__)
        self._words = np.fromiter(words, np.int64)
        self.address = address_of(self._words)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, at: int) -> R:
        return self._records[at]

    def address_of(self, at: int) -> int:
        return self.address + at * self._words.nbytes // len(self)

    def update(self, at: int, **fields: Any) -> None:
        """Change a record where it lies, for whatever points to it."""
        old: Any = self._records[at]
        self._records[at] = evolve(old, **fields)
        places = record_fields(type(self._records[at]))
        for name, value in fields.items():
            self._words[at * len(places) + places[name][0]] = self._word(value)

    def _word(self, value: Any) -> int:
        if isinstance(value, int | np.integer):
            return int(value)
        if isinstance(value, float):
            return int(np.float64(value).view(np.int64))
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise ValueError("a kernel reads contiguous arrays only")
            return address_of(value)
        self._inner.append(value if isinstance(value, Records) else Records(value))
        return self._inner[-1].address


@cache
def record_fields(record: Any) -> dict[str, tuple[int, Any]]:
    """The position and the annotation of each."""
    hints = get_type_hints(record, include_extras=True)
    return {name: (at, hint) for at, (name, hint) in enumerate(hints.items())}


def element_of(hint: Any, dtype: str) -> tuple[Any, bool]:
    """What an annotated array or record holds, and whether that stays as it is during a call."""
    match get_args(hint):
        case (_, element, fixed):
            return dtype if element == "model" else element, fixed
        case (record,):
            return record, True
    return hint, True


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -address_of(raw) % CACHE_LINE)


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@define
class Flight:
    """A spike on its way, which arrives next at the edges of ``segment``."""

    segment: int = 0
    count: float = 0.0


@frozen
class StageRecord:
    """Its time is ``(step + node) * tick``. ``reach`` and ``weight`` include the step."""

    node: float
    tick: float
    lean: float
    reach: float
    weight: float
    noise_scale: float
    root: float  # the square root of the step


@frozen
class ConstantRecord:
    """A value for each copy. If all agree, it is one vector long and its mask is 0."""

    values: Reals
    mask: int


@frozen
class PiecesRecord:
    addresses: Int64s
    count: int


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
class GroupRecord:
    """One worker's share of a group: the copies from ``first`` up to ``stop``."""

    advance: int
    refresh: int
    feed_through: int
    pieces: Records[PiecesRecord]  # of each pass, if the group is large
    states: int
    stages: int
    functions: Int64s
    first: int
    stop: int
    stride: int
    state: int
    signal: int
    port: int
    noise: int
    scratch: int
    plane: int
    port_width: int
    scheme: Records[StageRecord]
    constants: Reals  # rows like the states', if the copies fit one vector
    constant_rows: Records[ConstantRecord]  # otherwise
    numbers: Float64s
    watched: Reals  # not zero for the copies whose states must stay finite
    queue: Records[QueueRecord] = field(factory=Records)  # if the group fires
    turn: int = 0  # at a level, whether that is its FIRST or LAST


@frozen
class MovesRecord:
    """Pairs of a target and a source index: of whole vectors, then of single values."""

    vectors: Int32s
    vector_count: int
    singles: Int32s
    single_count: int


@frozen
class SumRecord:
    """``routine(table, out, values, scratch, team)`` adds weighted sums of values to ``out``."""

    routine: int
    table: Records[Any]


@frozen
class GatherRecord:
    lanes: int
    is_narrow: bool
    pages: int
    bands: int
    page_starts: Int64s
    edge_starts: Int64s
    in_order: Int32s
    targets: Int32s
    narrow_sources: Uint16s
    wide_sources: Int32s
    weights: Reals


@frozen
class DenseRecord:
    """A matrix, and where its products with some vectors go."""

    matrix: Reals
    packing: Records[MovesRecord]  # from the sources to the scratch
    gains: Reals
    rows: int
    stride: int  # from one vector's targets to the next one's
    targets: Int32s
    in_order: Int32s  # marks the first of ``DENSE_LANES`` targets in a row


@frozen
class PanelsRecord(DenseRecord):
    columns: int
    is_packed: bool
    sources: Int32s  # where each vector starts
    tiles: Int32s  # the first row, height, first vector and width of each
    tile_count: int
    backwards: Counter  # at each worker's first tile; it changes, but no result depends on it


@frozen
class TriangleRecord(DenseRecord):
    vectors: int
    squares: Int32s  # the first row and column of each
    blocks: Int32s  # the first square of each
    waves: Int32s  # the first block of each
    wave_count: int


@frozen
class LevelRecord:
    sums: Records[SumRecord]
    sum_count: int
    feedthrough: Records[GroupRecord]
    feedthrough_count: int
    has_feedthrough: bool  # for any worker


@frozen
class TierRecord:
    """An edge has one weight or, if its delay is between two steps, one for each tap."""

    starts: Int64s
    offsets: Int32s
    weights: Reals


@frozen
class DelayRecord:
    renew: int
    push: MovesRecord
    pull: MovesRecord
    tiers: Records[TierRecord]  # long and short, then the same with taps
    has_taps: bool
    jumping: Float64s
    near: Records[SumRecord]
    has_near: bool
    recent: int
    history: int
    partial: int
    window: int
    sources: int
    targets: int
    depth: int
    span: int
    row: int
    left_shift: int


@frozen
class NoiseRecord:
    """``normals[step % 2, step // 2 % pairs, stream]`` has the strides ``half`` and ``width``."""

    draw: int
    keys: Int64s
    ahead: Int64s
    vectors: int
    start: int
    half: int
    width: int
    pairs: int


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


@frozen
class SpikesRecord:
    """One worker's view of what happens at the end of a step."""

    routine: int
    relax: int
    jumps: Records[DeliveryRecord]
    jump_count: int
    firing: Records[GroupRecord]
    firing_count: int
    renewed: Records[GroupRecord]  # those whose signals follow states that jump or are reset
    renewed_count: int
    pulsed: bool  # whether any spike feeds an input
    pulses: Records[DeliveryRecord]
    pulse_moves: MovesRecord  # from their sums to the ports
    first_pulse: int
    pulse_stop: int


@frozen
class ControlRecord:
    divide: int
    judge: int
    tolerance: float  # of a step
    roughness: float  # how much more than by default noise excuses
    rounding: float
    least: float
    narrowest: float
    dt: float
    noisy: bool
    delayed: bool
    switches: bool  # whether a slope may jump as a state moves
    compensated: bool
    states: int
    plane: int
    points: int
    owners: Int32s  # the point of each slot
    partners: Int32s  # the slot of the noisy state that roughens it, or -1
    blended: Memory  # the stimuli within a step, and then the delayed sums
    kept: Sums  # 1 for each point that has kept the last trial
    by_state: Annotated[Any, StateLedger, False]
    by_point: Annotated[Any, PointLedger, False]
    schedule: Annotated[Any, Schedule, False]


@frozen
class TeamRecord:
    """A worker takes the part of every loop from ``low`` to ``high``."""

    workers: int
    low: int
    high: int
    arrivals: Counter
    give_way: int  # the address of the system's function that yields the processor


@frozen
class Traffic:
    """How stimuli come in, as ``[step - start, stage, input]``, and how samples go out."""

    stimulus_moves: MovesRecord
    stimulus_width: int
    step_stride: int
    stage_stride: int
    record_moves: MovesRecord
    sample_width: int
    period: int
    last_step: int


@frozen
class MachineRecord(Traffic):
    """One worker's view of a run."""

    team: TeamRecord
    failed_at: Counter  # or, if adaptive, needs judging
    origin: int
    stages: int
    scheme: Records[StageRecord]
    adaptive: bool
    control: Records[ControlRecord]
    staged: bool  # whether groups exchange values between the stages of a step
    groups: Records[GroupRecord]
    group_count: int
    moving_count: int  # those that take steps come first
    states: int
    plane: int
    signals: int
    signal_width: int
    ports: int
    port_width: int
    sum_scratch: int
    feeds: bool
    linked: bool
    clears_ports: bool
    levels: Records[LevelRecord]
    level_count: int
    delayed: bool
    delays: Records[DelayRecord]
    keeps_left_limits: bool
    noisy: bool
    noise: NoiseRecord
    stimulated: bool
    spiking: bool
    spikes: Records[SpikesRecord]
