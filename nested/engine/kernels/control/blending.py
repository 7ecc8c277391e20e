"""Stimuli and delayed inputs between two steps, for the parts of a divided one."""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import load, where
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import TILE, WINDOW, MachineRecord, TeamRecord
from nested.engine.kernels.team import share, wait


@njit
def blend(
    machine: MachineRecord, team: TeamRecord, memory: Memory, phase: int, x: float, stimuli: Memory
) -> None:
    """At the share ``x`` of the step. At 0 and at 1, each is exactly what a whole step reads."""
    out = machine.control[0].blended
    for at in share(team, machine.stimulus_width):
        out[at] = (1 - x) * stimuli[at] + x * stimuli[machine.stage_stride + at]
    if machine.delayed:
        delays, out = machine.delays[0], out + machine.stimulus_width
        # Lagrange's cubic through the step's ends and the two samples before, unless they jump.
        weights = (
            (x + 2) * (x + 1) * x / 6,
            (x + 2) * (x + 1) * (1 - x) / 2,
            (x + 2) * x * (x - 1) / 2,
            (x + 1) * x * (1 - x) / 6,
        )
        for tile in share(team, (delays.targets - delays.left_shift) // TILE):
            sums = memory + delays.window + tile * TILE
            end = load(sums, (phase + 1 & WINDOW - 1) * delays.targets + delays.left_shift, TILE)
            cubic = end * weights[0]
            for back in range(3):
                row = (phase - back & WINDOW - 1) * delays.targets
                cubic = cubic + load(sums, row, TILE) * weights[back + 1]
            line = end * x + load(sums, (phase & WINDOW - 1) * delays.targets, TILE) * (1 - x)
            out[tile * TILE] = where(load(delays.jumping, tile * TILE, TILE), line, cubic)
    wait(team)
