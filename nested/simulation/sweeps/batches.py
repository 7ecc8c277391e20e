"""The work of a sweep, as it is done on a thread or in another process."""

import math
import threading
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from nested._util.arrays import Array, grouped, joined
from nested._util.errors import NestedError
from nested._util.pickling import reduce_with_functions
from nested.engine.kernels.control.ledger import TOO_STIFF, UNDERSAMPLED
from nested.engine.kernels.memory import round_up
from nested.engine.plan.plan import Plan, plan_for
from nested.engine.spiking import synapses
from nested.model.layout import Layout
from nested.model.particle import Particle
from nested.simulation.failures import packed
from nested.simulation.recording.readout import Columns
from nested.simulation.recording.recorder import probe_for
from nested.simulation.recording.spikes import NO_SPIKES
from nested.simulation.run import Run
from nested.simulation.settings import Settings
from nested.simulation.stepper import Stepper
from nested.simulation.stimuli import stimulated_addresses
from nested.simulation.sweeps.points import Axis, point_values
from nested.simulation.sweeps.regrouping import NARROWEST, alike_batches, heavy_points

FINISHED = -1
RECORDING = "recording"
SUMMARY = "summary"
SPIKE_ARRAYS = "spike counts", "spike keys"

# Points share a kernel until its memory would outgrow the nearest caches. With large dense
# matrices it pays to go on, since a batch reads them only once.
BATCH_BYTES = 2**17
BATCH_POINTS = 512
BATCH_RECORDING_BYTES = 2**26


