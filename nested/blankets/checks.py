"""Test declared blankets, or a partition, against the flow rules (the paper's Eq. 2)."""

from collections import Counter
from typing import Any

import numpy as np

from nested._util.arrays import Array, joined, read_only
from nested._util.errors import NestedError, listing
from nested._util.text import counted
from nested.blankets.graph.nodes import ModelNodes, Nodes, nodes_of
from nested.blankets.graph.wiring import full_links, wiring_of
from nested.blankets.partitions import Partition, require_partition
from nested.blankets.reports import Breaches, Report, Tally, Verdict
from nested.blankets.role_tables import EXPOSED, THROUGH, UNSHIELDED, RoleTable
from nested.blankets.roles import EXTERNAL, INTERNAL, ROLES
from nested.model.flatten import census
from nested.model.layout import Layout, per_layout
from nested.model.particle import Particle
from nested.model.paths.kinds import OBSERVER, STATE, kinds
from nested.model.paths.naming import paths_of
from nested.model.validate import declared_roles

MAX_VIOLATIONS = 1_000_000


def check(model_or_graph: Any, partition: Partition | None = None) -> Report:
    """Test every declared blanket, at every depth, or else the partition given.

    No edge may run from external to internal or active nodes, or from internal to external or
    sensory ones. A blanket that obeys this, but shields nothing, is vacuous.

    >>> import scales
    >>> check(scales.hierarchy(3))
    holds: 16 declared blankets obey the flow rules
    """
    if isinstance(model_or_graph, Particle) and (full := full_links(model_or_graph.layout)):
        # What holds with every entry of these links in use holds with fewer, and is quick to see.
        filled = ModelNodes(model_or_graph, "state", wiring_of(model_or_graph, full))
        report = _check(filled, partition, room=0)
        if report.verdict != "broken" and not any(
            doubt in str(report) for doubt in (UNSHIELDED, EXPOSED)
        ):
            return report
    return _check(nodes_of(model_or_graph), partition, MAX_VIOLATIONS)


def _check(nodes: Nodes, partition: Partition | None, room: int) -> Report:
    collector = _ViolationCollector(nodes, room)
    if partition is not None:
        return _check_partition(nodes, require_partition(partition), collector)
    if not isinstance(nodes, ModelNodes):
        raise NestedError("Only a model declares blankets. Pass a partition to check against.")
    return _check_declared(nodes, collector)


def _check_declared(nodes: ModelNodes, collector: _ViolationCollector) -> Report:
    layout = nodes.model.layout
    by_scale: dict[str | None, Tally] = dict.fromkeys(nodes.model.scales, Tally())
    caveats = Counter[str]()
    for particle, bases in census(layout).items():
        if particle.blanket is None:
            continue
        bases = _outside_observers(layout, particle, bases)
        table = RoleTable(nodes.wiring, roles_by_address(particle), bases)
        broken = collector.run(table, particle)
        caveat = _caveat(table) if len(bases) else ""
        caveats[caveat] += len(bases) - broken
        tally = Tally(len(bases), broken, (len(bases) - broken) * (caveat == UNSHIELDED))
        by_scale[particle.scale] = by_scale.get(particle.scale, Tally()) + tally
    total = sum(by_scale.values(), Tally())
    complete = collector.room >= 0
    return Report(total.verdict, by_scale, complete, _summary(total, caveats), collector.found)


def _caveat(table: RoleTable) -> str:
    """Why a blanket that obeys the flow rules may yet shield less than it seems to."""
    if table.is_vacuous():
        return UNSHIELDED
    if INTERNAL not in table.roles:
        return "there is no internal state to shield"
    return EXPOSED if table.exposed() else ""


def _summary(total: Tally, caveats: Counter[str]) -> str:
    if total.broken:
        return f"{total.broken:,} of {counted(total.checked, 'declared blanket')} broken"
    if not total.checked:
        return "no particle declares a blanket"
    obeying = f"{counted(total.checked, 'declared blanket')} obey{'s' * (total.checked == 1)}"
    but = " and ".join(
        f"in {n:,} {caveat}" for caveat, n in sorted(caveats.items()) if caveat and n
    )
    return f"{obeying} the flow rules{but and f', but {but}'}"


