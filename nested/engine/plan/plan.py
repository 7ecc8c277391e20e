"""Everything about a run that follows from the model's structure, and not from its values."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, distinct, joined, shifted
from nested._util.memory import require_memory
from nested.engine.codegen.kernel import Kernel
from nested.engine.plan.delays import Delays
from nested.engine.plan.dense import Dense, is_dense
from nested.engine.plan.exchange import Exchange
from nested.engine.plan.exemptions import Exemptions
from nested.engine.plan.fusion import fuse
from nested.engine.plan.noise import Streams
from nested.engine.plan.spikes.routes import ends_of, routes_of
from nested.engine.plan.spikes.spiking import Spiking
from nested.engine.plan.storage import Storage
from nested.engine.plan.taps import lags_of, spread
from nested.engine.schemes import Numerics
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout, copies_of
from nested.model.links.loops import loop_free
from nested.model.links.wires import Edges, Wire, edges_of, wires
from nested.model.paths.kinds import spike_addresses, state_addresses

PLANS_KEPT = 4
BYTES_PER_ADDRESS, BYTES_PER_STATE = 16, 160  # at the peak, apart from the edges
BYTES_PER_LEDGER = 320  # with its copy at the end of the run
EDGES_PER_OPERATION = 64  # for those from spikes, at usual rates
LARGE_TABLES = 2**24  # edges from spikes, from which one plan of a model keeps its tables
NO_ADDRESSES = np.zeros(0, int)


def plan_for(
    layout: Layout, numerics: Numerics, stimulated: Array, points: int = 1, jumps: bool = False
) -> Plan:
    """The plan for some copies of a model side by side. The last few are kept with the layout.

    ``jumps`` allows for delayed sources that jump for reasons which the model does not show.
    """
    key = numerics, stimulated.tobytes(), points, jumps
    kept: dict[object, Plan] = layout.memo.get(Plan, {})
    others = [item for item in kept.items() if item[0] != key]
    for _, other in others:
        if other.spiking and other.spiking.edge_count > LARGE_TABLES:
            other.spiking.forget()
    plan = kept.get(key) or Plan(layout, numerics, stimulated, points, jumps)
    layout.memo[Plan] = dict([*others[1 - PLANS_KEPT :], (key, plan)])
    return plan


class Plan:
    """``observed`` has the addresses that must be in memory after each step, as signals."""

    def __init__(
        self,
        layout: Layout,
        numerics: Numerics,
        stimulated: Array,
        points: int = 1,
        jumps: bool = False,
        observed: Array = NO_ADDRESSES,
    ) -> None:
        self.numerics, self.points, self.model_size = numerics, points, layout.size
        self.last_probe: tuple[object, Any] | None = None
        per_state = BYTES_PER_STATE + BYTES_PER_LEDGER * numerics.adaptive
        size = BYTES_PER_ADDRESS * layout.size + per_state * len(state_addresses(layout))
        require_memory(points * size, "Planning the run", "Use fewer copies.")
        whole = layout if points == 1 else copies_of(layout, points)
        stimulated = shifted(np.arange(points) * layout.size, stimulated)
        fused = fuse(whole)
        outside: list[tuple[list[Wire], Array]] = []
        for part, bases in census(whole).items():
            own = wires(part) if isinstance(part, Assembly) else []
            if own := [wire for wire in own if not (wire in fused.inlined_wires or wire.spikes)]:
                outside.append((own, bases))
        full = loop_free(
            whole,
            lambda w: not (w in fused.inlined_wires or w.is_single or w.spikes) and is_dense(w),
        )
        fires = bool(len(spike_addresses(layout)))
        routes = routes_of(whole) if fires else []
        pulsed, jumping = ends_of(routes, jumps=False), ends_of(routes, jumps=True)
        fed = np.r_[stimulated, pulsed, _ends(outside, "targets")]
        read = np.r_[observed, _ends(outside, "sources")]
        self.storage = storage = Storage(fused.bundles, whole.size, fed, read, jumping, numerics)
        self.linked, stages = bool(outside or len(pulsed)), numerics.scheme.stages

        dense = [
            Dense.of(wire, bases, storage, numerics.dtype)
            for own, bases in outside
            for wire in own
            if wire in full
        ]
        edges = Edges.join(
            edges_of(w for w in own if w not in full).placed(bases) for own, bases in outside
        )
        edges = evolve(
            edges,
            source=storage.slots("signal", edges.source),
            target=storage.slots("port", edges.target),
            delay=lags_of(edges.delay, numerics),
        )
        self.edge_count = len(edges) + sum(d.targets.size * d.sources.shape[1] for d in dense) // 4
        self.sparse_edges = len(edges)
        self.matrix_bytes = sum({link.key: link.matrix_bytes for link in dense}.values())
        self.stimulated_ports = storage.slots("port", stimulated)
        brief = (edges.delay > 0) & (edges.delay < 1)  # these read the present too
        may_jump = np.zeros(storage.widths["signal"], bool)
        exact, edges = edges, spread(edges, brief, may_jump)
        self.exchange = Exchange(storage, edges[edges.delay == 0], dense)
        self.delays: Delays | None = None
        self.remembered = np.zeros(0, int)  # the addresses whose past is kept
        if edges.delay.any():
            slow = [([w for w in own if w.delayed], bases) for own, bases in outside]
            remembered = distinct(_ends(slow, "sources"))
            slots = storage.slots("signal", remembered)
            self.remembered = remembered[np.argsort(slots)]
            if stages > 1:
                stepped = storage.slots("port", np.r_[stimulated, pulsed])
                may_jump[slots] = self.exchange.may_jump(edges, stepped, storage.spiking_signals)[
                    slots
                ]
                may_jump[slots] |= jumps and not may_jump.any()
            if may_jump[exact.source[brief]].any():
                edges = spread(exact, brief, may_jump)
                self.exchange = Exchange(storage, edges[edges.delay == 0], dense)
            delayed, start = edges[edges.delay > 0], storage.extent
            self.delays = Delays(delayed, np.sort(slots), may_jump, start, numerics.adaptive)
        sums = [*chain(*self.exchange.sums), self.delays and self.delays.near]
        self.sum_scratch = self.delays.stop if self.delays else storage.extent
        self.extent = self.sum_scratch + max((one.scratch for one in sums if one), default=0)

        self.spiking = Spiking(routes, storage, layout, self.extent) if fires else None
        self.extent = self.spiking.places.stop if self.spiking else self.extent
        self.streams = Streams(storage, layout)
        self.exemptions = Exemptions(layout, numerics.dt, points) if numerics.adaptive else None

    @cached_property
    def kernel(self) -> Kernel:
        groups = [placed.group for placed in self.storage.placed]
        # Whether a link has an undelayed edge depends on its numbers, which must not recompile.
        staged = self.linked or any(group.body.has_feedthrough for group in groups)
        return Kernel(groups, self.numerics, staged)

    @cached_property
    def switches(self) -> bool:
        return any(placed.group.body.switches for placed in self.storage.placed)

    @cached_property
    def footprint(self) -> int:
        """Roughly how many bytes one step touches, apart from the matrices that points share."""
        history = len(self.delays.slots) * self.delays.row if self.delays else 0
        edges = self.sparse_edges + self._spike_edges // 8
        return 8 * (sum(self.storage.used.values()) + history + edges + 1)

    @cached_property
    def operations(self) -> int:
        """Roughly how many operations on single values one step takes."""
        per_stage = sum(p.count * p.group.body.operations for p in self.storage.placed)
        events = self._spike_edges // EDGES_PER_OPERATION
        return self.numerics.scheme.stages * per_stage + 2 * self.edge_count + events + 20

    @property
    def _spike_edges(self) -> int:
        return self.spiking.edge_count if self.spiking else 0


def _ends(placed: list[tuple[list[Wire], Array]], end: str) -> Array:
    return joined(shifted(bases, joined(getattr(w, end) for w in own)) for own, bases in placed)
