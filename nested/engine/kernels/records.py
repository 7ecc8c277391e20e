"""The records through which kernels find their tables and memory, and the sizes that they share.

All that changes during a run lies in one array, ``memory``, and records hold places in it.
"""

from typing import Annotated, Any

from attrs import field, frozen

from nested.engine.kernels.control.ledger import PointLedger, Schedule, StateLedger
from nested.engine.kernels.memory import (
    Counter,
    Float64s,
    Int32s,
    Int64s,
    Memory,
    Reals,
    Records,
    Sums,
    Uint16s,
)
from nested.engine.kernels.spikes.records import DeliveryRecord, QueueRecord

SHARE_BITS = 16  # a worker's share of a loop is counted in 2**16 parts
PADDING = 16  # regions are whole vectors long, and end in a spare one that holds zeros
MOVE_LANES, NOISE_LANES, DENSE_LANES = 8, 16, 8
TILE, LONG, WINDOW = 8, 32, 16  # in steps: see ``plan.delays``
TAPS = 4  # the samples from which a delay between two steps is read
GOLDEN = 0x9E3779B97F4A7C15
NEVER = 2**63 - 1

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
