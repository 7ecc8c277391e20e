"""The end of a step: deliver the spikes that arrive, fire, learn, and feed inputs with spikes."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    broadcast,
    call,
    exp,
    exprel,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import MachineRecord, TeamRecord
from nested.engine.kernels.spikes.records import INVERSE, SCALE, SHIFT, SynapsesRecord
from nested.engine.kernels.team import wait


@njit
def end_step(machine: MachineRecord, memory: Memory, step: int) -> int:
    spikes, team, pauses = machine.spikes[0], machine.team, 0
    for at in range(spikes.jump_count):
        table = spikes.jumps[at]
        if table.arrive:
            call(spikes.relax, table.synapses[0], step + 1, team)
        pauses |= call(table.deliver, table, memory, step - 1, step, 1)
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
        pauses |= call(spikes.pulses[0].deliver, spikes.pulses[0], memory, step, step, 1)
    if pauses:
        machine.failed_at[0] = step + 1
    wait(team)
    return 0


@njit
def relax(synapses: SynapsesRecord, now: int, team: TeamRecord) -> int:
    """Bring the factors of each state to the step ``now``."""
    synapses.time[0] = now * synapses.dt
    for at in range(synapses.state_count):
        state = synapses.states[at]
        factors, age = state.factors, now % state.period
        if not age:
            if team.low == 0:
                _set_factors(factors, state.rate, state.drift, state.period)
                for entry in range(state.count):
                    state.values[entry] = state.values[entry] * factors[SCALE] + factors[SHIFT]
            wait(team)
        if state.rate != 0 or state.drift != 0:
            _set_factors(factors, state.rate, state.drift, age)
    return 0


@njit
def _set_factors(factors: Any, rate: float, drift: float, age: int) -> None:
    exponent = broadcast(rate * age, 1)
    factors[SCALE], factors[SHIFT] = exp(exponent), exprel(exponent) * (drift * age)
    factors[INVERSE] = 1 / factors[SCALE]
