"""What composing did to the roles of each part's states."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.text import counted
from nested.blankets.checks import roles_by_address
from nested.blankets.graph.nodes import particles_at
from nested.blankets.graph.wiring import Wiring, wiring_of
from nested.blankets.partitions import Partition, partition_of
from nested.blankets.reports import LINES_SHOWN, link_names
from nested.blankets.role_tables import THROUGH, RoleTable
from nested.blankets.roles import ACTIVE, EXTERNAL, ROLES, SENSORY, blanket_inside
from nested.model.layout import Copies, Layout
from nested.model.particle import Particle, require_particle, require_scale
from nested.model.paths.grammar import join
from nested.model.paths.naming import paths_of
from nested.model.paths.select import place_of


@frozen(repr=False)
class RoleChange:
    """A part's roles on its own and in the whole. ``links`` has those that moved each node."""

    alone: Partition
    whole: Partition
    links: Mapping[str, tuple[str, ...]]

    def lines(self) -> Iterator[str]:
        for node, links in self.links.items():
            before, after = (
                next(role for role in ROLES if node in getattr(roles, role))
                for roles in (self.alone, self.whole)
            )
            yield f"{node}: {before} alone, {after} in the whole, through {' and '.join(links)}"

    def __repr__(self) -> str:
        return "\n".join(islice(self.lines(), LINES_SHOWN)) or "no role changed"


class RoleChanges(Mapping[str, RoleChange]):
    """A ``RoleChange`` for each part. The path of any other particle works as a key too."""

    def __init__(self, model: Particle, parts: list[str]) -> None:
        self._model, self._parts, self._wiring = model, parts, wiring_of(model)
        self._alone: dict[tuple[Layout, bytes], Array] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __contains__(self, path: object) -> bool:
        return path in self._parts

    def __getitem__(self, path: str) -> RoleChange:
        base, alone, whole = self._roles(path)
        nodes = np.flatnonzero(alone != THROUGH)
        names = paths_of(self._model.layout, base + nodes)
        table, links = RoleTable(self._wiring, whole, np.array([base])), {}
        for at in np.flatnonzero(alone[nodes] != whole[nodes]):
            gains = _causes(table, alone, nodes[at : at + 1])
            links[names[at]] = link_names(self._model.layout, gains)
        return RoleChange(
            partition_of(names, alone[nodes]), partition_of(names, whole[nodes]), links
        )

    def _roles(self, path: str) -> tuple[int, Array, Array]:
        part = self._model.part(path)
        base = place_of(self._model.layout, path)[1]
        key = part.layout, (part.values != 0).tobytes()
        if key not in self._alone:
            self._alone[key] = _derived(wiring_of(part), roles_by_address(part.layout), 0)
        return base, self._alone[key], _derived(self._wiring, self._alone[key], base)

    @cached_property
    def changed(self) -> tuple[str, ...]:
        """The parts in which some role changed."""
        return tuple(path for path in self if not np.array_equal(*self._roles(path)[1:]))

    def __repr__(self) -> str:
        lines = (line for path in self.changed for line in self[path].lines())
        shown = list(islice(lines, LINES_SHOWN + 1))
        shown[LINES_SHOWN:] = ["..."] * (len(shown) > LINES_SHOWN)
        heading = f"roles changed in {len(self.changed):,} of {counted(len(self), 'part')}"
        return "\n  ".join([heading, *shown])


def _derived(wiring: Wiring, promised: Array, base: int) -> Array:
    """The least changes of role that make a particle obey the flow rules."""

    def find(roles: Array, own: tuple[int, ...], forward: bool, theirs: tuple[int, ...]) -> Array:
        # There and back from the particle, so that the cost does not grow with the whole.
        neighbours = RoleTable(wiring, roles, np.array([base])).neighbours
        others = neighbours(base + np.flatnonzero(np.isin(roles, own)), forward, theirs)
        return neighbours(others, not forward, own) - base

    return blanket_inside(promised, find)


def _causes(table: RoleTable, alone: Array, node: Array) -> list[int]:
    """A node becomes active by feeding the outside, or a node that has become sensory."""
    base, sensing, gains = int(table.bases[0]), table.bases[0] + node, []
    if table.roles[node[0]] == ACTIVE:
        gains = table.links_between(0, sensing, table.neighbours(sensing, True, (EXTERNAL,)))
        sensing = table.neighbours(sensing, True, (SENSORY,))
    sensing = sensing[alone[sensing - base] != SENSORY]
    gains += table.links_between(0, table.neighbours(sensing, False, (EXTERNAL,)), sensing)
    return sorted(set(gains))


def _parts(layout: Layout, path: str = "") -> Iterator[str]:
    for at in range(len(layout.offsets) - 1):
        child, name = layout.child(at), join(path, layout.child_name(at))
        yield from _parts(child, name) if isinstance(child, Copies) else [name]


def role_changes(model: Particle, scale: str | None = None) -> RoleChanges:
    """Each part's roles alone and in the whole, and the links that changed them.

    The parts are those one level down, copy by copy, or else the nodes at ``scale``. Alone, a
    part has the roles that it declares, and its other states are internal. In the whole, a state
    that the outside feeds is sensory, and an internal one that feeds the outside or a sensory
    state is active.

    >>> import nested, scales
    >>> cells = {"pre": scales.neuron(), "post": scales.neuron()}
    >>> role_changes(nested.compose(cells, [nested.Link("pre.w", "post.I", name="oops")]))
    roles changed in 1 of 2 parts
      pre.w: internal alone, active in the whole, through oops
    """
    layout = require_particle(model, "The model").layout
    if scale in (None, "state"):
        return RoleChanges(model, list(_parts(layout)))
    require_scale(model, str(scale))
    return RoleChanges(model, particles_at(layout, str(scale))[0])
