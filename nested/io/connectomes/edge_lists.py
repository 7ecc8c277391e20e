"""Tables with a row for each edge."""

import re

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit, listing, suggestion
from nested._util.memory import require_memory
from nested.io.connectomes import matrices
from nested.io.connectomes.matrices import SOURCE, TARGET, Choices, Stored
from nested.io.files import the_one
from nested.io.formats.grids import (
    SAMPLED_LINES,
    Grid,
    column_names,
    is_error,
    is_number,
    is_text,
    texts,
)

WEIGHT = re.compile(r"(\w+[ _])?(weights?|synapses|strength|count)\b.*|w|value", re.I)
KIND = re.compile(r"(?:\w+[ _])?(?:type|kind)", re.I)
BOTH_WAYS = re.compile(r"electric|gap|gj$|ej$|undirected", re.I)
SYNAPTIC = re.compile(r"(\w+_)?(pre(?![a-z])|(pre)?syn)", re.I)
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


def names_columns(grid: Grid, choices: Choices) -> bool:
    """Whether the first row names the ends, or a column that the user asks for."""
    asked = {*(choices.ends or ()), choices.variable} - {""}
    return names_ends(grid) or not asked.isdisjoint(texts(grid.cells[0]))


def may_be_edges(grid: Grid) -> bool:
    """Whether a small square of numbers could just as well be a list of numbered edges."""
    if grid.cells.shape not in ((2, 2), (3, 3)):
        return False
    ends, diagonal = texts(grid.cells[:, :2].ravel()), texts(grid.cells.diagonal())
    return all(map(str.isdecimal, ends)) and any(cell.strip("0.") for cell in diagonal)


def from_grid(grid: Grid, choices: Choices) -> Stored:
    top = texts(grid.cells[0])
    headed = _has_header(grid, choices) if choices.header is None else choices.header
    body, names = grid.without(int(headed), 0), column_names(top if headed else [], len(top))
    if not len(body.cells):
        raise NestedError("it lists no edge.")
    skipped = [0] if headed and not top[0] else []  # the index of a data frame
    directed = choices.ends is not None or (headed and names_ends(grid))
    if directed:
        ends = _named_ends(names, choices.ends)
    else:
        ends = _first_columns(body, names, len(skipped), headed, choices)
    labels, pairs = _numbered(body, ends)
    others = [at for at in range(len(names)) if at not in (*skipped, *ends)]
    table = evolve(body, cells=body.cells[:, others])
    if any(map(SYNAPTIC.match, names)):  # synapses add up, wherever they lie
        choices = evolve(choices, repeats=choices.repeats or "sum")
    stored = summed_up(table, [names[at] for at in others], labels, pairs, choices, headed)
    return evolve(stored, rows="source" if directed else None)


def _has_header(grid: Grid, choices: Choices) -> bool:
    top, below = texts(grid.cells[0]), grid.cells[1:]
    if names_columns(grid, choices) or not top[0]:
        return True
    if not len(below) or _recurs(top[:2], below[:, :2]):
        return False
    above_numbers = (
        is_text(name) and 2 * sum(map(is_number, column)) > len(column)
        for name, column in zip(top, below[:SAMPLED_LINES].T, strict=True)
    )
    if any(above_numbers) or FIRST_END.fullmatch(top[0]):
        return True
    counting = top == [str(at) for at in range(len(top))] and is_text(below[0, 0])
    if counting or (all(map(is_text, top)) and not _recurs(top, below)):
        raise NestedError(
            f"line {grid.lines[0]} may be an edge, or the names of the columns. "
            "Give header=False or header=True."
        )
    return False


def _recurs(names: list[str], cells: Array) -> bool:
    return not set(names).isdisjoint(texts(set(cells.flat)))


def _position(names: list[str], name: str) -> int:
    if names.count(name) > 1:
        raise NestedError(f"{names.count(name)} columns are named {name!r}. Make each name unique.")
    return names.index(name)


