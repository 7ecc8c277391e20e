"""Tables with a row for each edge."""

from __future__ import annotations

import re

import numpy as np

from nested.io.files import the_one
from nested.io.grids import Grid, is_text, texts
from nested.io.matrices import SOURCE, TARGET, Choices, Stored, names_lengths, the_lengths
from nested.model.arrays import Array, require_memory
from nested.model.errors import NestedError, culprit, listing, suggestion

WEIGHT = re.compile(r"(\w+[ _])?(weights?|synapses|strength|count)\b.*|w|value", re.I)
KIND = re.compile(r"(?:\w+[ _])?(?:type|kind)", re.I)
BOTH_WAYS = re.compile(r"electric|gap|gj$|ej$|undirected", re.I)
ROLES = "sources", "targets"
FIRST_END = re.compile(r"(node|u)\W?_?[1a]?", re.I)


def names_ends(grid: Grid) -> bool:
    """Whether the header names the sources and the targets, and not regions."""
    top, (rows, columns) = texts(grid.cells[0]), grid.cells.shape
    ends = [[at for at, name in enumerate(top) if end.match(name)] for end in (SOURCE, TARGET)]
    if not all(ends):
        return False
    figures = grid.cells[1:, [ends[0][0], ends[1][0]]].ravel()
    like_matrix = rows - columns in (0, 1) and not any(map(is_text, figures))
    return not like_matrix or columns == 2 or any(map(WEIGHT.fullmatch, top))


def _ends(grid: Grid, chosen: tuple[str, ...] | None) -> tuple[int, int] | None:
    """A bare name, such as ``pre``, comes before one that only holds it, such as ``pre_type``."""
    if chosen is None and not names_ends(grid):
        return None
    top, found = texts(grid.cells[0]), []
    for end, name, role in zip((SOURCE, TARGET), chosen or (None, None), ROLES, strict=True):
        likely = [own for own in top if end.match(own) and not KIND.fullmatch(own)]
        likely = [own for own in likely if own.isalpha()] or likely
        found.append(top.index(the_one(name, top, likely, f"column of {role}", "ends")))
    return found[0], found[1]


def may_be_edges(grid: Grid) -> bool:
    """Whether a small square of numbers could just as well be a list of numbered edges."""
    ends, diagonal = texts(grid.cells[:, :2].ravel()), texts(grid.cells.diagonal())
    loops = any(cell.strip("0.") for cell in diagonal)
    return grid.cells.shape in ((2, 2), (3, 3)) and all(map(str.isdecimal, ends)) and loops


def from_grid(grid: Grid, choices: Choices) -> Stored:
    """Rows for one pair add up. A gap junction runs both ways, with the larger of its weights."""
    if not grid.cells[0, 0].strip():  # the index of a data frame
        grid = grid.without(0, 1)
    ends, kinds = _ends(grid, choices.ends), choices.kinds
    headed = ends is not None or _has_header(grid)
    body = grid.without(int(headed), 0)
    if not len(body.cells):
        raise NestedError("it lists no edge.")
    names = (
        texts(grid.cells[0])
        if headed
        else [f"column {at + 1}" for at in range(grid.cells.shape[1])]
    )
    others = {name: at for at, name in enumerate(names) if at not in (ends or (0, 1)) and name}
    labels, first, second = _numbered(body, ends or (0, 1))
    require_memory(32.0 * len(labels) ** 2, "Its matrix", "Read it into a networkx graph instead.")
    values, lengths, types = _columns(body, others, headed, choices)
    if choices.log:
        with np.errstate(over="ignore"):
            values = np.exp(values)

    present = np.unique(types).tolist()
    if (kind := culprit(set(kinds or ()) - set(present))) is not None:
        raise NestedError(
            f"no edge is of the kind {kind!r}; {suggestion(kind, filter(None, present))}"
        )
    matrix, tracts = np.zeros((2, len(labels), len(labels)))
    for kind in present if kinds is None else dict.fromkeys(kinds):
        own, part = types == kind, np.zeros_like(matrix)
        np.add.at(part, (first[own], second[own]), values[own])
        matrix += mirrored(part) if BOTH_WAYS.match(kind) else part
    if lengths is not None:
        tracts[second, first] = lengths  # for edges that run both ways
        tracts[first, second] = lengths
    return Stored(matrix, labels, "source" if ends else None, None if lengths is None else tracts)


