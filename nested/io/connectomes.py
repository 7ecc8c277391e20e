"""``read_connectome``: weights, lengths and labels from whichever files hold them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import evolve

from nested.engine.sinks import File
from nested.io import edge_lists, matrices
from nested.io.files import ARRAY_FILES, named_in_errors, require_choice
from nested.io.grids import Grid, read_grid
from nested.io.matrices import Choices, Stored
from nested.io.tvb import read_zip
from nested.model.arrays import Array
from nested.model.connectome import Connectome, labelled_matrix, region_labels
from nested.model.errors import NestedError
from nested.model.paths import ordered, path_list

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
) -> Connectome:
    """Read a matrix, a list of edges, or a connectivity zip of The Virtual Brain.

    Args:
        file: Delimited text, xlsx, mat, npy, npz or zip.
        rows: Which end of an edge a row of the matrix is, or the first column of the list.
            ``"both"`` is for undirected edges that are stored once. It is needed only if the file
            does not say, and the weights are not symmetric.
        labels: A list or a file. By default they come from the file, or from one beside it with
            "labels" in its name, or else are the positions.
        lengths: A matrix or a file of tract lengths, laid out like the weights.
        log: The file holds natural logarithms, and 0 for no edge.
        kinds: Keep only these values of an edge list's ``type`` column.
        variable: The array, sheet or column that holds the weights.
        length_variable: The array or column that holds the lengths, or ``""`` for none.
        ends: The columns of an edge list that hold the sources and the targets.
        decimal: The decimal mark, where commas could be read either way.
        layout: What a table is, where a few rows of whole numbers could be either.
    """
    require_choice(rows, "rows", ("source", "target", "both"))
    require_choice(decimal, "decimal", (".", ","))
    require_choice(layout, "layout", ("matrix", "edges"))
    require_choice(log, "log", (True, False))
    columns = None if ends is None else path_list(ordered(ends, "ends"), "A column")
    if columns is not None and (len(columns) != 2 or columns[0] == columns[1]):
        raise NestedError(f"ends must name two columns, as ('pre', 'post'). Got {ends!r:.60}.")
    wanted = None if kinds is None else path_list(kinds, "A kind")
    choices = Choices(variable, length_variable, columns, wanted, decimal, layout, log)
    with named_in_errors(file) as path:
        stored = _stored(path, choices if lengths is None else evolve(choices, length_variable=""))
        zipped = path.suffix.lower() == ".zip"  # its direction is a custom, which some break
        if stored.rows and rows not in (None, "both", stored.rows) and not zipped:
            raise NestedError("it says itself which way its edges run. Leave rows= out.")
        rows_are, weights = rows or stored.rows, stored.weights
        if labels is None and stored.labels is None:
            labels = matrices.labels_beside(path)
        if (
            rows_are is None
            and np.abs(weights - weights.T).max() > ROUNDING * np.abs(weights).max()
        ):
            raise NestedError(
                "it does not say which way its edges run. Give rows='source' if each row starts "
                "from the source, rows='target' if from the target, or rows='both' if they have "
                "no direction."
            )
    if isinstance(labels, str | os.PathLike):
        labels = matrices.read_labels(Path(labels), len(weights))
    with named_in_errors(file):
        named = region_labels(stored.labels or range(len(weights)) if labels is None else labels)
    if isinstance(lengths, str | os.PathLike):
        tracts: Array | None = _lengths(lengths, stored, choices)
    else:
        tracts = stored.lengths if lengths is None else labelled_matrix(lengths, named, "lengths")
    with named_in_errors(file):
        if length_variable and tracts is None:
            raise NestedError("it holds one matrix, and no lengths. Give those with lengths=.")
        return Connectome(
            named,
            _turned(weights, rows_are),
            None if tracts is None else _turned(tracts, rows_are),
        )


def _stored(file: Path, choices: Choices) -> Stored:
    suffix = file.suffix.lower()
    if suffix == ".zip":
        zipped = read_zip(file)
        stored = Stored(zipped.weights, list(zipped.labels), "target", zipped.lengths)
    elif suffix in ARRAY_FILES:
        stored = matrices.from_arrays(file, choices)
    else:
        grid = read_grid(file, choices.variable, choices.decimal)
        if (found := _matrix_in(grid, "edges" if choices.ends else choices.layout)) is None:
            names_sheet = suffix == ".xlsx"
            return edge_lists.from_grid(
                grid, evolve(choices, variable=None) if names_sheet else choices
            )
        stored = found
    if choices.kinds is not None or choices.ends is not None:
        raise NestedError("it is a matrix, so its edges have no kinds or ends. Leave those out.")
    if not stored.weights.size:
        raise NestedError("its weights have shape (0, 0).")
    if choices.log:
        with np.errstate(over="ignore"):
            return evolve(stored, weights=np.where(stored.weights != 0, np.exp(stored.weights), 0))
    return stored


def _matrix_in(grid: Grid, layout: str | None) -> Stored | None:
    """``None`` for a list of edges."""
    if layout is None and edge_lists.may_be_edges(grid):
        raise NestedError("it may be a matrix or a list. Give layout='matrix' or 'edges'.")
    listed = layout == "edges" or (layout is None and edge_lists.names_ends(grid))
    found = None if listed else matrices.from_grid(grid)
    if found is None and layout == "matrix":
        raise NestedError(f"its cells, of shape {grid.cells.shape}, are no square matrix.")
    return found


def _lengths(given: File, weights: Stored, choices: Choices) -> Array:
    with named_in_errors(given) as path:
        own = Choices(None, choices.length_variable, decimal=choices.decimal, lengths_only=True)
        stored = _stored(path, own)
        matrix = stored.weights if stored.lengths is None else stored.lengths
        if stored.labels and weights.labels and stored.labels != weights.labels:
            order = matrices.order_of(stored.labels, weights.labels, "lengths and the weights")
            matrix = matrix[np.ix_(order, order)]
        return matrix.T if stored.rows and weights.rows and stored.rows != weights.rows else matrix


def _turned(matrix: Array, rows: str | None) -> Array:
    if rows == "both" and matrix.shape == matrix.T.shape:
        return edge_lists.mirrored(matrix)
    return matrix.T if rows == "source" else matrix
