"""A 64-bit identity for each path, which no other part of the model affects."""

from typing import Any

import numpy as np

from nested._util.arrays import Array, lookup, shifted
from nested._util.hashing import mix, text_hashes
from nested.model.flatten import descend
from nested.model.layout import Copies, Layout


def path_identities(layout: Layout) -> Array:
    """A hash of the path at each address."""
    identities = np.empty(layout.size, np.uint64)
    for part, rows in descend(layout, np.zeros((1, 2), np.int64), _inherit):
        own = shifted(rows[:, 0], np.arange(len(part.slots)))
        identities[own] = _extend(rows[:, 1], text_hashes(part.slots))
    return identities


def counterparts(layout: Layout, other: Layout) -> Array:
    """For each address of one layout, that of the same path in another, or -1."""
    return lookup(path_identities(other), path_identities(layout))


def _inherit(parent: Layout, rows: Array, positions: Array) -> Array:
    """A row holds an instance's first address and the hash of its path."""
    starts = shifted(rows[:, 0], parent.offsets[positions])
    if parent.child(positions[0]).origins is not None:
        return np.column_stack([starts, np.repeat(rows[:, 1], len(positions))])
    steps = origins_of(parent, positions)
    hashes = (
        text_hashes(steps)
        if isinstance(steps[0], str)
        else mix(np.uint64(1) + np.array(steps, np.uint64))
    )
    return np.column_stack([starts, _extend(rows[:, 1], hashes).view(np.int64)])


def origins_of(parent: Layout, positions: Array) -> Any:
    """The name, or in a repeat with no labels the position, by which each child draws noise."""
    if parent.origins:
        return [parent.origins[at] for at in positions.tolist()]
    if isinstance(parent, Copies) and parent.labels is None:
        return positions
    return list(map(parent.child_name, positions.tolist()))


def _extend(paths: Array, steps: Array) -> Array:
    return np.asarray(mix(np.add.outer(paths.astype(np.uint64), steps).ravel()))
