"""Hand a run's spikes in flight and its synapses over to a changed model, edge by edge."""

from collections.abc import Mapping

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, joined, lookup
from nested._util.errors import NestedError, culprit
from nested.engine.plan.spikes.routes import Route, routes_of
from nested.engine.spiking.saved import SavedSynapses
from nested.equations.synapses import WEIGHT
from nested.model.flatten import delay_steps
from nested.model.layout import Layout
from nested.model.links.link import fingerprint
from nested.model.links.wires import Edges
from nested.model.paths.naming import path_of


def handed_over(
    kept: Mapping[str, Array], old: Layout, new: Layout, moved: Array, step: int, dt: float
) -> dict[str, Array]:
    """``moved`` has the new address of each old one, or -1."""
    if not kept:
        return {}
    found = {
        name: np.column_stack([moved[kept[name][:, 0]], kept[name][:, 1:]])
        for name in ("fired", "refractory")
    }
    before, after = routes_of(old), routes_of(new)
    _refuse_changed_delays(before, after, moved, found["fired"], step, dt, new)
    return found | _synapses(SavedSynapses.of(kept), before, after, moved).arrays()


def _edges(routes: list[Route], moved: Array | None = None) -> Edges:
    edges = Edges.join(batch for route in routes for batch in route.batches())
    if moved is None:
        return edges
    ends = {name: moved[getattr(edges, name)] for name in ("source", "target", "gain")}
    return evolve(edges, **ends)


def _matched(old: Edges, new: Edges) -> Array:
    """For each new edge, the old one with its ends, or -1. A pair's several edges go in order."""
    pairs = [(own.source.astype(np.int64) << 32) + own.target for own in (old, new)]
    numbers = np.split(np.unique(joined(pairs), return_inverse=True)[1], [len(old)])
    for own in numbers:
        order = np.argsort(own, kind="stable")
        own[order] += np.arange(len(own)) - np.searchsorted(own[order], own[order]) << 32
    return lookup(*numbers)


def _synapses(
    saved: SavedSynapses, before: list[Route], after: list[Route], moved: Array
) -> SavedSynapses:
    """A synapse goes on if it has the same ends, and its link the same name or else the same rule.

    A weight that the new model changes takes the place of the learned one.
    """

    def by_kind(routes: list[Route]) -> dict[object, list[Route]]:
        found: dict[object, list[Route]] = {}
        for route in routes:
            if (link := route.wire.link) and (rule := link.synapse) and route.count:
                found.setdefault(
                    link.name or (rule.equations, rule.on_pre, rule.on_post), []
                ).append(route)
        return found

    found, earlier = SavedSynapses.empty(), by_kind(before)
    for kind, routes in by_kind(after).items():
        if not (sources := earlier.get(kind)):
            continue
        old, new = _edges(sources, moved), _edges(routes)
        at, ends = _matched(old, new), np.cumsum([route.count for route in routes])
        for name in {
            name for route in routes if route.wire.synapse for name in route.wire.synapse.states
        }:
            values = np.r_[joined(saved.read(route, name) for route in sources), np.nan][at]
            if name == WEIGHT:
                values[old.weight[at] != new.weight] = np.nan
            for route, own in zip(routes, np.split(values, ends[:-1]), strict=True):
                found.add(route, name, own)
    return found


def _refuse_changed_delays(
    before: list[Route],
    after: list[Route],
    moved: Array,
    fired: Array,
    step: int,
    dt: float,
    layout: Layout,
) -> None:
    """A spike that one delay has delivered, and the other has not, would arrive twice or never."""

    def timing(route: Route) -> object:
        link = route.wire.link
        return (
            link
            and link.longest_delay
            and (link.source, link.target, link.name, fingerprint(link.delay))
        )

    same = set(map(timing, before)) & set(map(timing, after)) - {None, 0}
    gone, come = ([route for route in own if timing(route) not in same] for own in (before, after))
    if not len(fired) or not any(map(timing, [*gone, *come])):
        return
    old, new = _edges(gone, moved), _edges(come)
    at = _matched(old, new)
    old, new = old[at[at >= 0]], new[at >= 0]
    lags = np.sort([delay_steps(own.delay, dt) for own in (old, new)], axis=0)
    latest = np.full(layout.size + 1, -(2**62))
    np.maximum.at(latest, fired[:, 0], fired[:, 1])
    in_flight = (lags[0] != lags[1]) & (latest[new.source] + lags[1] >= step)
    if (source := culprit(new.source[in_flight])) is not None:
        raise NestedError(
            f"A delay from {path_of(layout, source)!r} changes while a spike may be on its way, "
            "which could then arrive twice or never. Start the run with a link for each delay, and "
            "set their gains to resume."
        )
