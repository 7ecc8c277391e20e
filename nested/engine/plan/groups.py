"""Turn a bundle into a loop body: expressions over numbered rows of memory.

In discrete time the states are signals, and the ``state`` rows hold their earlier values.
"""

import graphlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested.engine.plan.bodies import Body, Trigger
from nested.engine.plan.fusion import Bundle, Site
from nested.engine.plan.optimise import optimised
from nested.engine.plan.propagators import LinearBlock, exponential_slopes
from nested.engine.plan.spikes.triggers import make_trigger, stopped_at_threshold, while_free
from nested.engine.schemes import EXPONENTIAL, FLOW, Numerics
from nested.equations.evaluation import evaluate
from nested.equations.expression import (
    TIME,
    ZERO,
    Expr,
    call,
    holding,
    leaf,
    leaves,
    number,
    rewrite,
    substitute,
    walk,
)
from nested.equations.firing import RESET, SPIKE
from nested.equations.jitted import JittedFunction
from nested.equations.operations import JUMPING, OPERATIONS

LEAN = leaf("lean")
_LEANING = dict.fromkeys([TIME, TIME + LEAN], TIME + LEAN)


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
    numbers: list[float]
    functions: list[JittedFunction]
    variables: Mapping[Site, Expr]
    blocks: Mapping[int, list[LinearBlock]]  # of each unit, under the exponential scheme

    def constant(self, row: int, values: Array, copies: Any = slice(None)) -> Any:
        bundle, (at, tree) = self.bundle, self.constants[row]
        if tree is None:
            return bundle.weights[copies, at] * values[..., bundle.gains[copies, at]]
        return self._evaluated(at, [tree], values, copies)[0]

    def all_constants(self, values: Array) -> Iterator[Array]:
        """Row by row, with the entries of the exponential scheme's blocks among them."""
        entries = {
            (at, index): block.entries(
                np.column_stack(self._evaluated(at, block.matrix + block.amplitudes, values))
            )
            for at, blocks in self.blocks.items()
            for index, block in enumerate(blocks)
        }
        for row, (at, tree) in enumerate(self.constants):
            if tree and tree.op == "propagator":
                yield entries[at, tree.value[0]][:, *tree.value[1:]]
            else:
                yield self.constant(row, values)

    def _evaluated(
        self, at: int, trees: list[Expr], values: Array, copies: Any = slice(None)
    ) -> list[Any]:
        bundle = self.bundle
        bases, unit = bundle.bases[copies, at], bundle.units[at]

        def read(node: Expr) -> Any:
            if node.op == "name":
                return values[..., bases + unit.slots[node.value]]
            if node.op == "constant":
                return evaluate([optimised(unit).constants[node.value]], read)[0]
            if bundle.numbers:
                return bundle.numbers[at][copies, node.value]
            return optimised(unit).numbers[node.value]

        return [one if np.ndim(one) else np.full(len(bases), one) for one in evaluate(trees, read)]


