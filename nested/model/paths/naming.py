"""From addresses back to paths."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nested._util.arrays import Array, axis_labels, grouped
from nested._util.errors import NestedError
from nested.model.layout import Copies, Layout, per_layout
from nested.model.paths.grammar import Index, join, parse_path


def paths_of(layout: Layout, addresses: Any, *, folded: bool = False) -> list[str]:
    """The path of each address. If ``folded``, indices are left out."""
    return list(_paths(layout, np.asarray(addresses, np.int64), folded))


def path_of(layout: Layout, address: int) -> str:
    return paths_of(layout, [address])[0]


def _paths(layout: Layout, addresses: Array, folded: bool) -> Array:
    paths = np.empty(len(addresses), object)
    own = addresses < len(layout.slots)
    paths[own] = _own_names(layout)[addresses[own]]
    inner = np.flatnonzero(~own)
    positions = np.searchsorted(layout.offsets, addresses[inner], "right") - 1
    for child, chosen in _by_child(layout, positions):
        local = addresses[inner[chosen]] - layout.offsets[positions[chosen]]
        offsets, offset_at = np.unique(local, return_inverse=True)
        tails = _paths(child, offsets, folded)
        if folded and isinstance(layout, Copies):
            paths[inner[chosen]] = tails[offset_at]
            continue
        tails = np.array([join("_", tail)[1:] for tail in tails], object)
        used, used_at = np.unique(positions[chosen], return_inverse=True)
        heads = np.array([layout.child_name(position) for position in used.tolist()], object)
        paths[inner[chosen]] = heads[used_at] + tails[offset_at]
    return paths


@per_layout
def _own_names(layout: Layout) -> Array:
    return np.array(list(layout.slots), object)


def _by_child(layout: Layout, positions: Array) -> Iterator[tuple[Layout, Array]]:
    children, which = _child_kinds(layout)
    for chosen in grouped(which[positions]):
        yield children[which[positions[chosen[0]]]], chosen


@per_layout
def _child_kinds(layout: Layout) -> tuple[list[Layout], Array]:
    """The distinct children, and which of them stands at each position."""
    which = np.empty(len(layout.offsets) - 1, np.int32)
    for kind, positions in enumerate(layout.positions.values()):
        which[positions] = kind
    return list(layout.positions), which


def refuse_relabelled(layout: Layout, addresses: Array, value: object, what: str) -> None:
    """For a value whose last axis runs over the addresses."""
    for labels in axis_labels(value)[-1:]:
        refuse_reordered(layout, addresses, labels, what)


def refuse_reordered(layout: Layout, addresses: Array, labels: tuple[str, ...], what: str) -> None:
    """Values are taken by position, which is wrong if their labels say otherwise."""
    if len(labels) != len(addresses):
        return
    paths = paths_of(layout, addresses)
    owned = [{s.pick if isinstance(s, Index) else s for s in parse_path(path)} for path in paths]
    known = set().union(*owned)
    for label, path, own in zip(labels, paths, owned, strict=True):
        if label in known and label not in own:
            raise NestedError(
                f"{what} has the label {label!r} in the place of {path!r}. Reorder it to match "
                "the model, or pass a plain array to go by position."
            )


def lineage(layout: Layout, address: int) -> Iterator[tuple[str, Layout, int]]:
    """The path, layout and start of each particle that holds an address, the outermost first."""
    path, start = "", 0
    while True:
        yield path, layout, start
        if address - start < len(layout.slots):
            return
        position = int(np.searchsorted(layout.offsets, address - start, "right")) - 1
        path, start = join(path, layout.child_name(position)), start + int(layout.offsets[position])
        layout = layout.child(position)
