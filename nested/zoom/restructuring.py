"""Take parts out of a model, merge them or insert others, leaving the paths of all that stays."""

from collections.abc import Callable, Hashable, Iterator
from itertools import compress

import numpy as np
from attrs import define, evolve, field, frozen

from nested._util.arrays import Array, distinct, joined
from nested.blankets.checks import roles_by_address
from nested.blankets.roles import ACTIVE, INTERNAL, ROLES
from nested.equations.firing import SPIKE, Trains
from nested.model.edit.editing import unused
from nested.model.edit.relinking import Relinker, redeclared
from nested.model.edit.traversal import GONE, Rewritten, destinations, marked_children, traverse
from nested.model.layout import Assembly, Blanket, Copies, Layout
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.model.paths.grammar import join
from nested.model.paths.kinds import PARAMETER, STATE, VARIABLE, kinds, state_addresses
from nested.model.paths.naming import lineage
from nested.model.paths.select import place_of
from nested.model.sources import prescribed
from nested.model.validate import declared_roles

# What becomes of an address.
REMOVED = 1
AS_INPUT = 2  # a removed variable keeps its path, as a plain input
CUT_INCOMING = 4  # it loses the links into it
CUT_OUTGOING = 8  # it loses the links out of it
OUTPUT_PORT = 16  # it carries an output of an inserted part


@frozen(eq=False)
class Insertion:
    """A new part that stands for a ``subsystem``, in the assembly at ``holder``.

    It is named only once its neighbours are known, so ``links`` is a function of its name.
    """

    holder: str
    part: Particle
    links: Callable[[str], list[Link]]
    subsystem: int


@define(eq=False)
class Restructuring:
    """A plan of changes to a model. Arrays run over its addresses.

    Attributes:
        marks: The flags above.
        merged_into: The address that takes over each one's links; by default, itself.
        subsystem: The number of the subsystem that each lies in, or ``GONE``. Links within one go.
        values: The new value of each.
        replacements: Parts to swap afterwards, by path.
        trains: What the spikes that are marked ``AS_INPUT`` fire from then on.
    """

    model: Particle
    marks: Array
    merged_into: Array
    subsystem: Array
    values: Array
    insertions: list[Insertion] = field(factory=list)
    replacements: dict[str, Particle] = field(factory=dict)
    trains: Trains | None = None

    @staticmethod
    def of(model: Particle) -> Restructuring:
        """The plan that changes nothing."""
        size = model.layout.size
        marks, subsystem = np.zeros(size, np.uint8), np.full(size, GONE)
        return Restructuring(model, marks, np.arange(size), subsystem, model.values.copy())

    def add(self, other: Restructuring, addresses: Array, prefix: str) -> None:
        """Take on what was planned for a model that stands at these addresses, and this path."""
        merged = other.merged_into != np.arange(len(addresses))
        changed = (other.marks != 0) | merged | (other.values != other.model.values)
        own = np.flatnonzero(changed & (addresses != GONE))
        first, at = int(self.subsystem.max()) + 1, addresses[own]
        self.marks[at], self.values[at] = other.marks[own], other.values[own]
        self.merged_into[at] = addresses[other.merged_into[own]]
        numbers = other.subsystem[own]
        self.subsystem[at] = np.where(numbers == GONE, GONE, first + numbers)
        self.insertions += [
            evolve(new, holder=join(prefix, new.holder), subsystem=first + new.subsystem)
            for new in other.insertions
        ]
        self.replacements |= {join(prefix, p): part for p, part in other.replacements.items()}

    def applied(self) -> tuple[Particle, Array]:
        """The new model and, unless parts were replaced, the old address behind each new one."""
        layout = self.model.layout
        holders: dict[tuple[Layout, int], list[int]] = {}
        for number, insertion in enumerate(self.insertions, 1):
            holders.setdefault(place_of(layout, insertion.holder), []).append(number)
        starts_holder = np.isin(np.arange(layout.size), [start for _, start in holders])
        new = Rewritten(layout, np.arange(layout.size))
        if self.marks.any():
            new = traverse(layout, _Restructure(self, holders, starts_holder, 0, layout.size))
        origin = np.maximum(new.origin, GONE)
        values = np.where(origin == GONE, 1.0, self.values[origin])  # 1 is for the new links' gains
        for insertion, addresses in _inserted(self, new):
            values[addresses] = insertion.part.values
        model = Particle(new.layout, np.where(kinds(new.layout) & (STATE | PARAMETER), values, 0.0))
        for path, part in self.replacements.items():
            model = model.replace(path, part)
        return model, origin


def _inserted(plan: Restructuring, new: Rewritten) -> Iterator[tuple[Insertion, slice]]:
    """Each inserted part and its addresses. They are numbered from 1, since ``~0`` is ``GONE``."""
    for start in np.flatnonzero((new.origin < GONE) & (np.diff(new.origin, prepend=0) != 0)):
        insertion = plan.insertions[~new.origin[start] - 1]
        yield insertion, slice(start, start + insertion.part.layout.size)