def _named_ends(names: list[str], chosen: tuple[str, ...] | None) -> list[int]:
    """A bare name, such as ``pre``, comes before one that only holds it, such as ``pre_type``."""
    found = []
    for end, name, role in zip((SOURCE, TARGET), chosen or (None, None), ROLES, strict=True):
        likely = [own for own in names if end.match(own) and not KIND.fullmatch(own)]
        likely = [own for own in likely if own.isalpha()] or likely
        found.append(_position(names, the_one(name, names, likely, f"column of {role}", "ends")))
    return found


def _first_columns(
    body: Grid, names: list[str], start: int, headed: bool, choices: Choices
) -> list[int]:
    """The ends come first, unless the cells give reason to doubt it."""
    columns = [set(texts(column)) for column in body.cells.T[start:]]
    if len(columns) < 2 or not _may_be_ends(*columns):
        doubtful = True
    elif choices.layout or any(map(is_text, columns[0] | columns[1])):
        doubtful = False
    else:  # whole numbers may as well be the weights of a matrix
        unknown_names = headed and len(columns) == 2 and not FIRST_END.fullmatch(names[start])
        more_edges_than_pairs = len(body.cells) >= len(columns[0] | columns[1]) ** 2
        doubtful = unknown_names or more_edges_than_pairs
    if doubtful:
        examples = zip(names[start:], texts(body.cells[0, start:]), strict=True)
        raise NestedError(
            f"its {len(body.cells):,} rows of {len(names):,} cells are neither a square matrix nor "
            "a list that shows which columns are the ends of its edges. For a list, name those of "
            f"the sources and the targets with ends=, from {listing(examples)}. For a matrix with "
            "labels on both sides, give layout='matrix'."
        )
    return [start, start + 1]


def _may_be_ends(first: set[str], second: set[str], *rest: set[str]) -> bool:
    """Whether two columns hold regions, and no later one might hold them instead."""
    named = [any(map(is_text, own)) for own in (first, second)]
    numbered = [all(map(str.isdecimal, own - {""})) for own in (first, second)]
    worded = [own for own in rest if 2 * sum(map(is_text, own)) >= len(own)]
    if first.isdisjoint(second):
        return (all(named) or all(numbered)) and not worded
    regions = all(a or b for a, b in zip(named, numbered, strict=True))
    return regions and all(own.isdisjoint(first | second) for own in worded)


def _numbered(body: Grid, ends: list[int]) -> tuple[list[str], Array]:
    """The labels, in order of number or else of first use, and each edge's two ends."""
    names = texts(body.cells[:, ends].ravel())
    labels = list(dict.fromkeys(names))
    if (lost := culprit(label for label in labels if not label or is_error(label))) is not None:
        raise NestedError(f"line {body.lines[names.index(lost) // 2]} lacks one end of its edge.")
    if all(map(str.isdecimal, labels)):
        labels.sort(key=lambda label: (len(digits := label.lstrip("0")), digits))
    position = {label: at for at, label in enumerate(labels)}
    return labels, np.array([position[name] for name in names]).reshape(-1, 2)