def make_group(
    bundle: Bundle,
    fed: Collection[Site],
    read: Collection[Site],
    jumping: Collection[Site],
    lanes: int,
    numerics: Numerics,
) -> Group:
    """``fed`` and ``read`` are the sites at which stimuli and outside links end and start.

    Spikes move the states at ``jumping``.

    Under the scheme ``FLOW`` a group takes no steps, and its last signals are its flows.
    """
    inliner = _Inliner(bundle, sorted(fed))
    variables = {site: inliner.value(site) for site in inliner.in_order()}
    exponential = numerics.scheme is EXPONENTIAL
    flows, amplitudes = (inliner.exponential(numerics.dt), {}) if exponential else inliner.motion()
    trigger = inliner.trigger(flows, jumping, numerics.adaptive)
    flows = stopped_at_threshold(trigger, flows) if trigger else flows
    shown: list[Expr] = []
    if numerics.scheme is FLOW:
        shown, flows, amplitudes = flows, [ZERO] * len(flows), {}
    lagged = {site for site, lag in inliner.states if lag}
    sent = sorted({*read, *lagged, *inliner.mapped})
    passing = holding(variables.values(), lambda node: node.op in ("port", "time", "noise"))
    early = [site for site in sent if variables[site] not in passing]
    late = [site for site in sent if variables[site] in passing]

    of_states = [variables[site] for site in early]
    reused = _costly_in_common(of_states, [*flows, *amplitudes.values()])
    extra = [tree for tree in reused if tree not in of_states]
    sites: list[Site | None] = [*early, *[None] * len(extra), *late, *[None] * len(shown)]
    signals = [*of_states, *extra, *map(variables.__getitem__, late), *shown]
    row_of = {site: row for row, site in enumerate(sites)}
    stored = {variables[site]: leaf("signal", row_of[site]) for site in late}
    stored = {tree: load for tree, load in stored.items() if tree.args}
    if lagged:
        flows = [
            leaf("signal", row_of[site]) if lag == 1 else leaf("state", row - 1)
            for (site, lag), row in inliner.states.items()
        ]
    as_stored = {variables[site]: stored[variables[site]] for site in inliner.mapped}
    readable = substitute(variables.values(), as_stored | inliner.meanings)
    lasting = {node.value for node in leaves([*flows, *readable], "state")}
    body = Body(
        lanes,
        flows=tuple(substitute(flows, stored)),
        amplitudes=dict(zip(amplitudes, substitute(amplitudes.values(), stored), strict=True)),
        signals=tuple(signals),
        state_signals=len(early) + len(extra),
        reused=tuple(map(signals.index, reused)),
        mapped=tuple(map(row_of.__getitem__, inliner.mapped)),
        lagged=bool(lagged),
        transient=frozenset(range(len(flows))) - lasting,
        adaptive=numerics.adaptive,
        trigger=trigger,
    )
    given = inliner.meanings.values()
    return Group(
        bundle,
        body,
        list(inliner.states),
        list(inliner.ports),
        sites,
        list(inliner.noises),
        list(inliner.constants),
        [node.value for node in given if node.op == "number"],
        [node.value for node in given if node.op == "function"],
        dict(zip(variables, readable, strict=True)),
        inliner.blocks,
    )


def _costly_in_common(first: list[Expr], second: list[Expr]) -> list[Expr]:
    """The largest subtrees that both need, where loading one beats working it out again."""
    costly = holding(first, lambda node: bool(node.args) and not OPERATIONS[node.op].cheap)
    return [node for node in walk(second, stop=costly.__contains__) if node in costly]


def _row[K](rows: dict[K, int], key: K) -> int:
    """A key that is new gets the next row."""
    return rows.setdefault(key, len(rows))