@frozen(eq=False)
class _Restructure:
    """The share of a plan that falls to the particle from ``start`` to ``stop``."""

    plan: Restructuring
    holders: dict[tuple[Layout, int], list[int]]  # the insertions at each layout and start
    starts_holder: Array
    start: int
    stop: int

    def _own(self, array: Array) -> Array:
        return array[self.start : self.stop]

    @property
    def _marks(self) -> Array:
        return self._own(self.plan.marks)

    @property
    def _merged_into(self) -> Array:
        return self._own(self.plan.merged_into) - self.start

    @property
    def _vanishes(self) -> bool:
        return not (_lasts(self._marks) | self._own(self.starts_holder)).any()

    @property
    def key(self) -> Hashable:
        if self._vanishes:
            return None
        if self._own(self.starts_holder).any():
            return self.start
        arrays = map(self._own, (self.plan.marks, self.plan.subsystem, self.plan.values))
        return tuple(array.tobytes() for array in (*arrays, self._merged_into))

    def children(self, layout: Layout) -> Iterator[tuple[list[int], _Restructure]]:
        for at, start, stop in () if self._vanishes else marked_children(layout, self._marks):
            bounds = self.start + start, self.start + stop
            yield [at], _Restructure(self.plan, self.holders, self.starts_holder, *bounds)

    def apply(self, old: Layout, new: Rewritten) -> Rewritten:
        if self._vanishes:
            return Rewritten(Assembly({}), np.zeros(0, np.int64))
        if isinstance(new.layout, Copies):
            new = Rewritten(_lumped(old, new.layout, self._merged_into), new.origin)
        else:
            new = self._assembly(old, new)
        blanket = old.blanket and self._blanket(old, old.blanket, new)
        return Rewritten(evolve(new.layout, blanket=blanket), new.origin)

    def _assembly(self, old: Layout, new: Rewritten) -> Rewritten:
        """The variables that last become inputs, so a unit turns into an assembly with no parts."""
        marks, count = self._marks, len(old.slots)
        lasting = _lasts(marks[:count]) & (kinds(old)[:count] & VARIABLE > 0)
        children = new.layout.parts if isinstance(new.layout, Assembly) else {}
        parts = {name: part for name, part in children.items() if part.size}
        links, inserted = list[Link](), []
        for number in self.holders.get((old, self.start), ()):
            insertion = self.plan.insertions[number - 1]
            name = unused("reduced", {*old.slots, *children, *parts})
            parts[name] = insertion.part.layout
            links += insertion.links(name)
            inserted.append(np.full(parts[name].size, ~number))
        inputs = tuple(compress(old.slots, lasting))
        if old.own.firing and SPIKE in inputs and self.plan.trains:
            source = prescribed(self.plan.trains, tuple(name for name in inputs if name != SPIKE))
            source = evolve(source, scale=old.scale, observer=old.observer, origins=old.origins)
            return new.with_layout(source)
        assembly = Assembly(
            parts, inputs=inputs, scale=old.scale, observer=old.observer, origins=old.origins
        )
        # Links are numbered afresh, so the gain of an unnamed one has no origin.
        own = [GONE if name.startswith("#") else at for name, at in old.slots.items()]
        origin = joined([np.array(own, np.int64), new.origin[count:], *inserted])
        new = Rewritten(old, origin)
        if isinstance(old, Assembly):
            moved = destinations(new.with_layout(assembly).origin, old.size)[self._merged_into]
            sends = np.where(marks & CUT_OUTGOING, GONE, moved)
            receives = np.where(marks & CUT_INCOMING, GONE, moved)
            subsystem, values = self._own(self.plan.subsystem), self._own(self.plan.values)
            assembly = Relinker(old, assembly, sends, receives, subsystem, values).relinked()
        return new.with_layout(evolve(assembly, links=(*assembly.links, *links)))

    def _blanket(self, old: Layout, blanket: Blanket, new: Rewritten) -> Blanket | None:
        """An inserted part takes the role of its subsystem's states.

        If they had several, it is internal and its output ports are active.
        """
        marks, subsystem, states = self._marks, self._own(self.plan.subsystem), state_addresses(old)
        lost = states[(marks[states] & REMOVED > 0) & (self._merged_into[states] == states)]
        stands_for, paths = np.full(new.layout.size, GONE), []
        for insertion, addresses in _inserted(self.plan, new):
            stands_for[addresses] = insertion.subsystem
            holders = lineage(new.layout, addresses.start)
            paths.append(next(path for path, part, _ in holders if part == insertion.part.layout))
        if not np.isin(subsystem[lost], stands_for[stands_for != GONE]).all():
            return None  # what stands for its states lies outside it
        moved = destinations(new.origin, old.size)[self._merged_into]
        wanted = {role: [moved[at]] for role, at in declared_roles(old).items()}
        is_state = kinds(new.layout) & STATE > 0
        for number in distinct(subsystem[lost]):
            roles = distinct(roles_by_address(old)[lost[subsystem[lost] == number]])
            if len(roles) > 1:
                ports = (subsystem == number) & (marks & OUTPUT_PORT > 0)
                wanted[ROLES[ACTIVE]].append(moved[ports])
            elif roles[0] != INTERNAL:
                wanted[ROLES[roles[0]]].append(np.flatnonzero(is_state & (stands_for == number)))
        listed = {role: np.setdiff1d(joined(found), GONE) for role, found in wanted.items()}
        listed["active"] = np.setdiff1d(listed["active"], listed["sensory"])
        return redeclared(blanket, new.layout, listed, paths)


def _lasts(marks: Array) -> Array:
    return np.asarray(marks & (REMOVED | AS_INPUT) != REMOVED)


def _lumped(old: Layout, copies: Copies, merged_into: Array) -> Copies:
    """Record the copy that each merged into. Empty ones keep the positions, up to the last lump."""
    lumps, filled = np.arange(copies.count), np.diff(old.offsets) > 0
    lumps[filled] = np.searchsorted(old.offsets, merged_into[old.offsets[:-1][filled]], "right") - 1
    if (lumps == np.arange(copies.count)).all():
        return copies
    count = int(np.flatnonzero(np.diff(copies.offsets)).max(initial=0)) + 1
    return evolve(
        copies.subset(np.arange(count)),
        scale=copies.scale,
        observer=copies.observer,
        origins=copies.origins and copies.origins[:count],
        lumps=tuple((lumps if copies.lumps is None else lumps[list(copies.lumps)]).tolist()),
    )
