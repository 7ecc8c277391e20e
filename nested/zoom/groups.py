"""``regroup``: gather the copies of a repeat, or the parts of a composite, into a new level."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, joined, ranges
from nested._util.errors import NestedError, culprit
from nested.equations.equations import checked_name
from nested.model.build import traits_of
from nested.model.edit.relinking import Relinker, redeclared
from nested.model.edit.traversal import GONE, Rewritten, destinations, traverse, with_children
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.parts import link_title
from nested.model.particle import Particle, require_particle
from nested.model.paths.kinds import state_addresses
from nested.model.paths.select import place_of
from nested.model.paths.streams import origins_of
from nested.model.validate import declared_roles

Labelling = Mapping[Any, Any] | Callable[[Any], Any] | Sequence[Any] | Array


def regroup(model: Particle, path: str, groups: Labelling, scale: str = "group") -> Particle:
    """Put the copies of a repeat, or the parts of a composite, into groups at a new scale.

    The dynamics, the blankets and each state's noise stay as they were.

    Args:
        model: Any particle.
        path: The repeat or the composite. ``cols[V1]`` becomes ``cols[visual][V1]``, and a
            composite's ``a`` becomes ``visual.a``.
        groups: The group of each, as a list, or as a dict or function of its label or position.
            An array may have an entry for each state, as from ``discover``; the most frequent
            wins. A number is put after the scale, as in ``group3``.
        scale: The label of the groups.

    >>> import scales
    >>> regroup(scales.hierarchy(3), "cols", ["low", "high", "high"]).states[-1]
    'cols[high][1].dp.w'
    """
    require_particle(model, "The model").part(path)
    part, start = place_of(model.layout, path)
    if not part.positions:
        raise NestedError(f"{path!r} has no parts to group. Name a repeat or a composite.")
    if traits_of(scale, None, False)["scale"] in (None, *model.scales):
        raise NestedError(f"The groups need a scale of their own, and {scale!r} is not new.")
    members: dict[str, list[int]] = {}
    positions = _own_positions(part)
    for position, group in zip(positions, _labelled(part, positions, groups), strict=True):
        members.setdefault(
            f"{scale}{group}" if isinstance(group, int | np.integer) else str(group), []
        ).append(position)
    new = traverse(model.layout, _Regroup(start, part, _grouped(part, members, scale)))
    return Particle(new.layout, np.where(new.origin == GONE, 1.0, model.values[new.origin]))


def _own_positions(part: Layout) -> list[int]:
    """The parts generated for a composite's links join no group, and stay beside those links."""
    every = range(len(part.offsets) - 1)
    return [at for at in every if isinstance(part, Copies) or not link_title(part.child(at))]


def _labelled(part: Layout, positions: list[int], groups: Labelling) -> list[Any]:
    count = len(positions)
    names = list(
        map(part.child_name, positions)
        if isinstance(part, Assembly)
        else getattr(part, "labels", None) or range(count)
    )
    states = state_addresses(part)
    if isinstance(groups, np.ndarray) and len(groups) == len(states) != count:
        by_child = np.split(groups, np.searchsorted(states, part.offsets[positions[1:]]))
        return [
            Counter(own.tolist() or groups[:1].tolist()).most_common(1)[0][0] for own in by_child
        ]
    if hasattr(groups, "items"):
        given = dict(groups.items())
        if (name := culprit(name for name in names if name not in given)) is not None:
            raise NestedError(f"groups has no entry for {name!r}. Give each a group.")
        return [given[name] for name in names]
    if callable(groups):
        return list(map(groups, names))
    if isinstance(groups, str) or not np.iterable(groups) or len(listed := list(groups)) != count:
        raise NestedError(f"groups must be a dict, a function or a list of {count:,} labels.")
    return listed


def _grouped(part: Layout, members: dict[str, list[int]], scale: str) -> Rewritten:
    """The part with its children in groups. Its links and blanket still have the old paths."""
    order = joined(map(np.array, members.values()))
    apart = np.setdiff1d(np.arange(len(part.offsets) - 1), order)
    order = np.r_[order, apart]
    origin = np.r_[: len(part.slots), ranges(part.offsets[order], np.diff(part.offsets)[order])]
    if isinstance(part, Copies):
        made = tuple(_some_copies(part, np.array(own), scale) for own in members.values())
        top = evolve(part, which=np.zeros(len(made), np.int32), labels=tuple(members), lumps=None)
        top = evolve(top, origins=part.origins and ())
        return Rewritten(with_children(top, dict(enumerate(made))), origin)
    parts: dict[str, Layout] = {}
    staying = {part.child_name(at): part.child(at) for at in apart.tolist()}
    for name, own in members.items():
        if checked_name(name, "a group") in {*part.slots, *staying} or f"{name}.gain" in part.slots:
            raise NestedError(f"{name!r} names a variable or a link already. Rename the group.")
        parts[name] = Assembly(
            {part.child_name(at): part.child(at) for at in own}, scale=scale, origins=()
        )
    return Rewritten(evolve(part, parts=parts | staying), origin)  # type: ignore[call-arg]


def _some_copies(copies: Copies, positions: Array, scale: str) -> Copies:
    origins = tuple(np.array(origins_of(copies, positions)).tolist())
    return evolve(copies.subset(positions), scale=scale, origins=origins)


@frozen(eq=False)
class _Regroup:
    """Puts ``grouped`` in place of the ``part`` at ``start``, and mends the paths that lead in."""

    start: int
    part: Layout
    grouped: Rewritten
    key = None  # it touches one particle at each depth

    def children(self, layout: Layout) -> Iterator[tuple[list[int], _Regroup]]:
        if layout is not self.part:
            at = int(np.searchsorted(layout.offsets, self.start, "right")) - 1
            yield [at], evolve(self, start=self.start - int(layout.offsets[at]))

    def apply(self, old: Layout, new: Rewritten) -> Rewritten:
        new = self.grouped if old is self.part else new
        if isinstance(old, Assembly) and isinstance(new.layout, Assembly):
            unlinked = evolve(new.layout, links=(), inputs=old.own.inputs, outputs={})
            moved = destinations(new.with_layout(unlinked).origin, old.size)[:-1]
            new = new.with_layout(Relinker(old, unlinked, moved, moved).relinked())
        if not old.blanket:
            return new
        moved = destinations(new.origin, old.size)
        wanted = {role: moved[at] for role, at in declared_roles(old).items()}
        blanket = redeclared(old.blanket, new.layout, wanted, [])
        return Rewritten(evolve(new.layout, blanket=blanket), new.origin)
