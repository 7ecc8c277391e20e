"""The one traversal behind every change to a layout.

It is path copying, as in any persistent tree: the particles that hold a change are built again,
children first, and all the others are shared with the old layout.
"""

from collections.abc import Hashable, Iterable
from typing import Protocol, cast

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, ranges
from nested.model.layout import Assembly, Copies, Layout
from nested.model.validate import validated

GONE = -1  # an address with no counterpart on the other side of a change


@frozen(eq=False)
class Rewritten:
    """A new layout, and the old address behind each of its own.

    ``origin`` is negative where there is none. A rewrite may number the parts that it inserts:
    those of number ``n`` have the origin ``~n``, which the traversal leaves as it is.
    """

    layout: Layout
    origin: Array

    def with_layout(self, layout: Layout) -> Rewritten:
        """For one with the same children, but other names of its own or more parts at its end."""
        before = self.layout.slots
        own = [self.origin[before[name]] if name in before else GONE for name in layout.slots]
        inner = self.origin[len(before) :]
        added = np.full(layout.size - len(own) - len(inner), GONE)
        return Rewritten(layout, np.concatenate([np.array(own, np.int64), inner, added]))


class Rewrite(Protocol):
    """What is to be done to one particle."""

    @property
    def key(self) -> Hashable:
        """Equal for rewrites that give the same result on equal layouts."""

    def children(self, layout: Layout) -> Iterable[tuple[list[int], Rewrite]]:
        """The positions of equal children that it touches, with what is to be done to them."""

    def apply(self, old: Layout, new: Rewritten) -> Rewritten:
        """Change the particle itself. ``new`` is ``old`` with its children already rewritten."""


def traverse(
    layout: Layout, rewrite: Rewrite, done: dict[Hashable, Rewritten] | None = None
) -> Rewritten:
    """Rewrite the touched children, each kind once, then the particle, and validate it."""
    done = {} if done is None else done
    changed: dict[Rewritten, list[int]] = {}
    for positions, inner in rewrite.children(layout):
        child = layout.child(positions[0])
        if (result := done.get(key := (child, inner.key))) is None:
            result = done[key] = traverse(child, inner, done)
        changed.setdefault(result, []).extend(positions)
    result = rewrite.apply(layout, _put_back(layout, changed))
    validated(result.layout)
    return result


def _put_back(old: Layout, changed: dict[Rewritten, list[int]]) -> Rewritten:
    if not changed:
        return Rewritten(old, np.arange(old.size))
    new = with_children(old, {at: c.layout for c, places in changed.items() for at in places})
    origin = np.r_[: len(old.slots), ranges(old.offsets[:-1], np.diff(new.offsets))]
    for child, places in changed.items():
        moved = np.where(child.origin < 0, child.origin, old.offsets[places, None] + child.origin)
        origin[new.offsets[places, None] + np.arange(child.layout.size)] = moved
    return Rewritten(new, origin)


def with_children(layout: Layout, changed: dict[int, Layout]) -> Layout:
    """With other children at some positions. It is not validated."""
    children = [changed.get(at) or layout.child(at) for at in range(len(layout.offsets) - 1)]
    if isinstance(layout, Assembly):
        return evolve(layout, parts=dict(zip(layout.parts, children, strict=True)))
    variants: dict[Layout, int] = {}
    which = np.array([variants.setdefault(child, len(variants)) for child in children], np.int32)
    return evolve(cast(Copies, layout), variants=tuple(variants), which=which)


def marked_children(layout: Layout, marks: Array) -> Iterable[tuple[int, int, int]]:
    """The position, start and stop of each child that has a marked address."""
    offsets = layout.offsets
    at = np.flatnonzero(np.diff(np.r_[0, np.cumsum(marks > 0)][offsets]))
    return zip(at.tolist(), offsets[at].tolist(), offsets[at + 1].tolist(), strict=True)


def destinations(origin: Array, size: int) -> Array:
    """The new address of each old one, or ``GONE``. One more entry takes ``GONE`` to itself."""
    moved = np.full(size + 1, GONE)
    moved[np.maximum(origin, GONE)] = np.arange(len(origin))
    moved[GONE] = GONE
    return moved