def _outside_observers(layout: Layout, particle: Layout, bases: Array) -> Array:
    """The instances that are not observers, and lie inside none."""
    unmarked = np.flatnonzero(kinds(particle) & OBSERVER == 0)
    return bases[kinds(layout)[bases + unmarked[0]] & OBSERVER == 0] if len(unmarked) else bases[:0]


@per_layout
def roles_by_address(particle: Layout) -> Array:
    flags = kinds(particle)
    roles = np.where(flags & STATE, INTERNAL, THROUGH).astype(np.int8)
    for role, addresses in declared_roles(particle).items():
        roles[addresses] = ROLES.index(role)
    roles[flags & OBSERVER > 0] = THROUGH
    return read_only(roles)


def declared_partition(model: Particle) -> Partition:
    roles = roles_by_address(model.layout)
    return Partition(*(paths_of(model.layout, np.flatnonzero(roles == at)) for at in range(4)))


def _check_partition(nodes: Nodes, partition: Partition, collector: _ViolationCollector) -> Report:
    roles = assigned_roles(nodes, partition)
    lacking = [ROLES[role] for role in (INTERNAL, EXTERNAL) if role not in roles]
    verdict: Verdict = "holds"
    summary = "the partition obeys the flow rules"
    table = RoleTable(nodes.wiring, roles, np.zeros(1, int))
    if collector.run(table, None):
        verdict, summary = "broken", "the partition breaks the flow rules"
    elif lacking:
        verdict, summary = "vacuous", f"the partition has no {' and no '.join(lacking)} node"
    elif table.is_vacuous():
        verdict, summary = "vacuous", UNSHIELDED
    elif table.exposed():
        summary += f", but {EXPOSED}"
    return Report(verdict, {}, collector.room >= 0, summary, collector.found)


def assigned_roles(nodes: Nodes, partition: Partition, whole: bool = True) -> Array:
    """Each variable's role. Unless ``whole``, nodes may be left out."""
    is_node = nodes.wiring.is_node
    listed = [nodes.select(getattr(partition, role)) for role in ROLES]
    if isinstance(nodes, ModelNodes):
        listed = [own[kinds(nodes.model.layout)[own] & OBSERVER == 0] for own in listed]
    uses = np.bincount(joined(listed), minlength=len(is_node))
    for fault, wrong in (("lists twice", uses > 1), ("leaves out", is_node & (uses == 0) & whole)):
        if wrong.any():
            names = listing(nodes.name(np.flatnonzero(wrong)[:20]))
            raise NestedError(f"The partition {fault}: {names}. Give each state exactly one role.")
    roles = np.full(len(is_node), THROUGH, np.int8)
    for role, own in enumerate(listed):
        roles[own] = role
    return roles


class _ViolationCollector:
    """Collects violations while there is room. Verdicts and tallies stay exact after that.

    With no room to begin with, it stops at the first.
    """

    def __init__(self, nodes: Nodes, room: int) -> None:
        self.nodes, self.room, self.hasty = nodes, room, not room
        self.found: list[Breaches] = []

    def run(self, table: RoleTable, particle: Layout | None) -> int:
        """The number of instances that are broken."""
        broken, batches = np.zeros(len(table.bases), bool), []
        for instances, edges in table.breaches():
            broken[instances] = True
            if self.hasty and len(instances):
                break
            while self.room >= 0 and (batch := next(edges, None)):
                batches.append([column[: self.room] for column in batch])
                self.room -= len(batch[0])
        if batches:
            columns = list(map(joined, zip(*batches, strict=True)))
            order = np.lexsort(columns[::-1])
            self.found.append(Breaches(self.nodes, table, particle, *(c[order] for c in columns)))
        return int(broken.sum())
