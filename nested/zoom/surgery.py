"""Take parts out of a model, merge them or add others, leaving the paths of all that stays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import define, evolve, field, frozen

from nested._util.arrays import Array, distinct, joined
from nested.blankets.checks import promised_roles
from nested.blankets.partitions import ACTIVE, INTERNAL, ROLES
from nested.model.edit.editing import unused
from nested.model.edit.relinking import GONE, Relinker, carried_over, destinations, redeclared
from nested.model.edit.replace import with_children
from nested.model.layout import Assembly, Blanket, Copies, Layout
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.model.paths.grammar import join
from nested.model.paths.kinds import PARAMETER, STATE, VARIABLE, kinds, state_addresses
from nested.model.paths.select import select
from nested.model.validate import declared_roles, validated

# What becomes of an address. A bare variable is a plain input, whatever it was before. One that
# is deaf loses the links into it, and one that is mute those out of it.
REMOVED, BARE, DEAF, MUTE, SHOWN = 1, 2, 4, 8, 16

NOTHING = Assembly({})


@frozen(eq=False)
class Graft:
    """A new part, in the place of a ``piece``, in the assembly at ``holder``.

    It is named only once its neighbours are known, so ``links`` is a function of its name.
    """

    holder: str
    part: Particle
    links: Callable[[str], list[Link]]
    piece: int
    name: str = ""


@define(eq=False)
class Surgery:
    """Arrays over a model's addresses.

    ``image`` is the address that takes over each one's links. Links within a ``piece`` go.
    """

    model: Particle
    marks: Array
    image: Array
    piece: Array
    values: Array
    grafts: list[Graft] = field(factory=list)
    swaps: dict[str, Particle] = field(factory=dict)

    @staticmethod
    def on(model: Particle) -> Surgery:
        size = model.layout.size
        marks, piece = np.zeros(size, np.uint8), np.full(size, GONE)
        return Surgery(model, marks, np.arange(size), piece, model.values.copy())

    def add(self, other: Surgery, addresses: Array, prefix: str) -> None:
        """Take on what was planned for a model that stands at these addresses, and this path."""
        own = np.flatnonzero(addresses != GONE)
        moved = other.image != np.arange(len(addresses))
        own = own[((other.marks != 0) | moved | (other.values != other.model.values))[own]]
        first, at = int(self.piece.max()) + 1, addresses[own]
        self.marks[at], self.values[at] = other.marks[own], other.values[own]
        self.image[at] = addresses[other.image[own]]
        self.piece[at] = np.where(other.piece[own] == GONE, GONE, first + other.piece[own])
        self.grafts += [
            evolve(g, holder=join(prefix, g.holder), piece=first + g.piece) for g in other.grafts
        ]
        self.swaps |= {join(prefix, path): part for path, part in other.swaps.items()}

    def done(self) -> tuple[Particle, Array]:
        """The new model and, unless parts were swapped, the old address behind each new one."""
        result = _Rebuilder(self).rebuilt(self.model.layout, 0)
        values = np.where(result.origin == GONE, result.fresh, self.values[result.origin])
        model = Particle(
            result.layout, np.where(kinds(result.layout) & (STATE | PARAMETER), values, 0.0)
        )
        for path, part in self.swaps.items():
            model = model.replace(path, part)
        return model, result.origin


def place_of(layout: Layout, path: str) -> tuple[Layout, int]:
    """The one particle at a path, and where it starts."""
    [(part, bases)] = select(layout, path).particles
    return part, int(np.ravel(bases)[0])


@frozen(eq=False)
class _Rebuilt:
    """For each new address: the old one or else its value, and the piece that it stands for."""

    layout: Layout
    origin: Array
    fresh: Array
    heir: Array
    grafts: tuple[str, ...] = ()

    @staticmethod
    def plain(layout: Layout, size: int) -> _Rebuilt:
        return _Rebuilt(layout, np.arange(size), np.zeros(size), np.full(size, GONE))


class _Rebuilder:
    def __init__(self, surgery: Surgery) -> None:
        self.plan, layout = surgery, surgery.model.layout
        self._grafts: dict[tuple[Layout, int], list[Graft]] = {}
        for graft in surgery.grafts:
            holder, start = place_of(layout, graft.holder)
            others = self._grafts.setdefault((holder, start), [])
            taken = {*holder.slots, *getattr(holder, "parts", ()), *(g.name for g in others)}
            others.append(evolve(graft, name=unused("reduced", taken)))
        self._marked = np.r_[0, np.cumsum(surgery.marks > 0)]
        self._lasting = np.r_[0, np.cumsum(surgery.marks & (REMOVED | BARE) != REMOVED)]
        self._holders = np.sort([start for _, start in self._grafts])
        self._known: dict[object, _Rebuilt] = {}

    def rebuilt(self, layout: Layout, start: int) -> _Rebuilt:
        stop = start + layout.size
        if self._marked[stop] == self._marked[start]:
            return _Rebuilt.plain(layout, layout.size)
        held = np.diff(np.searchsorted(self._holders, [start, stop]))[0]
        if self._lasting[stop] == self._lasting[start] and not held:
            return _Rebuilt.plain(NOTHING, 0)
        if held:
            return self._changed(layout, start)
        plan, window = self.plan, slice(start, stop)
        arrays = plan.marks[window], plan.image[window] - start, plan.piece[window]
        key = layout, *(own.tobytes() for own in (*arrays, plan.values[window]))
        if key not in self._known:  # the copies of a repeat mostly change alike
            self._known[key] = self._changed(layout, start)
        return self._known[key]

    def _changed(self, layout: Layout, start: int) -> _Rebuilt:
        offsets, window = layout.offsets[:-1].tolist(), slice(start, start + layout.size)
        children = [self.rebuilt(layout.child(at), start + o) for at, o in enumerate(offsets)]
        grafts = self._grafts.get((layout, start), [])
        if isinstance(layout, Copies):
            new: Layout = with_children(layout, dict(enumerate(c.layout for c in children)))
            lumps, filled = np.arange(layout.count), np.diff(layout.offsets) > 0
            images = self.plan.image[start + layout.offsets[:-1][filled]] - start
            lumps[filled] = np.searchsorted(layout.offsets, images, "right") - 1
            if (lumps != np.arange(layout.count)).any():
                new = _lumped(new, lumps)
        else:
            new = self._unlinked(layout, start, children, grafts)

        def described(layout_now: Layout) -> _Rebuilt:
            return _described(layout, layout_now, children, grafts)

        if isinstance(layout, Assembly) and isinstance(new, Assembly):
            moved = destinations(described(new).origin, layout.size)[
                self.plan.image[window] - start
            ]
            sends, receives = (
                np.where(self.plan.marks[window] & f, GONE, moved) for f in (MUTE, DEAF)
            )
            new = Relinker(
                layout, new, sends, receives, self.plan.piece[window], self.plan.values[window]
            ).relinked()
        if isinstance(new, Assembly):
            new = evolve(
                new, links=(*new.links, *(link for g in grafts for link in g.links(g.name)))
            )
        result = described(new)
        blanket = self._blanket(layout, window, result) if layout.blanket else None
        return evolve(result, layout=validated(evolve(new, blanket=blanket)))

    def _unlinked(
        self, old: Layout, start: int, children: list[_Rebuilt], grafts: list[Graft]
    ) -> Assembly:
        own = self.plan.marks[start : start + len(old.slots)] & (REMOVED | BARE) != REMOVED
        lasting = (own & (kinds(old)[: len(own)] & VARIABLE > 0)).tolist()
        parts = {old.child_name(at): c.layout for at, c in enumerate(children) if c.layout.size}
        parts |= {graft.name: graft.part.layout for graft in grafts}
        inputs = tuple(name for name, lasts in zip(old.slots, lasting, strict=True) if lasts)
        traits: dict[str, Any] = {
            name: getattr(old, name) for name in ("scale", "observer", "origins")
        }
        return Assembly(parts, inputs=inputs, **traits)

    def _blanket(self, old: Layout, window: slice, new: _Rebuilt) -> Blanket | None:
        """A graft takes the role of its piece or, if that had several, hides behind its outputs."""
        marks, piece = self.plan.marks[window], self.plan.piece[window]
        image, states = self.plan.image[window] - window.start, state_addresses(old)
        lost = states[(marks[states] & REMOVED > 0) & (image[states] == states)]
        if not np.isin(piece[lost], new.heir[new.heir != GONE]).all() or old.blanket is None:
            return None  # its states went elsewhere, and it is a mere shell
        moved = destinations(new.origin, old.size)[image]
        wanted = {role: [moved[at]] for role, at in declared_roles(old).items()}
        heirs = np.where(kinds(new.layout) & STATE, new.heir, GONE)
        for number in distinct(piece[lost]):
            roles = distinct(promised_roles(old)[lost[piece[lost] == number]])
            if len(roles) > 1:
                wanted[ROLES[ACTIVE]].append(moved[(piece == number) & (marks & SHOWN > 0)])
            elif roles[0] != INTERNAL:
                wanted[ROLES[roles[0]]].append(np.flatnonzero(heirs == number))
        listed = {role: np.setdiff1d(joined(pieces), GONE) for role, pieces in wanted.items()}
        listed["active"] = np.setdiff1d(listed["active"], listed["sensory"])
        return redeclared(old.blanket, new.layout, listed, list(new.grafts))


def _described(old: Layout, new: Layout, children: list[_Rebuilt], grafts: list[Graft]) -> _Rebuilt:
    shifts = zip(children, old.offsets.tolist(), strict=False)
    origins = [np.where(c.origin == GONE, GONE, c.origin + offset) for c, offset in shifts]
    origins += [np.full(g.part.layout.size, GONE) for g in grafts]
    own = len(new.slots)
    fresh = [np.ones(own), *(c.fresh for c in children), *(g.part.values for g in grafts)]
    heirs = [np.full(own, GONE), *(c.heir for c in children)]
    heirs += [np.full(g.part.layout.size, g.piece) for g in grafts]
    paths = [join(old.child_name(at), path) for at, c in enumerate(children) for path in c.grafts]
    names = (*paths, *(graft.name for graft in grafts))
    return _Rebuilt(new, carried_over(old, new, origins), joined(fresh), joined(heirs), names)


def _lumped(copies: Any, lumps: Array) -> Layout:
    """Empty copies keep every position as it was. After the last lump, they can go."""
    count = int(np.flatnonzero(np.diff(copies.offsets)).max(initial=0)) + 1
    used, which = np.unique(copies.which[:count], return_inverse=True)
    shorter: Layout = evolve(
        copies,
        variants=tuple(copies.variants[at] for at in used),
        which=which.astype(np.int32),
        labels=copies.labels and copies.labels[:count],
        origins=copies.origins and copies.origins[:count],
        lumps=tuple((lumps if copies.lumps is None else lumps[list(copies.lumps)]).tolist()),
    )
    return shorter
