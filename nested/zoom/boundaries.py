"""What crosses the edge of a part, and the part on its own."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct, find, joined, ranges
from nested._util.errors import NestedError
from nested.equations.firing import SPIKE, TRAIN, Trains
from nested.model.flatten import census
from nested.model.layout import Layout
from nested.model.links.wires import Edges
from nested.model.particle import Particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import SPIKES, kinds
from nested.model.paths.select import select
from nested.zoom.restructuring import AS_INPUT, CUT_INCOMING, CUT_OUTGOING, REMOVED, Restructuring


def spanned(layout: Layout, paths: Paths) -> Array:
    """Mark every address of the particles at some paths."""
    inside = np.zeros(layout.size, bool)
    for path in path_list(paths, "A path"):
        match = select(layout, path)
        if len(match.names):
            raise NestedError(f"{path!r} names a variable or a parameter. Name a particle.")
        for part, bases in match.particles:
            inside[ranges(np.ravel(bases), np.full(np.size(bases), part.size))] = True
    return inside


@frozen(eq=False)
class Ports:
    """Where signals enter and leave some marked addresses.

    A port is a variable inside. Where the links across the boundary count as inside, it is the
    variable at their far end instead.
    """

    inside: Array
    inputs: Array
    outputs: Array

    @cached_property
    def far_inputs(self) -> Array:
        return np.asarray(self.inputs[~self.inside[self.inputs]])

    @cached_property
    def far_outputs(self) -> Array:
        return np.asarray(self.outputs[~self.inside[self.outputs]])

    def at(self, addresses: Array, moved: Array) -> Ports:
        """In another model, given the address here of each there, and the reverse."""
        return Ports(np.r_[self.inside, False][addresses], moved[self.inputs], moved[self.outputs])


def ports_of(
    edges: Edges, inside: Array, inputs: Array, outputs: Array, absorbable: Array | None = None
) -> Ports:
    """The ends of the edges across the boundary, and these ports besides.

    The outer ends serve if they are all ``absorbable``, and under half as many as the inner ones.
    """
    entering = edges[~inside[edges.source] & inside[edges.target]]
    leaving = edges[inside[edges.source] & ~inside[edges.target]]
    sides = []
    for near, far, other in (
        (entering.target, entering.source, leaving.target),
        (leaving.source, leaving.target, entering.source),
    ):
        near, far = distinct(near), distinct(far)
        free = absorbable is not None and absorbable[far].all() and not np.isin(far, other).any()
        sides.append(far if free and 2 * len(far) < len(near) else near)
    given = (own[inside[own]] for own in (inputs, outputs))
    return Ports(inside, *(distinct(joined(both)) for both in zip(sides, given, strict=True)))


def isolated(
    model: Particle, inside: Array, sources: Array, targets: Array, trains: Trains | None = None
) -> tuple[Particle, Array]:
    """The marked part, with some variables that feed it or are fed by it, as plain inputs.

    The spikes among the sources fire ``trains``, which are numbered in their order.
    """
    plan = evolve(Restructuring.of(model), trains=trains)
    plan.marks[~inside] = REMOVED
    plan.marks[sources] |= AS_INPUT | CUT_INCOMING
    plan.marks[targets] |= AS_INPUT | CUT_OUTGOING
    plan.subsystem[~inside] = 0
    part, origin = plan.applied()
    if not trains:
        return part, origin
    spikes = sources[kinds(model.layout)[sources] & SPIKES > 0]
    values, moved = part.values.copy(), np.flatnonzero(np.isin(origin, spikes))
    for unit, bases in census(part.layout).items():
        if unit.own.firing and len(own := np.intersect1d(bases + unit.slots[SPIKE], moved)):
            values[own - unit.slots[SPIKE] + unit.slots[TRAIN]] = find(spikes, origin[own])
    return Particle(part.layout, values), origin
