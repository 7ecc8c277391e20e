"""``read_recording``: time series from tables and array files."""

import re
import warnings
from collections import Counter
from typing import Any, Literal

import numpy as np
import pandas as pd

from nested._util.arrays import Array
from nested._util.errors import NestedError, listing
from nested._util.files import File
from nested.io.connectomes.labels import LABEL, the_labels
from nested.io.files import named_in_errors, require_choice, require_names
from nested.io.formats import grids
from nested.io.formats.array_files import numeric, stored_arrays, text_lists, the_array
from nested.io.formats.grids import Grid, is_error, is_fraction, is_number, is_text, texts
from nested.io.formats.suffixes import ARRAY_FILES, GRAPH_FILES, format_of

_TIME = re.compile(r"(t|times?|timestamp|date(time)?)([ _(\[]+(m?s|sec(onds)?)[)\]]?)?", re.I)


def read_recording(
    file: File,
    *,
    time: Literal["rows", "columns"] | None = None,
    variable: str | None = None,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    empty_rows: Literal["missing", "skip"] | None = None,
    label_variable: str | None = None,
    sheet: str | None = None,
    comments: bool | None = None,
) -> pd.DataFrame:
    """Read a table or a file of arrays, with a row for each time and NaN where missing.

    Each option is needed only where the file does not settle it, and then an error asks for it.

    Args:
        file: A first column that is unnamed, or named ``time`` or ``t``, becomes the index, as
            does an array with such a name.
        time: Whether each row of the file is a time, or each column.
        variable: The array to read. ``"bold[:, :, 0]"`` picks one recording of a stack.
        header: Whether the first row, or the ``#`` line above it, holds names.
        decimal: The decimal mark.
        empty_rows: Whether a row of empty cells is a missing sample.
        label_variable: The array of the channels' names, or ``""`` for none.
        sheet: The sheet of a workbook.
        comments: Whether a line that starts with ``#``, and fits the table, is a comment.
    """
    require_choice(time, "time", ("rows", "columns"))
    require_choice(header, "header", (True, False))
    require_choice(comments, "comments", (True, False))
    require_choice(decimal, "decimal", (".", ","))
    require_choice(empty_rows, "empty_rows", ("missing", "skip"))
    require_names(variable=variable, label_variable=label_variable, sheet=sheet)
    with named_in_errors(file) as path:
        ending = format_of(path)
        if ending in (".zip", *GRAPH_FILES):
            raise NestedError(
                f"a {ending} file is not read as a recording. Use read_connectome, or give a table."
            )
        if sheet is not None and (variable is not None or ending in ARRAY_FILES):
            raise NestedError("sheet= is for a workbook, and variable= for a file of arrays.")
        if ending in ARRAY_FILES:
            frame = _from_arrays(stored_arrays(path), time, variable, label_variable)
        else:
            grid = grids.read_grid(path, variable if sheet is None else sheet, decimal, comments)
            frame = _from_grid(grid, time, header, empty_rows)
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


def _from_arrays(
    arrays: dict[str, Array], time: str | None, variable: str | None, label_variable: str | None
) -> pd.DataFrame:
    clocks = [
        name
        for name in numeric(arrays)
        if arrays[name].ndim == 1
        and _TIME.fullmatch(_place(name)[1])
        and name not in (variable, "T")
    ]
    others = [name for name in numeric(arrays) if name not in clocks]
    if not others:  # a file called t.npy holds samples like any other
        clocks, others = [], clocks
    # A vector beside a table may be the recording, unless it has an entry for each channel.
    channels = {size for n in others if arrays[n].ndim > 1 for size in (1, min(arrays[n].shape))}
    likely = [name for name in others if arrays[name].ndim > 1 or len(arrays[name]) not in channels]
    name, values = the_array(arrays, variable, likely, "array of numbers", "variable")
    values = values.reshape(-1, 1) if values.ndim < 2 else values
    time = "rows" if values.shape[1] == 1 else time
    counts = {"rows": values.shape[1:], "columns": values.shape[:1], None: values.shape}[time]
    labels = the_labels(text_lists(arrays, counts), label_variable)
    clocks = [clock for clock in clocks if len(arrays[clock]) in values.shape]
    own = [clock for clock in clocks if _place(clock)[::2] == _place(name)[::2]]
    times = _times({clock: arrays[clock] for clock in own or clocks})
    if time is None and values.shape[0] != values.shape[1]:
        if labels:
            time = "rows" if len(labels) == values.shape[1] else "columns"
        elif times is not None:
            time = "rows" if len(times) == len(values) else "columns"
    values = _by_rows(values, time)
    index = times if times is not None and len(times) == len(values) else None
    return pd.DataFrame(values, index, labels if len(labels or ()) == values.shape[1] else None)


def _place(name: str) -> tuple[str, str, str]:
    """``data.time[0]`` is in the struct ``data``, has the name ``time``, and is the cell ``0]``."""
    struct, _, field = name.rpartition(".")
    field, _, cell = field.partition("[")
    return struct, field, cell


def _times(clocks: dict[str, Array]) -> pd.Index[Any] | None:
    if not clocks:
        return None
    first, *others = clocks.values()
    if not all(np.array_equal(other, first) for other in others):
        message = f"The times may be any of {listing(clocks)}, so none is made the index."
        warnings.warn(message, stacklevel=4)
        return None
    times: pd.Index[Any] = pd.Index(first.real.astype(float), name="time")
    return times


def _from_grid(grid: Grid, time: str | None, header: bool | None, empty_rows: str | None) -> Any:
    if header or (time != "columns" and not is_text(grid.cells[0, 0])):
        grid = grid.with_header(header)
    top, side = texts(grid.cells[0]), texts(grid.cells[1:, 0])
    named_rows = 2 * sum(map(is_text, side)) >= len(side) > 0
    named_columns = any(map(is_text, top[1:] or top))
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
        clocked = timed or (skip and all(map(is_number, top[1:])) and not _counts(top[1:]))
        times = Grid(grid.cells[:1, 1:].T, grid.lines[[0] * len(top)], grid.gaps, grid.decimal)
        return pd.DataFrame(values, _index(times) if clocked else None, names)
    if header is None:
        header = named_columns or is_text(top[0]) or _numbers_are_names(grid)
        if header and not (timed or named_rows) and any(is_fraction(c) or is_error(c) for c in top):
            raise NestedError(
                f"line {grid.lines[0]} holds both words and values, so it may be names or a faulty "
                "sample. Correct it, or give header=True."
            )
    indexed = header and len(top) > 1 and (timed or not top[0])
    body = grid.without(int(header), int(indexed))
    if not header or time == "columns":
        frame = pd.DataFrame(_by_rows(body.numbers(), time))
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
    from_zero = list(map(str, range(len(cells) + 1)))
    return len(cells) > 2 and cells in (from_zero[:-1], from_zero[1:])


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
