"""Collect a run's samples, a chunk at a time."""

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, joined, lookup, shifted
from nested.engine.kernels.records import MovesRecord
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.plan import Plan
from nested.model.layout import Layout
from nested.model.paths.kinds import SPIKES, kinds, state_addresses, variables
from nested.simulation.recording.averages import Averager
from nested.simulation.recording.readout import Columns, Readout, formulas
from nested.simulation.recording.sinks import FileSink, MemorySink
from nested.simulation.settings import Settings


@frozen(eq=False)
class Probe:
    """What the kernel copies out (``raw``), and what is kept of that (``columns``)."""

    raw: Columns
    slots: Array
    moves: MovesRecord
    columns: Columns


def probe_for(plan: Plan, layout: Layout, settings: Settings) -> Probe:
    """The plan keeps the last one, for the next run of the same kind."""
    request = settings.record, settings.average, settings.file is not None
    last = plan.last_probe
    if last is None or last[0] != request:
        last = plan.last_probe = request, _probe(plan, layout, *request)
    probe: Probe = last[1]
    return probe


def _probe(
    plan: Plan, layout: Layout, record: tuple[str, ...] | None, average: bool, to_file: bool
) -> Probe:
    keys, slots = plan.storage.basis
    wanted = keys
    if record is not None or average or to_file:
        own = joined(_fields(layout, record).values())
        wanted = shifted(np.arange(plan.points) * layout.size, own)
        at = lookup(keys, wanted)
        if (at < 0).any():
            derived = formulas(plan.storage, wanted[at < 0])
            needs = joined(needed for formula in derived for needed in formula.needs.values())
            at = distinct(np.r_[at[at >= 0], lookup(keys, needs)])
        keys, slots = keys[at], slots[at]
    raw = Columns(keys)
    moves = plan_moves(np.arange(len(slots)), slots)
    return Probe(raw, slots, moves, raw if np.array_equal(wanted, keys) else Columns(wanted))


def _fields(layout: Layout, record: tuple[str, ...] | None) -> dict[str, Array]:
    """The addresses behind each recorded path. Spikes are kept as events instead."""
    if record is None:
        return {"states": state_addresses(layout)}
    found = {path or "all states": variables(layout, path).names for path in record}
    sampled = {name: own[kinds(layout)[own] & SPIKES == 0] for name, own in found.items()}
    return {name: own for name, own in sampled.items() if len(own) or not len(found[name])}


class Recorder:
    """Hands a sink the samples of the steps from ``first`` to ``last``."""

    def __init__(
        self, plan: Plan, layout: Layout, values: Array, settings: Settings, first: int, last: int
    ) -> None:
        self.settings, self.first, self.last = settings, first, last
        self.probe = probe = probe_for(plan, layout, settings)
        dtype, width = settings.numerics.dtype, len(probe.columns.keys)
        self.sink: MemorySink | FileSink
        if settings.file is None:
            self.sink = MemorySink(settings.sample_count(first, last), width, dtype)
        else:
            widths = {name: len(at) for name, at in _fields(layout, settings.record).items()}
            self.sink = FileSink(settings.file, widths, dtype)
        self.period = 1 if settings.average else settings.period
        self._averager = Averager(width, dtype) if settings.average else None
        self._readout = None
        if probe.columns is not probe.raw:
            self._readout = Readout(plan.storage, values, probe.raw, probe.columns.keys)
        self._buffer = np.empty((0, len(probe.slots)), dtype)
        self._sampled = first
        plain = not self._readout and not self._averager
        self._direct = self.sink if plain and isinstance(self.sink, MemorySink) else None

    @property
    def buffered_per_step(self) -> float:
        """How many values wait in a buffer for each step of a chunk."""
        return (
            0
            if self._direct
            else max(len(self.probe.slots), len(self.probe.columns.keys)) / self.period
        )

    def begin(self, memory: Array) -> None:
        steps = np.array([self.first])
        self.sink.append(
            steps * self.settings.numerics.dt, self._kept(memory[self.probe.slots][None], steps)
        )

    def space(self, start: int, stop: int) -> Array:
        """Room for the kernel's samples after ``start``, up to ``stop``."""
        if self._direct:
            return self._direct.space()
        if len(self._buffer) < (rows := (stop - start) // self.period + 2):
            self._buffer = np.empty((rows, self._buffer.shape[1]), self._buffer.dtype)
        return self._buffer

    def take(self, start: int, stop: int) -> None:
        """Keep what the kernel wrote after ``start``, up to ``stop``."""
        end = stop if stop == self.last else max(self._sampled, stop - stop % self.settings.period)
        if self._direct:
            self._direct.filled = self.settings.sample_count(self.first, end)
            return
        steps = self.settings.sample_steps(self._sampled, end)
        if self._averager:
            values = self._kept(self._buffer, np.arange(start + 1, stop + 1))
            rows = self._averager.means(values, start, steps)
        else:
            rows = self._kept(self._buffer, steps[1:])
        self.sink.append(steps[1:] * self.settings.numerics.dt, rows)
        self._sampled = end

    def _kept(self, raw: Array, steps: Array) -> Array:
        numerics, raw = self.settings.numerics, raw[: len(steps)]
        if not self._readout:
            return raw
        return self._readout.read(raw, numerics.scheme.time(steps, 0, numerics.dt))