class _Inliner:
    """Numbers the rows, and writes each variable out in terms of them."""

    def __init__(self, bundle: Bundle, ports: list[Site]) -> None:
        self.bundle, self.ports = bundle, {site: row for row, site in enumerate(ports)}
        self.units = [optimised(unit) for unit in bundle.units]
        self.names: dict[Site, str] = {}
        self.states: dict[tuple[Site, int], int] = {}
        self.mapped: list[Site] = []
        self.noises: dict[Site, int] = {}
        self.constants: dict[tuple[int, Expr | None], int] = {}
        self.blocks: dict[int, list[LinearBlock]] = {}
        self.meanings: dict[Expr, Expr] = {}  # of the leaves for numbers and for functions
        self._given: dict[str, dict[object, int]] = {"scalar": {}, "address": {}}
        self._values: dict[Site, Expr] = {}
        self._bindings: list[dict[Expr, Expr]] = [{} for _ in bundle.units]
        for member, unit in enumerate(bundle.units):
            site = {name: (member, at) for name, at in unit.slots.items()}
            site = dict(list(site.items())[: len(site) - len(unit.params)])
            self.names |= {place: name for name, place in site.items()}
            for name in filter(unit.noise.__contains__, unit.flows):
                _row(self.noises, site[name])
            longest = dict.fromkeys(site, 0)
            for source, _, lag in unit.dependencies:
                longest[source] = max(longest[source], lag)
            if unit.discrete:
                self.mapped += [site[name] for name in unit.flows]
                held = [(site[name], lag + 1) for name in site for lag in range(longest[name])]
            else:
                held = [(site[name], 0) for name in unit.flows]
            for key in held:
                _row(self.states, key)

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
        for (site, lag), row in self.states.items():
            if not lag:
                unit, name = self.units[site[0]], self.names[site]
                flows.append(self._unless_held(site, self._bound(site[0], unit.trees[name])))
                if name in unit.noise:
                    size = self._bound(site[0], unit.noise[name])
                    amplitudes[row] = self._unless_held(site, size)
        return flows, amplitudes

    def exponential(self, dt: float) -> list[Expr]:
        """The slope of each continuous state under the exponential scheme, with its noise."""
        slopes = {}
        for member, unit in enumerate(self.bundle.units):
            own = exponential_slopes(self.units[member], list(unit.flows), dt)
            slopes[member], self.blocks[member] = own
        sites = [site for site, _ in self.states]
        held = [
            self._bound(at[0], self.units[at[0]].trees[self.names[at]])
            for at in sites
            if self._is_held(at)
        ]
        found = [self._bound(site[0], slopes[site[0]][self.names[site]]) for site in sites]
        others = substitute(found, {slope: while_free(slope) for slope in held})
        return [
            while_free(slope) if self._is_held(site) else other
            for site, slope, other in zip(sites, found, others, strict=True)
        ]

    def _is_held(self, site: Site) -> bool:
        return self.names[site] in self.bundle.units[site[0]].held

    def _unless_held(self, site: Site, tree: Expr) -> Expr:
        return while_free(tree) if self._is_held(site) else tree

    def trigger(
        self, flows: list[Expr], jumping: Collection[Site], adaptive: bool
    ) -> Trigger | None:
        """A unit that fires is alone in its bundle."""
        unit = self.bundle.units[0]
        if not unit.firing:
            return None
        trees = {label: self._bound(0, self.units[0].trees[label]) for label in unit.events}
        rows = {self.names[site]: row for (site, _), row in self.states.items()}
        resets = {row: trees[RESET + name] for name, row in rows.items() if RESET + name in trees}
        held, jumps = [rows[name] for name in unit.held], [self.states[at, 0] for at in jumping]
        return make_trigger(trees, resets, flows, held, jumps, adaptive)

    def value(self, site: Site) -> Expr:
        if site not in self._values:
            self._values[site] = self._value(site)
        return self._values[site]

    def _value(self, site: Site) -> Expr:
        member, name = site[0], self.names[site]
        equations, unit = self.bundle.units[member], self.units[member]
        if name in equations.inputs or (name == SPIKE and equations.firing):
            return self._input(site)
        if name in equations.flows and not equations.discrete:
            return leaf("state", self.states[site, 0])
        tree = self._bound(member, unit.trees[name])
        if name in equations.definitions:
            return tree
        if name in unit.noise:
            noise = leaf("noise", self.noises[site])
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
                    else total + source
                )
        if site in self.ports:
            total += leaf("port", self.ports[site])
        return rewrite([total], _drop_zero)[0]

    def _constant(self, at: int, tree: Expr | None) -> Expr:
        return leaf("constant", _row(self.constants, (at, tree)))

    def _bound(self, member: int, tree: Expr) -> Expr:
        """A unit's tree, with rows in place of its names."""
        known = self._bindings[member]
        for node in walk([tree], stop=lambda node: node in known or node.op == "hoisted"):
            if node.op == "hoisted":
                known[node] = self._constant(member, node.args[0])
            elif node not in known:
                args = [known[arg] for arg in node.args]
                if node.op in JUMPING and not self.bundle.units[member].discrete:
                    args = substitute(args, _LEANING)
                known[node] = _drop_zero(call(node.op, *args)) if args else self._leaf(member, node)
        return known[tree]

    def _leaf(self, member: int, node: Expr) -> Expr:
        slots, unit = self.bundle.units[member].slots, self.units[member]
        match node.op:
            case "name":
                return self.value((member, slots[node.value]))
            case "lag":
                return leaf("state", self.states[(member, slots[node.value[0]]), node.value[1]])
            case "constant":
                return self._constant(member, unit.constants[node.value])
            case "propagator":
                return self._constant(member, node)
            case "normal":
                return leaf("noise", _row(self.noises, (member, slots[node.value])))
            case "typed" if self.bundle.numbers:
                return self._constant(member, node)
            case "typed":
                return self._passed("scalar", (member, node), number(unit.numbers[node.value]))
            case "function":
                return self._passed("address", node, node)
        return node

    def _passed(self, table: str, key: object, meaning: Expr) -> Expr:
        """A leaf for what the kernel is handed at run time, so that its code can be shared."""
        node = leaf(table, _row(self._given[table], key))
        self.meanings[node] = meaning
        return node


def _drop_zero(node: Expr) -> Expr:
    """Remove the cost of an input that nothing feeds, without changing a bit of any result."""
    if node.op in ("add", "sub") and node.args[1] is ZERO:
        return node.args[0]
    if node.op == "add" and node.args[0] is ZERO:
        return node.args[1]
    if node.op == "fma" and node.args[2] is ZERO:
        return node.args[0] * node.args[1]
    return node
