"""``read_connectome``: weights, lengths and labels from whichever files hold them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested._util.errors import NestedError, suggestion
from nested._util.files import File
from nested.io.connectomes import edge_lists, matrices, tvb
from nested.io.connectomes.graphs import read_graph
from nested.io.connectomes.labels import labels_beside, read_labels
from nested.io.connectomes.matrices import Choices, Stored
from nested.io.files import named_in_errors, require_choice, require_names
from nested.io.formats.array_files import stored_arrays
from nested.io.formats.grids import read_grid, texts
from nested.io.formats.suffixes import ARRAY_FILES, GRAPH_FILES, WORKBOOKS, format_of
from nested.io.formats.workbooks import sheet_names
from nested.model.connectome import Connectome, labelled_matrix, region_labels
from nested.model.paths.grammar import ordered, path_list

ROUNDING = 1e-4  # of the largest entry: an asymmetry this small makes no direction


def read_connectome(
    file: File,
    *,
    rows: Literal["source", "target", "both"] | None = None,
    labels: File | Iterable[object] | None = None,
    lengths: Any = None,
    log: bool = False,
    kinds: str | Iterable[str] | None = None,
    variable: str | None = None,
    length_variable: str | None = None,
    ends: tuple[str, str] | None = None,
    decimal: Literal[".", ","] | None = None,
    layout: Literal["matrix", "edges"] | None = None,
    label_variable: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    repeats: Literal["sum", "mean"] | None = None,
    comments: bool | None = None,
) -> Connectome:
    """Read a matrix, a list of edges, a graph, or a connectivity of The Virtual Brain.

    Args:
        file: Delimited text, xlsx, mat, npy, npz, h5, GraphML, GML or zip, perhaps compressed.
        rows: Which end of an edge a row of the matrix is, or the first column of the list.
            ``"both"`` is for undirected edges that are stored once. It is needed only if the file
            does not say, and the weights are not symmetric.
        labels: A list or a file. By default they come from the file, or from one beside it with
            "labels" in its name, or else are the positions.
        lengths: A matrix or a file of tract lengths, laid out like the weights.
        log: The file holds natural logarithms, and 0 for no edge.
        kinds: Keep only these values of an edge list's ``type`` column.
        variable: The array, column or attribute that holds the weights. ``"SC[:, :, 0]"`` picks
            one matrix of a stack.
        length_variable: The same for the lengths, or ``""`` for none.
        ends: The columns of an edge list that hold the sources and the targets. With no header,
            they are named ``"column 1"``, ``"column 2"`` and so on.
        decimal: The decimal mark, where commas could be read either way.
        layout: What a table is, where it could be either.
        label_variable: The array, column or attribute that holds the labels, or ``""`` for none.
        sheet: The sheet of a workbook.
        header: Whether the first row, or the ``#`` line above it, names the columns.
        repeats: Whether the rows of a list that join one pair add up or are averaged.
        comments: Whether a line that starts with ``#``, and fits the table, is a comment.

    Raises:
        NestedError: If the file is faulty, or ambiguous. It then names the argument to give.
    """
    require_choice(rows, "rows", ("source", "target", "both"))
    require_choice(decimal, "decimal", (".", ","))
    require_choice(layout, "layout", ("matrix", "edges"))
    require_choice(log, "log", (True, False))
    require_choice(header, "header", (True, False))
    require_choice(comments, "comments", (True, False))
    require_choice(repeats, "repeats", ("sum", "mean"))
    require_names(variable=variable, length_variable=length_variable)
    require_names(label_variable=label_variable, sheet=sheet)
    choices = Choices(
        variable=variable,
        length_variable=length_variable if lengths is None else "",
        label_variable=label_variable if labels is None else "",
        ends=None if ends is None else _two_columns(ends),
        kinds=None if kinds is None else path_list(kinds, "A kind"),
        decimal=decimal,
        layout=layout,
        log=log,
        sheet=sheet,
        header=header,
        repeats=repeats,
        comments=comments,
    )
    with named_in_errors(file) as path:
        stored = _stored(path, choices)
        if stored.rows and rows not in (None, "both", stored.rows) and not stored.by_custom:
            raise NestedError("it says itself which way its edges run. Leave rows= out.")
        rows_are, weights = rows or stored.rows, stored.weights
        if labels is None and stored.labels is None and label_variable != "":
            labels = labels_beside(path)
        if rows_are is None and _is_directed(weights):
            raise NestedError(
                "it does not say which way its edges run. Give rows='source' if each row starts "
                "from the source, rows='target' if from the target, or rows='both' if they have "
                "no direction."
            )
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(Path(labels), len(weights), label_variable or None)
    with named_in_errors(file):
        named = region_labels(stored.labels or range(len(weights)) if labels is None else labels)
    # The file's own labels in another order go by name. Any others go by position.
    in_file = tuple(stored.labels or ())
    shuffled = in_file != named and sorted(in_file) == sorted(set(named)) == sorted(named)
    if isinstance(lengths, str | os.PathLike):
        tracts: Array | None = _lengths(lengths, stored, length_variable, choices)
    elif lengths is None:
        tracts = stored.lengths
    else:
        tracts = labelled_matrix(lengths, in_file if shuffled else named, "lengths")
    with named_in_errors(file):
        if length_variable and tracts is None:
            raise NestedError("it holds one matrix, and no lengths. Give those with lengths=.")
        found = Connectome(
            in_file if shuffled else named,
            _turned(weights, rows_are),
            None if tracts is None else _turned(tracts, rows_are),
        )
        return _in_order(found, named) if shuffled else found


def _two_columns(ends: Any) -> tuple[str, ...]:
    columns = () if isinstance(ends, str) or not np.iterable(ends) else tuple(ordered(ends, "ends"))
    if len(columns) != 2 or not all(isinstance(own, str) for own in columns) or len({*columns}) < 2:
        raise NestedError(
            "ends must name two columns, as ('pre', 'post'), or with no header, as "
            f"('column 1', 'column 2'). Got {ends!r:.60}."
        )
    return columns


def _is_directed(weights: Array) -> bool:
    with np.errstate(all="ignore"):  # an infinite weight gets an error of its own
        return bool(np.abs(weights - weights.T).max() > ROUNDING * np.abs(weights).max())


def _stored(file: Path, choices: Choices) -> Stored:
    ending = format_of(file)
    if choices.sheet is not None and ending not in WORKBOOKS:
        raise NestedError("it is no workbook. Leave sheet= out.")
    if ending in GRAPH_FILES:
        if choices.ends is not None:
            raise NestedError("it is a graph, which knows the ends of its edges. Leave ends= out.")
        return read_graph(file, choices)
    if ending == ".zip":
        return _as_matrix(tvb.read_zip(file, choices), choices)
    if ending not in ARRAY_FILES:
        return _from_table(file, choices)
    arrays = stored_arrays(file)
    if ending in (".h5", ".hdf5") and arrays.keys() >= tvb.H5_DATASETS:
        variable = choices.variable or "weights"
        stored = matrices.from_arrays(arrays, evolve(choices, variable=variable))
        return _as_matrix(evolve(stored, rows="target", by_custom=True), choices)
    return _as_matrix(matrices.from_arrays(arrays, choices), choices)


def _from_table(file: Path, choices: Choices) -> Stored:
    """``variable=`` names a column, or a sheet if there is one of that name."""
    named = choices.length_variable if choices.lengths_only else choices.variable
    sheets = sheet_names(file) if named and format_of(file) in WORKBOOKS else []
    names_sheet = choices.sheet is None and named in sheets
    sheet = named if names_sheet else choices.sheet
    grid = read_grid(file, sheet, choices.decimal, choices.comments)
    if choices.header is not False and not edge_lists.names_ends(grid):
        headed_by = (own for own in grid.under_comments() if edge_lists.names_columns(own, choices))
        grid = next(headed_by, grid)
    if names_sheet and named not in texts(grid.cells[0]):
        lengths = None if choices.lengths_only else choices.length_variable
        choices = evolve(choices, variable=None, length_variable=lengths)
    layout = "edges" if choices.ends else choices.layout
    if layout is None and edge_lists.may_be_edges(grid):
        raise NestedError("it may be a matrix or a list. Give layout='matrix' or 'edges'.")
    listed = edge_lists.names_ends(grid) if names_sheet else edge_lists.names_columns(grid, choices)
    if layout == "matrix" or (layout is None and not listed):
        # A comment may hold the labels of a square of numbers, unless they are given.
        unlabelled = len(set(grid.cells.shape)) == 1 and choices.label_variable != ""
        headed = grid.with_header(choices.header) if unlabelled or choices.header else grid
        if (stored := matrices.from_grid(headed, choices)) is not None:
            if choices.variable and not names_sheet:
                hint = suggestion(choices.variable, sheets) if sheets else "leave variable= out."
                raise NestedError(f"it is a matrix, with no sheet or column {named!r:.60}; {hint}")
            return _as_matrix(stored, choices)
        if layout == "matrix":
            raise NestedError(
                f"its cells, of shape {grid.cells.shape}, are no square matrix, nor one with "
                "labels on both sides."
            )
    return edge_lists.from_grid(grid.with_header(bool(choices.header)), choices)


def _as_matrix(stored: Stored, choices: Choices) -> Stored:
    if choices.kinds is not None or choices.ends is not None:
        raise NestedError("it is a matrix, so its edges have no kinds or ends. Leave those out.")
    shape = stored.weights.shape
    if not stored.weights.size or shape[0] != shape[1]:
        raise NestedError(f"its weights have shape {shape}, and are no square matrix.")
    if choices.log:
        with np.errstate(over="ignore"):
            return evolve(stored, weights=np.where(stored.weights != 0, np.exp(stored.weights), 0))
    return stored


def _lengths(given: File, weights: Stored, variable: str | None, choices: Choices) -> Array:
    with named_in_errors(given) as path:
        own = Choices(
            length_variable=variable,
            decimal=choices.decimal,
            lengths_only=True,
            label_variable=None if weights.labels else "",
            repeats="mean",
            comments=choices.comments,
        )
        stored = _stored(path, own)
        matrix = stored.weights if stored.lengths is None else stored.lengths
        if stored.labels and weights.labels and stored.labels != weights.labels:
            order = matrices.order_of(stored.labels, weights.labels, "lengths and the weights")
            matrix = matrix[np.ix_(order, order)]
        return matrix.T if stored.rows and weights.rows and stored.rows != weights.rows else matrix


def _in_order(found: Connectome, labels: tuple[str, ...]) -> Connectome:
    order = matrices.order_of(list(found.labels), list(labels), "file and labels=")
    places = np.ix_(order, order)
    lengths = None if found.lengths is None else found.lengths[places]
    return Connectome(labels, found.weights[places], lengths)


def _turned(matrix: Array, rows: str | None) -> Array:
    if rows == "both" and matrix.shape == matrix.T.shape:
        return edge_lists.mirrored(matrix)
    return matrix.T if rows == "source" else matrix
