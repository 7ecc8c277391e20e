"""Drive a machine through a run, in chunks short enough for Ctrl-C and a progress bar."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from nested._util.arrays import Array
from nested._util.progress import progress_bar
from nested.engine.kernels.control.ledger import OUT_OF_MEMORY, SYNAPSE, UNDERSAMPLED
from nested.engine.kernels.records import RUN, Traffic
from nested.engine.machine import Machine
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.plan import Plan, plan_for
from nested.engine.schemes import MAP
from nested.engine.team import usable_cores
from nested.equations.jitted import is_jitted
from nested.model.layout import Layout
from nested.model.validate import refuse_bad_firing, refuse_spikes
from nested.simulation.checkpoint import Checkpoint, overlooks_jump, restore
from nested.simulation.recording.recorder import Recorder
from nested.simulation.recording.spikes import SpikeRecorder
from nested.simulation.settings import Settings
from nested.simulation.stimuli import Stimuli
from nested.simulation.undersampling import undersampled

CHUNK_SECONDS = 0.1
FIRST_CHUNK_OPERATIONS = 2**25
FIRST_CHUNK_CALLS = 64  # a stimulus function may be slow
BUFFERED_VALUES = 2**17
FIRST_CHECK = 2**12  # delays are checked at this step, at each doubling of it, and at the end
MOST_SPIKING_STEPS = 2 * 10**9  # so that a spike's step and its address fit in one integer
OPERATIONS_PER_WORKER = 200_000  # in each step; with fewer, the barriers eat the gain


class Stepper:
    """``values`` and ``seeds`` cover one or more points, which run side by side."""

    def __init__(
        self,
        layout: Layout,
        values: Array,
        seeds: Array,
        settings: Settings,
        steps: int,
        checkpoint: Checkpoint | None = None,
        steady: Iterable[tuple[Array, Array]] = (),
    ) -> None:
        refuse_bad_firing(layout, values)
        self.settings, self._layout = settings, layout
        self.first = checkpoint.step if checkpoint else 0
        self.last = self.first + steps
        if self.last > MOST_SPIKING_STEPS:
            refuse_spikes(layout, f"It can run for {MOST_SPIKING_STEPS:,} steps at most.")
        self.stimuli = Stimuli(layout, settings.inputs, settings.numerics, self.first, self.last)
        for addresses, by_point in steady:
            self.stimuli.add_steady(addresses, by_point)
        plan = plan_for(layout, settings.numerics, self.stimuli.addresses, len(seeds))
        self.recorder = Recorder(plan, layout, values, settings, self.first, self.last)
        self.machine = self._started(plan, layout, values, seeds, checkpoint)
        if checkpoint and overlooks_jump(self.machine, checkpoint):
            plan = plan_for(layout, settings.numerics, self.stimuli.addresses, jumps=True)
            self.machine = self._started(plan, layout, values, seeds, checkpoint)
        self.plan = plan
        self.recorder.begin(self.machine.memory)
        spikes = self.machine.spikes
        self.spikes = spikes and SpikeRecorder(spikes, layout, settings, len(seeds))
        if self.spikes:
            self.spikes.take(self.first - 1, self.first)
        if checkpoint and settings.numerics.scheme is MAP:  # nothing may feed its old ports now
            self.machine.regions["port"][: plan.storage.widths["port"]] = 0

    def _started(
        self, plan: Plan, layout: Layout, values: Array, seeds: Array, checkpoint: Checkpoint | None
    ) -> Machine:
        workers = max(
            1, min(usable_cores(self.settings.threads), plan.operations // OPERATIONS_PER_WORKER)
        )
        ports, stimuli, probe = plan.stimulated_ports, self.stimuli, self.recorder.probe
        traffic = Traffic(
            stimulus_moves=plan_moves(ports, np.arange(len(ports)) % max(1, stimuli.width)),
            stimulus_width=stimuli.width,
            step_stride=stimuli.values_per_step,
            stage_stride=stimuli.width * (stimuli.stages > 1),
            record_moves=probe.moves,
            sample_width=len(probe.slots),
            period=self.recorder.period,
            last_step=self.last,
        )
        machine = Machine(plan, values, seeds, self.first, traffic, workers)
        opening = stimuli.table(self.first, self.first)
        if checkpoint:
            restore(machine, checkpoint, layout, opening)
        else:
            machine.start(opening)
        return machine

    def chunks(self) -> Iterator[tuple[int, Array, Array]]:
        """Take the steps. After each chunk, give any states that failed: the step, their addresses
        and the reasons."""
        machine = self.machine
        length = max(1, FIRST_CHUNK_OPERATIONS // self.plan.operations)
        if any(callable(one) and not is_jitted(one) for one in self.settings.inputs.values()):
            length = min(length, FIRST_CHUNK_CALLS)
        buffered = self.recorder.buffered_per_step
        longest = max(1, int(BUFFERED_VALUES / buffered)) if buffered else self.last
        watcher = machine.control if machine.plan.delays else None
        with progress_bar(self.last - self.first, "step", self.settings.progress) as report:
            while (start := machine.step) < self.last:
                began = time.perf_counter()
                check = max(FIRST_CHECK, 1 << start.bit_length()) if watcher else self.last
                reach = min(self.stimuli.reach(start, BUFFERED_VALUES), self.last, check)
                stop = min(start + min(length, longest), reach)
                table = self.stimuli.table(start, stop)
                while (now := machine.step) < stop:  # it pauses at a failure, or after much work
                    rows = table[(now - start) * self.stimuli.varying :]
                    until = now + 1 if machine.control and machine.control.within_step else stop
                    machine.call(RUN, until, rows, self.recorder.space(now, stop))
                    self.recorder.take(now, machine.step)
                    report(machine.step - self.first)
                    if self.spikes and len(busiest := self.spikes.take(now, machine.step)):
                        yield now + 1, busiest, np.array([OUT_OF_MEMORY])
                    yield machine.step, *machine.failures()
                pace = (stop - start) / (time.perf_counter() - began + 1e-9)
                length = max(1, int(min(CHUNK_SECONDS * pace, 16 * length)))
                if machine.spikes and stop == self.last and len(found := machine.spikes.diverged()):
                    yield stop, found, np.full(len(found), SYNAPSE)
                if watcher and stop in (check, self.last):
                    found = undersampled(watcher, self._layout, stop)
                    yield stop, found, np.full(len(found), UNDERSAMPLED)
