"""Tables with a row for each edge."""

from __future__ import annotations

import re

import numpy as np

from nested.io.files import the_one
from nested.io.grids import Grid, is_text, texts
from nested.io.matrices import LENGTH, SOURCE, TARGET, Stored
from nested.model.arrays import Array, require_memory
from nested.model.errors import NestedError, suggestion

WEIGHT = re.compile(r"weight|synapses|strength|count|value", re.I)
KIND = re.compile(r"(?:\w+[ _])?(?:type|kind)", re.I)
BOTH_WAYS = re.compile(r"electric|gap|gj$|ej$|undirected", re.I)


def named_ends(grid: Grid) -> tuple[int, int] | None:
    """The columns of the sources and the targets, if the header names them."""
    top = texts(grid.cells[0])
    ends = [[at for at, name in enumerate(top) if end.match(name)] for end in (SOURCE, TARGET)]
    return (ends[0][0], ends[1][0]) if all(ends) and len(top) < 30 else None


def from_grid(grid: Grid, variable: str | None, kinds: list[str] | None) -> Stored:
    """Rows for one pair add up. A gap junction runs both ways, with the larger of its weights."""
    ends, top, last = named_ends(grid), texts(grid.cells[0]), texts(grid.cells[-1])
    if ends is None and not (
        len(grid.cells) > 1
        and 2 <= len(top) <= 6
        and all(is_text(c) or c.isdecimal() for c in last[:2])
    ):
        raise NestedError(
            f"its {len(grid.cells):,} rows of {len(top):,} cells are neither a square matrix nor "
            "a list of edges, which needs the columns source and target."
        )
    headed = ends is not None or any(
        is_text(a) > is_text(b) for a, b in zip(top, last, strict=True)
    )
    if not headed and len(top) == 2 and re.fullmatch(r"(node|from|u)\W?_?[1a]?", top[0], re.I):
        headed = True
    body = grid.without(int(headed), 0)
    if not len(body.cells):
        raise NestedError("it lists no edge.")
    names = top if headed else [f"column {at + 1}" for at in range(len(top))]
    others = {name: at for at, name in enumerate(names) if at not in (ends or (0, 1)) and name}
    labels, first, second = _numbered(body, ends or (0, 1))
    figures = [name for name, at in others.items() if not is_text(last[at])]
    lengths = [name for name in figures if LENGTH.search(name) and name != variable]
    weights = [n for n in figures if WEIGHT.search(n)] or [n for n in figures if n not in lengths]
    values = np.ones(len(first))
    if weights or variable:
        values = _filled(body, others[the_one(variable, figures, weights, "column of weights")])

    require_memory(32.0 * len(labels) ** 2, "Its matrix", "Read it into a networkx graph instead.")
    typed = [n for n in others if KIND.fullmatch(n) or (not headed and n not in figures)]
    types = np.array(texts(body.cells[:, others[typed[0]]]) if typed else [""] * len(first))
    present = np.unique(types).tolist()
    for kind in set(kinds or ()) - set(present):
        raise NestedError(
            f"no edge is of the kind {kind!r}; {suggestion(kind, filter(None, present))}"
        )
    matrix, tracts = np.zeros((2, len(labels), len(labels)))
    for kind in present if kinds is None else dict.fromkeys(kinds):
        own, part = types == kind, np.zeros_like(matrix)
        np.add.at(part, (first[own], second[own]), values[own])
        matrix += mirrored(part) if BOTH_WAYS.match(kind) else part
    if lengths:
        tracts[second, first] = tracts[first, second] = given = _filled(body, others[lengths[0]])
        tracts[first, second] = given
    return Stored(matrix, labels, "source" if ends else None, tracts if lengths else None)


def mirrored(matrix: Array) -> Array:
    return np.asarray(np.where(np.abs(matrix) >= np.abs(matrix.T), matrix, matrix.T))


def _filled(body: Grid, column: int) -> Array:
    values = body.numbers([column])[:, 0]
    for line in body.lines[np.isnan(values)][:1]:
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
