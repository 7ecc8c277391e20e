"""All of a plan that concerns spikes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, joined, shifted
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.engine.codegen.synapses import AHEAD, SynapsePrinter
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.spikes.routes import Places, Route
from nested.engine.plan.spikes.tables import EdgeTable
from nested.engine.plan.storage import Storage
from nested.model.layout import Layout
from nested.model.links.wires import Edges
from nested.model.paths.streams import path_identities

LONGEST_LAG = 2**20
BYTES_PER_EDGE, BYTES_PER_SYNAPSE = 16, 80  # at the peak, the second besides and for each state 8


@frozen(eq=False)
class SynapseTable:
    """The edges of a route into one kind of state. Its ``numbers`` are their places in the route.

    Targets are copies of ``group``, and ``reads`` has the first slot of each state that is read.
    """

    route: Route
    printer: SynapsePrinter
    table: EdgeTable
    group: int
    reads: Array
    weights: Array
    gains: Array  # the address of each segment's

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        """The edges in order of target, and the share of each. Kernels look past the end."""
        targets = self.table.targets
        edges = np.sort(targets.astype(np.int64) << 32 | np.arange(len(targets))).astype(np.int32)
        return np.r_[edges, np.zeros(AHEAD, np.int32)], self.table.shares[edges]


@frozen(eq=False)
class Tables:
    jumps: EdgeTable | None
    pulses: EdgeTable | None
    synapses: list[SynapseTable]

    @property
    def every(self) -> list[EdgeTable]:
        return list(filter(None, [self.jumps, self.pulses, *(own.table for own in self.synapses)]))

    @property
    def depth(self) -> int:
        return max((table.depth for table in self.every), default=0)


class Spiking:
    def __init__(self, routes: list[Route], storage: Storage, layout: Layout, start: int) -> None:
        self.routes, self.storage, self.places = routes, storage, Places(routes, storage, start)
        self.edge_count = sum(route.count for route in routes)
        states = (
            len(s.states) * 8 + BYTES_PER_SYNAPSE if (s := r.wire.synapse) else 0 for r in routes
        )
        size = sum(r.count * (BYTES_PER_EDGE + own) for r, own in zip(routes, states, strict=True))
        self._size = size
        _refuse_extremes(routes, storage.numerics.dt)
        self._require_room()
        self.pulsed_ports = storage.slots("port", self.places.pulsed)
        self.pulse_moves = plan_moves(self.pulsed_ports, self.places.slot[self.places.pulsed])
        triggers = (placed.group.body.trigger for placed in storage.placed)
        draws = any(trigger and trigger.rate for trigger in triggers)
        self.identities = path_identities(layout) if draws else np.zeros(0, np.uint64)
        self.printers = {s: SynapsePrinter(s) for s in (r.wire.synapse for r in routes) if s}
        gains = distinct(joined(r.bases + r.wire.gain for r in routes if not r.wire.synapse))
        parameters = (shifted(r.bases, np.array(r.parameters, int)) for r in routes)
        self._shaping = joined([gains, *parameters])  # the addresses that the tables depend on
        self._last: tuple[object, Tables] | None = None

    def _require_room(self) -> None:
        what = f"Running {self.edge_count:,} edges from spikes"
        require_memory(self._size, what, "Use fewer cells or fewer edges.")

    @cached_property
    def functions(self) -> list[str]:
        """The routines that a run calls, apart from those that depend on its tables."""
        printed = (text for p in self.printers.values() for text in (p.arrive(), p.learn()))
        relaxing = ["spikes.ending.relax", "spikes.delivery.to_synapses"] * bool(self.printers)
        return ["spikes.ending.end_step", *relaxing, *filter(None, printed)]

    def forget(self) -> None:
        self._last = None

    def tables(self, values: Array, bounds: list[int]) -> Tables:
        """For workers whose shares start at ``bounds``. The last ones are kept."""
        key, last = (values[self._shaping].tobytes(), bounds), self._last
        if last is None or last[0] != key:
            last = self._last = None
            self._require_room()
            last = self._last = key, self._built(values, bounds)
        return last[1]

    def _built(self, values: Array, bounds: list[int]) -> Tables:
        numerics, gains = self.storage.numerics, values.copy()
        gains[joined(self.places.spikes.values())] = 1  # for the units that read their own
        made = partial(
            EdgeTable, places=self.places, owners=self.places.owners(bounds), workers=len(bounds)
        )

        def plain(jumps: bool) -> EdgeTable | None:
            routes = [
                r for r in self.routes if r.wire.jumps == jumps and not r.wire.synapse and r.count
            ]
            scale = 1 if jumps else 1 / numerics.dt

            def batches() -> Iterator[tuple[Edges, Array]]:
                for edges in (edges for route in routes for edges in route.batches()):
                    shared = not edges.gain.strides[0] and len(edges)
                    yield (
                        edges,
                        edges.weight * (gains[edges.gain[0] if shared else edges.gain] * scale),
                    )

            return (
                made(batches, least_lag=int(jumps), dtype=numerics.dtype).compacted(int(jumps))
                if routes
                else None
            )

        synapses = [
            table
            for route in self.routes
            for own, synapse in route.by_synapse(values)
            for table in self._of_synapse(own, SynapsePrinter(synapse), made)
        ]
        return Tables(plain(True), plain(False), synapses)

    def _of_synapse(
        self, route: Route, printer: SynapsePrinter, made: partial[EdgeTable]
    ) -> Iterator[SynapseTable]:
        synapse = printer.synapse
        storage, edges = self.storage, Edges.join(route.batches())
        sites = storage.site_of[edges.target]
        for index in distinct(sites):
            group, site = storage.sites[index]
            own = np.flatnonzero(sites == index)
            batch = [(edges[own], own)]
            table = made(batch.copy, least_lag=1, dtype=np.int32)
            table.base = storage.state_row(group, site, for_jumps=True)
            table.targets -= table.base
            slots = storage.placed[group].group.bundle.units[site[0]].slots
            reads = [storage.state_row(group, (site[0], slots[n])) for n in synapse.target_reads]
            gains = edges.gain[table.numbers[table.starts[: -1 : table.workers]]]
            weights = edges.weight[table.numbers]
            yield SynapseTable(route, printer, table, group, np.array(reads, int), weights, gains)


def _refuse_extremes(routes: list[Route], dt: float) -> None:
    for link in filter(None, (route.wire.link for route in routes)):
        if link.longest_delay > LONGEST_LAG * dt:
            raise NestedError(
                f"The link {link} has a delay of {link.longest_delay:g}, and the limit for spikes "
                f"is {LONGEST_LAG:,} steps. Check the unit of the delays."
            )
    if (edges := sum(route.count for route in routes)) >= 2**31:
        raise NestedError(f"The model has {edges:,} edges from spikes; the limit is 2**31 - 1.")