def summed_up(
    table: Grid,
    names: list[str],
    labels: list[str],
    ends: Array,
    choices: Choices,
    headed: bool = True,
) -> Stored:
    """The matrices, with a row for each first end. ``table`` holds the columns beside the ends."""
    size = len(labels)
    require_memory(48.0 * size**2, "Its matrix", "Read it into a networkx graph instead.")
    weight, length, typed = _roles(table, names, headed, choices)
    kinds = np.char.strip(table.cells[:, [_position(names, name) for name in typed]].astype(str))
    present = np.unique(kinds).tolist()
    if (kind := culprit(set(choices.kinds or ()) - set(present))) is not None:
        hint = suggestion(kind, filter(None, present))
        raise NestedError(f"no edge is of the kind {kind!r}; {hint}")
    if choices.kinds is not None:
        kept = np.isin(kinds, choices.kinds).any(axis=1)
        table = evolve(table, cells=table.cells[kept], lines=table.lines[kept])
        kinds, ends = kinds[kept], ends[kept]
    values = _filled(table, names, weight) if weight else np.ones(len(ends))
    if choices.log:
        with np.errstate(over="ignore"):
            values = np.exp(values)
    both_ways = np.isin(kinds, list(filter(BOTH_WAYS.match, present))).any(axis=1)
    pairs = ends[:, 0] * size + ends[:, 1]
    further = set(names) - {weight, length, *(typed if headed else ())}
    if choices.repeats is None and weight and further:
        sorts = np.unique(kinds, axis=0, return_inverse=True)[1] if headed and typed else both_ways
        _refuse_repeats(sorts.ravel() * size**2 + pairs, labels, table)
    mean = choices.repeats == "mean"
    weights = _matrix(pairs[~both_ways], values[~both_ways], size, mean)
    if both_ways.any():
        weights += mirrored(_matrix(pairs[both_ways], values[both_ways], size, mean))
    if not length:
        return Stored(weights, labels)
    tracts = _matrix(pairs, _filled(table, names, length), size, mean=True)
    return Stored(weights, labels, None, np.where(tracts == 0, tracts.T, tracts))


def _roles(
    table: Grid, names: list[str], headed: bool, choices: Choices
) -> tuple[str | None, str | None, list[str]]:
    """The column of the weights, that of the lengths, and those of the kinds."""
    if not headed and any(cell.lstrip().startswith("{") for cell in table.cells[:1].flat):
        raise NestedError("it holds dicts. Save it with networkx.write_weighted_edgelist.")
    variable = choices.variable
    others = [name for name in names if name != variable]
    length = matrices.the_lengths(others, choices.length_variable, "column of lengths")
    numeric = [
        name
        for name, column in zip(names, table.cells.T, strict=True)
        if any(is_number(cell) or is_error(cell) for cell in set(column))
    ]
    figures = [name for name in numeric if name != length and not matrices.names_lengths(name)]
    weights = list(filter(WEIGHT.fullmatch, names)) if headed else figures
    if figures and not weights and variable is None:
        raise NestedError(
            f"the weights may be in {listing(figures)}. Name their column with variable=, or "
            "give variable='' for weights of 1."
        )
    weight = None
    if variable or (weights and variable is None):
        weight = the_one(variable, names, weights, "column of weights")
    typed = [name for name in names if (KIND.fullmatch(name) if headed else name not in numeric)]
    # A column such as pre_type describes a cell, and not the edge.
    return weight, length, [n for n in typed if not (SOURCE.match(n) or TARGET.match(n))]


def _refuse_repeats(keys: Array, labels: list[str], table: Grid) -> None:
    """A further column may name the injection or the animal in which one edge was measured."""
    order = np.argsort(keys, kind="stable")
    if (at := culprit(np.flatnonzero(np.diff(keys[order]) == 0))) is not None:
        first, second = divmod(keys[order[at]] % len(labels) ** 2, len(labels))
        raise NestedError(
            f"{table.row_word}s {table.lines[order[at]]} and {table.lines[order[at + 1]]} both "
            f"join {labels[first]!r} and {labels[second]!r}. Give repeats='mean' if they measure "
            "one edge, as injections do, or repeats='sum' if they add up."
        )


def _matrix(pairs: Array, values: Array, size: int, mean: bool) -> Array:
    places, groups, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    matrix = np.zeros((size, size))
    matrix.flat[places] = np.bincount(groups, values) / (counts if mean else 1)
    return matrix


def mirrored(matrix: Array) -> Array:
    return np.asarray(np.where(np.abs(matrix) >= np.abs(matrix.T), matrix, matrix.T))


def _filled(table: Grid, names: list[str], name: str) -> Array:
    values = table.numbers([_position(names, name)])[:, 0]
    if (line := culprit(table.lines[np.isnan(values)])) is not None:
        raise NestedError(f"{table.row_word} {line} has no number in {name!r}. Give it one.")
    return values
