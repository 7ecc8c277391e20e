"""A square matrix in a table or an array file, and its labels in the file or beside it."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from attrs import frozen

from nested.io.files import (
    ARRAY_FILES,
    named_in_errors,
    numeric,
    stored_arrays,
    stored_labels,
    the_one,
)
from nested.io.grids import Grid, is_text, read_cells, texts
from nested.model.arrays import Array
from nested.model.errors import NestedError, culprit, listing

SOURCE = re.compile(r"(\w+_)?(source|src|from|pre(synaptic)?|origin|sender)(?![a-z])", re.I)
TARGET = re.compile(
    r"(\w+_)?(target|tgt|dst|dest(ination)?|to|post(synaptic)?|receiver)(?![a-z])", re.I
)
_LENGTH = re.compile(r"(?:fib(?:er|re)|tract|edge|mean)?(?:len|dist(?!rib|al|inct))", re.I)
LABEL = re.compile(
    r"(?:(?:roi|region|node|area)[ _]?)?(?:label|name)s?|roi|region|node|area|channel", re.I
)
LABEL_FILES = (".csv", ".tsv", ".txt", ".xlsx", *ARRAY_FILES)


@frozen
class Choices:
    """The arguments of ``read_connectome`` that say how to read one file."""

    variable: str | None = None
    length_variable: str | None = None
    ends: tuple[str, ...] | None = None
    kinds: tuple[str, ...] | None = None
    decimal: str | None = None
    layout: str | None = None
    log: bool = False
    lengths_only: bool = False


@frozen(eq=False)
class Stored:
    """As a file has it. ``rows`` is ``"source"`` or ``"target"``, if the file says so."""

    weights: Array
    labels: list[str] | None = None
    rows: str | None = None
    lengths: Array | None = None


def names_lengths(name: str) -> bool:
    """As ``len``, ``tract_lengths`` and ``fiberLength`` do, and ``distribution`` does not."""
    return any(map(_LENGTH.match, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)))


def the_lengths(names: list[str], chosen: str | None, what: str) -> str | None:
    """The array or column of lengths that the user named, or else the only likely one."""
    likely = list(filter(names_lengths, names))
    if chosen == "" or (chosen is None and not likely):
        return None
    return the_one(chosen, names, likely, what, "length_variable")


def from_arrays(file: Path, choices: Choices) -> Stored:
    arrays = stored_arrays(file)
    square = [n for n in numeric(arrays) if arrays[n].shape == (len(arrays[n]),) * 2]
    if not square and (shapes := [arrays[name].shape for name in numeric(arrays)]):
        raise NestedError(f"it has no square matrix, only arrays of shape {listing(shapes)}.")
    if choices.lengths_only:
        name = the_lengths(square, choices.length_variable, "matrix of lengths")
        name, tracts = name or the_one(None, square, square, "matrix", "length_variable"), None
    else:
        likely = [n for n in square if not names_lengths(n) and n != choices.length_variable]
        name = the_one(choices.variable, square, likely or square, "square matrix")
        others = [other for other in square if other != name]
        tracts = the_lengths(others, choices.length_variable, "matrix of lengths")
    labels = stored_labels(arrays, [len(arrays[name])])
    return Stored(arrays[name].astype(float), labels, None, arrays[tracts] if tracts else None)


def from_grid(grid: Grid) -> Stored | None:
    """``None`` if the cells are no square matrix, with or without labels."""
    top, side = texts(grid.cells[0]), texts(grid.cells[:, 0])
    skips = _labelled_sides(grid)
    if skips is None:
        return None
    body = grid.without(*skips)
    if is_text(body.cells[-1, 0]) and is_text(body.cells[0, 0]):
        return None
    values = body.numbers()
    places = np.argwhere(np.isnan(values) & ~np.eye(len(values), dtype=bool))
    if (place := culprit(places)) is not None:
        row, column = place
        raise NestedError(
            f"line {body.lines[row]} has no number in column {column + skips[1] + 1}. "
            "Write 0 where there is no connection."
        )
    values[np.isnan(values)] = 0
    if skips != (1, 1):
        return Stored(values, top if skips[0] else side if skips[1] else None)
    rows = "source" if SOURCE.match(top[0]) else "target" if TARGET.match(top[0]) else None
    if top[1:] == side[1:] or side[1:] == list(map(str, range(len(values)))):
        return Stored(values, top[1:], rows)
    if top[1:] == list(map(str, range(len(values)))):
        return Stored(values, side[1:], rows)
    return Stored(values[:, order_of(top[1:], side[1:], "rows and columns")], side[1:], rows)


def _labelled_sides(grid: Grid) -> tuple[int, int] | None:
    """Whether the first row, and the first column, hold labels."""
    top, side = texts(grid.cells[0]), texts(grid.cells[:, 0])
    if len(side) == len(top) + 1:
        return (1, 0) if _are_names(top) else None
    if len(top) == len(side) + 1:
        return (0, 1) if _are_names(side) else None
    if len(top) != len(side):
        return None
    if len(top) > 1 and (is_text(top[0]) or any(map(is_text, top[1:]))):
        return 1, 1
    if top[0] or len(top) == 1 or not _are_names(top[1:], 1):
        return 0, 0
    counting = [str(int(top[1]) + at) for at in range(len(top) - 1)]
    if any(texts(grid.cells.diagonal())) or (top[1:] == counting and len(top) > 3):
        return 1, 1
    return 0, 0  # the corner is empty because the whole diagonal is


def _are_names(cells: list[str], fewest: int = 3) -> bool:
    numbered = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) >= fewest
    return numbered or any(map(is_text, cells))


def order_of(labels: list[str], wanted: list[str], what: str) -> list[int]:
    """The position among ``labels`` of each that is wanted. Case counts only where it must."""
    if set(labels) != set(wanted) and set(map(str.casefold, labels)) == set(
        map(str.casefold, wanted)
    ):
        labels, wanted = ([label.casefold() for label in own] for own in (labels, wanted))
    position = {label: at for at, label in enumerate(labels)}
    if position.keys() != set(wanted) or len(position) < len(wanted):
        odd = listing(sorted(position.keys() ^ set(wanted))) or "their order"
        raise NestedError(f"the labels of the {what} differ, in {odd}. Make them the same.")
    return [position[label] for label in wanted]


def labels_beside(file: Path) -> Path | None:
    """``x_labels.txt`` for ``x.csv`` or ``x_matrix.csv``, or else a plain ``labels.txt``."""

    def bare(stem: str, words: str) -> str:
        return re.sub(r"[\W_]", "", re.sub(words, "", stem.lower(), count=1))

    others = [
        other
        for other in sorted(file.parent.iterdir())
        if "label" in other.stem.lower() and other.suffix.lower() in LABEL_FILES and other != file
    ]
    for wanted in (bare(file.stem, ""), bare(file.stem, "matrix|weights?|conn(ectome)?"), ""):
        found = [other for other in others if bare(other.stem, "labels?") == wanted]
        if len(found) > 1:
            names = listing(other.name for other in found)
            raise NestedError(f"its labels may be in any of {names}. Name one with labels=.")
        if found:
            return found[0]
    return None


def read_labels(file: str | Path, count: int) -> list[str]:
    """From a row or a column, or from the column of names in a table."""
    with named_in_errors(file) as path:
        if path.suffix.lower() in ARRAY_FILES:
            labels = stored_labels(stored_arrays(path), [None]) or []
        else:
            labels = _labels_in([r for r in read_cells(path) if not r[0].startswith("#")], count)
        if len(labels) != count:
            raise NestedError(
                f"it has {len(labels):,} labels, and the matrix {count:,} regions. "
                "Give the right ones with labels=."
            )
        return labels


def _labels_in(rows: list[list[str]], count: int) -> list[str]:
    if len(rows) < count or not rows:
        last = rows[-1] if rows else []
        return (
            [row[0] for row in rows]
            if len(rows) > 1 == len(last)
            else last[0].split()
            if len(last) == 1
            else last
        )
    heading = rows[0] if len(rows) == count + 1 and any(map(LABEL.fullmatch, rows[0])) else []
    columns = list(map(list, zip(*rows[bool(heading) :], strict=False)))
    worded = [at for at, own in enumerate(columns) if any(map(is_text, own))] or [0]
    named = [at for at in worded if len(heading) == len(columns) and LABEL.fullmatch(heading[at])]
    return columns[(named or worded)[0]]
