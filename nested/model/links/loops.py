"""Tell which links cannot lie on a loop with no state in it, without listing their edges."""

from collections.abc import Callable

import numpy as np

from nested._util.arrays import joined, shifted
from nested.model.flatten import census, equation_edges
from nested.model.layout import Assembly, Layout
from nested.model.links.wires import Edges, Wire, wires
from nested.model.paths.kinds import PASSES_ON, kinds


def loop_free(layout: Layout, chosen: Callable[[Wire], bool]) -> set[Wire]:
    """The chosen wires whose sources follow no chosen wire's target, unless by way of a state.

    That holds whatever their weights are. A source may follow an input all the same, if other
    links feed that input from states alone.
    """
    placed = [
        (wire, bases, bool((kinds(part)[wire.sources] & PASSES_ON).any()))
        for part, bases in census(layout).items()
        if isinstance(part, Assembly)
        for wire in wires(part)
    ]
    jumps = {wire for wire, _, _ in placed if wire.jumps and chosen(wire)}  # these end at states
    placed = [entry for entry in placed if not entry[0].jumps]
    candidates = {wire: bases for wire, bases, _ in placed if chosen(wire)}
    if not any(passes and wire in candidates for wire, _, passes in placed):
        return {*jumps, *candidates}
    others = Edges.join(
        wire.edges().placed(bases)
        for wire, bases, passes in placed
        if passes and wire not in candidates
    )
    read, reader, _ = equation_edges(layout)
    tails, heads = np.r_[read, others.source], np.r_[reader, others.target]
    passing, reached = kinds(layout) & PASSES_ON > 0, np.zeros(layout.size, bool)
    front = joined(shifted(bases, wire.targets) for wire, bases in candidates.items())
    while len(front):
        reached[front] = True
        onward = passing[heads] & ~reached[heads]
        tails, heads = tails[onward], heads[onward]
        front = heads[reached[tails]]
    free = {w for w, bases in candidates.items() if not reached[shifted(bases, w.sources)].any()}
    return jumps | free


def is_matrix(wire: Wire) -> bool:
    return bool(wire.link and np.ndim(wire.link.weight) == 2)
