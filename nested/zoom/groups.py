"""``regroup``: gather the copies of a repeat, or the parts of a composite, into a new level."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, joined, ranges
from nested._util.errors import NestedError, culprit
from nested.equations.equations import checked_name
from nested.model.build import traits_of
from nested.model.edit.relinking import GONE, Relinker, carried_over, destinations, redeclared
from nested.model.edit.replace import with_children
from nested.model.layout import Assembly, Copies, Layout
from nested.model.particle import Particle, require_particle
from nested.model.paths.kinds import state_addresses
from nested.model.paths.streams import origins_of
from nested.model.validate import declared_roles, validated
from nested.zoom.surgery import place_of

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
    for position, group in enumerate(_labelled(part, groups)):
        members.setdefault(
            f"{scale}{group}" if isinstance(group, int | np.integer) else str(group), []
        ).append(position)
    layout, origin = _within(model.layout, start, part, _grouped(part, members, scale))
    return Particle(layout, np.where(origin == GONE, 1.0, model.values[origin]))


def _labelled(part: Layout, groups: Labelling) -> list[Any]:
    count = len(part.offsets) - 1
    names = list(
        part.parts if isinstance(part, Assembly) else getattr(part, "labels", None) or range(count)
    )
    states = state_addresses(part)
    if isinstance(groups, np.ndarray) and len(groups) == len(states) != count:
        by_child = np.split(groups, np.searchsorted(states, part.offsets[1:-1]))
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


def _grouped(part: Layout, members: dict[str, list[int]], scale: str) -> tuple[Layout, Array]:
    """With no links yet, and with the old address behind each new one."""
    order = joined(map(np.array, members.values()))
    inner = ranges(part.offsets[order], np.diff(part.offsets)[order])
    if isinstance(part, Copies):
        made = tuple(_some_copies(part, np.array(own), scale) for own in members.values())
        top = evolve(part, which=np.zeros(len(made), np.int32), labels=tuple(members), lumps=None)
        return with_children(evolve(top, origins=part.origins and ()), dict(enumerate(made))), inner
    parts = {}
    for name, own in members.items():
        if checked_name(name, "a group") in part.slots or f"{name}.gain" in part.slots:
            raise NestedError(f"{name!r} names a variable or a link already. Rename the group.")
        parts[name] = Assembly(
            {part.child_name(at): part.child(at) for at in own}, scale=scale, origins=()
        )
    return evolve(part, parts=parts), inner  # type: ignore[call-arg]


def _some_copies(copies: Copies, positions: Array, scale: str) -> Copies:
    used, which = np.unique(copies.which[positions], return_inverse=True)
    return Copies(
        tuple(copies.variants[at] for at in used),
        which.astype(np.int32),
        copies.labels and tuple(copies.labels[at] for at in positions),
        scale=scale,
        origins=tuple(np.array(origins_of(copies, positions)).tolist()),
    )


def _within(
    layout: Layout, start: int, part: Layout, grouped: tuple[Layout, Array]
) -> tuple[Layout, Array]:
    new, inner = grouped
    if layout is not part or start:
        at = int(np.searchsorted(layout.offsets, start, "right")) - 1
        first, stop = layout.offsets[at : at + 2].tolist()
        child, own = _within(layout.child(at), start - first, part, grouped)
        own = np.where(own == GONE, GONE, own + first)
        new = with_children(layout, {at: child})
        inner = np.r_[len(layout.slots) : first, own, stop : layout.size]
    if isinstance(layout, Assembly) and isinstance(new, Assembly):
        new = evolve(new, links=(), inputs=new.own.inputs, outputs={})
        moved = destinations(carried_over(layout, new, [inner]), layout.size)[:-1]
        new = Relinker(layout, new, moved, moved).relinked()
    origin = carried_over(layout, new, [inner])
    if layout.blanket:
        moved = destinations(origin, layout.size)
        wanted = {role: moved[at] for role, at in declared_roles(layout).items()}
        new = evolve(new, blanket=redeclared(layout.blanket, new, wanted, []))
    return validated(new), origin
