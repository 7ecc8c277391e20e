"""``read_recording``: time series from tables and array files."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from nested.engine.sinks import File
from nested.io.files import (
    ARRAY_FILES,
    named_in_errors,
    numeric,
    require_choice,
    stored_arrays,
    stored_labels,
    the_one,
)
from nested.io.grids import Grid, is_text, read_grid, texts
from nested.io.matrices import LABEL
from nested.model.arrays import Array
from nested.model.errors import NestedError

_TIME = re.compile(r"(t|times?|timestamp|date(time)?)([ _(\[]+(m?s|sec(onds)?)[)\]]?)?", re.I)


def read_recording(
    file: File,
    *,
    time: Literal["rows", "columns"] | None = None,
    variable: str | None = None,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    empty_rows: Literal["missing", "skip"] | None = None,
) -> pd.DataFrame:
    """Read a table, or a mat, npy or npz file, with a row for each time and NaN where missing.

    Each option is needed only where the file does not settle it, and then an error asks for it.

    Args:
        file: A first column that is unnamed, or named ``time`` or ``t``, becomes the index, as
            does an array with such a name.
        time: Whether each row of the file is a time, or each column.
        variable: The array or the sheet to read.
        header: Whether a first row of whole numbers holds names.
        decimal: The decimal mark.
        empty_rows: Whether a row of empty cells is a missing sample.
    """
    require_choice(time, "time", ("rows", "columns"))
    require_choice(header, "header", (True, False))
    require_choice(decimal, "decimal", (".", ","))
    require_choice(empty_rows, "empty_rows", ("missing", "skip"))
    with named_in_errors(file) as path:
        if path.suffix.lower() in ARRAY_FILES:
            frame = _from_arrays(path, time, variable)
        else:
            frame = _from_grid(read_grid(path, variable, decimal), time, header, empty_rows)
        if frame.empty:
            raise NestedError("it holds no samples.")
        for name, uses in Counter(frame.columns).most_common(1):
            if uses > 1:
                raise NestedError(f"{uses} channels are named {name!r}. Make each name unique.")
        return _indexed_by_time(frame)


def _indexed_by_time(frame: pd.DataFrame) -> pd.DataFrame:
    """A later column may hold the times too. It must rise, since a channel may be called t."""
    clocks = [
        name
        for name, own in frame.select_dtypes("number").items()
        if _TIME.fullmatch(str(name)) and len(own) > 1 and (own.diff().iloc[1:] > 0).all()
    ]
    unindexed = isinstance(frame.index, pd.RangeIndex) and frame.shape[1] > 1
    return frame.set_index(clocks) if unindexed and len(clocks) == 1 else frame


def _by_rows(values: Array, time: str | None) -> Array:
    if time is None and min(values.shape) > 1:
        raise NestedError(
            f"it has {values.shape[0]:,} rows and {values.shape[1]:,} columns, and does not say "
            "which are times. Give time='rows' or time='columns'."
        )
    return values.T if time == "columns" or (time is None and len(values) == 1) else values


def _from_arrays(file: Path, time: str | None, variable: str | None) -> pd.DataFrame:
    arrays = stored_arrays(file)
    clocks = [
        name
        for name in numeric(arrays)
        if arrays[name].ndim == 1
        and _TIME.fullmatch(name.rpartition(".")[2])
        and name not in (variable, "T")
    ]
    others = [name for name in numeric(arrays) if name not in clocks]
    if not others:  # a file called t.npy holds samples like any other
        clocks, others = [], clocks
    tables = [name for name in others if arrays[name].ndim == 2] or others
    values = arrays[the_one(variable, numeric(arrays), tables, "array of numbers")].astype(float)
    if values.ndim > 2:
        raise NestedError(f"its array has shape {values.shape}. A recording has two axes.")
    values = values[:, None] if values.ndim == 1 else values
    time = "rows" if values.shape[1] == 1 else time
    labels = stored_labels(arrays, values.shape)
    times = _times([arrays[name] for name in clocks if len(arrays[name]) in values.shape])
    if values.shape[0] != values.shape[1]:
        if labels:
            time = time or ("rows" if len(labels) == values.shape[1] else "columns")
        elif times is not None:
            time = time or ("rows" if len(times) == len(values) else "columns")
    values = _by_rows(values, time)
    return pd.DataFrame(
        values,
        times if times is not None and len(times) == len(values) else None,
        labels if len(labels or ()) == values.shape[1] else None,
    )


def _times(clocks: list[Array]) -> pd.Index[Any] | None:
    """Of several that differ, none is taken, and a fit then asks for the times."""
    if not clocks or not all(np.array_equal(clock, clocks[0]) for clock in clocks):
        return None
    times: pd.Index[Any] = pd.Index(clocks[0].astype(float), name="time")
    return times


def _from_grid(grid: Grid, time: str | None, header: bool | None, empty_rows: str | None) -> Any:
    top, side = texts(grid.cells[0]), texts(grid.cells[1:, 0])
    named_rows, named_columns = (
        2 * sum(map(is_text, side)) >= len(side) > 0,
        any(map(is_text, top[1:] or top)),
    )
    timed = bool(_TIME.fullmatch(top[0]))
    if time is None and named_rows and not named_columns:
        time = "columns"
    elif time is None and (timed or (named_columns and not named_rows)):
        time = "rows"
    if time == "columns" and named_rows:
        skip = (
            named_columns
            or timed
            or LABEL.fullmatch(top[0]) is not None
            or not top[0]
            or (header if header is not None else _counts(top[1:]))
        )
        values, names = grid.without(int(skip), 1).numbers().T, texts(grid.cells[int(skip) :, 0])
        index = (
            _index(Grid(grid.cells[:1, 1:].T, grid.lines[[0] * len(top)], grid.gaps, grid.decimal))
            if timed
            else None
        )
        return pd.DataFrame(values, index, names)
    if header is None:
        header = named_columns or is_text(top[0]) or _numbers_are_names(grid)
    indexed = header and len(top) > 1 and (timed or not top[0])
    body = grid.without(int(header), int(indexed))
    if not header or time == "columns":
        values = _by_rows(body.numbers(), time)
        frame = pd.DataFrame(values)
    else:
        if named_rows:
            _by_rows(body.cells, time)
        frame = _columns(body).set_axis(top[int(indexed) :], axis=1)
        if indexed and len(frame):
            frame.index = _index(grid.without(1, 0)).rename(top[0] or None)
    by_rows = time != "columns" and len(frame) == len(body.lines)  # a lone row is one channel
    return _with_gaps(frame, body, empty_rows) if by_rows else frame


def _columns(body: Grid) -> pd.DataFrame:
    """A column with no number in it stays text."""
    worded = [at for at, own in enumerate(body.cells.T) if len(own) and all(map(is_text, own))]
    figures = [at for at in range(body.cells.shape[1]) if at not in worded]
    frame = pd.DataFrame(body.numbers(figures), columns=figures)
    for at in worded:
        frame.insert(at, at, texts(body.cells[:, at]))
    return frame


def _index(grid: Grid) -> pd.Index[Any]:
    names = texts(grid.cells[:, 0])
    if all(name.isdecimal() and len(name) < 16 for name in names):
        return pd.Index(list(map(int, names)))
    worded = 2 * sum(map(is_text, names)) > len(names)
    return pd.Index(names if worded else grid.numbers([0])[:, 0])


def _counts(cells: list[str]) -> bool:
    return len(cells) > 2 and any(
        cells == [str(at + k) for k in range(len(cells))] for at in (0, 1)
    )


def _numbers_are_names(grid: Grid) -> bool:
    top = texts(grid.cells[0])
    names = top[1:] if not top[0] else top
    if not names or not all(map(str.isdecimal, names)) or len(set(names)) < len(names):
        return False
    whole = all(cell.strip().lstrip("-").isdecimal() for cell in grid.cells[1:20].ravel())
    if _counts(names) and not whole:
        return True
    if _counts(names) or (not whole and names != ["0"]):
        raise NestedError(
            f"line {grid.lines[0]} holds whole numbers, which may be names or a sample. "
            "Give header=True or header=False."
        )
    return False


def _with_gaps(frame: pd.DataFrame, body: Grid, empty_rows: str | None) -> pd.DataFrame:
    gaps = body.gaps[(body.gaps >= 0) & ((body.gaps < len(frame)) | (empty_rows == "missing"))]
    if not len(gaps) or empty_rows == "skip" or not isinstance(frame.index, pd.RangeIndex):
        return frame
    if empty_rows is None:
        raise NestedError(
            f"the row of empty cells before line {body.lines[gaps[0]]} may be a missing sample or "
            "just a space. Give empty_rows='missing' or empty_rows='skip'."
        )
    return frame.reindex(np.insert(np.arange(len(frame)), gaps, -1)).reset_index(drop=True)
