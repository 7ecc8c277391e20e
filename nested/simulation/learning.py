"""Read what a run's synapses have become, and put the weights back into its model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError, suggestion
from nested.engine.spiking.synapses import saved_values
from nested.equations.synapses import WEIGHT
from nested.model.edit.editing import edited
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout
from nested.model.links.link import Link, is_sparse
from nested.model.links.wires import wires
from nested.model.particle import Particle
from nested.model.paths.select import select


def _synapses(layout: Layout) -> Iterator[tuple[int, int, Link]]:
    """Each instance of a link with a synapse: its gain's address, its ordinal there, and itself."""
    for part, bases in census(layout).items():
        seen = Counter[int]()
        for wire in wires(part) if isinstance(part, Assembly) else ():
            if wire.link and wire.link.synapse:
                yield from (
                    (gain, seen[wire.gain], wire.link) for gain in (bases + wire.gain).tolist()
                )
            seen[wire.gain] += wire.spikes


def _shaped(link: Link, values: Array | None) -> Any:
    """A matrix comes back sparse, since a weight of 0 is still a synapse."""
    import scipy.sparse

    if values is None:  # it has no edges
        return link.weight
    if np.ndim(link.weight) < 2:
        return float(values[0]) if len(values) == 1 else values
    pattern: Any = link.weight if is_sparse(link.weight) else scipy.sparse.csr_array(link.weight)
    return scipy.sparse.csr_array(
        (values, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape
    )


def synapse_states(model: Particle, kept: Mapping[str, Array], path: str, state: str) -> Any:
    gains = set(select(model.layout, f"{path}.gain").names.tolist())
    found = [one for one in _synapses(model.layout) if one[0] in gains]
    if len(found) != 1:
        raise NestedError(
            f"{path!r} matches {len(found)} links with a synapse. Name one, and index each repeat."
        )
    gain, ordinal, link = found[0]
    if state not in (states := link.synapse.states if link.synapse else ()):
        raise NestedError(f"The synapse has no state {state!r}; {suggestion(state, states)}")
    return _shaped(link, saved_values(kept, gain, ordinal, state))


def with_learned_weights(model: Particle, kept: Mapping[str, Array]) -> Particle:
    for gain, ordinal, link in list(_synapses(model.layout)):
        marks = np.zeros(model.layout.size, np.uint8)
        marks[gain], weight = 1, _shaped(link, saved_values(kept, gain, ordinal, WEIGHT))
        model = edited(model, marks, partial(_reweighted, ordinal, weight))[0]
    return model


def _reweighted(
    ordinal: int, weight: Any, part: Layout, marks: Array, _: bool
) -> dict[str, object]:
    if not isinstance(part, Assembly) or not marks[: len(part.slots)].any():
        return {}
    chosen = [wire for wire in wires(part) if marks[wire.gain] and wire.spikes][ordinal]
    links = (
        wire.link.changed(weight=weight) if wire is chosen else wire.link
        for wire in wires(part)
        if wire.link
    )
    return {"links": tuple(links)}