def _has_header(grid: Grid) -> bool:
    top, last = texts(grid.cells[0]), texts(grid.cells[-1])
    nodes = all(is_text(cell) or cell.isdecimal() for cell in last[:2])
    if len(grid.cells) < 2 or not 2 <= len(top) <= 6 or not nodes:
        raise NestedError(
            f"its {len(grid.cells):,} rows of {len(top):,} cells are neither a square matrix nor "
            "a list of edges, which needs the columns source and target."
        )
    above_numbers = any(is_text(a) and not is_text(b) for a, b in zip(top, last, strict=True))
    return above_numbers or (FIRST_END.fullmatch(top[0]) is not None and len(top) == 2)


def _columns(
    body: Grid, others: dict[str, int], headed: bool, choices: Choices
) -> tuple[Array, Array | None, Array]:
    """Each edge's weight, length and kind."""
    worded = [name for name, at in others.items() if all(map(is_text, body.cells[:, at]))]
    faulty = (name for name in worded if body.cells[0, others[name]].lstrip().startswith("{"))
    if (name := culprit(faulty)) is not None:
        raise NestedError(f"its {name} holds dicts. Save it with networkx.write_weighted_edgelist.")
    variable = choices.variable
    length = the_lengths(
        [name for name in others if name != variable], choices.length_variable, "column of lengths"
    )
    figures = [n for n in others if n not in (*worded, length) and not names_lengths(n)]
    weights = [name for name in others if WEIGHT.fullmatch(name)] if headed else figures
    if figures and not weights and variable is None:
        raise NestedError(
            f"the weights may be in {listing(figures)}. Name their column with variable=, or "
            "give variable='' for weights of 1."
        )
    values = np.ones(len(body.cells))
    if variable or (weights and variable is None):
        values = _filled(body, others[the_one(variable, others, weights, "column of weights")])
    types = _kinds(body, others, list(filter(KIND.fullmatch, others)) if headed else worded)
    return values, _filled(body, others[length]) if length else None, types


def _kinds(body: Grid, others: dict[str, int], likely: list[str]) -> Array:
    """A column such as ``pre_type`` describes a cell, and not the edge."""
    likely = [name for name in likely if not (SOURCE.match(name) or TARGET.match(name))]
    likely.sort(key=lambda name: not name.isalpha())
    return np.array(texts(body.cells[:, others[likely[0]]]) if likely else [""] * len(body.cells))


def mirrored(matrix: Array) -> Array:
    return np.asarray(np.where(np.abs(matrix) >= np.abs(matrix.T), matrix, matrix.T))


def _filled(body: Grid, column: int) -> Array:
    values = body.numbers([column])[:, 0]
    if (line := culprit(body.lines[np.isnan(values)])) is not None:
        raise NestedError(f"line {line} has no number in column {column + 1}. Give it one.")
    return values


def _numbered(body: Grid, ends: tuple[int, int]) -> tuple[list[str], Array, Array]:
    """The labels, in order of number or else of first use, and each edge's two ends."""
    names = texts(body.cells[:, list(ends)].ravel())
    labels = list(dict.fromkeys(names))
    if "" in labels:
        raise NestedError(f"line {body.lines[names.index('') // 2]} lacks one end of its edge.")
    if all(map(str.isdecimal, labels)):
        labels.sort(key=int)
    position = {label: at for at, label in enumerate(labels)}
    first, second = np.array([position[name] for name in names]).reshape(-1, 2).T
    return labels, first, second
