"""The records through which a model's kernel finds its memory, tables and helpers."""

from attrs import frozen

from nested._util.arrays import Array
from nested.engine.codegen.tables import Table


@frozen
class ConstantArgs:
    """A row of constants. If all copies agree, it is one vector long and its mask is 0."""

    values: Array
    mask: int


@frozen
class GroupArgs:
    blocks: int
    stride: int
    state: Array
    signal: Array
    port: Array
    noise: Array
    scratch: Array
    constants: Table
    watch: Array  # non-zero for the copies whose states must stay finite


@frozen
class SumArgs:
    """``routine(table, out, values)`` adds weighted sums of the values to ``out``."""

    routine: int
    table: Table


@frozen
class LevelArgs:
    sums: Table
    sum_count: int
    relays: Array


@frozen
class TeamArgs:
    workers: int
    arrivals: Array
    give_way: int  # the address of the system's function that yields the processor


@frozen
class KernelArgs:
    groups: Table
    scheme: Array
    memory: Array
    signals: Array
    signal_width: int
    ports: Array
    port_width: int
    origin: int
    failed_at: Array
    staged: bool
    clears: bool
    left_limits: bool
    levels: Table
    level_count: int
    delays: Table | None
    noise: Table | None
    stimulus_moves: Table
    record_moves: Table
    team: Table


@frozen
class ChunkArgs:
    """One call's worth of steps. Stimuli are ``[step - start, stage, input]``."""

    start: int
    stop: int
    stimuli: Array
    step_stride: int
    stage_stride: int
    samples: Array
    sample_width: int
    next_sample: int
    period: int
    last_step: int
