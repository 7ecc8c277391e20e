"""``coarse_grain``: a model seen at one scale, with roles derived afresh from its wiring."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from nested._util.arrays import Array
from nested._util.errors import NestedError, suggestion
from nested._util.text import counted
from nested.blankets.graph.nodes import NONE, ModelNodes
from nested.blankets.graph.weights import Weighted
from nested.blankets.partitions import Partition, partition_of
from nested.blankets.roles import EXTERNAL, Find, blanket_across, blanket_inside, finder, no_blanket
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import join
from nested.model.paths.kinds import variables
from nested.model.paths.naming import paths_of
from nested.simulation.run import Run

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Derived[K, V](Mapping[K, V]):
    """A mapping whose values are worked out when read, from the position of their key."""

    def __init__(self, keys: Sequence[K], derive: Callable[[int], V]) -> None:
        self._positions, self._derive = {key: at for at, key in enumerate(keys)}, derive

    def __getitem__(self, key: K) -> V:
        if key not in self:
            hint = suggestion(key, map(str, self._positions))
            raise _NoSuchKey(f"There is no node {key!r:.100}; {hint}")
        return self._derive(self._positions[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, Hashable) and key in self._positions

    def __iter__(self) -> Iterator[K]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<a mapping of {counted(len(self), 'node')}>"


class _NoSuchKey(NestedError, KeyError):
    __str__ = Exception.__str__


class Tiling:
    """Nodes that each hold some parts. ``matrix[target, source]`` joins the parts."""

    def __init__(
        self, matrix: Any, parts: Sequence[Any], nodes: Sequence[Any], holder: Array
    ) -> None:
        self._matrix, self._parts, self._nodes, self._holder = matrix, parts, nodes, holder

    @cached_property
    def up(self) -> dict[Any, Any]:
        """The node that holds each part."""
        return dict(zip(self._parts, map(self._nodes.__getitem__, self._holder), strict=True))

    @cached_property
    def down(self) -> dict[Any, frozenset[Any]]:
        """The parts of each node."""
        members: dict[Any, list[Any]] = {node: [] for node in self._nodes}
        for part, node in self.up.items():
            members[node].append(part)
        return {node: frozenset(parts) for node, parts in members.items()}

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        targets, sources = self._matrix.nonzero()
        return sources, targets

    @cached_property
    def _own(self) -> Array:
        """Each part's role in its own node. One added part stands for the outside of them all."""
        (sources, targets), outside = self._edges, len(self._holder)
        crossing = self._holder[sources] != self._holder[targets]
        find = _finder(
            np.r_[sources, np.full(crossing.sum(), outside)],
            np.r_[np.where(crossing, outside, targets), targets[crossing]],
        )
        return blanket_inside(no_blanket(np.arange(outside + 1) < outside), find)[:outside]

    @cached_property
    def own_roles(self) -> Mapping[Any, Partition]:
        """Roles with the blanket inside each node, so that the nodes tile the whole.

        Sensory parts have a parent outside. Active ones are the others with a child that is
        outside or sensory.
        """
        return Derived(self._nodes, self._roles_inside)

    def _roles_inside(self, node: int) -> Partition:
        return partition_of(self._parts, np.where(self._holder == node, self._own, EXTERNAL))

    @cached_property
    def roles(self) -> Mapping[Any, Partition]:
        """The paper's view, in which neighbours' blankets overlap.

        A node's parts with a child outside it are active, and their parents outside it sensory.
        """
        return Derived(self._nodes, self._roles_across)

    def _roles_across(self, node: int) -> Partition:
        roles = blanket_across(no_blanket(self._holder == node), _finder(*self._edges))
        return partition_of(self._parts, roles)


def _finder(sources: Array, targets: Array) -> Find:
    def neighbours(marked: Array, backward: bool) -> Array:
        found = sources[marked[targets]] if backward else targets[marked[sources]]
        return np.bincount(found, minlength=len(marked)) > 0

    return finder(neighbours)


class CoarseGraining(Tiling):
    def __init__(self, model: Particle, scale: str, of: str) -> None:
        self.model, self.scale, self.of = model, scale, of
        self._coarse, fine = ModelNodes(model, scale), ModelNodes(model, of)
        holder = np.empty(len(fine.names), int)
        holder[fine.owner[fine.states]] = self._coarse.owner[fine.states]
        if (holder[fine.owner[fine.states]] != self._coarse.owner[fine.states]).any():
            raise NestedError(f"The scale {of!r} is not within the scale {scale!r}. Swap them.")
        super().__init__(Weighted(fine).matrix, fine.names, self._coarse.names, holder)

    @cached_property
    def graph(self) -> nx.DiGraph[str]:
        from nested.blankets.graph.graphs import graph

        return graph(self.model, self.scale)

    def project(self, run: Run, path: str = "") -> pd.DataFrame:
        """Within each node, the mean of the variables of one name that a path matches.

        By default, that is of every state. A column is named like ``cols[0].v``.
        """
        import pandas as pd

        if not isinstance(run, Run):
            raise NestedError(f"Expected a run, got {type(run).__name__}.")
        layout, paths = self.model.layout, run.paths(path)
        addresses = variables(layout, path).names
        if paths != paths_of(layout, addresses):
            raise NestedError("The run is of a model with other variables. Coarse-grain run.model.")
        columns: dict[str, int] = {}
        places = zip(self._coarse.holders(addresses).tolist(), paths, strict=True)
        names = [
            None if at == NONE else join(self._nodes[at], p.rpartition(".")[2]) for at, p in places
        ]
        kept = [at for at, name in enumerate(names) if name]
        if not kept:
            raise NestedError(f"Nothing that {path!r} matches lies in a node at this scale.")
        column = np.array([columns.setdefault(name, len(columns)) for name in names if name])
        means = scipy.sparse.csr_array(
            (1 / np.bincount(column)[column], (kept, column)), (len(paths), len(columns))
        )
        values = run[path].reshape(len(run.time), -1) @ means
        return pd.DataFrame(values, pd.Index(run.time, name="time"), list(columns))

    def __repr__(self) -> str:
        nodes, parts = counted(len(self._nodes), "node"), counted(len(self._parts), "part")
        return f"<{nodes} at the scale {self.scale!r}, of {parts} at the scale {self.of!r}>"


def coarse_grain(model: Particle, scale: str, of: str = "state") -> CoarseGraining:
    """The graph at a scale, and each node's roles, given to its parts at the scale ``of``.

    >>> import scales
    >>> middle = coarse_grain(scales.hierarchy(3), "column", of="population").roles["cols[1]"]
    >>> sorted(middle.active), sorted(middle.sensory)
    (['cols[1].dp', 'cols[1].sp'], ['cols[0].sp', 'cols[2].dp'])
    """
    return CoarseGraining(require_particle(model, "The model"), scale, of)
