"""The loop over steps. It calls each group's step functions, and the routines, by address.

Every worker runs all of it on its own share, and they wait for each other after each pass.
"""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import call, load, zeros_like
from nested.engine.kernels.control.blending import blend
from nested.engine.kernels.control.ledger import SURVEY_PERIOD
from nested.engine.kernels.memory import Memory, Records
from nested.engine.kernels.moves import ADD, COPY, MEAN, move
from nested.engine.kernels.noise import bridge, normals_at
from nested.engine.kernels.records import (
    FIRST,
    LAST,
    NEVER,
    PADDING,
    RECALL,
    REFRESH,
    RUN,
    STAGED,
    TILE,
    WHOLE,
    WINDOW,
    MachineRecord,
    StageRecord,
    SumRecord,
    TeamRecord,
)
from nested.engine.kernels.team import alone, share, wait


@njit
def drive(
    machine: MachineRecord,
    memory: Memory,
    task: int,
    start: int,
    stop: int,
    clock: float,
    stimuli: Memory,
    samples: Memory,
) -> int:
    """Do a task at the step ``start``, and return the step reached.

    ``clock`` is the time, in steps, at which ``FEED`` reads the equations.
    """
    team = machine.team
    if task == RUN:
        # Each call is compiled apart, and loses the tests that its branch has settled.
        if team.workers > 1:
            return _run(machine, team, memory, start, stop, stimuli, samples)
        if machine.linked:
            return _run(machine, alone(team), memory, start, stop, stimuli, samples)
        return _run(machine, alone(team), memory, start, stop, stimuli, samples)
    if task == REFRESH:
        _refresh(machine, memory)
    elif task == RECALL:
        _draw(machine, team, memory, start, True)
        _recall(machine, team, memory, start)
    elif machine.feeds:
        # Without FIRST, since a map has no step to shift by yet.
        _feed(machine, team, memory, start, clock, 0, stimuli, LAST, False)
    return start


