"""Runs and tables behind one interface, and the lagged columns that a test reads from them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, suggestion
from nested.model.paths.kinds import OBSERVER, kinds, variables
from nested.model.paths.lags import split_lag
from nested.simulation.run import Run

SPARE_SAMPLES = 10
SHORTEST_RECORDING = 8
LONGEST_GAP = 2000

Column = tuple[Any, int]  # a name, and how many rows back it is read


def spelled(column: Column) -> str:
    name, lag = column
    return f"{name}[t{-lag:+}]" if lag else str(name)


def entries(given: Any) -> list[Any]:
    """One name or several, as a list. A set has no order, so it is sorted."""
    if isinstance(given, str) or not np.iterable(given):
        return [given]
    return sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)


class DataTable:
    """A data frame, a dict of columns, or an array ``[time, channel]``."""

    interval: float | None = None
    step = 1.0  # of a numeric index
    places: Array | None = None  # of the rows, where an index shows that some are missing

    def __init__(self, data: Any) -> None:
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, np.ndarray) and data.ndim == 2:
            data = dict(enumerate(np.asanyarray(data).T))
        if not isinstance(data, Mapping) and not hasattr(data, "columns"):
            raise NestedError(
                "The source must be a model, a run, a table (a data frame, a dict of columns or "
                f"an array [time, channel]), or a list of runs or tables. Got {data!r:.60}."
            )
        self._data = data
        self.names = dict.fromkeys(data if isinstance(data, Mapping) else data.columns)
        if hasattr(data, "columns") and hasattr(data, "index"):
            self.step, self.places = _places(data.index)

    def expand(self, name: Any) -> list[Any]:
        if isinstance(name, str) and name not in self.names and name.isdecimal():
            name = int(name)  # as an unlabelled connectome names its regions
        if not isinstance(name, Hashable) or name not in self.names:
            hint = suggestion(name, map(str, self.names))
            raise NestedError(f"The table has no column {name!r:.200}; {hint}")
        return [name]

    def read(self, names: list[Any]) -> Array:
        columns = [self._column(name) for name in names]
        for name, column in zip(names, columns, strict=True):
            if len(column) != len(columns[0]):
                raise NestedError(
                    f"The column {name!r} has {len(column)} rows, and {names[0]!r} has "
                    f"{len(columns[0])}. Give them one length, with NaN for missing samples."
                )
        return np.array(columns)

    def _column(self, name: Any) -> Array:
        given = self._data[self.expand(name)[0]]
        try:
            if np.ma.isMaskedArray(given):
                given = np.ma.filled(given.astype(float), np.nan)
            if np.asarray(given).dtype.kind not in "biufO":
                raise TypeError("it is not of real numbers")
            column = np.asarray(given.astype(float) if hasattr(given, "astype") else given, float)
        except (TypeError, ValueError) as error:
            raise NestedError(f"The column {name!r} cannot be read as numbers: {error}.") from None
        if column.ndim != 1:
            raise NestedError(f"{name!r} has shape {column.shape}. It must name a single column.")
        if np.isinf(column).any():
            at = int(np.isinf(column).argmax())
            raise NestedError(f"The column {name!r} is infinite in row {at}. Use NaN if missing.")
        return column


def _places(index: Any) -> tuple[float, Array | None]:
    times = np.asarray(index)
    if times.dtype.kind not in "iufmM" or len(times) < 3:
        return 1.0, None
    steps = np.diff(times.astype(float) if times.dtype.kind in "iuf" else times.view(np.int64))
    if not (steps > 0).all():
        raise NestedError(
            f"The table's index does not rise after row {int((steps > 0).argmin())}. Pass "
            "separate recordings as a list, or reset the index if its rows are in order."
        )
    step = float(np.quantile(steps, 0.25, method="lower"))
    rows = np.clip(np.rint(steps / step), 1, LONGEST_GAP)
    places = np.r_[0, np.cumsum(rows, dtype=int)] if rows.max() > 1 else None
    return step if times.dtype.kind in "iuf" else np.nan, places


def _spaced(rows: Array, places: Array | None) -> Array:
    if places is None:
        return rows
    spaced = np.full((len(rows), places[-1] + 1), np.nan)
    spaced[:, places] = rows
    return spaced


class RunTable(DataTable):
    """A run's variables. A sample off the regular grid, at either end, is left out."""

    def __init__(self, run: Run) -> None:
        self.run, self.names = run, {}
        gaps = np.diff(run.time)
        self.interval = float(gaps.max(initial=run.dt))
        short = np.r_[False, gaps < self.interval - run.dt / 2, False]
        self._rows = slice(int(short[1]), len(run.time) - int(short[-2]))
        self._paths: dict[str, tuple[str, int]] = {}

    def expand(self, name: Any) -> list[Any]:
        paths = self.run.paths(name)
        self._paths |= {path: (name, at) for at, path in enumerate(paths)}
        return list(paths)

    def unobserved(self, paths: list[Any]) -> list[Any]:
        """Paths that match the same, less what belongs to observers."""
        layout, kept = self.run.model.layout, list[Any]()
        for path in paths:
            watching = (
                kinds(layout)[variables(layout, split_lag(path, True)[0]).names] & OBSERVER > 0
            )
            kept += np.array(self.run.paths(path))[~watching].tolist() if watching.any() else [path]
        return kept

    def read(self, names: list[Any]) -> Array:
        places = [self._paths.get(name, (name, 0)) for name in names]
        blocks = {path: self.run[path][self._rows] for path in dict(places)}
        return np.array(
            [blocks[path].reshape(len(blocks[path]), -1)[:, at] for path, at in places], float
        )


