"""See past the parts generated for a link with an equation, to the ends that its user named."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, read_only, shifted
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout, Unit, per_layout
from nested.model.links.parts import PRE, SUM, TERM, TOTAL, link_title
from nested.model.links.wires import Edges, Wire, wires
from nested.model.paths.naming import lineage, paths_of


def _link_units(layout: Layout) -> Iterator[tuple[Unit, Array]]:
    for part, bases in census(layout).items():
        if isinstance(part, Unit) and link_title(part):
            yield part, bases


def generated(layout: Layout, *beginnings: str) -> Array:
    """Mark the variables of generated parts, or those whose names begin in one of these ways."""
    marks = np.zeros(layout.size, bool)
    for unit, bases in _link_units(layout):
        own = [at for name, at in unit.slots.items() if name.startswith(beginnings or "")]
        marks[shifted(bases, np.array(own, int))] = True
    return marks


def whole_copies(layout: Layout, addresses: Array) -> Array:
    """For each address, the start of the generated copy that holds it, or -1."""
    return np.asarray(_copy_starts(layout)[addresses])


@per_layout
def _copy_starts(layout: Layout) -> Array:
    starts = np.full(layout.size, -1, np.int32)
    for unit, bases in _link_units(layout):
        starts[shifted(bases, np.arange(unit.size))] = np.repeat(bases, unit.size)
    return read_only(starts)


@per_layout
def far_ends(layout: Layout) -> tuple[Array, Array]:
    """The source and the target that each address stands for. An ordinary one is its own."""
    sources, targets = np.arange(layout.size), np.arange(layout.size)
    entries, exits = generated(layout, PRE), generated(layout, TOTAL, TERM)
    starts = _copy_starts(layout)
    for part, bases in census(layout).items():
        # Backwards, so that the generated links prevail over any that were attached later.
        for wire in wires(part)[::-1] if isinstance(part, Assembly) else ():
            if entries[bases[0] + wire.targets].any():
                edges = wire.edges().placed(bases)
                edges = edges[entries[edges.target]]
                sources[starts[edges.target]] = edges.source
            if exits[bases[0] + wire.sources].any():
                edges = wire.edges().placed(bases)
                edges = edges[exits[edges.source]]
                targets[starts[edges.source]] = edges.target
    for ends in (sources, targets):
        ends[starts >= 0] = ends[starts[starts >= 0]]
    return read_only(sources), read_only(targets)


def carrying(layout: Layout, edges: Edges) -> Edges:
    """Those that stand for the user's edges, and not those that only serve generated parts."""
    return edges[~_serving(layout, edges.source, edges.target)]


def _serving(layout: Layout, sources: Array, targets: Array) -> Array:
    copies_in = generated(layout) & ~generated(layout, SUM)
    return np.asarray(copies_in[targets] | generated(layout, TOTAL)[sources])


def as_written(assembly: Assembly, wire: Wire) -> str | None:
    """The link in its user's words, or ``None`` for one that only serves generated parts."""
    if _copy_starts(assembly)[[wire.sources[0], wire.targets[0]]].max() < 0:
        return str(wire.link)
    if _serving(assembly, wire.sources[:1], wire.targets[:1]).any():
        return None
    return _title_at(assembly, wire.sources[0])


def _title_at(layout: Layout, address: int) -> str | None:
    *_, (_, unit, _) = lineage(layout, address)
    return link_title(unit)


def direct(layout: Layout, edges: Edges) -> Edges:
    """Some edges that ``carrying`` has kept, between the ends that the user named."""
    if not generated(layout).any():
        return edges
    sources, targets = far_ends(layout)
    return evolve(edges, source=sources[edges.source], target=targets[edges.target])


def names_in_loop(layout: Layout, cycle: list[int]) -> list[str]:
    """The path of each address, with a link in the place of its generated variables."""
    names, starts = paths_of(layout, cycle), _copy_starts(layout)
    for at in np.flatnonzero(starts[cycle] >= 0):
        names[at] = f"(the link {_title_at(layout, cycle[at])})"
    return [name for name, _ in groupby(names)] if (starts[cycle] >= 0).any() else names
