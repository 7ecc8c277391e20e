"""Swap parts of a model, keeping the links to them and every other value."""

from typing import cast

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, joined, ranges
from nested._util.errors import NestedError
from nested.model.layout import Assembly, Copies, Layout
from nested.model.paths.grammar import ANY, Index, Step, parse_path, path_list
from nested.model.paths.select import picked, select
from nested.model.validate import validated

# The layout after the swap, and the start and old size of each part that was swapped.
Swapped = tuple[Layout, Array, Array]


def replaced(
    layout: Layout, values: Array, path: str, part: Layout, part_values: Array
) -> tuple[Layout, Array]:
    if not select(layout, path).particles:
        raise NestedError(f"{path!r} is not a particle. To change a value, use set.")
    try:
        new, starts, sizes = _swap(layout, parse_path(path), part)
    except NestedError as error:
        raise NestedError(f"Cannot replace {path!r}. {error}") from None
    kept = np.delete(values, ranges(starts, sizes))
    fresh = np.zeros(new.size, bool)
    fresh[ranges(_moved(starts, sizes, part), np.full(len(starts), part.size))] = True
    new_values = np.empty(new.size)
    new_values[fresh], new_values[~fresh] = np.tile(part_values, len(starts)), kept
    return new, new_values


def _moved(starts: Array, sizes: Array, part: Layout) -> Array:
    """Where the swapped parts start afterwards."""
    growth = part.size - sizes
    return np.asarray(starts + np.cumsum(growth) - growth)


def _swap(layout: Layout, steps: tuple[Step, ...], part: Layout) -> Swapped:
    if not steps and (isinstance(part, Copies) or not isinstance(layout, Copies)):
        return part, np.array([0]), np.array([layout.size])
    chosen, rest = _chosen(layout, steps)
    starts, sizes = [], []
    changed: dict[int, Layout] = {}
    entered = np.isin(np.arange(len(layout.offsets)), chosen)
    for child, positions in layout.positions.items():
        if len(at := positions[entered[positions]]):
            new_child, inner_starts, inner_sizes = _swap(child, rest, part)
            starts.append(np.add.outer(layout.offsets[at], inner_starts).ravel())
            sizes.append(np.tile(inner_sizes, len(at)))
            changed |= dict.fromkeys(at.tolist(), new_child)
    order = np.argsort(joined(starts))
    all_starts, all_sizes = joined(starts)[order], joined(sizes)[order]
    if not len(order):
        return layout, all_starts, all_sizes
    new = with_children(layout, changed)
    if isinstance(layout, Assembly):
        _refuse_lost_ends(layout, new, all_starts, all_sizes, part)
    return validated(new), all_starts, all_sizes


def _chosen(layout: Layout, steps: tuple[Step, ...]) -> tuple[list[int], tuple[Step, ...]]:
    """The children that the path enters, and what is left of it."""
    if isinstance(layout, Copies):
        if steps and isinstance(steps[0], Index):
            return list(picked(layout, steps[0])), steps[1:]
        return list(range(layout.count)), steps
    names = layout.parts if isinstance(layout, Assembly) else ()
    return [at for at, name in enumerate(names) if steps[0] in (name, ANY)], steps[1:]


def with_children(layout: Layout, changed: dict[int, Layout]) -> Layout:
    children = [changed.get(at) or layout.child(at) for at in range(len(layout.offsets) - 1)]
    if isinstance(layout, Assembly):
        return evolve(layout, parts=dict(zip(layout.parts, children, strict=True)))
    variants: dict[Layout, int] = {}
    which = np.array([variants.setdefault(child, len(variants)) for child in children], np.int32)
    return evolve(cast(Copies, layout), variants=tuple(variants), which=which)


def _refuse_lost_ends(
    old: Assembly, new: Layout, starts: Array, sizes: Array, part: Layout
) -> None:
    """A path with ``*`` or a repeat would skip a new part that lacks the name, without a word."""
    ends = [end for link in old.links for end in (link.source, link.target)]
    ends += old.outputs.values()
    new_starts = _moved(starts, sizes, part)
    for path in dict.fromkeys(path for end in ends for path in path_list(end, "A path")):
        before = _holds_match(old, path, starts, starts + sizes)
        if (before & ~_holds_match(new, path, new_starts, new_starts + part.size)).any():
            raise NestedError(
                f"That would lose a connection: nothing in the new part matches {path!r}."
            )


def _holds_match(layout: Layout, path: str, starts: Array, ends: Array) -> Array:
    addresses = select(layout, path).names
    return np.searchsorted(addresses, ends) > np.searchsorted(addresses, starts)
