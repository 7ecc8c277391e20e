"""Turn a bundle into a loop body: expressions over numbered rows of memory.

A *port* is the part of an input that comes from outside the body. A *signal* is a value that
the body leaves in memory for others to read. In discrete time the states are signals, and the
``state`` rows hold their earlier values.
"""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested.engine.plan.fusion import Bundle, Site
from nested.engine.plan.optimise import optimised
from nested.equations.expression import (
    TIME,
    ZERO,
    Expr,
    call,
    holding,
    leaf,
    leaves,
    rewrite,
    spell,
    substitute,
    walk,
)
from nested.equations.operations import evaluate

_CHEAP = {"add", "sub", "mul", "neg", "fma", "abs", "min", "max"}


@frozen(eq=False)
class Body:
    """All that shapes a group's code.

    The first ``carried`` signals depend on states alone, and are renewed with them. The rest are
    *relayed*: they need ports, time or noise. ``kept`` lists the carried ones that flows reuse.
    """

    lanes: int
    flows: tuple[Expr, ...]
    amplitudes: Mapping[int, Expr]
    signals: tuple[Expr, ...]
    carried: int
    kept: tuple[int, ...]
    watched: tuple[int, ...]  # the signals that are states of a map
    lagged: bool
    fleeting: tuple[int, ...]  # the lags that neither a later step nor a recording needs

    @property
    def shifts_in_relay(self) -> bool:
        """With no carried signal to renew first, a map's step takes a single pass."""
        return self.lagged and not self.carried

    @cached_property
    def listing(self) -> str:
        labelled = {f"flow[{row}]": tree for row, tree in enumerate(self.flows)}
        labelled |= {f"amplitude[{row}]": tree for row, tree in self.amplitudes.items()}
        labelled |= {f"signal[{row}]": tree for row, tree in enumerate(self.signals)}
        facts = f"{self.lanes} lanes, {self.carried} carried, kept {self.kept}"
        return f"# {facts}, watched {self.watched}, fleeting {self.fleeting}\n{spell(labelled)}"


@frozen(eq=False)
class Group:
    """A body, and the site behind each of its rows."""

    bundle: Bundle
    body: Body
    states: list[tuple[Site, int]]  # with the lag, which is 0 in continuous time
    ports: list[Site]
    signals: list[Site | None]
    noises: list[Site]
    constants: list[tuple[int, Expr | None]]  # a unit and its tree, or an inlined link
    variables: Mapping[Site, Expr]

    def constant(self, row: int, values: Array, copies: Any = slice(None)) -> Any:
        bundle, (at, tree) = self.bundle, self.constants[row]
        if tree is None:
            return bundle.weights[copies, at] * values[..., bundle.gains[copies, at]]
        bases, slots = bundle.bases[copies, at], bundle.units[at].slots
        value = evaluate([tree], lambda name: values[..., bases + slots[name.value]])[0]
        return value if np.ndim(value) else np.full(len(bases), value)


def make_group(bundle: Bundle, fed: Collection[Site], read: Collection[Site], lanes: int) -> Group:
    """``fed`` and ``read`` are the sites at which stimuli and outside links end and start."""
    writer = _Writer(bundle, sorted(fed))
    variables = {site: writer.value(site) for site in writer.in_order()}
    flows, amplitudes = writer.motion()
    lagged = {site for site, lag in writer.states if lag}
    sent = sorted({*read, *lagged, *writer.mapped})
    relayed = holding(variables.values(), lambda node: node.op in ("port", "time", "noise"))
    early = [site for site in sent if variables[site] not in relayed]
    late = [site for site in sent if variables[site] in relayed]

    kept = _costly_in_common([variables[site] for site in early], [*flows, *amplitudes.values()])
    extra = [tree for tree in kept if tree not in {variables[site] for site in early}]
    sites: list[Site | None] = [*early, *[None] * len(extra), *late]
    signals = [*map(variables.__getitem__, early), *extra, *map(variables.__getitem__, late)]
    stored = {variables[site]: leaf("signal", sites.index(site)) for site in late}
    stored = {tree: load for tree, load in stored.items() if tree.args}
    if lagged:
        flows = [
            leaf("signal", sites.index(site)) if lag == 1 else leaf("state", row - 1)
            for row, (site, lag) in enumerate(writer.states)
        ]
    drawn = {variables[site]: stored[variables[site]] for site in writer.mapped}
    readable = dict(zip(variables, substitute(variables.values(), drawn), strict=True))
    lasting = {node.value for node in leaves([*flows, *readable.values()], "state")}
    body = Body(
        lanes,
        flows=tuple(substitute(flows, stored)),
        amplitudes=dict(zip(amplitudes, substitute(amplitudes.values(), stored), strict=True)),
        signals=tuple(signals),
        carried=len(signals) - len(late),
        kept=tuple(map(signals.index, kept)),
        watched=tuple(map(sites.index, writer.mapped)),
        lagged=bool(lagged),
        fleeting=tuple(row for row in range(len(flows)) if row not in lasting),
    )
    return Group(
        bundle, body, writer.states, writer.ports, sites, writer.noises, writer.constants, readable
    )