@frozen(eq=False)
class SweepJob:
    """What all points have in common. Swept inputs stand in ``settings`` with the value 0."""

    model: Particle
    settings: Settings
    steps: int
    summary: Callable[[Run], Any] | None
    most_parts: float = math.inf  # of divided steps in one run, past which it counts as too stiff

    __reduce__ = reduce_with_functions

    def plan(self, points: int = 1) -> Plan:
        layout, settings = self.model.layout, self.settings
        return plan_for(
            layout, settings.numerics, stimulated_addresses(layout, settings.inputs), points
        )

    @property
    def columns(self) -> Columns:
        return probe_for(self.plan(), self.model.layout, self.settings).columns

    @property
    def samples(self) -> int:
        return self.settings.sample_count(0, self.steps)

    def most_side_by_side(self) -> int:
        recording = 8 * self.samples * max(1, len(self.columns.keys))
        plan = self.plan()
        in_cache = max(BATCH_BYTES, plan.matrix_bytes // 2) // plan.footprint
        return max(1, min(BATCH_POINTS, in_cache, BATCH_RECORDING_BYTES // recording))

    def run(self, values: Array, results: PointResults, point: int, columns: Columns) -> Run:
        model, seed = Particle(self.model.layout, values), int(results.seeds[point])
        samples = columns, results.arrays[RECORDING][point]
        spiking = results.spikes.get(seed, NO_SPIKES), results.synapses.get(seed, {})
        return Run(model, seed, self.settings, (0, self.steps), *samples, None, {}, None, *spiking)


@frozen(eq=False)
class PointResults:
    """Each array has a row for each point.

    ``failures`` holds the step and the ``packed`` state at which a point failed, or ``FINISHED``.
    ``arrays`` holds the recording, or else each value of the summary. ``spikes`` has the keys of
    the recorded spikes by each point's seed. ``synapses`` has the states that a summary may read.
    """

    seeds: Array
    failures: Array
    arrays: dict[str, Array]
    spikes: dict[int, Array] = field(factory=dict)
    synapses: dict[int, Mapping[str, Array]] = field(factory=dict)

    def packed_spikes(self) -> dict[str, Array]:
        """For a file."""
        if not self.spikes:
            return {}
        sizes = np.array([(seed, len(keys)) for seed, keys in self.spikes.items()])
        return dict(zip(SPIKE_ARRAYS, (sizes, joined(self.spikes.values())), strict=True))


def unpacked_spikes(arrays: Mapping[str, Array]) -> dict[int, Array]:
    if arrays.keys().isdisjoint(SPIKE_ARRAYS):
        return {}
    sizes, keys = (arrays[name] for name in SPIKE_ARRAYS)
    return dict(zip(sizes[:, 0].tolist(), np.split(keys, np.cumsum(sizes[:-1, 1])), strict=True))


@frozen(eq=False)
class TaskResult:
    """What a task finished and, if it stopped early, why."""

    outcomes: list[PointResults]
    error: Exception | None = None


def run_task(
    job: SweepJob,
    axes: tuple[Axis, ...],
    seeds: Array,
    width: int,
    stop: threading.Event | None = None,
) -> TaskResult:
    """Run some points, ``width`` at a time."""
    if stop is None:  # a job that was sent here arrives without its plans
        job = evolve(job, model=Particle(_interned(job.model.layout), job.model.values))
    outcomes: list[PointResults] = []
    try:
        for first in range(0, len(seeds), width):
            # The last batch is filled up with copies of a point, so that one kernel serves all.
            at = np.minimum(np.arange(first, first + width), len(seeds) - 1)
            own = tuple(evolve(axis, values=axis.values[at]) for axis in axes)
            values = point_values(job.model, own, width)
            batch = _recorded(job, own, values, seeds[at], min(width, len(seeds) - first), stop)
            if job.summary is None:
                outcomes.append(batch)
            else:
                _summarise(job, job.summary, own, values, batch, stop, outcomes.append)
    except Exception as error:
        if stop is None:  # a traceback does not survive the way back from another process
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
        return TaskResult(outcomes, error)
    return TaskResult(outcomes)


@lru_cache(maxsize=1)
def _interned(layout: Layout) -> Layout:
    """The equal layout that this process saw last, whose plans are cached."""
    return layout


def _recorded(
    job: SweepJob,
    axes: tuple[Axis, ...],
    values: Array,
    seeds: Array,
    count: int,
    stop: threading.Event | None,
) -> PointResults:
    layout, width = job.model.layout, len(seeds)
    steady = [(axis.addresses, axis.values) for axis in axes if axis.is_input]
    stepper = Stepper(
        layout, values.ravel(), seeds.astype(np.uint64), job.settings, job.steps, steady=steady
    )
    machine, failures, apart = stepper.machine, np.full((width, 2), FINISHED), np.zeros(width, bool)
    demand = np.zeros(width)  # parts in a step, of the points that are set apart
    for step, failed, reasons in stepper.chunks():
        if stop and stop.is_set():
            raise InterruptedError
        if machine.control and machine.control.within_step:
            continue
        running = (failures[:, 0] == FINISHED) & ~apart
        if machine.control:
            parts = machine.control.by_point["parts"]
            costly = machine.control.causes()[parts > job.most_parts]
            failed, reasons = np.r_[failed, costly], np.r_[reasons, np.full(len(costly), TOO_STIFF)]
        points, first = np.unique(failed // layout.size, return_index=True)
        points, first = points[running[points]], first[running[points]]
        # A delayed link may have missed its source in any step.
        failures[points, 0] = np.where(reasons[first] == UNDERSAMPLED, 1, step)
        failures[points, 1], running[points] = packed(failed, reasons, layout.size)[first], False
        if machine.control and machine.step < job.steps // 2:
            heavy = heavy_points(machine.control, running, machine.step)
            demand[heavy] = parts[heavy] / machine.step
            points, apart[heavy], running[heavy] = np.r_[points, heavy], True, False
        if len(points):
            machine.stop_watching(points)
        if not running.any():
            break

    data = _by_point(stepper, job.columns, job.samples)
    steps = job.settings.sample_steps(0, job.steps)
    for point in np.flatnonzero(failures[:, 0] != FINISHED):
        data[point, np.searchsorted(steps, failures[point, 0]) :] = np.nan
    results = PointResults(seeds[:count], failures[:count], {RECORDING: data[:count]})
    _add_spikes(results, stepper, layout.size, job.summary is not None)
    for some in alike_batches(np.flatnonzero(apart[:count]), demand):
        at = np.resize(some, round_up(len(some), NARROWEST))
        own = tuple(evolve(axis, values=axis.values[at]) for axis in axes)
        redone = _recorded(job, own, values[at], seeds[at], len(some), stop)
        failures[some], data[some] = redone.failures, redone.arrays[RECORDING]
        results.spikes.update(redone.spikes)
        results.synapses.update(redone.synapses)
    return results


def _add_spikes(results: PointResults, stepper: Stepper, size: int, with_synapses: bool) -> None:
    """Each point's own, with the addresses of one model."""
    if not (stepper.spikes and (running := stepper.machine.spikes)):
        return
    steps, addresses = np.divmod(stepper.spikes.keys(), size * stepper.plan.points)
    points, keys = addresses // size, steps * size + addresses % size
    fired = {points[own[0]]: own for own in grouped(points.astype(np.int16))}
    kept = synapses.saved(running.synapses if with_synapses else [], stepper.machine.step)
    learned = kept.by_point(size)
    for point, (seed, failed_at) in enumerate(
        zip(results.seeds.tolist(), results.failures[:, 0], strict=True)
    ):
        own = keys[fired.get(point, NO_SPIKES)]
        results.spikes[seed] = own if failed_at == FINISHED else own[own < failed_at * size]
        if with_synapses:
            results.synapses[seed] = learned.get(point, kept.empty()).arrays()


def _summarise(
    job: SweepJob,
    summary: Callable[[Run], Any],
    axes: tuple[Axis, ...],
    values: Array,
    batch: PointResults,
    stop: threading.Event | None,
    keep: Callable[[PointResults], None],
) -> None:
    """Whatever ends it, the points that are done by then go to ``keep``."""
    count, columns, arrays = len(batch.seeds), job.columns, dict[str, Array]()
    done = batch.failures[:, 0] != FINISHED
    try:
        for point in np.flatnonzero(~done):
            if stop and stop.is_set():
                raise InterruptedError
            try:
                result = summary(job.run(values[point], batch, int(point), columns))
            except Exception as error:
                at = {axis.path: axis.values[point].squeeze().tolist() for axis in axes}
                error.add_note(f"In the summary of the point {at!r:.200}.")
                raise
            place(arrays, count, [point], {name: own[None] for name, own in _named(result).items()})
            done[point] = True
    finally:
        if done.any():
            rows = {name: own[done] for name, own in arrays.items()}
            keep(PointResults(batch.seeds[done], batch.failures[done], rows))


def _by_point(stepper: Stepper, columns: Columns, samples: int) -> Array:
    """``[point, sample, column]``, from a recording of points side by side."""
    plan, recorded = stepper.plan, stepper.recorder.sink.data()
    if plan.points == 1 and len(recorded) == samples:
        return recorded[None]
    tags, addresses = np.divmod(columns.keys, plan.model_size)
    keys = np.add.outer(
        np.arange(plan.points) * plan.model_size, tags * plan.storage.size + addresses
    )
    at = stepper.recorder.probe.columns.find(keys)
    data = np.empty((plan.points, samples, len(columns.keys)), recorded.dtype)
    rows = max(1, 2**15 // max(1, at.size))  # transposing a block at a time stays in cache
    for first in range(0, len(recorded), rows):
        block = recorded[first : first + rows].take(at, axis=1)
        data[:, first : first + len(block)] = block.swapaxes(0, 1)
    return data


def _named(result: object) -> dict[str, Array]:
    named: dict[str, Any] = {SUMMARY: result}
    if isinstance(result, Mapping):
        named = {f"{SUMMARY} {name}": value for name, value in result.items()}
    try:
        arrays = {
            name: np.ma.filled(value * 1.0, np.nan) if np.ma.is_masked(value) else np.asarray(value)
            for name, value in named.items()
        }
    except ValueError:
        arrays = {}
    if not arrays or any(array.dtype.kind not in "biufc" for array in arrays.values()):
        raise NestedError(
            f"The summary returned {result!r:.60}. Return a number, an array, or a dict of those."
        )
    return arrays


def place(whole: dict[str, Array], count: int, at: Any, rows: Mapping[str, Array]) -> None:
    """Put some points' rows among those of ``count`` points. Rows never given stay NaN."""
    if not rows:
        return
    shapes = [{name: array.shape[1:] for name, array in side.items()} for side in (whole, rows)]
    if whole and shapes[0] != shapes[1]:
        raise NestedError(
            f"The summary's shape changed between points, from {shapes[0]} to {shapes[1]}. "
            "Return the same names and shapes for every run."
        )
    for name, array in rows.items():
        dtype = np.result_type(array, whole.get(name, array)) if array.dtype.kind in "fc" else float
        if name not in whole:
            whole[name] = np.full((count, *array.shape[1:]), np.nan, dtype)
        whole[name] = whole[name].astype(np.result_type(dtype, whole[name]), copy=False)
        whole[name][at] = array
