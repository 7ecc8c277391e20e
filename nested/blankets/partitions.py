"""A partition of nodes into the four roles, given by hand or derived around a chosen inside."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit, listing
from nested.blankets.graph.nodes import NONE, Nodes, nodes_of
from nested.blankets.roles import ROLES, blanket_outside, finder, no_blanket


def _node_set(nodes: Any) -> frozenset[Any]:
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        return frozenset({nodes})
    listed = nodes if isinstance(nodes, frozenset) else list(nodes)
    try:
        result = frozenset(listed)
    except TypeError as error:
        raise NestedError(
            f"A role takes a path or a flat list of them, got {nodes!r:.60}."
        ) from error
    if len(result) < len(listed):
        twice = next(node for node in result if list(listed).count(node) > 1)
        raise NestedError(f"The partition lists {twice!r} twice. List it once.")
    return result


@frozen(repr=False)
class Partition:
    """Four sets of nodes. Written by hand, a particle's path stands for all of its states."""

    internal: frozenset[Any] = field(default=(), converter=_node_set)
    active: frozenset[Any] = field(default=(), converter=_node_set)
    sensory: frozenset[Any] = field(default=(), converter=_node_set)
    external: frozenset[Any] = field(default=(), converter=_node_set)

    def __attrs_post_init__(self) -> None:
        for at, role in enumerate(ROLES):
            for other in ROLES[:at]:
                if (node := culprit(getattr(self, role) & getattr(self, other))) is not None:
                    raise NestedError(
                        f"The partition lists {node!r} twice, as {other} and as {role}. "
                        "Give it one role."
                    )

    @property
    def blanket(self) -> frozenset[Any]:
        return self.active | self.sensory

    @property
    def autonomous(self) -> frozenset[Any]:
        """The nodes that external ones cannot influence directly."""
        return self.internal | self.active

    @property
    def particular(self) -> frozenset[Any]:
        """The nodes that make up the particle."""
        return self.internal | self.blanket

    def __repr__(self) -> str:
        roles = (f"{role}=[{listing(sorted(getattr(self, role), key=str))}]" for role in ROLES)
        return f"Partition({', '.join(roles)})"


def partition(model_or_graph: Any, internal: Any, scale: str = "state") -> Partition:
    """Derive the roles around some internal nodes, given as a path or a list.

    Their children are active. The other parents of internal and active nodes are sensory, and
    the rest are external. The result always obeys the flow rules.

    >>> import scales
    >>> partition(scales.neuron_pair(), "post.w")
    Partition(internal=['post.w'], active=['post.v'], sensory=['pre.v'], external=['pre.w'])
    """
    nodes = nodes_of(model_or_graph, scale)
    inside, find = whole_nodes(nodes, internal), finder(partial(_neighbours, nodes))
    return partition_of(nodes.names, blanket_outside(no_blanket(inside), find))


def partition_of(names: Sequence[Any], roles: Array) -> Partition:
    return Partition(*(frozenset(compress(names, (roles == at).tolist())) for at in range(4)))


def require_partition(value: object) -> Partition:
    if not isinstance(value, Partition):
        raise NestedError(
            f"Expected a Partition, got {type(value).__name__}. Make one with nested.partition."
        )
    return value


def whole_nodes(nodes: Nodes, given: Any, role: str = "internal") -> Array:
    """Mark the nodes that a path or a list names."""
    chosen = np.zeros(len(nodes.owner), bool)
    entries = nodes.entries(given)
    chosen[nodes.select(entries)] = True
    inside = _owners(nodes, chosen & nodes.wiring.is_node)
    if entries and not inside.any():
        raise NestedError(
            f"There is no state in {listing(entries)}, observers aside. Name states, or "
            "particles that have some."
        )
    if (variable := culprit(np.flatnonzero(_members(nodes, inside) & ~chosen))) is not None:
        node = nodes.names[nodes.owner[variable]]
        raise NestedError(
            f"The {role} paths cover only part of the node {node!r}. "
            "Name whole nodes, or use a finer scale."
        )
    return inside


def _neighbours(nodes: Nodes, marked: Array, backward: bool) -> Array:
    return _owners(nodes, nodes.wiring.spread(_members(nodes, marked), backward))


def _members(nodes: Nodes, marked: Array) -> Array:
    return np.asarray(np.r_[marked, False][nodes.owner] & (nodes.owner != NONE))


def _owners(nodes: Nodes, variables: Array) -> Array:
    marked = np.zeros(len(nodes.names), bool)
    marked[nodes.owner[variables]] = True
    return marked
