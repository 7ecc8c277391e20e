"""Read what a run's synapses have become, and put the weights back into its model."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested._util.errors import NestedError, suggestion
from nested.engine.plan.spikes.routes import Route, routes_of
from nested.engine.spiking.saved import SavedSynapses
from nested.equations.synapses import WEIGHT
from nested.model.edit.editing import edited
from nested.model.layout import Assembly, Layout
from nested.model.links.link import is_sparse
from nested.model.links.wires import wires
from nested.model.particle import Particle
from nested.model.paths.select import select


def _instances(layout: Layout) -> Iterator[tuple[int, Route]]:
    """Each instance of a link with a synapse, after the address of its gain."""
    for route in routes_of(layout):
        for bases in route.bases[:, None] if route.wire.synapse else ():
            yield int(bases[0] + route.wire.gain), evolve(route, bases=bases)


def _shaped(route: Route, values: Array) -> Any:
    """A matrix comes back sparse, since a weight of 0 is still a synapse."""
    import scipy.sparse

    weight: Any = route.wire.link and route.wire.link.weight
    if np.ndim(weight) < 2:
        return float(values[0]) if len(values) == 1 else values
    pattern: Any = weight if is_sparse(weight) else scipy.sparse.csr_array(weight)
    places = pattern.indices.copy(), pattern.indptr.copy()
    return scipy.sparse.csr_array((values, *places), pattern.shape)


def synapse_states(model: Particle, kept: Mapping[str, Array], path: str, state: str) -> Any:
    gains = set(select(model.layout, f"{path}.gain").names.tolist())
    found = [route for gain, route in _instances(model.layout) if gain in gains]
    if len(found) != 1 or not (synapse := found[0].wire.synapse):
        raise NestedError(
            f"{path!r} matches {len(found)} links with a synapse. Name one, and index each repeat."
        )
    if state not in synapse.states:
        raise NestedError(
            f"The synapse has no state {state!r}; {suggestion(state, synapse.states)}"
        )
    return _shaped(found[0], SavedSynapses.of(kept).read(found[0], state))


def with_learned_weights(model: Particle, kept: Mapping[str, Array]) -> Particle:
    """Each gain is marked with its own address plus 1, so that the edit knows its instance."""
    saved, marks, weights = SavedSynapses.of(kept), np.zeros(model.layout.size, np.int32), {}
    for gain, route in _instances(model.layout):
        marks[gain], weights[gain + 1, route.ordinal] = (
            gain + 1,
            _shaped(route, saved.read(route, WEIGHT)),
        )

    def edit(part: Layout, own: Array, _: bool) -> dict[str, object]:
        if not isinstance(part, Assembly):
            return {}
        links, seen = [], dict[int, int]()
        for wire in wires(part):
            ordinal = seen[wire.gain] = seen.get(wire.gain, -1) + wire.spikes
            if wire.link:
                new = weights.get((own[wire.gain], ordinal)) if wire.synapse else None
                links.append(wire.link if new is None else wire.link.changed(weight=new))
        return {"links": tuple(links)}

    return edited(model, marks, edit)[0]
