"""The spikes that a path stands for."""

import numpy as np

from nested._util.arrays import Array, joined, read_only, shifted
from nested.equations.firing import RATE, SPIKE
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout, per_layout
from nested.model.links.wires import wires
from nested.model.paths.kinds import SPIKES, kinds, spike_addresses
from nested.model.paths.select import select


@per_layout
def backgrounds(layout: Layout) -> Array:
    """Marks every address of the Poisson sources that are linked pairwise, as a cell's noise is."""
    parts, paired, marks = census(layout), *np.zeros((2, layout.size), bool)
    for part, bases in parts.items():
        for wire in wires(part) if isinstance(part, Assembly) else ():
            if wire.link and wire.link.pairwise and not wire.synapse:
                paired[shifted(bases, wire.sources)] = True
    for part, bases in parts.items():
        if RATE in part.own.events:
            marks[shifted(bases[paired[bases + part.slots[SPIKE]]], np.arange(part.size))] = True
    return read_only(marks)


def spikes_at(layout: Layout, path: str) -> Array:
    """A particle stands for all of its own, apart from backgrounds if it has others."""
    match = select(layout, path)
    inside = joined(shifted(bases, spike_addresses(part)) for part, bases in match.particles)
    if len(inside) and not (is_background := backgrounds(layout)[inside]).all():
        inside = inside[~is_background]
    return np.sort(joined([match.names[kinds(layout)[match.names] & SPIKES > 0], inside]))
