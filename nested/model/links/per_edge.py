"""The weights and delays of a link that has a generated unit for each edge."""

from typing import Any

import numpy as np
from attrs import evolve

from nested._util.errors import NestedError
from nested.model.layout import Assembly
from nested.model.links.ends import generated, whole_copies
from nested.model.links.parts import PRE, TERM, UNITY
from nested.model.links.wires import Edges, Wire, wires


def is_per_edge(assembly: Assembly, wire: Wire) -> bool:
    return bool(generated(assembly, TERM, UNITY)[wire.sources].any())


def feeding(assembly: Assembly, named: Wire) -> Wire:
    """The wire from the sources to the edges' units, which has the delays."""
    return _neighbour(assembly, named, PRE, "targets")


def as_matrix(assembly: Assembly, named: Wire, field: str) -> Any:
    """The weights or the delays as a sparse ``[target, source]`` matrix, or the one delay."""
    import scipy.sparse

    inward, outward = feeding(assembly, named), _neighbour(assembly, named, TERM, "sources")
    if field == "delay" and inward.link and isinstance(inward.link.delay, float):
        return inward.link.delay
    into = evolve(inward, sources=np.arange(len(inward.sources))).edges()
    out = evolve(outward, targets=np.arange(len(outward.targets))).edges()
    out = out[out.weight != 0]

    def by_edge(edges: Edges, end: str, column: str) -> Any:
        held = np.zeros(assembly.size, getattr(edges, column).dtype)
        held[whole_copies(assembly, getattr(edges, end))] = getattr(edges, column)
        return held[whole_copies(assembly, out.source)]

    if field == "delay":
        values = by_edge(into, "target", "delay")
    else:
        values = by_edge(named.edges(), "source", "weight")
    ends = out.target, by_edge(into, "target", "source")
    return scipy.sparse.csr_array((values, ends), (len(outward.targets), len(inward.sources)))


def _neighbour(assembly: Assembly, named: Wire, variable: str, end: str) -> Wire:
    """The one wire that has this end at this variable of the same copies."""
    copies = whole_copies(assembly, np.arange(assembly.size))
    marks = generated(assembly, variable) & np.isin(copies, copies[named.sources])
    found = [wire for wire in wires(assembly) if wire.link and marks[getattr(wire, end)].any()]
    if len(found) != 1:
        raise NestedError(
            f"The link {named.link} has been rewired since it was made, so it has no one matrix. "
            "Read the model's links."
        )
    return found[0]
