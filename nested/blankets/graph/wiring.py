"""The dependency graph of all of a model's variables, and breadth-first searches in it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import cached_property, partial

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct, ranges
from nested.model.flatten import census, equation_edges, link_edges
from nested.model.layout import Assembly, Layout
from nested.model.links.loops import loop_free
from nested.model.links.synapses import target_reads
from nested.model.links.wires import Edges, Wire, edges_of, wires
from nested.model.particle import Particle
from nested.model.paths.kinds import OBSERVER, STATE, kinds

NO_LINK = -1
EXPANDED_AT_ONCE = 2**22
LARGE_MATRIX = 10_000

# Many searches run at once, each numbered as a searcher. This tells where each passes through.
Transparent = Callable[[Array, Array], Array]


@frozen(eq=False)
class Adjacency:
    """Each variable's neighbours in one direction, in compressed sparse rows."""

    starts: Array
    neighbours: Array

    @staticmethod
    def of(size: int, tails: Array, heads: Array) -> Adjacency:
        edges = pair(tails, heads)
        edges.sort()
        starts = np.searchsorted(edges, np.arange(size + 1, dtype=np.int64) << 32)
        return Adjacency(starts, edges.astype(np.int32))

    def step(self, searchers: Array, variables: Array) -> tuple[Array, Array]:
        """The distinct pairs of a searcher and a neighbour of one of its variables."""
        counts = self.starts[variables + 1] - self.starts[variables]
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // EXPANDED_AT_ONCE)) + 1
        found = []
        for who, where, count in zip(
            *(np.split(a, cuts) for a in (searchers, variables, counts)), strict=True
        ):
            reached = self.neighbours[ranges(self.starts[where], count)]
            found.append(distinct(pair(np.repeat(who, count), reached)))
        return unpair(found[0] if len(found) == 1 else distinct(np.concatenate(found)))

    def search(
        self, searchers: Array, variables: Array, transparent: Transparent
    ) -> Iterator[tuple[Array, Array]]:
        """The pairs at which searches stop. They end, since every loop has a state in it."""
        while len(searchers):
            searchers, variables = self.step(searchers, variables)
            onward = transparent(searchers, variables)
            yield searchers[~onward], variables[~onward]
            searchers, variables = searchers[onward], variables[onward]


def pair(first: Array, second: Array) -> Array:
    pairs = np.left_shift(first, 32, dtype=np.int64)
    pairs |= second
    return np.asarray(pairs)


def unpair(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & (2**32 - 1)


@frozen(eq=False)
class Wiring:
    """Edges between numbered variables. Those that are not ``is_node`` are looked through."""

    is_node: Array
    sources: Array
    targets: Array
    links: Array  # the address of the gain of each edge's link, or NO_LINK
    weights: Callable[[], Array]  # few questions need them

    @cached_property
    def children(self) -> Adjacency:
        return Adjacency.of(len(self.is_node), self.sources, self.targets)

    @cached_property
    def parents(self) -> Adjacency:
        return Adjacency.of(len(self.is_node), self.targets, self.sources)

    @cached_property
    def _by_target(self) -> Array:
        return np.argsort(self.targets, kind="stable")

    def edges_into(self, variables: Array) -> Array:
        starts = self.parents.starts
        return self._by_target[ranges(starts[variables], starts[variables + 1] - starts[variables])]

    def spread(self, marked: Array, backward: bool = False) -> Array:
        """Mark the children, or the parents, of the marked nodes."""
        tails, heads = (self.targets, self.sources) if backward else (self.sources, self.targets)
        reached = np.zeros_like(marked)
        while marked.any():
            fresh = np.zeros_like(marked)
            fresh[heads[marked[tails]]] = True
            marked = fresh & ~reached & ~self.is_node
            reached |= fresh
        return np.asarray(reached & self.is_node)


def full_links(layout: Layout) -> set[Wire]:
    """The links with a large, full matrix or very many jumps, if they close no stateless loop."""

    def is_large(wire: Wire) -> bool:
        weight = wire.link and wire.link.weight
        full = isinstance(weight, np.ndarray) and weight.ndim == 2 and weight.size > LARGE_MATRIX
        return full or (wire.jumps and wire.count > max(LARGE_MATRIX, 4 * sum(wire.shape)))

    return loop_free(layout, is_large)


def _through_hub(wire: Wire) -> Edges:
    """Every source reaches every target, by way of the gain's own address."""
    hubs = [np.full(len(end), wire.gain) for end in (wire.targets, wire.sources)]
    sources, targets = np.r_[hubs[0], wire.sources], np.r_[wire.targets, hubs[1]]
    ones = np.ones(len(sources))
    return Edges(sources, targets, np.full(len(ones), wire.gain), ones, 0 * ones)


def _of_synapses(edges: Edges) -> Edges:
    """A synapse may act although its weight starts at 0, which then counts as 1."""
    return evolve(edges, weight=np.where(edges.weight == 0, 1.0, edges.weight))


def _learning_edges(layout: Layout) -> Iterator[Edges]:
    """A synapse's states count with the state that it feeds, so what moves them moves that."""
    for part, bases in census(layout).items():
        for wire in wires(part) if isinstance(part, Assembly) else ():
            if not (reads := target_reads(part, wire)):
                continue
            fed = np.isin(wire.targets, wire.edges().target)
            ones = np.ones(np.count_nonzero(fed))
            gains = np.full(len(ones), wire.gain)
            for read in reads.values():
                yield Edges(read[fed], wire.targets[fed], gains, ones, 0 * ones).placed(bases)


def wiring_of(model: Particle, filled: Container[Wire] = ()) -> Wiring:
    """Edges come from equations, and from links whose weight and gain are not zero.

    The links in ``filled`` count as having no zero weight, which spares listing their edges.
    """

    def edges(listed: list[Wire]) -> Edges:
        exact = edges_of(w for w in listed if w not in filled and not w.synapse)
        synapses = (_of_synapses(w.edges()) for w in listed if w not in filled and w.synapse)
        return Edges.join([exact, *synapses, *(_through_hub(w) for w in listed if w in filled)])

    flags, links = kinds(model.layout), link_edges(model.layout, edges)
    links = Edges.join([links, *_learning_edges(model.layout)])
    read, reader, _ = equation_edges(model.layout)
    observed = flags & OBSERVER == 0
    links = links[(links.weight != 0) & (model.values != 0)[links.gain] & observed[links.target]]
    read, reader = read[observed[reader]], reader[observed[reader]]
    sources, targets, gains = (
        np.concatenate(parts, dtype=np.int32, casting="unsafe")
        for parts in (
            (read, links.source),
            (reader, links.target),
            (np.full(len(read), NO_LINK), links.gain),
        )
    )
    weights = partial(_weights, len(read), links.weight, links.gain, model.values)
    return Wiring(flags & (STATE | OBSERVER) == STATE, sources, targets, gains, weights)


def _weights(reads: int, weights: Array, gains: Array, values: Array) -> Array:
    """A read within a unit's equations counts as 1."""
    return np.asarray(np.r_[np.ones(reads), weights * values[gains]])
