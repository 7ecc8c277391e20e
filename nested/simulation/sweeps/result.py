"""The result of a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, read_only
from nested._util.errors import NestedError
from nested.model.particle import Particle
from nested.model.paths.kinds import SPIKES, kinds, variables
from nested.model.paths.naming import path_of
from nested.simulation.failures import unpacked
from nested.simulation.recording.labelled import AXES, Labelled, name_for, recorded_paths
from nested.simulation.recording.spikes import NO_SPIKES, SpikeReader
from nested.simulation.run import read_path
from nested.simulation.sweeps.batches import FINISHED, RECORDING, SUMMARY, PointResults, SweepJob
from nested.simulation.sweeps.points import Points, point_values

if TYPE_CHECKING:
    import xarray as xr

VALUES_AT_ONCE = 2**20


@frozen
class Failure:
    """At the point with these ``values``, the state at ``path`` failed at ``time``.

    ``reason`` is that of a ``DivergenceError``.
    """

    values: Mapping[str, Any]
    path: str
    time: float
    reason: str


@frozen(eq=False, repr=False)
class Sweep:
    """``result[path]`` is ``run[path]`` for every point, with the sweep's ``shape`` in front."""

    seed: int
    _job: SweepJob
    _points: Points
    _outcome: PointResults

    @property
    def model(self) -> Particle:
        """Before any swept value is set."""
        return self._job.model

    @property
    def method(self) -> str:
        return self._job.settings.numerics.scheme.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._points.shape

    @cached_property
    def time(self) -> Array:
        settings = self._job.settings
        return read_only(settings.sample_steps(0, self._job.steps) * settings.numerics.dt)

    @property
    def seeds(self) -> Array:
        """Each point's seed, with which ``simulate`` repeats its run."""
        return self._shaped(self._outcome.seeds.copy())

    @property
    def failed(self) -> Array:
        """Which points failed. From then on, their samples and summaries are NaN."""
        return self._shaped(self._outcome.failures[:, 0] != FINISHED)

    @cached_property
    def failures(self) -> dict[tuple[int, ...], Failure]:
        """What happened to each point that failed, by its index."""
        indices = map(tuple, np.argwhere(self.failed).tolist())
        return dict(
            zip(indices, map(self._failure, np.flatnonzero(self.failed).tolist()), strict=True)
        )

    def _failure(self, flat_index: int) -> Failure:
        step, coded = self._outcome.failures[flat_index].tolist()
        address, reason = unpacked(coded, self.model.layout.size)
        axes = self._points.chosen(np.array([flat_index]))
        values = {axis.path: axis.values[0].squeeze().tolist() for axis in axes}
        path, time = path_of(self.model.layout, address), step * self._job.settings.numerics.dt
        return Failure(values, path, time, reason)

    @property
    def summary(self) -> Any:
        """What ``summary=`` returned: an array, or a dict of arrays, with ``shape`` in front."""
        if self._job.summary is None:
            raise NestedError("This sweep has no summary. Pass summary=, or read result[path].")
        if not self._outcome.arrays:
            raise NestedError("Every run failed, so there is no summary. See result.failures.")
        summaries = self._summaries()
        return summaries[SUMMARY] if SUMMARY in self._outcome.arrays else summaries

    def _summaries(self) -> dict[str, Array]:
        arrays = self._outcome.arrays or {SUMMARY: np.full(self._points.count, np.nan)}
        return {
            name.removeprefix(f"{SUMMARY} "): self._shaped(a.copy()) for name, a in arrays.items()
        }

    def _shaped(self, rows: Array) -> Array:
        return rows.reshape((*self.shape, *rows.shape[1:]))

    def _recordings(self) -> Array:
        if self._job.summary is not None:
            raise NestedError("With summary=, recordings are not kept. Read result.summary.")
        return self._outcome.arrays[RECORDING]

    def _reader(self, point: int) -> SpikeReader:
        self._recordings()
        job, keys = self._job, self._outcome.spikes.get(int(self._outcome.seeds[point]), NO_SPIKES)
        return SpikeReader(job.model.layout, job.settings, (0, job.steps), keys)

    def spikes(self, path: str = "") -> Array:
        """An array of the sweep's shape, in which each point has what ``run.spikes`` gives."""
        found = np.empty(self._points.count, object)
        for point in range(len(found)):
            found[point] = self._reader(point).spikes(path)
        return self._shaped(found)

    def rates(
        self,
        path: str = "",
        *,
        start: float | None = None,
        stop: float | None = None,
        every: float | None = None,
    ) -> Array:
        """What ``run.rates`` gives, with the sweep's shape in front. A failed point has NaN."""
        readers = map(self._reader, range(self._points.count))
        rates = np.array([reader.rates(path, start, stop, every) for reader in readers])
        rates[self.failed.ravel()] = np.nan
        return self._shaped(rates)

    def __getitem__(self, path: str) -> Array:
        job, count = self._job, self._points.count
        data, match = self._recordings(), variables(job.model.layout, path)
        out = np.empty((count, job.samples, len(match.names)), data.dtype)
        stride = max(1, VALUES_AT_ONCE // max(job.model.layout.size, out[0].size))
        run = job.run(job.model.values, self._outcome, 0, job.columns)
        for first in range(0, count, stride):
            at = slice(first, min(first + stride, count))
            values = point_values(
                job.model, self._points.chosen(np.arange(at.start, at.stop)), at.stop - first
            )
            read_path(run, path, match.names, values[:, None], data[at], out[at])
        spikes = kinds(job.model.layout)[match.names] & SPIKES > 0
        for point in range(count * spikes.any()):
            out[point][:, spikes] = self._reader(point).samples(match.names[spikes])
        steps, failed_at = job.settings.sample_steps(0, job.steps), self._outcome.failures[:, :1]
        out[(failed_at != FINISHED) & (steps >= failed_at)] = np.nan
        return self._shaped(out if match.plural else out[..., 0])

    def to_xarray(self, path: str | None = None) -> xr.Dataset | xr.DataArray:
        """One path as a ``DataArray``, or else the recordings or summaries as a ``Dataset``."""
        layout = self._job.model.layout
        if path is None and self._job.summary is not None:
            arrays = {name_for(name): array for name, array in self._summaries().items()}
            axes = {
                n: [f"{n}_{at}" for at in range(a.ndim - len(self.shape))]
                for n, a in arrays.items()
            }
            found = Labelled(arrays, axes, {})
        else:
            paths = recorded_paths(layout, self._job.settings.record) if path is None else [path]
            found = Labelled.of(self.__getitem__, layout, paths, self.time)
        dims = self._dimensions(found.coords, {*found.arrays, *found.coords, *AXES})
        found.coords |= {"failed": (dims, self.failed), "seed": (dims, self.seeds)}
        labelled: xr.Dataset | xr.DataArray = found.to_xarray(dims, path is not None)
        return labelled

    def _dimensions(self, coords: dict[str, Any], taken: set[str]) -> list[str]:
        """Name the leading axes, and add the swept values to ``coords``."""
        points = self._points
        dims = ["point"] if points.is_list else []
        for axis in points.axes:
            name = axis.path if axis.path in AXES else name_for(axis.path)
            name += "_swept" if name in taken else ""
            dims += [] if points.is_list else [name]
            if axis.values.shape[1] == 1:
                coords[name] = dims[-1], axis.values[:, 0]
            else:
                coords[f"{name}_values"] = [dims[-1], f"{name}_match"], axis.values
        return dims + ["repeat"] * (points.repeats is not None)

    def __repr__(self) -> str:
        paths = ", ".join(axis.path for axis in self._points.axes) or "repeats"
        failed = self.failed.sum()
        return f"<Sweep over {paths}: shape {self.shape}, {failed:,} failed, seed={self.seed}>"


def points_of(sweep: Sweep) -> Points:
    return sweep._points
