"""The links from spikes in a model, and where their ends lie in memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct, grouped, joined, shifted
from nested.engine.kernels.memory import round_up
from nested.engine.kernels.records import PADDING, SHARE_BITS
from nested.engine.plan.storage import Storage
from nested.equations.expression import leaf, leaves
from nested.equations.firing import SPIKE
from nested.equations.synapses import Synapse
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout
from nested.model.links.link import Link
from nested.model.links.wires import Edges, Wire, wires

BATCH = 2**17  # edges, few enough to stay in cache


@frozen(eq=False)
class Route:
    """A wire from spikes, in the instances that start at ``bases``.

    ``ordinal`` tells it from the earlier wires that share its gain. ``parameters`` has the offsets
    of its synapse's, if the model holds them.
    """

    wire: Wire
    bases: Array
    ordinal: int
    parameters: tuple[int, ...] = ()

    @cached_property
    def count(self) -> int:
        return self.wire.count * len(self.bases)

    @property
    def targets(self) -> Array:
        return shifted(self.bases, self.wire.targets)

    def by_synapse(self, values: Array) -> Iterator[tuple[Route, Synapse]]:
        """The instances whose synapses have the same values, each with that synapse."""
        if not (synapse := self.wire.synapse) or not self.count:
            return
        if not self.parameters:
            yield self, synapse
            return
        rows, which = np.unique(
            values[np.add.outer(self.bases, self.parameters)], axis=0, return_inverse=True
        )
        for row, own in zip(rows, grouped(which), strict=True):
            yield evolve(self, bases=self.bases[own]), synapse.with_values(row)

    def batches(self) -> Iterator[Edges]:
        """The edges of each instance in turn."""
        together = max(1, BATCH // max(1, self.wire.count))
        for first in range(0, len(self.bases), together):
            for edges in self.wire.batches(BATCH):
                yield edges.placed(self.bases[first : first + together])


def routes_of(layout: Layout) -> list[Route]:
    """A unit whose equations read its spike gets that by a route too, from itself to itself."""
    found = []
    for part, bases in census(layout).items():
        own, seen = part.own, dict[int, int]()
        trees = own.flows, own.definitions, own.noise, own.events
        if own.firing and leaf("name", SPIKE) in leaves(
            (t for m in trees for t in m.values()), "name"
        ):
            at = np.array([own.slots[SPIKE]])
            found.append(Route(Wire(Link(SPIKE, SPIKE), at, at, at[0], True), bases, 0))
        for wire in wires(part) if isinstance(part, Assembly) else ():
            if wire.spikes:
                seen[wire.gain] = seen.get(wire.gain, -1) + 1
                slots = [part.slots[path] for path in wire.link.parameters] if wire.link else []
                found.append(Route(wire, bases, seen[wire.gain], tuple(slots[1:])))
    return found


def ends_of(routes: list[Route], jumps: bool) -> Array:
    """The states that jump, or else the inputs that spikes feed."""
    return distinct(joined(route.targets for route in routes if route.wire.jumps == jumps))


class Places:
    """For each address: its ``row`` among all that fire, or the ``slot`` that spikes add to.

    The sums for inputs, or *pulses*, lie in memory from ``start`` to ``stop``.
    """

    def __init__(self, routes: list[Route], storage: Storage, start: int) -> None:
        self.storage, self.pulsed = storage, ends_of(routes, jumps=False)
        self.start, self.stop = start, start + round_up(len(self.pulsed), PADDING)
        self.spikes: dict[int, Array] = {}  # the addresses of each group that fires
        self.first_rows, self.rows = dict[int, int](), 0
        self.row, self.slot = np.zeros((2, storage.size), np.int32)
        self.slot[self.pulsed] = start + np.arange(len(self.pulsed))
        for at, placed in enumerate(storage.placed):
            bundle = placed.group.bundle
            if placed.group.body.trigger:
                self.spikes[at] = bundle.addresses((0, bundle.units[0].slots[SPIKE]))
                self.row[self.spikes[at]] = self.rows + np.arange(placed.count)
                self.first_rows[at], self.rows = self.rows, self.rows + placed.count
            for site in storage.jumping.get(at, ()):
                first = storage.state_row(at, site, for_jumps=True)
                self.slot[bundle.addresses(site)] = first + np.arange(placed.count)

    def pulse_share(self, bound: int) -> int:
        return self.start + (len(self.pulsed) * bound >> SHARE_BITS)

    def owners(self, bounds: list[int]) -> Array:
        """The worker that writes each slot, given where each one's share starts."""
        owner = np.zeros(self.stop, np.int16)
        for bound in bounds[1:]:
            owner[self.pulse_share(bound) :] += 1
            for at, sites in self.storage.jumping.items():
                placed = self.storage.placed[at]
                for first in (self.storage.state_row(at, site, for_jumps=True) for site in sites):
                    owner[first + placed.share(bound) : first + placed.count] += 1
        return owner