@frozen(eq=False)
class Stretch:
    """One recording's complete rows, as ``[column, time]``, free of its mean and confounds.

    ``nuisance`` is an orthonormal basis of the confounds that were taken out.
    """

    values: Array
    nuisance: Array


class Recordings:
    """One or more recordings. Each has a mean and confounds of its own, and no lag spans two."""

    def __init__(self, source: Any, confounds: Any) -> None:
        several = isinstance(source, list | tuple)
        listed = list(source) if several else [source]
        if not listed:
            raise NestedError("The list of recordings is empty. Give at least one.")
        self.tables = [RunTable(one) if isinstance(one, Run) else DataTable(one) for one in listed]
        steps = [table.interval or table.step for table in self.tables]
        exact = all(table.interval for table in self.tables)  # an index's times may be rounded
        if not np.allclose(steps, steps[0], rtol=1e-6 if exact else 1e-3, atol=0, equal_nan=True):
            raise NestedError(
                "The recordings differ in their time between samples, so a lag would mean "
                "different things. Resample them, or drop their indexes to count rows."
            )
        self.step = steps[0]
        self.interval = self.tables[0].interval
        own = several and isinstance(confounds, list | tuple) and all(map(np.iterable, confounds))
        own = own and bool(confounds) and not isinstance(confounds[0], str)
        self._confounds = list(confounds) if own else [confounds] * len(listed)
        if len(self._confounds) != len(listed):
            raise NestedError(f"{len(listed)} recordings need as many tables of confounds.")

    def columns(self, names: Any) -> list[Column]:
        """Names may carry a lag, and in a run they are paths."""
        first, found = self.tables[0], []
        for entry in entries(names):
            plain = not isinstance(entry, str) or entry in first.names
            name, lag = (entry, 0.0) if plain else split_lag(entry, whole=True)
            found += [(one, int(lag)) for one in first.expand(name)]
        return found

    @cached_property
    def _nuisances(self) -> list[Array | None]:
        return list(map(_confounds_of, self.tables, self._confounds, strict=True))

    def cleaned(self, names: list[Any]) -> list[tuple[Array, Array]]:
        """For each recording, the series and the confounds, centred, with NaN where missing."""
        found = []
        for at, (table, nuisance) in enumerate(zip(self.tables, self._nuisances, strict=True)):
            try:
                values = table.read(names)
            except NestedError as error:
                which = f"Recording {at}: " if len(self.tables) > 1 else ""
                raise NestedError(f"{which}{error}") from None
            nuisance = np.zeros((0, values.shape[1])) if nuisance is None else nuisance
            if nuisance.shape[1] != values.shape[1]:
                raise NestedError(
                    f"The confounds have {nuisance.shape[1]} rows, and the recording has "
                    f"{values.shape[1]}. Give a row for each sample."
                )
            values[:, np.isnan(nuisance).any(axis=0)] = np.nan
            present = ~np.isnan(values)
            whole = present.all(axis=1)
            if whole.any():
                values[whole] = residualised(values[whole], nuisance).values
            for row, kept in zip(np.flatnonzero(~whole), present[~whole], strict=True):
                values[row, kept] = residualised(
                    values[row : row + 1, kept], nuisance[:, kept]
                ).values
            found.append((_spaced(values, table.places), _spaced(nuisance, table.places)))
        return found

    def stretches(self, columns: Sequence[Column], at_once: int | None = None) -> list[Stretch]:
        """``at_once`` is the most columns in one test, if that is not all of them."""
        names = {name: at for at, name in enumerate(dict(columns))}
        back, ahead = (max(0, *(sign * lag for _, lag in columns)) for sign in (1, -1))
        found = []
        for values, nuisance in self.cleaned(list(names)):
            length = max(0, values.shape[1] - back - ahead)
            lagged = np.array([values[names[name], back - lag :][:length] for name, lag in columns])
            kept = ~np.isnan(lagged).any(axis=0)
            found.append(residualised(lagged[:, kept], nuisance[:, back:][:, :length][:, kept]))
        self.require_samples(
            [one.values.shape[1] for one in found],
            (at_once or len(columns)) + sum(len(one.nuisance) for one in found),
        )
        return found

    def require_samples(self, lengths: list[int], spent: int, what: str = "") -> None:
        first = self.tables[0]
        if sum(lengths) < spent + SPARE_SAMPLES * len(lengths) or min(lengths) < SHORTEST_RECORDING:
            shortest = f", {min(lengths):,} in the shortest recording" if len(lengths) > 1 else ""
            hint = "Look for missing samples, use fewer variables or lags, or record for longer."
            if first.names and len(first.names) > first.read(list(first.names)[:1]).size:
                hint = f"With {len(first.names):,} channels, it may be transposed: a row is a time."
            raise NestedError(
                f"There are only {sum(lengths):,} complete samples{shortest}, which is too few "
                f"for {what or f'{spent:,} variables'}. {hint}"
            )


