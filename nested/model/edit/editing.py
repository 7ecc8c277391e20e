"""Change chosen instances of a model's units and links, leaving every path as it was."""

from collections.abc import Container
from itertools import count

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested.equations.assignments import without_assignments
from nested.equations.equations import Equations, noise_parameter, parse_equations
from nested.equations.expression import leaf
from nested.equations.printing import text_of
from nested.model.edit.rebuilding import Edit, EditMarked
from nested.model.edit.traversal import traverse
from nested.model.layout import Assembly
from nested.model.links.link import Link, is_sparse
from nested.model.links.wires import Wire, wires
from nested.model.particle import Particle
from nested.model.paths.kinds import PARAMETER, kinds


def edited(model: Particle, marks: Array, edit: Edit) -> tuple[Particle, Array]:
    """The changed model, and the addresses that are new in it. New parameters are 1."""
    new = traverse(model.layout, EditMarked(marks, edit))
    layout, origin = new.layout, new.origin
    values = np.where(origin < 0, kinds(layout) & PARAMETER > 0, model.values[origin])
    return Particle(layout, values), np.flatnonzero(origin < 0)


def unused(name: str, taken: Container[str]) -> str:
    return next(n for at in count(1) if (n := f"{name}{at if at > 1 else ''}") not in taken)


class Draft:
    """A unit's equations, open to change."""

    def __init__(self, equations: Equations) -> None:
        self.discrete = equations.discrete
        self.flows, self.definitions = dict(equations.flows), dict(equations.definitions)
        self.noise, self.inputs = dict(equations.noise), list(equations.inputs)
        self.params, self.functions = list(equations.source[1]), equations.functions
        self.firing, self._states = equations.firing, set(equations.flows)

    def finished(self) -> Equations:
        left = "{}[t]" if self.discrete else "d{}/dt"
        lines = [f"{left.format(name)} = {text_of(tree)}" for name, tree in self.flows.items()]
        lines += [f"{name} = {text_of(tree)}" for name, tree in self.definitions.items()]
        noise = tuple(
            (state, None if size is leaf("name", noise_parameter(state)) else text_of(size))
            for state, size in sorted(self.noise.items())
        )
        firing = self.firing
        if firing and (lost := self._states - self.flows.keys()):
            firing = evolve(firing, reset=without_assignments(firing.reset, lost))
        source = "\n".join(lines), tuple(sorted(self.params)), tuple(self.inputs), noise
        return parse_equations(*source, *self.functions, firing=firing)


def scaled_links(
    assembly: Assembly, sources: Array, targets: Array, factor: float
) -> tuple[Link, ...]:
    """The assembly's links, with each edge from a marked source to a marked target scaled."""
    return tuple(
        _scaled(wire, wire.link, sources, targets, factor) for wire in wires(assembly) if wire.link
    )


def _scaled(wire: Wire, link: Link, sources: Array, targets: Array, factor: float) -> Link:
    if not (sources[wire.sources].any() and targets[wire.targets].any()):
        return link
    edges = wire.edges()
    hit = sources[edges.source] & targets[edges.target]
    if link.synapse and not factor:
        return _without(wire, link, hit)
    factors = np.where(hit, factor, 1.0)
    if hit.all():
        weight = link.weight * factor
    elif np.ndim(link.weight) < 2:
        weight = link.weight * factors
    elif is_sparse(weight := link.weight.copy()):
        weight.data = weight.data * factors
    else:
        weight[np.nonzero(weight)] *= factors
    return link.changed(weight=weight)


def _without(wire: Wire, link: Link, cut: Array) -> Link:
    """A synapse with the weight 0 would still learn, so it is taken out."""
    import scipy.sparse

    sources, targets = (np.arange(len(end)) for end in (wire.sources, wire.targets))
    edges = evolve(wire, sources=sources, targets=targets).edges()[~cut]
    weight, delay = (
        scipy.sparse.csr_array((numbers, (edges.target, edges.source)), wire.shape)
        for numbers in (edges.weight, edges.delay)
    )
    return link.changed(
        weight=weight, delay=delay if np.ndim(link.delay) else link.delay, pairwise=False
    )
