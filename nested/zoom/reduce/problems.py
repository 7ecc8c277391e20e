"""One part to reduce, cut out of its model, with the inputs that it gets there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, joined, shifted
from nested._util.errors import NestedError
from nested._util.hashing import mix
from nested.blankets.checks import roles_by_address
from nested.blankets.role_tables import THROUGH
from nested.blankets.roles import ACTIVE, INTERNAL
from nested.model.edit.traversal import GONE, destinations
from nested.model.flatten import census, link_edges
from nested.model.layout import Copies, Layout
from nested.model.links.wires import Edges
from nested.model.particle import Particle
from nested.model.paths.kinds import (
    INPUT,
    OBSERVER,
    OUTPUT,
    STATE,
    VARIABLE,
    kinds,
    named,
    state_addresses,
)
from nested.model.paths.naming import lineage, paths_of
from nested.model.validate import declared_roles
from nested.zoom.boundaries import Ports, isolated, ports_of
from nested.zoom.reduce.outcomes import count_states

MOST_DEFAULT_OUTPUTS = 16


class Location(NamedTuple):
    """A particle within a model, and the address at which it starts."""

    path: str
    layout: Layout
    start: int

    @property
    def window(self) -> slice:
        return slice(self.start, self.start + self.layout.size)


@frozen(eq=False)
class ReductionProblem:
    """A part to reduce, and what a reduction must preserve. Arrays run over its addresses.

    Attributes:
        kept: The variables that must keep their paths.
        mixable: Equal for states that a linear projection may combine.
        alike: Equal for states that have one role in every blanket.
        absorbs: Whether the reduced model may take in the links across the part's boundary.
    """

    part: Particle
    ports: Ports
    kept: Array
    mixable: Array
    alike: Array
    absorbs: bool

    @cached_property
    def key(self) -> object:
        ports = self.ports
        arrays = self.part.values, ports.inside, ports.inputs, ports.outputs, self.kept
        classes = (np.unique(own, return_inverse=True)[1] for own in (self.mixable, self.alike))
        return self.part.layout, *(own.tobytes() for own in (*arrays, *classes))

    @cached_property
    def names(self) -> tuple[list[str], list[str]]:
        layout = self.part.layout
        return paths_of(layout, self.ports.inputs), paths_of(layout, self.ports.outputs)

    @property
    def states(self) -> int:
        return count_states(self.part)

    def ports_in(self, other: Particle) -> Ports:
        """The same ports in a model that stands for the part."""
        inputs, outputs = (named(other.layout, own, VARIABLE, "") for own in self.names)
        inside = np.ones(other.layout.size, bool)
        inside[inputs] = self.ports.inside[self.ports.inputs]
        inside[outputs] = self.ports.inside[self.ports.outputs]
        return Ports(inside, inputs, outputs)


@frozen(eq=False)
class LocatedProblem:
    """A problem, with the path and the addresses that its part has in the whole model."""

    problem: ReductionProblem
    name: str
    prefix: str
    addresses: Array
    feeding: Edges  # the edges into its inputs
    blankets: tuple[str, ...]  # those that keep its states apart
    observed: int  # the number of its variables that observers read


class ProblemBuilder:
    """Cuts parts out of one model, whose edges and roles it lists once."""

    def __init__(self, model: Particle, kept: Array) -> None:
        self.model, self._kept, layout = model, kept, model.layout
        self._edges = edges = link_edges(layout)
        self._sorted = [
            (np.argsort(ends, kind="stable"), np.sort(ends))
            for ends in (edges.source, edges.target)
        ]
        self._alike = np.zeros(layout.size, np.uint64)
        for part, bases in census(layout).items():
            if part.blanket:
                at = shifted(bases, np.arange(part.size))
                self._alike[at] = _refined(
                    self._alike[at], np.tile(roles_by_address(part), len(bases))
                )

    def located(self, name: str, location: Location, inside: Array, around: bool) -> LocatedProblem:
        """``inside`` marks the location's addresses. If ``around``, that is all but some part."""
        (path, layout, start), window = location, location.window
        inside = inside & (kinds(layout) & OBSERVER == 0)
        edges, marked = self._edges_at(window), np.zeros(self.model.layout.size, bool)
        marked[window] = inside
        kept = self._kept[marked[self._kept]]
        flags, (inputs, outputs) = kinds(self.model.layout)[kept], _interface(layout, around)
        inputs = np.r_[kept[flags & INPUT > 0], start + inputs]
        outputs = np.r_[kept[flags & INPUT == 0], start + outputs]
        whole = ports_of(edges, marked, inputs, outputs, ~marked if around else None)
        ports = Ports(inside, whole.inputs - start, whole.outputs - start)
        if not len(ports.outputs):
            ports = Ports(inside, ports.inputs, _default_outputs(name, layout, inside))
        part, origin = Particle(layout, self.model.values[window]), np.arange(layout.size)
        if not inside.all():
            part, origin = isolated(part, inside, ports.far_inputs, ports.far_outputs)
        moved = destinations(origin, layout.size)
        mixable, blankets = self._classes(location, inside, around)
        ports, alike = ports.at(origin, moved), self._alike[window][origin]
        problem = ReductionProblem(part, ports, moved[kept - start], mixable[origin], alike, around)
        feeding = edges[~marked[edges.source] & marked[edges.target]]
        watched = marked[edges.source] & (kinds(self.model.layout)[edges.target] & OBSERVER > 0)
        addresses = np.where(origin == GONE, GONE, origin + start)
        observed = len(distinct(edges.source[watched]))
        return LocatedProblem(problem, name, path, addresses, feeding, blankets, observed)

    def _edges_at(self, window: slice) -> Edges:
        found = (
            order[slice(*np.searchsorted(ends, [window.start, window.stop]))]
            for order, ends in self._sorted
        )
        return self._edges[distinct(joined(found))]

    def _classes(
        self, location: Location, inside: Array, around: bool
    ) -> tuple[Array, tuple[str, ...]]:
        """A blanket around the part keeps its roles apart.

        One of the part's own need not, if all its states are internal or active: it can be
        declared again at the part's outputs.
        """
        _, layout, start = location
        classes = np.zeros(layout.size, np.uint64)
        states = inside & (kinds(layout) & STATE > 0)
        names = []
        for path, holder, base, own in _holders(self.model.layout, location, inside, around):
            roles, low = np.full(layout.size, THROUGH + 1), max(base, start)
            span = roles_by_address(holder)[low - base : start + layout.size - base]
            simple = np.isin(
                roles_by_address(holder)[state_addresses(holder)], (INTERNAL, ACTIVE, THROUGH)
            ).all()
            roles[low - start : low - start + len(span)] = INTERNAL if own and simple else span
            if len(distinct(roles[states])) > 1:
                classes = _refined(classes, roles)
                names.append(path)
        return classes, tuple(names)