def _costly_in_common(first: list[Expr], second: list[Expr]) -> list[Expr]:
    """The largest subtrees that both need, where loading one beats working it out again."""
    costly = holding(first, lambda node: bool(node.args) and node.op not in _CHEAP)
    return [node for node in walk(second, stop=costly.__contains__) if node in costly]


class _Writer:
    """Numbers the rows, and writes each variable out in terms of them."""

    def __init__(self, bundle: Bundle, ports: list[Site]) -> None:
        self.bundle, self.ports = bundle, ports
        self.units = [optimised(unit) for unit in bundle.units]
        self.names: dict[Site, str] = {}
        self.states: list[tuple[Site, int]] = []
        self.mapped: list[Site] = []
        self.noises: list[Site] = []
        self.constants: list[tuple[int, Expr | None]] = []
        self._values: dict[Site, Expr] = {}
        for member, unit in enumerate(bundle.units):
            site = {
                name: (member, at) for name, at in unit.slots.items() if name not in unit.params
            }
            self.names |= {place: name for name, place in site.items()}
            self.noises += [site[name] for name in unit.flows if name in unit.noise]
            if unit.discrete:
                self.mapped += [site[name] for name in unit.flows]
                for name in site:
                    lags = [lag for source, _, lag in unit.dependencies if source == name]
                    self.states += [(site[name], lag + 1) for lag in range(max(lags, default=0))]
            else:
                self.states += [(site[name], 0) for name in unit.flows]

    def in_order(self) -> list[Site]:
        """Each variable after those that it is made from, which keeps recursion shallow."""
        sorter = graphlib.TopologicalSorter(dict.fromkeys(self.names, ()))
        for member, unit in enumerate(self.bundle.units):
            for source, target, lag in unit.dependencies:
                if not lag and (unit.discrete or target in unit.definitions):
                    sorter.add((member, unit.slots[target]), (member, unit.slots[source]))
        for link in self.bundle.inlined:
            sorter.add(link.target, link.source)
        return list(sorter.static_order())

    def motion(self) -> tuple[list[Expr], dict[int, Expr]]:
        """The derivative of each continuous state, and the amplitudes of the noisy ones."""
        flows, amplitudes = [], {}
        for row, (site, lag) in enumerate(self.states):
            if not lag:
                unit, name = self.units[site[0]], self.names[site]
                flows.append(self._bound(site[0], unit.trees[name]))
                if name in unit.noise:
                    amplitudes[row] = self._bound(site[0], unit.noise[name])
        return flows, amplitudes

    def value(self, site: Site) -> Expr:
        if site not in self._values:
            self._values[site] = self._value(site)
        return self._values[site]

    def _value(self, site: Site) -> Expr:
        member, name = site[0], self.names[site]
        equations, unit = self.bundle.units[member], self.units[member]
        if name in equations.inputs:
            return self._input(site)
        if name in equations.flows and not equations.discrete:
            return leaf("state", self.states.index((site, 0)))
        tree = self._bound(member, unit.trees[name])
        if name in equations.definitions:
            return tree
        if name in unit.noise:
            noise = leaf("noise", self.noises.index(site))
            tree = call("fma", self._bound(member, unit.noise[name]), noise, tree)
        return call("where", TIME, tree, self._constant(member, leaf("name", name)))

    def _input(self, site: Site) -> Expr:
        total = ZERO
        for at, link in enumerate(self.bundle.inlined):
            if link.target == site:
                source = self.value(link.source)
                total = (
                    call("fma", self._constant(at, None), source, total)
                    if link.weighted
                    else source
                )
        if site in self.ports:
            total += leaf("port", self.ports.index(site))
        return rewrite([total], _drop_zero)[0]

    def _constant(self, at: int, tree: Expr | None) -> Expr:
        if (at, tree) not in self.constants:
            self.constants.append((at, tree))
        return leaf("constant", self.constants.index((at, tree)))

    def _bound(self, member: int, tree: Expr) -> Expr:
        slots, meanings = self.bundle.units[member].slots, {}
        for node in leaves([tree], "name", "lag", "constant"):
            if node.op == "name":
                meanings[node] = self.value((member, slots[node.value]))
            elif node.op == "lag":
                name, lag = node.value
                meanings[node] = leaf("state", self.states.index(((member, slots[name]), lag)))
            else:
                meanings[node] = self._constant(member, self.units[member].constants[node.value])
        return rewrite(substitute([tree], meanings), _drop_zero)[0]


def _drop_zero(node: Expr) -> Expr:
    """Remove the cost of an input that nothing feeds, without changing a bit of any result."""
    if node.op in ("add", "sub") and node.args[1] is ZERO:
        return node.args[0]
    if node.op == "add" and node.args[0] is ZERO:
        return node.args[1]
    if node.op == "fma" and node.args[2] is ZERO:
        return node.args[0] * node.args[1]
    return node
