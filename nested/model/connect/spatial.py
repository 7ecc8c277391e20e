"""A rule for cells that have positions. A k-d tree finds the pairs within reach."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from nested._util.arrays import Array, joined, real_array, real_number, refuse_entries
from nested._util.errors import NestedError, culprit
from nested.model.connect.matrices import (
    generator,
    matrix_of,
    require_room,
    require_square,
    row_blocks,
)

SAMPLED_TARGETS = 16  # from which the size of the network is estimated


def by_distance(
    target_positions: ArrayLike,
    source_positions: ArrayLike,
    probability: Callable[[Array], ArrayLike],
    *,
    radius: float,
    seed: int,
    box: ArrayLike | None = None,
    self_connections: bool = True,
) -> csr_array[Any]:
    """Join each pair with a probability that depends on its distance.

    Args:
        target_positions: A row of coordinates for each target, or on a line one number.
        source_positions: The same for each source.
        probability: A function from an array of distances to their probabilities.
        radius: Pairs further apart are never joined. The time taken follows the number of pairs
            within it, and ``math.inf`` tries them all.
        seed: The same seed gives the same matrix, so give each link its own.
        box: The period of space, as one length or one for each axis. By default it has none.
        self_connections: If false, source ``i`` is never joined to target ``i``.

    >>> ring = np.arange(5)
    >>> by_distance(ring, ring, lambda d: d > 0, radius=1.5, box=5, seed=0).toarray()[0].tolist()
    [0.0, 1.0, 0.0, 0.0, 1.0]
    """
    targets = _positions(target_positions, "target_positions")
    sources = _positions(source_positions, "source_positions")
    if targets.shape[1] != sources.shape[1]:
        raise NestedError(
            f"The targets have {targets.shape[1]} coordinates each, and the sources "
            f"{sources.shape[1]}. Give a row for each cell, and a column for each axis."
        )
    if not callable(probability):
        raise NestedError(
            "probability must be a function of distance, such as lambda d: np.exp(-d), "
            f"got {probability!r:.60}."
        )
    radius, rng = real_number(radius, "radius"), generator(seed)
    if radius < 0:
        raise NestedError(f"radius is a distance, so it cannot be negative, got {radius:g}.")
    if not self_connections:
        require_square(len(targets), len(sources))
    periods = None if box is None else _periods(box, targets.shape[1])
    if periods is not None:  # twice, since a tiny negative number first rounds to the period
        targets, sources = targets % periods % periods, sources % periods % periods
    tree = KDTree(sources, boxsize=periods)

    def candidates(rows: slice) -> tuple[Array, Array, Array]:
        """The row within the block, the column and the probability of each pair within reach."""
        block = KDTree(targets[rows], boxsize=periods)
        near: Array = block.sparse_distance_matrix(tree, radius, output_type="ndarray")
        # In the matrix's order, so that the draws do not depend on how the trees are built.
        order = np.argsort(near["i"] * len(sources) + near["j"])
        if not self_connections:
            order = order[(near["i"] + rows.start != near["j"])[order]]
        return near["i"][order], near["j"][order], _chances(probability, near["v"][order])

    sampled = range(0, len(targets), -(-len(targets) // SAMPLED_TARGETS))
    degree = np.mean([candidates(slice(at, at + 1))[2].sum() for at in sampled])
    require_room(len(targets), float(degree) * len(targets))

    columns, lengths = [], np.zeros(len(targets), np.int64)
    for rows in row_blocks(tree.query_ball_point(targets, radius, return_length=True)):
        row, column, chance = candidates(rows)
        kept = rng.random(len(chance)) < chance
        columns.append(column[kept].astype(np.int32))
        lengths[rows] = np.bincount(row[kept], minlength=rows.stop - rows.start)
    require_room(len(targets), int(lengths.sum()))  # the sample may have missed a crowded place
    indices = joined(columns)
    columns.clear()
    return matrix_of(np.ones(len(indices)), indices, lengths, len(sources))


def _positions(given: ArrayLike, what: str) -> Array:
    positions = real_array(given, what)
    if positions.ndim not in (1, 2) or not positions.size:
        raise NestedError(
            f"{what} has shape {positions.shape}. Give a row of coordinates for each cell."
        )
    refuse_entries(np.abs(positions) > 1e150, f"{what} is too large", "Give a finite position.")
    return positions.reshape(len(positions), -1)


def _periods(box: ArrayLike, axes: int) -> Array:
    periods = real_array(box, "box")
    if periods.shape not in ((), (axes,)) or not ((periods > 0) & (periods < np.inf)).all():
        raise NestedError(
            f"box must be a positive, finite length, or one for each of the {axes} axes, "
            f"got {box!r:.60}."
        )
    return np.full(axes, periods)


def _chances(probability: Callable[[Array], ArrayLike], distances: Array) -> Array:
    if not len(distances):
        return distances
    try:
        chances = np.asarray(probability(distances))
    except (TypeError, ValueError) as error:
        raise NestedError(
            f"probability failed on an array of distances: {error}. "
            "Write it with NumPy's functions, such as np.exp and np.where."
        ) from error
    if chances.dtype.kind not in "biuf" or chances.shape not in ((), distances.shape):
        raise NestedError(
            f"probability must give one real number for each distance, got {chances!r:.60}."
        )
    chances = np.broadcast_to(chances, distances.shape)
    if (at := culprit(np.flatnonzero(~((chances >= 0) & (chances <= 1))))) is not None:
        raise NestedError(
            f"probability gives {chances[at]:g} at the distance {distances[at]:g}. "
            "Keep it from 0 to 1, as with np.clip."
        )
    return chances