def _holders(
    root: Layout, location: Location, inside: Array, around: bool
) -> Iterator[tuple[str, Layout, int, bool]]:
    """The particles with a blanket that hold the part or, if it is around another, hold that."""
    _, layout, start = location
    if around:
        marked = np.r_[0, np.cumsum(inside)]
        for part, bases in census(root).items():
            counts = marked[bases + part.size] - marked[bases]
            for base in bases[(counts > 0) & (counts < part.size) & bool(part.blanket)].tolist():
                yield next(p for p, own, _ in lineage(root, base) if own == part), part, base, True
        return
    for path, holder, base in lineage(root, start):
        if holder.blanket and holder.height >= layout.height:
            is_own = holder.height == layout.height and bool(inside[: len(layout.slots)].all())
            yield path, holder, base, is_own


def _refined(classes: Array, roles: Array) -> Array:
    """Split each class by role. Classes are hashes, of which only equality matters."""
    return np.asarray(mix(classes + roles.astype(np.uint64) + np.uint64(1)))


def _interface(layout: Layout, around: bool) -> tuple[Array, Array]:
    """What a part offers to others, whether they use it yet or not."""
    own = kinds(layout)[: len(layout.slots)]
    listed = joined([declared_roles(layout).get("sensory", np.zeros(0, int))] * (not around))
    inputs = np.r_[np.flatnonzero(own & INPUT), listed[kinds(layout)[listed] & INPUT > 0]]
    return inputs, np.flatnonzero(own & OUTPUT)


def _readable(layout: Layout) -> Array:
    return np.flatnonzero(kinds(layout)[: len(layout.slots)] & (VARIABLE & ~INPUT))


def _default_outputs(name: str, layout: Layout, inside: Array) -> Array:
    """The outputs, or else the variables, of the parts with active states, if they are few."""
    found, left = list[Array](), declared_roles(layout).get("active", np.zeros(0, int))
    left = left[kinds(layout)[left] & INPUT == 0]
    while len(left) and len(found) <= MOST_DEFAULT_OUTPUTS:
        part, base = next((p, b) for _, p, b in lineage(layout, left[0]) if len(_readable(p)))
        found.append(base + _readable(part))
        left = left[left >= base + part.size]
    outputs = distinct(joined(found))
    if not 0 < len(outputs[inside[outputs]]) <= MOST_DEFAULT_OUTPUTS:
        raise NestedError(
            f"Nothing reads {name or 'the model'!r}, so nothing says what a smaller one must get "
            "right. Name the variables that you will record with keep=."
        )
    return np.asarray(outputs[inside[outputs]])


def smallest_holder(root: Layout, first: int, last: int) -> Location:
    """The smallest particle, other than a repeat, that holds two addresses."""
    around = (Location(*holder) for holder in lineage(root, first))
    holders = [s for s in around if s.window.stop > last and not isinstance(s.layout, Copies)]
    if not holders:
        raise NestedError("A bare repeat has nowhere to keep a reduced part. Compose it first.")
    return holders[-1]
