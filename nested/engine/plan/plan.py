"""Everything about a run that follows from the model's structure, and not from its values."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct, joined, shifted
from nested.engine.driver import Program
from nested.engine.plan.delays import Delays
from nested.engine.plan.dense import Dense, is_dense
from nested.engine.plan.exchange import Exchange
from nested.engine.plan.fusion import fuse
from nested.engine.plan.storage import Storage
from nested.engine.schemes import Scheme
from nested.model.flatten import census, delay_steps
from nested.model.layout import Assembly, Layout, copies_of
from nested.model.links.wires import Edges, Wire, edges_of, wires
from nested.model.paths.streams import path_identities

PLANS_KEPT = 4


@frozen
class Numerics:
    scheme: Scheme
    dt: float
    dtype: str


def plan_for(
    layout: Layout, numerics: Numerics, stimulated: Array, points: int = 1, jumps: bool = False
) -> Plan:
    """The plan for some copies of a model side by side. The last few are kept with the layout.

    ``jumps`` allows for delayed sources that jump for reasons which the model does not show.
    """
    key = numerics, stimulated.tobytes(), points, jumps
    kept: dict[object, Plan] = layout.memo.get(Plan, {})
    plan = kept.get(key) or Plan(layout, numerics, stimulated, points, jumps)
    others = [item for item in kept.items() if item[0] != key]
    layout.memo[Plan] = dict([*others[1 - PLANS_KEPT :], (key, plan)])
    return plan


class Plan:
    def __init__(
        self, layout: Layout, numerics: Numerics, stimulated: Array, points: int, jumps: bool
    ) -> None:
        self.numerics, self.points, self.model_size = numerics, points, layout.size
        self.last_probe: tuple[object, Any] | None = None
        whole = layout if points == 1 else copies_of(layout, points)
        stimulated = shifted(np.arange(points) * layout.size, stimulated)
        fused = fuse(whole)
        outside: list[tuple[list[Wire], Array]] = []
        full: set[Wire] = set()
        for part, bases in census(whole).items():
            own = wires(part) if isinstance(part, Assembly) else []
            if own := [wire for wire in own if wire not in fused.inlined_wires]:
                outside.append((own, bases))
                full |= {wire for wire in own if not wire.is_single and is_dense(part, wire)}
        fed, read = np.r_[stimulated, _ends(outside, "targets")], _ends(outside, "sources")
        stages = numerics.scheme.stages
        self.storage = storage = Storage(
            fused.bundles, whole.size, fed, read, stages, numerics.dtype
        )
        self.program = Program(
            bodies=tuple(placed.group.body for placed in storage.placed),
            scheme=numerics.scheme,
            dtype=numerics.dtype,
            linked=bool(outside),
            stimulated=bool(len(stimulated)),
            noisy=bool(storage.used["noise"]),
        )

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
            delay=delay_steps(edges.delay, numerics.dt),
        )
        self.edge_count = len(edges) + sum(d.targets.size * d.sources.shape[1] for d in dense) // 4
        self.stimulated_ports = storage.slots("port", stimulated)
        self.exchange = Exchange(storage, edges[edges.delay == 0], dense)
        self.delays: Delays | None = None
        self.remembered = np.zeros(0, int)  # the addresses whose past is kept
        if len(delayed := edges[edges.delay > 0]):
            slow = [([w for w in own if w.delayed], bases) for own, bases in outside]
            remembered = distinct(_ends(slow, "sources"))
            slots = storage.slots("signal", remembered)
            self.remembered = remembered[np.argsort(slots)]
            if stages > 1 and not jumps:
                jumps = bool(self.exchange.may_jump(edges, self.stimulated_ports)[slots].any())
            self.delays = Delays(
                delayed, np.sort(slots), storage.widths["signal"] if jumps else None
            )

        addresses, slots = storage.contents("noise")
        self.noise_slots = slots - storage.origins["noise"]
        self.noise_points, within = np.divmod(addresses, layout.size)
        self.noise_paths = path_identities(layout)[within] if len(within) else within

    @cached_property
    def footprint(self) -> int:
        """Roughly how many bytes one step touches."""
        history = len(self.delays.slots) * self.delays.row if self.delays else 0
        return 8 * (sum(self.storage.used.values()) + history + self.edge_count + 1)

    @cached_property
    def operations(self) -> int:
        """Roughly how many operations on single values one step takes."""
        per_stage = sum(p.count * p.group.body.listing.count("\n") for p in self.storage.placed)
        return self.numerics.scheme.stages * per_stage + 2 * self.edge_count + 20


def _ends(placed: list[tuple[list[Wire], Array]], end: str) -> Array:
    return joined(shifted(bases, joined(getattr(w, end) for w in own)) for own, bases in placed)
