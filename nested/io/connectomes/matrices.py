"""A matrix of weights, in a table or among the arrays of a file."""

import re

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit, listing
from nested._util.memory import require_memory
from nested.io.connectomes.labels import the_labels
from nested.io.files import the_one
from nested.io.formats.array_files import numeric, text_lists, the_array
from nested.io.formats.grids import Grid, is_fraction, is_text, texts

SOURCE = re.compile(r"(\w+_)?(source|src|from|pre(synaptic)?|origin|sender)(?![a-z])", re.I)
TARGET = re.compile(
    r"(\w+_)?(target|tgt|dst|dest(ination)?|to|post(synaptic)?|receiver)(?![a-z])", re.I
)
_LENGTH = re.compile(r"(?:fib(?:er|re)|tract|edge|mean)?(?:len|dist(?!rib|al|inct))", re.I)
_COORDINATES = re.compile(r"coor|xyz|cent|pos|loc|mni", re.I)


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
    label_variable: str | None = None
    sheet: str | None = None
    header: bool | None = None
    repeats: str | None = None
    comments: bool | None = None


@frozen(eq=False)
class Stored:
    """As a file has it. ``rows`` is ``"source"`` or ``"target"``, if the file says so.

    With ``by_custom``, that is only the convention of its format, which some files break.
    """

    weights: Array
    labels: list[str] | None = None
    rows: str | None = None
    lengths: Array | None = None
    by_custom: bool = False


def names_lengths(name: str) -> bool:
    """As ``len``, ``tract_lengths`` and ``fiberLength`` do, and ``distribution`` does not."""
    return any(map(_LENGTH.match, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)))


def the_lengths(names: list[str], chosen: str | None, what: str) -> str | None:
    """The array or column of lengths that the user named, or else the only likely one."""
    likely = list(filter(names_lengths, names))
    if chosen == "" or (chosen is None and not likely):
        return None
    return the_one(chosen, names, likely, what, "length_variable")


def from_arrays(arrays: dict[str, Array], choices: Choices) -> Stored:
    # Two axes of one length make a square matrix, or a stack of them.
    square = [n for n in numeric(arrays) if len(set(arrays[n].shape)) < arrays[n].ndim]
    lengthy = list(filter(names_lengths, square))
    if choices.lengths_only:
        likely = lengthy or _with_rivals(arrays, square)
        name, matrix = _square(arrays, choices.length_variable or None, likely, True)
        tracts = None
    else:
        alone = len(arrays) - len(text_lists(arrays)) == 1
        likely = [n for n in square if alone or n not in (*lengthy, choices.length_variable)]
        name, matrix = _square(arrays, choices.variable, _with_rivals(arrays, likely), False)
        lengthy = [other for other in lengthy if other != name]
        wanted = choices.length_variable or (lengthy and choices.length_variable is None)
        tracts = _square(arrays, choices.length_variable, lengthy, True)[1] if wanted else None
    labels = the_labels(text_lists(arrays, [len(matrix)]), choices.label_variable)
    return Stored(matrix, labels, None, tracts)


def _with_rivals(arrays: dict[str, Array], square: list[str]) -> list[str]:
    """A table that is not square may be the data too, unless it holds the regions' coordinates."""
    rivals = []
    for name in numeric(arrays) if square else ():
        own = arrays[name] if arrays[name].shape[-1] <= 3 else arrays[name].T
        if own.ndim > 1 and 1 not in own.shape and len(set(own.shape)) == own.ndim:
            placed = own.shape[1:] in ((2,), (3,)) and len(own) == len(arrays[square[0]])
            edges = np.array_equal(own[:, :2], np.rint(abs(own[:, :2])))  # as numbered ends are
            rivals += [name] if not placed or (edges and not _COORDINATES.search(name)) else []
    return square + rivals


def _square(
    arrays: dict[str, Array], chosen: str | None, likely: list[str], lengths: bool
) -> tuple[str, Array]:
    what, argument = ("lengths", "length_variable") if lengths else ("weights", "variable")
    if chosen is None and not likely:
        shapes = listing((name, arrays[name].shape) for name in numeric(arrays))
        among = f", only {shapes}. Name it with {argument}=, if it is among them" if shapes else ""
        raise NestedError(f"it has no square matrix of {what}{among}.")
    name, matrix = the_array(arrays, chosen, likely, f"matrix of {what}", argument)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise NestedError(
            f"{chosen or name!r} has shape {matrix.shape}, and is no square matrix. Save a "
            "rectangular one as a table, with labels on both sides."
        )
    return name, matrix


