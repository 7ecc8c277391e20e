"""A light map takes less time than a turn of the driver, so it leaps from sample to sample.

A leap keeps the states in registers, and leaves its results beside them. They are taken over only
if all stayed finite. Otherwise the driver goes through those steps, and finds the one that failed.
"""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import call, load
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import PADDING, RUN, STAGED, MachineRecord


@njit
def run(
    machine: MachineRecord,
    memory: Memory,
    drive: int,
    leap: int,
    step: int,
    stop: int,
    samples: Memory,
) -> int:
    """Returns the step reached, as the driver does."""
    while step < stop:
        due = (step // machine.period + 1) * machine.period
        until = due if due < stop else stop
        if not call(leap, machine.groups[0], memory, machine.signal_width, step, until - 1):
            _take_over(memory + machine.states, STAGED * machine.plane)
            _take_over(memory + machine.signals, machine.signal_width)
            step = until - 1
        step = call(drive, machine, memory, RUN, step, until, 0.0, memory, samples)
        samples = samples + machine.sample_width
        if machine.failed_at[0] <= step:
            break
    return step


@njit
def _take_over(values: Memory, width: int) -> None:
    for at in range(0, width, PADDING):
        values[at] = load(values, width + at, PADDING)
