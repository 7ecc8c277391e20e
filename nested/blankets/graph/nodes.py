"""The nodes of a model at a scale, or of a graph, over one common wiring."""

import re
from collections.abc import Callable, Hashable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

import numpy as np

from nested._util.arrays import Array, joined, real_array
from nested._util.errors import NestedError, suggestion
from nested.blankets.graph.wiring import NO_LINK, Wiring, wiring_of
from nested.model.connectome import Connectome
from nested.model.layout import Layout, per_layout
from nested.model.particle import Particle, require_scale
from nested.model.paths.grammar import ANY, Index, Step, join, parse_path, path_list
from nested.model.paths.kinds import variables
from nested.model.paths.naming import paths_of

NONE = -1
MANY_PATHS = 1000  # from here on, naming every node once beats resolving each path


class Nodes:
    """``owner`` gives the node that each variable of the wiring belongs to, or ``NONE``."""

    wiring: Wiring
    owner: Array
    names: list[Any]

    def variables(self, entry: Any) -> Array:
        """The variables that a path or a node stands for."""
        raise NotImplementedError

    def name(self, variables: Array, folded: bool = False) -> list[Any]:
        raise NotImplementedError

    @cached_property
    def index(self) -> dict[Any, int]:
        return {name: at for at, name in enumerate(self.names)}

    def entries(self, given: Any) -> list[Any]:
        """One entry or several, as a list."""
        return list(path_list(given, "A path"))

    def select(self, entries: Iterable[Any]) -> Array:
        return joined(map(self.variables, entries))


class ModelNodes(Nodes):
    def __init__(self, model: Particle, scale: str, wiring: Wiring | None = None) -> None:
        require_scale(model, scale)
        self.model, self.scale, self.wiring = model, scale, wiring or wiring_of(model)
        self.states = np.flatnonzero(self.wiring.is_node)
        self.owner = np.full(model.layout.size, NONE, np.int32)
        self.owner[self.states] = np.arange(len(self.states))
        if scale != "state":
            paths, starts, _ = particles_at(model.layout, scale)
            holder = np.searchsorted(starts, self.states, "right") - 1
            used, self.owner[self.states] = np.unique(holder, return_inverse=True)
            self.names = [paths[at] for at in used.tolist()]

    @cached_property
    def names(self) -> list[Any]:  # type: ignore[override]
        return self.name(self.states)

    def holders(self, addresses: Array) -> Array:
        """The node that holds each variable, whether a state or not, or ``NONE``."""
        if self.scale == "state":
            return np.asarray(self.owner[addresses])
        paths, starts, stops = particles_at(self.model.layout, self.scale)
        at = np.searchsorted(starts, addresses, "right") - 1
        nodes = np.array([self.index.get(path, NONE) for path in paths])
        return np.where((at >= 0) & (addresses < np.array(stops)[at]), nodes[at], NONE)

    def variables(self, entry: Any) -> Array:
        return variables(self.model.layout, entry).names

    def select(self, entries: Iterable[Any]) -> Array:
        entries = list(entries)
        if len(entries) < MANY_PATHS or self.scale != "state":
            return super().select(entries)
        at = np.array([self.index.get(entry, NONE) for entry in entries])
        others = (entries[position] for position in np.flatnonzero(at == NONE))
        return np.concatenate([self.states[at[at != NONE]], super().select(others)])

    def name(self, variables: Array, folded: bool = False) -> list[Any]:
        return paths_of(self.model.layout, variables, folded=folded)


@per_layout
def _labels(layout: Layout) -> frozenset[str | None]:
    return frozenset({layout.scale}).union(*map(_labels, layout.positions))


def particles_at(root: Layout, scale: str) -> tuple[list[str], list[int], list[int]]:
    """The outermost particles with a label, and the largest that contain none, in order."""
    paths, starts, stops = [], [], []
    pending = [("", root, 0)]
    while pending:
        path, layout, start = pending.pop()
        if layout.scale == scale or scale not in _labels(layout):
            paths.append(path)
            starts.append(start)
            stops.append(start + layout.size)
            continue
        for at, offset in reversed(list(enumerate(layout.offsets[:-1].tolist()))):
            pending.append((join(path, layout.child_name(at)), layout.child(at), start + offset))
    return paths, starts, stops


