"""Swap parts of a model, keeping the links to them and every other value."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.model.edit.traversal import Rewritten, traverse
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.parts import link_title
from nested.model.paths.grammar import ANY, Index, Step, parse_path, path_list
from nested.model.paths.select import picked, select


def replaced(
    layout: Layout, values: Array, path: str, part: Layout, part_values: Array
) -> tuple[Layout, Array]:
    if not select(layout, path).particles:
        raise NestedError(f"{path!r} is not a particle. To change a value, use set.")
    try:
        new = traverse(layout, _Replace(parse_path(path), part))
    except NestedError as error:
        raise NestedError(f"Cannot replace {path!r}. {error}") from None
    new_values, inserted = values.take(new.origin, mode="clip"), new.origin < 0
    new_values[inserted] = np.tile(part_values, np.count_nonzero(inserted) // (part.size or 1))
    return new.layout, new_values


@frozen(eq=False)
class _Replace:
    """Puts ``part`` at the end of the ``steps``, numbered by the size of what stood there."""

    steps: tuple[Step, ...]
    part: Layout

    @property
    def key(self) -> int:
        return len(self.steps)

    def _ends_at(self, layout: Layout) -> bool:
        return not self.steps and (isinstance(self.part, Copies) or not isinstance(layout, Copies))

    def children(self, layout: Layout) -> Iterator[tuple[list[int], _Replace]]:
        if self._ends_at(layout):
            return
        chosen, rest = _chosen(layout, self.steps)
        entered = np.isin(np.arange(len(layout.offsets)), chosen)
        for positions in layout.positions.values():
            if at := positions[entered[positions]].tolist():
                yield at, _Replace(rest, self.part)

    def apply(self, old: Layout, new: Rewritten) -> Rewritten:
        if self._ends_at(old):
            return Rewritten(self.part, np.full(self.part.size, ~old.size))
        if new.layout.size == old.size and new.origin.min(initial=0) == 0:
            return Rewritten(old, new.origin)  # the path matches nothing in here
        if isinstance(old, Assembly):
            _refuse_lost_ends(old, new, self.part.size)
        return new


def _chosen(layout: Layout, steps: tuple[Step, ...]) -> tuple[list[int], tuple[Step, ...]]:
    """The children that the path enters, and what is left of it."""
    if isinstance(layout, Copies):
        if steps and isinstance(steps[0], Index):
            return list(picked(layout, steps[0])), steps[1:]
        return list(range(layout.count)), steps
    names = layout.parts if isinstance(layout, Assembly) else ()
    if steps[0] == ANY:
        return [at for at in range(len(names)) if not link_title(layout.child(at))], steps[1:]
    return [at for at, name in enumerate(names) if name == steps[0]], steps[1:]


def _refuse_lost_ends(old: Assembly, new: Rewritten, size: int) -> None:
    """A path with ``*`` or a repeat would skip a new part that lacks the name, without a word."""
    starts = np.flatnonzero(new.origin < 0)[:: size or 1]
    old_sizes = ~new.origin[starts]
    old_stops = starts + size - np.cumsum(size - old_sizes)
    ends = [end for link in old.links for end in (link.source, link.target)]
    ends += old.outputs.values()
    for path in dict.fromkeys(path for end in ends for path in path_list(end, "A path")):
        before = _holds_match(old, path, old_stops - old_sizes, old_stops)
        if (before & ~_holds_match(new.layout, path, starts, starts + size)).any():
            raise NestedError(
                f"That would lose a connection: nothing in the new part matches {path!r}."
            )


def _holds_match(layout: Layout, path: str, starts: Array, stops: Array) -> Array:
    addresses = select(layout, path).names
    return np.searchsorted(addresses, stops) > np.searchsorted(addresses, starts)
