"""``sweep``: check the arguments, find what is left to do, and assemble the result."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, whole_number
from nested._util.files import File
from nested._util.memory import require_memory
from nested._util.progress import progress_bar
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths
from nested.model.paths.kinds import spike_addresses
from nested.model.validate import refuse_bad_firing
from nested.simulation.failures import advice, what_happened
from nested.simulation.recording.readout import Columns
from nested.simulation.run import Run
from nested.simulation.settings import (
    checked_seed,
    make_numerics,
    make_settings,
    steps_in,
    warn_of_late_spikes,
    warn_of_short_delays,
)
from nested.simulation.stimuli import Stimuli, Stimulus, require_one_argument
from nested.simulation.sweeps.batches import FINISHED, RECORDING, PointResults, SweepJob, place
from nested.simulation.sweeps.points import Points, Values, make_points, point_values
from nested.simulation.sweeps.result import Sweep
from nested.simulation.sweeps.schedule import run_points
from nested.simulation.sweeps.store import Store, default_method


def sweep(
    model: Particle,
    values: Values,
    duration: float,
    *,
    repeats: int | None = None,
    summary: Callable[[Run], Any] | None = None,
    executor: Any = None,
    store: File | None = None,
    dt: float | None = None,
    method: str | None = None,
    tolerance: float | None = None,
    record: Paths | None = None,
    every: float | None = None,
    inputs: Mapping[str, Stimulus] | None = None,
    seed: int | None = None,
    average: bool = False,
    dtype: Any = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Run a model at many points. The options from ``dt`` on are those of ``simulate``.

    A point that fails is reported in a warning and in ``result.failures``; the rest go on.

    Args:
        model: Any particle.
        values: A grid, ``{path: values}``, or a list of points, ``[{path: value}]``. A path
            may name parameters, initial values, or inputs, which get a steady stimulus.
        duration: The length of each run.
        repeats: Run each point this many times with independent noise, along a further axis.
        summary: Reduces a run, where it was computed, to a number, an array or a dict of
            those. Recordings are then dropped.
        executor: A Dask client or a ``concurrent.futures`` executor. By default, threads.
        store: A folder that keeps finished points, so that a second call does only the rest.

    >>> import nested
    >>> decay = nested.unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.01)
    >>> nested.sweep(decay, {"tau": [1, 2]}, 1)["x"][:, -1].round(4)
    array([0.3679, 0.6065])
    """
    if store is not None and method is None and tolerance is None:
        method = default_method(store)
    numerics = make_numerics(require_particle(model, "The model"), dt, method, dtype, tolerance)
    warn_of_short_delays(model, numerics)
    settings = make_settings(numerics, every, record, inputs, average, threads, progress)
    points = make_points(
        model, values, None if repeats is None else whole_number(repeats, "repeats")
    )
    if summary is not None:
        require_one_argument(summary, "summary must be a function of a run")
    swept = {axis.path: 0.0 for axis in points.axes if axis.is_input}
    settings = evolve(settings, inputs={**swept, **settings.inputs})
    job = SweepJob(model, settings, steps_in(duration, numerics.dt, "duration"), summary)
    warn_of_late_spikes(model, job.steps * numerics.dt)
    result = run_job(job, points, seed, executor, store)
    _warn_of_failures(result)
    return result


def run_job(
    job: SweepJob, points: Points, seed: int | None, executor: Any = None, store: File | None = None
) -> Sweep:
    settings = job.settings
    Stimuli(job.model.layout, settings.inputs, settings.numerics, 0, job.steps)  # refuses bad ones
    for first in range(0, points.count if len(spike_addresses(job.model.layout)) else 0, 64):
        at = np.arange(first, min(first + 64, points.count))
        refuse_bad_firing(
            job.model.layout, point_values(job.model, points.chosen(at), len(at)).ravel()
        )
    recording = _room_for_recordings(job, points.count) if job.summary is None else {}

    kept = None if store is None else Store(store, job, seed)
    seed = kept.seed if kept else checked_seed(seed)
    collector = _Collector(
        PointResults(points.seeds(seed), np.full((points.count, 2), FINISHED), recording)
    )
    for outcome in kept.outcomes() if kept else ():
        collector.add(outcome)
    if len(todo := np.flatnonzero(~collector.done)):
        with progress_bar(points.count, "run", settings.progress) as report:

            def keep(outcome: PointResults) -> None:
                collector.add(outcome)
                if kept:
                    kept.add(outcome)
                report(collector.count)

            try:
                seeds = collector.whole.seeds
                run_points(job, points, seeds, todo, executor, keep, stored=bool(kept))
            finally:
                if kept:
                    kept.note_summary_state()
    return Sweep(seed, job, points, collector.whole)


def _room_for_recordings(job: SweepJob, runs: int) -> dict[str, Array]:
    shape, dtype = (runs, job.samples, len(job.columns.keys)), np.dtype(job.settings.numerics.dtype)
    require_memory(
        float(np.prod(shape, dtype=float)) * dtype.itemsize,
        "Keeping {:,} runs of {:,} samples of {:,} values".format(*shape),
        "Record less with record= and every=, or reduce each run with summary=.",
    )
    return {RECORDING: np.empty(shape, dtype)}


class _Collector:
    """Puts outcomes in their places, in whatever order they come."""

    def __init__(self, whole: PointResults) -> None:
        self.whole, self._index = whole, Columns(whole.seeds)
        self.done, self.count = np.zeros(len(whole.seeds), bool), 0

    def add(self, outcome: PointResults) -> None:
        at = self._index.find(outcome.seeds)
        rows = slice(None) if (at >= 0).all() else at >= 0
        self.whole.failures[at[rows]] = outcome.failures[rows]
        arrays = {name: array[rows] for name, array in outcome.arrays.items()}
        place(self.whole.arrays, len(self.done), at[rows], arrays)
        self.whole.spikes.update(
            (s, outcome.spikes[s]) for s in outcome.seeds[rows].tolist() if s in outcome.spikes
        )
        self.count += int((~self.done[at[rows]]).sum())
        self.done[at[rows]] = True


def _warn_of_failures(result: Sweep) -> None:
    if len(failed := np.flatnonzero(result.failed)):
        first = result._failure(failed[0])
        warnings.warn(
            f"{len(failed):,} of {result.failed.size:,} runs failed, and are NaN from then on. "
            f"At {first.values}, {what_happened(first.reason, first.path, first.time)}. "
            f"{advice(first.reason, result.model, first.path, result.method)} "
            "See result.failures.",
            stacklevel=3,
        )