def _confounds_of(table: DataTable, confounds: Any) -> Array | None:
    if confounds is None:
        return None
    if isinstance(confounds, np.ndarray) or (hasattr(confounds, "ndim") and confounds.ndim == 1):
        confounds = np.atleast_1d(confounds)
        confounds = confounds[:, None] if confounds.ndim == 1 else confounds
    if isinstance(confounds, np.ndarray | Mapping) or hasattr(confounds, "columns"):
        table = DataTable(confounds)
        names = list(table.names)
    else:
        names = [one for name in entries(confounds) for one in table.expand(name)]
    return table.read(names) if names else None


def residualised(values: Array, nuisance: Array) -> Stretch:
    """Regress out the mean and the confounds. A row that they explain becomes exactly zero."""
    if not values.shape[1]:
        return Stretch(values, nuisance[:0])
    centred = values - values.mean(axis=1, keepdims=True)
    if len(nuisance):
        nuisance = residualised(nuisance, nuisance[:0]).values
        sizes = np.maximum(np.linalg.norm(nuisance, axis=1, keepdims=True), 1e-300)
        _, strengths, directions = np.linalg.svd(nuisance / sizes, full_matrices=False)
        nuisance = directions[strengths > 1e-8]
        centred -= centred @ nuisance.T @ nuisance
    centred[np.abs(centred).max(axis=1) <= 1e-12 * np.abs(values).max(axis=1)] = 0
    return Stretch(centred, nuisance)