class GraphNodes(Nodes):
    """An edge of weight 0 is no edge, and an undirected one runs both ways."""

    def __init__(self, graph: Any) -> None:
        self.names = list(graph)
        edges = [edge for edge in graph.edges(data="weight", default=1) if edge[2] != 0]
        if not graph.is_directed():
            edges += [(b, a, weight) for a, b, weight in edges]
        ends = np.array([(self.index[a], self.index[b]) for a, b, _ in edges], np.int32)
        sources, targets = ends.reshape(-1, 2).T
        self._wire(sources, targets, partial(real_array, [e[2] for e in edges], "An edge's weight"))

    def _wire(self, sources: Array, targets: Array, weights: Callable[[], Array]) -> None:
        self.owner, links = np.arange(len(self.names)), np.full(len(sources), NO_LINK)
        self.wiring = Wiring(self.owner >= 0, sources, targets, links, weights)

    def entries(self, given: Any) -> list[Any]:
        single = isinstance(given, str) or not np.iterable(given)
        return (
            [given] if single or (isinstance(given, tuple) and given in self.index) else list(given)
        )

    def variables(self, entry: Any) -> Array:
        if isinstance(entry, bool | np.bool_):
            raise NestedError("Name the nodes themselves, and not a mask of them.")
        if isinstance(entry, Hashable) and entry in self.index:
            return np.array([self.index[entry]])
        pattern = _steps(entry)
        found = [
            at for at, name in enumerate(self.names) if pattern and _begins(_steps(name), pattern)
        ]
        if not found:
            raise NestedError(
                f"The graph has no node {entry!r:.200}; {suggestion(entry, map(str, self.names))}"
            )
        return np.array(found)

    def name(self, variables: Array, folded: bool = False) -> list[Any]:
        names = [self.names[at] for at in variables.tolist()]
        return [re.sub(r"\[.*?\]", "", str(name)) for name in names] if folded else names


class ConnectomeNodes(GraphNodes):
    """Regions that share a label are numbered after it, as in ``rLOF[3]``."""

    def __init__(self, connectome: Connectome) -> None:
        self.labels = connectome.labels
        self._labelled: dict[str, list[int]] = {}
        for at, label in enumerate(self.labels):
            self._labelled.setdefault(label, []).append(at)
        self.names = list(self.labels)
        for label, own in self._labelled.items():
            for number, at in enumerate(own * (len(own) > 1)):
                self.names[at] = f"{label}[{number}]"
        targets, sources = np.nonzero(connectome.weights)
        self._wire(sources, targets, partial(connectome.weights.__getitem__, (targets, sources)))

    def variables(self, entry: Any) -> Array:
        """A label, a node, a position, or a pattern with ``*`` and ``?``."""
        found = []
        if isinstance(entry, str):
            found = (
                self._labelled.get(entry) or [self.index[entry]]
                if self._knows(entry)
                else [at for at, label in enumerate(self.labels) if fnmatchcase(label, entry)]
            )
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            found = [int(entry)] * (0 <= int(entry) < len(self.labels))
            if self._labelled.get(str(entry), found) != found:
                raise NestedError(
                    f"{entry} may be a position, or the label '{entry}' of another region. "
                    "Give labels, as text."
                )
        if not found:
            raise NestedError(
                f"The connectome has no region {entry!r:.200}; {suggestion(entry, self.labels)}"
            )
        return np.array(found)

    def _knows(self, name: str) -> bool:
        return name in self._labelled or name in self.index


def _steps(name: object) -> tuple[Step, ...]:
    try:
        return parse_path(name) if isinstance(name, str) else ()
    except NestedError:
        return ()


def _begins(steps: tuple[Step, ...], pattern: tuple[Step, ...]) -> bool:
    """Whether a node's path lies under a pattern. A graph does not know a repeat's length."""
    for wanted in pattern:
        while isinstance(wanted, str) and steps and isinstance(steps[0], Index):
            steps = steps[1:]
        if not steps or not (wanted in (steps[0], ANY) or _in_slice(steps[0], wanted)):
            return False
        steps = steps[1:]
    return True


def _in_slice(step: Step, wanted: Step) -> bool:
    match step, wanted:
        case Index(), Index((None, None, None)):
            return True
        case Index(int() as position), Index(tuple() as bounds):
            if any(bound and bound < 0 for bound in bounds):
                raise NestedError("On a graph, a slice cannot count from the end. Use the model.")
            return position in range(position + 1)[slice(*bounds)]
    return False


def nodes_of(source: object, scale: str = "state") -> Nodes:
    if isinstance(source, Particle):
        return ModelNodes(source, scale)
    if isinstance(source, Connectome):
        if scale != "state":
            raise NestedError("A connectome has one scale, that of its regions. Leave scale out.")
        return ConnectomeNodes(source)
    import networkx as nx

    if not isinstance(source, nx.Graph):
        raise NestedError(
            f"Expected a Particle, a Connectome or a networkx graph, got {type(source).__name__}."
        )
    if scale not in ("state", source.graph.get("scale")):
        raise NestedError("A graph has one scale. Pass the model, or call graph(model, scale).")
    return GraphNodes(source)
