"""Time series to fit, and what a batch of models predicts for them."""

import copy
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from nested._util.arrays import Array, real_array
from nested._util.errors import NestedError
from nested.dependence.data.recordings import DataTable
from nested.model.edit.noises import noise_addresses, silenced
from nested.model.particle import Particle
from nested.model.paths.naming import paths_of
from nested.model.paths.streams import counterparts
from nested.simulation.failures import advice, what_happened
from nested.simulation.settings import checked_inputs, make_numerics, make_settings
from nested.simulation.stimuli import Stimulus
from nested.simulation.sweeps.batches import SweepJob
from nested.simulation.sweeps.points import make_points
from nested.simulation.sweeps.sweep import run_job

FEWEST_SAMPLES = 3
FINE_TOLERANCE, FINE_GRID = 1e-4, 16
SCANNED_PARTS = 32  # in a step, on average. A scan of the priors drops the points that need more.


def channels_of(model: Particle, names: Any) -> list[str]:
    """The full path of each column."""
    found = []
    for name in names:
        try:
            paths = model.paths(name)
        except NestedError as error:
            raise NestedError(f"The data's column {name!r} must be a path. {error}") from None
        if len(paths) != 1 or paths[0] in found:
            raise NestedError(f"The data's column {name!r} must match one variable of its own.")
        found += paths
    return found


def times_of(table: pd.DataFrame, rows_serve: bool = False) -> Array:
    """The numbers that pandas gives to rows are not taken for times."""
    index = table.index
    if pd.api.types.is_integer_dtype(index) and not (index.name or rows_serve):
        raise NestedError(
            "The data's index may only number its rows. Give it the samples' times in the model's "
            "unit, as floats: data.set_axis(2.0 * data.index) for a row every 2."
        )
    return real_array(index, "The data's index of times")


def _first_rows(stimulus: Stimulus, steps: int) -> Any:
    """A copy, since the prediction is made later. Tables that end sooner need fewer rows."""
    if callable(stimulus):
        return stimulus
    array = real_array(stimulus, "A stimulus")
    return array[:steps] if array.ndim else array


class Series:
    """``values`` is ``[time, channel]``. A time between two steps is interpolated."""

    def __init__(self, model: Particle, table: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.channels, self._table, self._options = (
            channels_of(model, table.columns),
            table,
            options,
        )
        self.values = DataTable(table.reset_index(drop=True)).read(list(table.columns)).T
        times = times_of(table, rows_serve=model.discrete)
        if not table.size or not (np.isfinite(times).all() and times.min() >= 0):
            raise NestedError("The data need rows and columns, and an index of times from 0 on.")
        for name, own in zip(self.channels, self.values.T, strict=True):
            if (count := np.count_nonzero(~np.isnan(own))) < FEWEST_SAMPLES:
                raise NestedError(
                    f"{name!r} has {count} samples, and needs {FEWEST_SAMPLES} or more."
                )
        method, tolerance = options["method"], options["tolerance"]
        self._numerics = make_numerics(model, options["dt"], method, "float64", tolerance)
        self.adaptive = self._numerics.adaptive
        self._model = silenced(model)
        self._quiet = counterparts(self._model.layout, model.layout)
        self._sample_at(times)

    def _sample_at(self, times: Array) -> None:
        dt, self.setting, self.order = self._numerics.dt, times, np.argsort(times, kind="stable")
        before = np.floor(times / dt + 1e-6).astype(np.int64)
        self._beyond = np.where(times / dt - before > 1e-6, times / dt - before, 0)[:, None]
        steps = np.array([before, before + (self._beyond[:, 0] > 0)])
        period = int(np.gcd.reduce(steps.ravel())) or 1
        self._rows, self._timing = steps // period, (steps.max() * dt, period * dt)
        given = checked_inputs(self._options["inputs"])
        self._options = {
            **self._options,
            "inputs": {path: _first_rows(own, int(steps.max())) for path, own in given.items()},
        }

    @property
    def recorded(self) -> int:
        """The values that a run records. With uneven times, that is at every step."""
        return max(int(self._rows.max() + 1) * len(self.channels), self.values.size)

    def shortened(self, length: int) -> Series:
        """With only the earliest samples."""
        short, kept = copy.copy(self), self.order[:length]
        short.values, short._table = self.values[kept], self._table.iloc[kept]
        short._sample_at(self.setting[kept])
        return short

    def refined(self) -> Series:
        """At a fine tolerance if none was given, and with shorter steps if times fall between."""
        fine, parts = copy.copy(self), FINE_GRID if self._beyond.any() else 1
        tolerance = self._options["tolerance"] or FINE_TOLERANCE
        fine._numerics = evolve(self._numerics, dt=self._numerics.dt / parts, tolerance=tolerance)
        stimuli = self._options["inputs"].items()
        held = {path: np.repeat(own, parts, axis=0) for path, own in stimuli if np.ndim(own)}
        fine._options = {**self._options, "inputs": dict(stimuli) | held}
        fine._sample_at(self.setting)
        return fine

    def traces(self, values: Array) -> Array:
        """``[..., sample, channel]``, in the order of time."""
        return values[..., self.order, :]

    def predicted(self, values: Array, strict: bool) -> Array:
        """``[point, time, channel]``, without the model's noise, and NaN once a run fails."""
        model, values = self._model, values[:, self._quiet]
        values[:, noise_addresses(model.layout)[0]] = 0
        varied = np.flatnonzero((values != model.values).any(axis=0))
        paths = paths_of(model.layout, varied)
        points = [dict(zip(paths, row, strict=True)) for row in values[:, varied].tolist()]
        (duration, every), numerics = self._timing, self._numerics
        stimuli, threads = self._options["inputs"], self._options["threads"]
        settings = make_settings(numerics, every, self.channels, stimuli, False, threads, False)
        steps = round(duration / numerics.dt)
        most_parts = math.inf if strict else SCANNED_PARTS * (steps + 100)
        job = SweepJob(model, settings, steps, None, most_parts)
        with warnings.catch_warnings(action="ignore"):
            runs = run_job(job, make_points(model, points, None), 0)
            if strict and runs.failures:
                first = next(iter(runs.failures.values()))
                raise NestedError(
                    f"The run fails: {what_happened(first.reason, first.path, first.time)}. "
                    + advice(first.reason, model, first.path, runs.method)
                )
            samples = np.stack([runs[path] for path in self.channels], axis=2)
            before, after = samples[:, self._rows].swapaxes(0, 1)
            return np.asarray(before + self._beyond * (after - before))

    def shaped(self, predicted: Array) -> pd.DataFrame:
        return pd.DataFrame(predicted, self._table.index, self._table.columns)
