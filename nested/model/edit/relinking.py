"""Write an assembly's links, outputs and blanket again, once its variables have moved or gone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct, lookup
from nested._util.errors import NestedError
from nested.equations.synapses import Synapse
from nested.model.edit.traversal import GONE
from nested.model.layout import Assembly, Blanket, Layout
from nested.model.links.link import Link
from nested.model.links.wires import Edges, Wire, wires
from nested.model.paths.grammar import Paths
from nested.model.paths.kinds import VARIABLE, named, variables
from nested.model.paths.naming import paths_of

MOST_DELAYS = 8  # between two variables; more are merged into their mean
FULL = 0.25  # a matrix with this share of entries is stored densely


@frozen(eq=False)
class Relinker:
    """``sends`` and ``receives`` give the address in ``new`` at which each old one's edges end up.

    Edges between two addresses of one ``subsystem`` are dropped. Variables that become one send the
    sum of their edges, and receive the mean. A link that loses edges loses its name too, and takes
    its gain in ``values`` into its weights: a gain that acted on some edges alone would mislead.
    A synapse keeps its name, since its gain is no part of its weights.
    """

    old: Assembly
    new: Assembly
    sends: Array
    receives: Array
    subsystem: Array | None = None
    values: Array | None = None

    def relinked(self) -> Assembly:
        """``new`` must have each of the old outputs that lasts as an input."""
        links, outputs = list[Link](), {}
        for wire in wires(self.old):
            if wire.link:
                links += self._links(wire, wire.link)
            elif (name := self.old.own.inputs[wire.targets[0]]) in self.new.inputs:
                edges = self._moved(wire)
                if len(edges) and np.allclose(edges.weight, 1 / len(edges), rtol=1e-12, atol=0):
                    outputs[name] = self._listed(self.old.outputs[name], edges.source)
                else:
                    links += self._of_edges(edges, Link(self.old.outputs[name], name))
        inputs = tuple(name for name in self.new.inputs if name not in outputs)
        return evolve(self.new, links=tuple(links), inputs=inputs, outputs=outputs)

    @cached_property
    def _gains_losing_edges(self) -> set[int]:
        return {wire.gain for wire in wires(self.old) if not self._lasting(wire.edges()).all()}

    def _links(self, wire: Wire, link: Link) -> Iterator[Link]:
        ends = (link.source, self.sends[wire.sources]), (link.target, self.receives[wire.targets])
        if wire.gain in self._gains_losing_edges and self.values is not None and not link.synapse:
            edges = self._moved(wire)
            edges = evolve(edges, weight=edges.weight * self.values[wire.gain])
            yield from self._of_edges(edges[edges.weight != 0], Link(link.source, link.target))
        elif self._merged_counts[ends[1][1]].max() == 1 and all(
            np.array_equal(self._match(p), at) for p, at in ends
        ):
            yield link
        else:
            yield from self._of_edges(self._moved(wire), link)

    @cached_property
    def _merged_counts(self) -> Array:
        return np.bincount(self.receives[self.receives != GONE], minlength=self.new.size + 1)

    def _lasting(self, edges: Edges) -> Array:
        kept = (self.sends[edges.source] != GONE) & (self.receives[edges.target] != GONE)
        if self.subsystem is not None:
            first, second = self.subsystem[edges.source], self.subsystem[edges.target]
            kept &= (first != second) | (first == GONE)
        return np.asarray(kept)

    def _moved(self, wire: Wire) -> Edges:
        edges = wire.edges()
        edges = edges[self._lasting(edges)]
        edges = evolve(edges, source=self.sends[edges.source], target=self.receives[edges.target])
        return merged(evolve(edges, weight=edges.weight / self._merged_counts[edges.target]))

    def _match(self, paths: Paths) -> Array:
        with suppress(NestedError):
            return named(self.new, paths, VARIABLE, "")
        return np.zeros(0, int)

    def _listed(self, paths: Paths, wanted: Array) -> tuple[str, ...]:
        """The old paths if they match just these addresses, which reads better than a list."""
        if np.array_equal(np.sort(self._match(paths)), distinct(wanted)):
            return (paths,) if isinstance(paths, str) else tuple(paths)
        return tuple(paths_of(self.new, distinct(wanted)))

    def _of_edges(self, edges: Edges, like: Link) -> Iterator[Link]:
        """A pair of variables with several delays needs a link for each."""
        pairs = edges.target.astype(np.int64) * self.new.size + edges.source
        layer = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
        for at in range(layer.max(initial=-1) + 1):
            own = edges[layer == at]
            ends = self._listed(like.source, own.source), self._listed(like.target, own.target)
            columns = lookup(self._match(ends[0]), own.source)
            rows = lookup(self._match(ends[1]), own.target)
            yield link_of(*ends, rows, columns, own.weight, own.delay, like.name, like.synapse)


def merged(edges: Edges) -> Edges:
    """In order of target, source and delay, with one edge for each."""
    for again in (False, True):
        edges = edges[np.lexsort((edges.delay, edges.source, edges.target))]
        if not len(edges):
            break
        pair = np.r_[True, (np.diff(edges.source) != 0) | (np.diff(edges.target) != 0)]
        first = np.flatnonzero(pair | np.r_[True, np.diff(edges.delay) != 0])
        if again or np.bincount(np.cumsum(pair)[first]).max() <= MOST_DELAYS:
            return evolve(edges[first], weight=np.add.reduceat(edges.weight, first))
        which, sizes = np.cumsum(pair) - 1, np.abs(edges.weight) + 1e-300
        mean_delays = np.bincount(which, sizes * edges.delay) / np.bincount(which, sizes)
        edges = evolve(edges, delay=mean_delays[which])
    return edges


def link_of(
    source: tuple[str, ...],
    target: tuple[str, ...],
    rows: Array,
    columns: Array,
    weights: Array,
    delays: Array,
    name: str | None = None,
    synapse: Synapse | None = None,
) -> Link:
    """The plainest link with these edges, of which each row and each column has at least one."""
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    ends = (paths[0] if len(paths) == 1 else paths for paths in (source, target))
    pairwise = len(rows) > 1 and bool((rows == columns).all())

    def shaped(values: Array, plain: bool) -> Any:
        if plain and (values == values[0]).all():
            return float(values[0])
        if pairwise or 1 in shape:
            return values[np.argsort(np.maximum(rows, columns))]
        matrix = scipy.sparse.csr_array((values, (rows, columns)), shape)
        return (
            matrix.toarray() if len(rows) > FULL * shape[0] * shape[1] and not synapse else matrix
        )

    numbers = shaped(weights, pairwise or 1 in shape), shaped(delays, True)
    return Link(next(ends), next(ends), *numbers, name, pairwise=pairwise, through=synapse)


def redeclared(old: Blanket, new: Layout, wanted: Mapping[str, Array], hints: list[str]) -> Blanket:
    """A blanket that lists these addresses, by old paths and hints wherever those fit."""
    roles = {}
    for role, addresses in wanted.items():
        paths, left = [], addresses
        for path in dict.fromkeys((*getattr(old, role), *hints)):
            with suppress(NestedError):
                found = variables(new, path).names
                if np.isin(found, addresses).all() and np.isin(found, left).any():
                    paths.append(path)
                    left = np.setdiff1d(left, found)
        roles[role] = (*paths, *paths_of(new, distinct(left)))
    return Blanket(**roles)
