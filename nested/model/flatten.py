"""A whole model as flat arrays. The work follows its distinct layouts, not their number."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from nested._util.arrays import Array, joined, shifted
from nested.equations.jitted import JittedFunction
from nested.model.layout import Assembly, Layout, Unit, per_layout
from nested.model.links.wires import Edges, Wire, edges_of, wires

Descend = Callable[[Layout, Array, Array], Array]


def descend(layout: Layout, seed: Array, inherit: Descend) -> Iterator[tuple[Layout, Array]]:
    """Visit each distinct layout once, outer ones first, with a row for each of its instances.

    ``inherit(parent, rows, positions)`` gives the rows of the children at those positions.
    """
    waiting = {layout: [seed]}
    arrival = count()
    queue = [(0, next(arrival), layout)]
    while queue:
        _, _, parent = heapq.heappop(queue)
        rows = joined(waiting.pop(parent))
        yield parent, rows
        for child, positions in parent.positions.items():
            if child not in waiting:
                heapq.heappush(queue, (-child.height, next(arrival), child))
            waiting.setdefault(child, []).append(inherit(parent, rows, positions))


def census(layout: Layout) -> dict[Layout, Array]:
    """Each distinct layout in a model, and the addresses at which its instances start."""
    visits = descend(
        layout, np.zeros(1, np.int64), lambda parent, bases, at: shifted(bases, parent.offsets[at])
    )
    return {part: np.sort(bases) for part, bases in visits}


def link_edges(layout: Layout, edges: Callable[[list[Wire]], Edges] = edges_of) -> Edges:
    """The edges of every link and output, at every depth."""
    return Edges.join(
        edges(wires(part)).placed(bases)
        for part, bases in census(layout).items()
        if isinstance(part, Assembly)
    )


def functions_of(layout: Layout) -> list[JittedFunction]:
    return [function for part in census(layout) for function in part.own.functions]


def equation_edges(layout: Layout) -> tuple[Array, Array, Array]:
    """The source, target and lag of each read of a variable by an equation."""
    sources, targets, lags = [], [], []
    for part, bases in census(layout).items():
        if reads := [(part.slots[a], part.slots[b], lag) for a, b, lag in part.own.dependencies]:
            source, target, lag = np.array(reads).T
            sources.append(shifted(bases, source))
            targets.append(shifted(bases, target))
            lags.append(np.tile(lag, len(bases)))
    return joined(sources), joined(targets), joined(lags)


@per_layout
def declared_dt(layout: Layout) -> float | None:
    """The smallest step that any unit declares."""
    if isinstance(layout, Unit):
        return layout.dt
    # An observer must not change the step of what it observes.
    parts = [part for part in layout.positions if not _observes(part)] or layout.positions
    return min(filter(None, map(declared_dt, parts)), default=None)


@per_layout
def _observes(layout: Layout) -> bool:
    return layout.observer or (bool(layout.positions) and all(map(_observes, layout.positions)))


def delay_steps(delay: Array, dt: float) -> Array:
    """Delays to the nearest step. Halves go up, even where the quotient falls a hair short."""
    if len(delay) > 1 and not delay.strides[0]:
        return np.broadcast_to(delay_steps(delay[:1], dt), len(delay))
    return (np.minimum(delay / dt, 2**31 - 1024) + (0.5 + 1e-9)).astype(np.int32)


def owners(layout: Layout, addresses: Array) -> Iterator[tuple[Layout, Array, Array]]:
    """Each part that owns some of the addresses, a mask of those, and the owner's base for each."""
    for part, bases in census(layout).items():
        base = bases[np.searchsorted(bases, addresses, "right") - 1]
        owned = (base <= addresses) & (addresses < base + len(part.slots))
        if owned.any():
            yield part, owned, base[owned]
