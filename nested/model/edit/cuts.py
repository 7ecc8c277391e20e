"""``cut`` and ``scale_links``: weaken what one part of a model passes to another."""

import math

import numpy as np

from nested._util.arrays import Array, real_number, shifted
from nested._util.errors import NestedError, culprit
from nested.equations.expression import ZERO, Expr, number, rewrite
from nested.equations.firing import firing_reads
from nested.model.edit.editing import Draft, edited, scaled_links
from nested.model.flatten import equation_edges, link_edges
from nested.model.layout import Assembly, Layout
from nested.model.links.ends import carrying, direct, generated
from nested.model.links.wires import Edges
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import DEFINED, INPUT, OUTPUT, STATE, kinds, variables
from nested.model.paths.naming import path_of
from nested.model.paths.select import select

# A variable is marked as inside a chosen particle, or as chosen by name.
SOURCE, TARGET, NAMED_SOURCE, NAMED_TARGET = 1, 2, 4, 8


def cut(model: Particle, source: Paths, target: Paths) -> Particle:
    """Remove the influence of ``source`` on ``target``: ``scale_links`` with a factor of 0.

    >>> import nested, scales
    >>> list(nested.graph(cut(scales.neuron_pair(), "pre", "post"), "neuron").edges)
    [('post', 'pre')]
    """
    return scale_links(model, source, target, 0.0)


def scale_links(model: Particle, source: Paths, target: Paths, factor: float) -> Particle:
    """Multiply every edge of a link that runs from ``source`` to ``target``, at any depth.

    Each is a path to particles or variables, or a list of those. If both name variables of one
    unit, the target's equation reads the source times the factor. The way back is left alone.

    >>> import scales
    >>> scale_links(scales.hierarchy(3), "cols[0]", "cols[1]", 2).get("forward.weight")
    array([2., 1.])
    """
    layout = require_particle(model, "The model").layout
    if math.isinf(factor := real_number(factor, "factor")):
        raise NestedError("factor is infinite. Give a finite number.")
    marks: Array = _marks(layout, source, SOURCE, NAMED_SOURCE) | _marks(
        layout, target, TARGET, NAMED_TARGET
    )
    # A link with an equation goes by the ends that its user named, and hands their marks inward.
    marks[generated(layout)] = 0
    carriers = carrying(layout, link_edges(layout))
    links = direct(layout, carriers)
    _mark_intermediates(layout, links, marks)
    _require_direct(layout, links, marks, f"from {source!r:.100} to {target!r:.100}")
    marks[carriers.source] |= marks[links.source] & SOURCE
    marks[carriers.target] |= marks[links.target] & TARGET

    def edit(part: Layout, own: Array, _: bool) -> dict[str, object]:
        if isinstance(part, Assembly):
            return {"links": scaled_links(part, own & SOURCE > 0, own & TARGET > 0, factor)}
        sources, targets = (
            {name for name, at in part.slots.items() if own[at] & flag}
            for flag in (NAMED_SOURCE, NAMED_TARGET)
        )
        if not sources or not targets:
            return {}
        if any(a in sources and b in targets for a, b in firing_reads(part.own.events)):
            raise NestedError(
                f"{source!r} acts on {target!r} in the unit's threshold or reset, which cannot be "
                "scaled. Build the unit with another spike= or reset=."
            )

        def weakened(node: Expr) -> Expr:
            name = node.value[0] if node.op == "lag" else node.value
            return node if name not in sources else number(factor) * node if factor else ZERO

        draft = Draft(part.own)
        for trees in (draft.flows, draft.definitions, draft.noise):
            for name in targets & trees.keys():
                [trees[name]] = rewrite([trees[name]], weakened)
        return {"equations": draft.finished()}

    return edited(model, marks, edit)[0]


def _marks(layout: Layout, paths: Paths, inside: int, by_name: int) -> Array:
    marks = np.zeros(layout.size, np.uint8)
    for path in path_list(paths, "A path"):
        variables(layout, path)  # refuses parameters
        match = select(layout, path)
        marks[match.names] |= inside | by_name
        for part, bases in match.particles:
            # What a particle's input passes inward comes from others, so it is no source.
            own = (kinds(part) & INPUT == 0) | (inside == TARGET)
            marks[shifted(bases, np.flatnonzero(own))] |= inside
    return marks


def _mark_intermediates(layout: Layout, links: Edges, marks: Array) -> None:
    """Count an input with the target if that alone reads it, and likewise the source's signals."""
    flags, (read, reader, _) = kinds(layout), equation_edges(layout)
    sources, targets = np.r_[read, links.source], np.r_[reader, links.target]
    linked_only = np.bincount(read, minlength=layout.size) == 0
    for side, allowed, own, others in (
        (TARGET, flags & INPUT > 0, sources, targets),
        (SOURCE, (flags & (DEFINED | OUTPUT) > 0) & linked_only, targets, sources),
    ):
        while True:
            joined, apart = (
                np.bincount(own, (marks[others] & side > 0) == on, layout.size) > 0
                for on in (True, False)
            )
            if not (found := allowed & joined & ~apart & (marks == 0)).any():
                break
            marks[found] = side


def _require_direct(layout: Layout, links: Edges, marks: Array, route: str) -> None:
    """A route through a stateless variable on neither side cannot be scaled on its own."""
    flags, (read, reader, _) = kinds(layout), equation_edges(layout)
    live = links[links.weight != 0]
    sources, targets = np.r_[read, live.source], np.r_[reader, live.target]
    between = (marks == 0) & (flags & STATE == 0)
    passed, front = np.zeros(layout.size, bool), marks & SOURCE > 0
    while len(onward := targets[front[sources] & between[targets] & ~passed[targets]]):
        passed[onward], front = True, passed
    if (via := culprit(sources[passed[sources] & (marks[targets] & TARGET > 0)])) is not None:
        raise NestedError(
            f"The way {route} passes through {path_of(layout, via)!r}, which may carry other "
            "signals too. Make that variable, or its particle, one of the two ends."
        )
    linked = (marks[links.source] & SOURCE > 0) & (marks[links.target] & TARGET > 0)
    written = (marks[read] & NAMED_SOURCE > 0) & (marks[reader] & NAMED_TARGET > 0)
    if not (linked & (flags[links.target] & OUTPUT == 0)).any() and not written.any():
        raise NestedError(f"No link runs {route}. Check the order: the source comes first.")