@njit
def _run(
    machine: MachineRecord,
    team: TeamRecord,
    memory: Memory,
    start: int,
    stop: int,
    stimuli: Memory,
    samples: Memory,
) -> int:
    due = (start // machine.period + 1) * machine.period
    for step in range(start, stop):
        if not _step(machine, team, memory, step, stimuli):
            return step
        stimuli = stimuli + machine.step_stride
        if step + 1 == due or step + 1 == machine.last_step:
            move(machine.record_moves, samples, COPY, memory, memory, team)
            samples = samples + machine.sample_width
            due += machine.period
        # A faster worker may already have failed in the next step. That must not count yet.
        if machine.failed_at[0] <= step + 1:
            return step + 1
    return stop


@njit
def _step(
    machine: MachineRecord, team: TeamRecord, memory: Memory, step: int, stimuli: Memory
) -> bool:
    """From one step's ports and signals to the next one's. A divided step may pause halfway."""
    dividing = machine.adaptive and machine.control[0].schedule[0].dividing != 0
    if not (dividing and machine.control[0].schedule[0].under_way):
        _recall(machine, team, memory, step + 1)
    if not dividing:
        _try_whole(machine, team, memory, step, stimuli)
    doubtful = machine.adaptive and (
        dividing or machine.failed_at[0] == step + 1 or step % SURVEY_PERIOD == 0
    )
    if doubtful and not call(machine.control[0].divide, machine, memory, step, stimuli):
        return False
    if machine.linked and machine.keeps_left_limits:
        _keep_left_limits(machine, team, memory, step, stimuli)
    if machine.spiking:
        call(machine.spikes[0].routine, machine, memory, step)
    _draw(machine, team, memory, step + 1, False)
    if machine.feeds:
        stimuli = stimuli + machine.step_stride
        _feed(machine, team, memory, step + 1, float(step + 1), 0, stimuli, FIRST | LAST, False)
    return True


@njit
def _try_whole(
    machine: MachineRecord, team: TeamRecord, memory: Memory, step: int, stimuli: Memory
) -> None:
    stages, clock, scheme = machine.stages, float(step), machine.scheme
    drawn = normals_at(machine.noise, step) if machine.noisy else 0
    if machine.feeds:
        for stage in range(1, stages):
            if machine.staged:
                _advance(machine, team, memory, step, clock, drawn, scheme, stage - 1, stage)
            _feed(machine, team, memory, step, clock, stage, stimuli, FIRST | LAST, False)
    first = stages - 1 if machine.staged else 0
    _advance(machine, team, memory, step, clock, drawn, scheme, first, stages)


@njit
def divide(machine: MachineRecord, memory: Memory, step: int, stimuli: Memory) -> int:
    """Judge trials, and return whether every point got through the step before a pause was due.

    It is an entry of its own, since it is seldom called.
    """
    team, control = machine.team, machine.control[0]
    schedule = control.schedule[0]
    tried = not schedule.dividing
    while True:
        if not tried:
            _try_part(machine, team, memory, step, stimuli)
        wait(team)
        if team.low == 0:
            call(control.judge, control, memory, step)
            stops = schedule.failed or (schedule.budget < 0 and not schedule.under_way)
            machine.failed_at[0] = step + 1 if stops else NEVER
        wait(team)
        if schedule.restored:
            _refresh(machine, memory)
            wait(team)
        if not schedule.under_way or (schedule.budget < 0 and not schedule.failed):
            return 0 if schedule.under_way else 1
        tried = False


@njit
def _try_part(
    machine: MachineRecord, team: TeamRecord, memory: Memory, step: int, stimuli: Memory
) -> None:
    control = machine.control[0]
    position, depth = control.schedule[0].position, control.schedule[0].depth
    clock, scheme = step + position / WHOLE, machine.scheme + 2 * depth
    drawn = bridge(machine.noise, memory, step, position, depth, team) if machine.noisy else 0
    for stage in range(2):
        if machine.feeds:
            within = (position + stage * (WHOLE >> depth)) / WHOLE
            blend(machine, team, memory, step - machine.origin, within, stimuli)
            now = step + within - stage  # feedthrough adds the node of a whole step
            _feed(machine, team, memory, step, now, stage, control.blended, FIRST | LAST, True)
        if machine.staged or stage:
            first = stage if machine.staged else 0
            _advance(machine, team, memory, step, clock, drawn, scheme, first, stage + 1)


@njit
def _refresh(machine: MachineRecord, memory: Memory) -> None:
    for at in range(machine.group_count):
        if machine.groups[at].refresh:
            call(machine.groups[at].refresh, machine.groups[at], memory)


@njit
def _advance(
    machine: MachineRecord,
    team: TeamRecord,
    memory: Memory,
    step: int,
    clock: float,
    drawn: int,
    scheme: Records[StageRecord],
    first: int,
    last: int,
) -> None:
    """Take every group through the stages from ``first`` up to ``last``."""
    for at in range(machine.moving_count):
        group = machine.groups[at]
        if call(group.advance, group, memory, drawn, clock, scheme, first, last):
            machine.failed_at[0] = step + 1
    wait(team)


@njit
def _feed(
    machine: MachineRecord,
    team: TeamRecord,
    memory: Memory,
    step: int,
    clock: float,
    stage: int,
    stimuli: Memory,
    turn: int,
    blended: bool,
) -> None:
    """Fill a stage's ports, and work out the signals that follow from them, level by level.

    Within a divided step, the stimuli and the delayed sums are ``blended`` already.
    """
    ports = memory + machine.ports + stage * machine.port_width
    if machine.linked and machine.clears_ports:
        for at in share(team, machine.port_width // PADDING - 1):
            ports[at * PADDING] = zeros_like(ports, PADDING)
        wait(team)
    if machine.linked and machine.delayed and blended:
        sums = stimuli + machine.stimulus_width
        move(machine.delays[0].pull, ports, COPY, sums, sums, team)
    elif machine.linked and machine.delayed:
        _read_delayed(machine, team, memory, ports, step - machine.origin, stage)
    if machine.stimulated:
        row = stimuli if blended else stimuli + stage * machine.stage_stride
        if machine.linked and machine.clears_ports:
            move(machine.stimulus_moves, ports, ADD, row, row, team)
        else:
            move(machine.stimulus_moves, ports, COPY, row, row, team)
    if machine.linked and machine.spiking and machine.spikes[0].pulsed:
        move(machine.spikes[0].pulse_moves, ports, ADD, memory, memory, team)
    # Without links there is one level at most, and saying so spares a loop.
    for depth in range(machine.level_count if machine.linked else machine.level_count & 1):
        level = machine.levels[depth]
        for at in range(level.sum_count if machine.linked else 0):
            _add_sums(machine, team, memory, level.sums[at], ports, memory + machine.signals)
        if level.has_feedthrough:
            drawn = normals_at(machine.noise, step) if machine.noisy else 0
            for at in range(level.feedthrough_count):
                group = level.feedthrough[at]
                own = group.turn & turn
                failed = call(group.feed_through, group, memory, drawn, clock, stage, own)
                if failed and own & LAST:  # until then, some of its ports are not ready
                    machine.failed_at[0] = step
            wait(team)


@njit
def _add_sums(
    machine: MachineRecord,
    team: TeamRecord,
    memory: Memory,
    sums: SumRecord,
    out: Memory,
    values: Memory,
) -> None:
    call(sums.routine, sums.table, out, values, memory + machine.sum_scratch, team)
    wait(team)


@njit
def _read_delayed(
    machine: MachineRecord, team: TeamRecord, memory: Memory, ports: Memory, phase: int, stage: int
) -> None:
    """At the stage's time, which is a step's start, its end, or halfway."""
    delays = machine.delays[0]
    start = memory + delays.window + (phase & WINDOW - 1) * delays.targets
    end = memory + delays.window + (phase + 1 & WINDOW - 1) * delays.targets + delays.left_shift
    if 0 < stage < machine.stages - 1:
        move(delays.pull, ports, MEAN, end, start, team)
    else:
        sums = end if stage else start
        move(delays.pull, ports, COPY, sums, sums, team)


@njit
def _recall(machine: MachineRecord, team: TeamRecord, memory: Memory, step: int) -> None:
    """Remember the signals of the step before, and sum this step's delayed inputs."""
    if not (machine.linked and machine.delayed):
        return
    delays, phase = machine.delays[0], step - machine.origin
    recent, signals = memory + delays.recent, memory + machine.signals
    if phase > 0:
        row = recent + (TILE + (phase - 1 & TILE - 1)) * delays.sources
        move(delays.push, row, COPY, signals, signals, team)
    if phase & TILE - 1 == 0:
        call(delays.renew, delays, memory, phase, team)
    if delays.has_near:
        sums = memory + delays.window + (phase & WINDOW - 1) * delays.targets
        values = recent + (phase & TILE - 1) * delays.sources
        _add_sums(machine, team, memory, delays.near[0], sums, values)


@njit
def _draw(
    machine: MachineRecord, team: TeamRecord, memory: Memory, step: int, afresh: bool
) -> None:
    if machine.noisy:
        noise = machine.noise
        used = step & 2 * noise.pairs - 1
        if afresh or not used:
            call(noise.draw, noise, memory, step - used >> 1, team)


@njit
def _keep_left_limits(
    machine: MachineRecord, team: TeamRecord, memory: Memory, step: int, stimuli: Memory
) -> None:
    """Save the signals as they are just before the step's end, where a stimulus may jump."""
    states, last = memory + machine.states, machine.stages - 1
    for at in share(team, machine.plane // PADDING):
        states[STAGED * machine.plane + at * PADDING] = load(states, at * PADDING, PADDING)
    wait(team)
    _feed(machine, team, memory, step, float(step), last, stimuli, FIRST | LAST, False)
    signals = memory + machine.signals
    for at in share(team, machine.signal_width // PADDING):
        signals[machine.signal_width + at * PADDING] = load(signals, at * PADDING, PADDING)
    wait(team)