def from_grid(grid: Grid, choices: Choices) -> Stored | None:
    """``None`` if the cells are no matrix. One that is not square needs labels on both sides."""
    top, side = texts(grid.cells[0]), texts(grid.cells[:, 0])
    skips = _labelled_sides(grid, choices)
    if skips is None:
        return None
    body = grid.without(*skips)
    if not body.cells.size or (is_text(body.cells[-1, 0]) and is_text(body.cells[0, 0])):
        return None
    rows = columns = list(range(len(body.cells)))
    labels, direction = top if skips[0] else side if skips[1] else None, None
    if skips == (1, 1):
        labels, rows, columns = _regions(side[1:], top[1:], choices.layout)
        direction = "source" if SOURCE.match(top[0]) else "target" if TARGET.match(top[0]) else None
        if totals := {side[-1].casefold(), top[-1].casefold()} & {"total", "sum"}:
            raise NestedError(f"it ends in a {totals.pop()}, which is no region. Remove that.")
    values = body.numbers()
    places = np.argwhere(np.isnan(values) & np.not_equal.outer(rows, columns))
    if (place := culprit(places)) is not None:
        row, column = place
        raise NestedError(
            f"line {body.lines[row]} has no number in column {column + skips[1] + 1}. "
            "Write 0 where there is no connection."
        )
    size = len(labels or rows)
    require_memory(32.0 * size**2, "Its matrix", "Use a part of it.")
    matrix = np.zeros((size, size))
    matrix[np.ix_(rows, columns)] = np.where(np.isnan(values), 0, values)
    return Stored(matrix, labels, direction)


def _regions(
    side: list[str], top: list[str], layout: str | None
) -> tuple[list[str], list[int], list[int]]:
    """The labels, and the place among them of each row and each column."""
    places = list(range(len(side)))
    if len(side) == len(top):
        counting = list(map(str, places))
        if side in (top, counting) or top == counting:
            return top if side == counting else side, places, places
    spelling = {label.casefold(): label for label in side}
    if len(spelling) == len(side) and len(set(map(str.casefold, top))) == len(top):
        top = [spelling.get(label.casefold(), label) for label in top]
    longer, shorter = (top, side) if len(top) > len(side) else (side, top)
    labels = list(dict.fromkeys(longer + shorter))
    if len(set(side)) < len(side) or len(set(top)) < len(top) or "" in labels:
        raise NestedError(
            "the labels of the rows and columns differ, and some are repeated or empty. Give each "
            "region one label, or if it is a list of edges, name its columns with ends=."
        )
    if layout is None and len(labels) > len(longer):
        odd = set(side) ^ set(top) if len(side) == len(top) else labels[len(longer) :]
        raise NestedError(
            f"the labels of the rows and columns differ, in {listing(sorted(odd))}. Make them the "
            "same, or give layout='matrix' if they are different regions. If it is a list of "
            "edges, name its columns with ends=."
        )
    if layout is None and len(side) != len(top) and not any(map(is_text, labels)):
        raise NestedError("it may be a matrix or a list. Give layout='matrix' or 'edges'.")
    position = {label: at for at, label in enumerate(labels)}
    return labels, [position[label] for label in side], [position[label] for label in top]


def _labelled_sides(grid: Grid, choices: Choices) -> tuple[int, int] | None:
    """Whether the first row, and the first column, hold labels."""
    top, side = texts(grid.cells[0]), texts(grid.cells[:, 0])
    named_rows, named_columns = any(map(is_text, side[1:])), any(map(is_text, top[1:]))
    if choices.header is False:
        return {0: (0, 0), 1: (0, 1)}.get(len(top) - len(side))
    if len(top) != len(side):
        cornered = not top[0] or SOURCE.match(top[0]) or TARGET.match(top[0]) or choices.header
        shorter, longer = sorted(({*map(str.casefold, own[1:])} for own in (top, side)), key=len)
        shared = shorter <= longer or choices.layout == "matrix"
        if (named_rows and cornered) or (shared and not top[0]):
            return 1, 1
        if shared and named_rows and named_columns and not any(map(is_text, grid.cells[1:, 1])):
            return 1, 1
        if len(side) == len(top) + 1 and (choices.header or _are_names(top)):
            return 1, 0
        return (0, 1) if len(top) == len(side) + 1 and _are_names(side) else None
    if choices.header or (named_columns and named_rows):
        return 1, 1
    if len(top) > 1 and (is_text(top[0]) or named_columns):
        # Beside fractions, a word is a slip in a row of weights, and is reported as one.
        return (0, 0) if any(map(is_fraction, top + side)) else (1, 1)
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
    folded = [[label.casefold() for label in own] for own in (labels, wanted)]
    if set(labels) != set(wanted) and set(folded[0]) == set(folded[1]):
        labels, wanted = folded
    position = {label: at for at, label in enumerate(labels)}
    if position.keys() != set(wanted) or len(position) < len(wanted):
        odd = listing(sorted(position.keys() ^ set(wanted))) or "their order"
        raise NestedError(f"the labels of the {what} differ, in {odd}. Make them the same.")
    return [position[label] for label in wanted]
