"""The outcome of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from html import escape
from operator import add
from typing import Any, Literal

import numpy as np
from attrs import astuple, field, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.text import counted
from nested.blankets.graph.nodes import ModelNodes, Nodes
from nested.blankets.role_tables import RoleTable
from nested.blankets.roles import ROLES
from nested.model.layout import Assembly, Layout
from nested.model.links.ends import as_written
from nested.model.links.wires import wires
from nested.model.paths.grammar import join
from nested.model.paths.naming import lineage

Verdict = Literal["holds", "broken", "vacuous"]
LINES_SHOWN = 20
VERDICT_COLOURS = {"holds": "#1a7f37", "broken": "#cf222e", "vacuous": "#9a6700"}


@frozen(eq=False)
class Breaches:
    """Forbidden edges of one blanket. ``particle`` is ``None`` for a partition of the whole."""

    nodes: Nodes
    table: RoleTable
    particle: Layout | None
    instances: Array
    sources: Array
    targets: Array

    def particle_path(self, instance: int) -> str:
        if self.particle is None or not isinstance(self.nodes, ModelNodes):
            return ""
        holders = lineage(self.nodes.model.layout, int(self.table.bases[instance]))
        return next(path for path, layout, _ in holders if layout == self.particle)

    def kinds(self) -> list[str]:
        ends = (self.table.role(self.instances, at).tolist() for at in (self.sources, self.targets))
        return [f"{ROLES[source]}->{ROLES[target]}" for source, target in zip(*ends, strict=True)]

    def violations(self, chosen: Array) -> list[Violation]:
        instances = self.instances[chosen].tolist()
        paths = {instance: self.particle_path(instance) for instance in set(instances)}
        sources, targets = (self.nodes.name(ends[chosen]) for ends in (self.sources, self.targets))
        kinds = self.kinds()
        return [
            Violation(paths[instance], source, target, kinds[at], self, at)
            for at, instance, source, target in zip(
                chosen.tolist(), instances, sources, targets, strict=True
            )
        ]

    def links(self, at: int) -> tuple[str, ...]:
        if not isinstance(self.nodes, ModelNodes):
            return ()
        ends = self.sources[at : at + 1], self.targets[at : at + 1]
        gains = self.table.links_between(self.instances[at], *ends)
        return link_names(self.nodes.model.layout, gains)


def link_names(root: Layout, gains: list[int]) -> tuple[str, ...]:
    # The terms of one equation have a link each, but are named once.
    return tuple(dict.fromkeys(name for gain in gains for name in _link_names(root, gain)))


def _link_names(root: Layout, gain: int) -> list[str]:
    *_, (path, owner, start) = lineage(root, gain)
    if not isinstance(owner, Assembly):
        return []
    for wire in wires(owner):
        if wire.link and start + wire.gain == gain:
            if wire.link.name:
                return [join(path, wire.link.name)]
            if words := as_written(owner, wire):
                return [f"{words} in {path}" if path else words]
    return []


@frozen
class Violation:
    """An edge from ``source`` to ``target`` that the blanket of ``particle`` forbids."""

    particle: str
    source: Any
    target: Any
    kind: str
    _found: Breaches = field(eq=False, repr=False)
    _at: int = field(eq=False, repr=False)

    @cached_property
    def links(self) -> tuple[str, ...]:
        """The links that carry it: the path of a named one, or the two ends of another."""
        return self._found.links(self._at)

    def __str__(self) -> str:
        through = f", through the link {' and '.join(self.links)}" if self.links else ""
        particle = self.particle or "the model"
        return f"{particle}: {self.source} -> {self.target} is {self.kind}{through}"


@frozen
class Tally:
    """How many blankets were checked, how many are broken, and how many others shield no state."""

    checked: int = 0
    broken: int = 0
    vacuous: int = 0

    @property
    def verdict(self) -> Verdict:
        return "broken" if self.broken else "holds" if self.checked > self.vacuous else "vacuous"

    def __add__(self, other: Tally) -> Tally:
        return Tally(*map(add, astuple(self), astuple(other), strict=True))


@frozen(eq=False, repr=False)
class Report:
    """``verdict`` is ``"holds"``, ``"broken"`` or ``"vacuous"``.

    ``by_scale`` tallies the declared blankets under each scale label. ``complete`` is false if
    there were too many violations to list them all.
    """

    verdict: Verdict
    by_scale: Mapping[str | None, Tally]
    complete: bool
    _summary: str
    _breaches: list[Breaches]

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        return tuple(
            v for found in self._breaches for v in found.violations(np.arange(len(found.sources)))
        )

    def first(self, count: int) -> list[Violation]:
        """Some of the violations, without naming them all."""
        found: list[Violation] = []
        for own in self._breaches:
            found += own.violations(np.arange(min(len(own.sources), count - len(found))))
        return found

    @property
    def ends(self) -> Array:
        """The addresses of each violation's source and target, in the same order."""
        return np.vstack(
            [np.zeros((0, 2), int), *(np.c_[own.sources, own.targets] for own in self._breaches)]
        )

    def __bool__(self) -> bool:
        raise NestedError("A report has three outcomes. Test report.verdict == 'holds'.")

    def _repr_html_(self) -> str:
        verdict, _, rest = repr(self).partition(": ")
        summary, *faults = map(escape, rest.split("\n  "))
        listed = "".join(f"<li><code>{fault}</code></li>" for fault in faults)
        marked = f'<b style="color:{VERDICT_COLOURS[verdict]}">{verdict}</b>'
        return f"<p>{marked}: {summary}</p><ul>{listed}</ul>"

    def __repr__(self) -> str:
        """Copies of one fault are folded into one line."""
        copies: Counter[object] = Counter()
        examples: dict[object, tuple[Breaches, int]] = {}
        for found in self._breaches:
            ends = (found.nodes.name(at, folded=True) for at in (found.sources, found.targets))
            scale = found.particle and (found.particle.scale, found.particle.height)
            for at, fault in enumerate(zip(*ends, found.kinds(), strict=True)):
                examples.setdefault((scale, fault), (found, at))
                copies[scale, fault] += 1
        total = f"{'' if self.complete else 'at least '}{counted(copies.total(), 'violation')}"
        lines = [f"{self.verdict}: {f'{total}; ' if copies else ''}{self._summary}"]
        for key, (found, at) in list(examples.items())[:LINES_SHOWN]:
            more = f" (and {copies[key] - 1:,} more like it)" if copies[key] > 1 else ""
            lines.append(f"  {found.violations(np.array([at]))[0]}{more}")
        if len(examples) > LINES_SHOWN:
            lines.append(
                f"  ... and {len(examples) - LINES_SHOWN:,} more faults in report.violations"
            )
        return "\n".join(lines)
