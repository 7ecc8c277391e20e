"""A unit's equations: parsed, checked, and free of any values."""

from __future__ import annotations

import graphlib
import math
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

from attrs import astuple, evolve, field, frozen

from nested._util.errors import NestedError, suggestion
from nested.equations.expression import Expr, leaf, leaves, number, rewrite, spell, substitute
from nested.equations.firing import SPIKE, Firing, firing_reads, parse_firing
from nested.equations.jitted import JittedFunction
from nested.equations.parse import NAME, RESERVED, parse_expression, split_statements
from nested.equations.singularities import remove_singularities

MAX_TEXT = 1_000_000

_LEFT_SIDE = re.compile(
    rf"\s*(?:d(?P<flow>{NAME})\s*/\s*dt|(?P<map>{NAME})\s*\[\s*t\s*\]|(?P<defined>{NAME}))\s*=(?!=)"
)


@frozen(eq=False)
class Equations:
    """``flows`` holds each state's derivative or, in discrete time, its new value.

    A unit that fires has the variable ``spike``, the trees ``events`` of ``parse_firing``, and the
    states that are ``held`` while it is refractory.
    """

    flows: Mapping[str, Expr] = field(factory=dict)
    definitions: Mapping[str, Expr] = field(factory=dict)
    inputs: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    noise: Mapping[str, Expr] = field(factory=dict)
    discrete: bool | None = None
    source: tuple[Any, ...] = ()  # the arguments of ``parse_equations``
    firing: Firing | None = None
    events: Mapping[str, Expr] = field(factory=dict)
    held: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source:  # the text is smaller, and finds the equations that are parsed already
            return partial(parse_equations, firing=self.firing), self.source
        return Equations, astuple(self, recurse=False)

    @property
    def functions(self) -> tuple[JittedFunction, ...]:
        return self.source[4:]

    @cached_property
    def timed(self) -> bool:
        """Whether any equation reads ``t``."""
        trees = (*self.flows.values(), *self.definitions.values(), *self.noise.values())
        return bool(leaves([*trees, *self.events.values()], "time"))

    @property
    def derived(self) -> tuple[str, ...]:
        """The variables that are neither states nor inputs."""
        return (*self.definitions, *[SPIKE] * bool(self.firing))

    @cached_property
    def slots(self) -> dict[str, int]:
        """The offset of each name within a unit."""
        names = (*self.flows, *self.derived, *self.inputs, *self.params)
        return {name: offset for offset, name in enumerate(names)}

    @cached_property
    def key(self) -> str:
        """Equal for equations that mean the same, however they were spaced or commented."""
        amplitudes = {f"{state} noise": amplitude for state, amplitude in self.noise.items()}
        counts = len(self.flows), len(self.inputs), self.discrete
        firing = f" {self.held} {self.firing.trains}" if self.firing else ""
        return f"{list(self.slots)} {counts}{firing}\n" + spell(
            {**self.flows, **self.definitions, **amplitudes, **self.events}
        )

    @cached_property
    def dependencies(self) -> list[tuple[str, str, int]]:
        """``(source, target, lag)`` for each variable that another's trees read."""
        found = [(a, b, 0) for a, b in firing_reads(self.events) if a not in self.params]
        for target, tree in (*self.flows.items(), *self.definitions.items(), *self.noise.items()):
            for node in leaves([tree], "name", "lag"):
                source, lag = node.value if node.op == "lag" else (node.value, 0)
                if source not in self.params:
                    found.append((source, target, lag))
        return list(dict.fromkeys(found))

    @cached_property
    def expanded(self) -> Equations:
        """The same equations with defined quantities written out and each 0/0 resolved."""
        written: dict[Expr, Expr] = {}
        edges = [(a, b) for a, b, lag in self.dependencies if not lag and b in self.definitions]
        for name in (*_ordered(edges, ""), *self.definitions):
            if name in self.definitions and leaf("name", name) not in written:
                [written[leaf("name", name)]] = substitute([self.definitions[name]], written)

        def expand(trees: Mapping[str, Expr]) -> dict[str, Expr]:
            whole = remove_singularities(substitute(trees.values(), written))
            return dict(zip(trees, whole, strict=True))

        kinds = "flows", "definitions", "noise", "events"
        trees: dict[str, Any] = {kind: expand(getattr(self, kind)) for kind in kinds}
        return evolve(self, source=(), **trees)


def noise_parameter(state: str) -> str:
    return f"{state}.noise"


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise NestedError(
            f"{name!r:.60} cannot name {what}. Use letters, digits and underscores, "
            "and start with a letter."
        )
    return str(name)


@lru_cache(maxsize=1024)
def parse_equations(
    text: str,
    params: tuple[str, ...],
    inputs: tuple[str, ...],
    noise: tuple[tuple[str, str | None], ...],
    *functions: JittedFunction,
    firing: Firing | None = None,
) -> Equations:
    """Parse a unit. An amplitude of ``None`` stands for a number, which becomes a parameter."""
    if len(text) > MAX_TEXT:
        raise NestedError(f"The equations have {len(text)} characters; the limit is {MAX_TEXT}.")
    source = text, params, inputs, noise, *functions
    statements = [_parse_statement(one, functions) for one in split_statements(text)]
    if not statements and not firing:
        raise NestedError("A unit needs at least one equation, such as 'dx/dt = -x'.")
    roles = _roles(statements, params, inputs, bool(firing))
    forms = {statement.form for statement in statements}
    if firing and "map" in forms:
        raise NestedError(
            "spike= needs continuous time. In a map, write the reset with where(...)."
        )
    forms |= {"flow"} if firing else set()
    if {"flow", "map"} <= forms:
        raise NestedError(
            "The equations mix continuous time (dx/dt = ...) with discrete time (x[t] = ...). "
            "Write all states one way."
        )

    def bound(tree: Expr, where: str) -> Expr:
        return rewrite([tree], lambda node: _bind(node, roles, "flow" in forms, where))[0]

    flows = {s.name: bound(s.tree, s.where) for s in statements if s.form != "defined"}
    definitions = {s.name: bound(s.tree, s.where) for s in statements if s.form == "defined"}
    amplitudes = {}
    for state, amplitude in noise:
        if state not in flows:
            raise NestedError(f"noise: {state!r} is not a state; {suggestion(state, flows)}")
        if amplitude is None:
            params += (noise_parameter(state),)
            amplitudes[state] = leaf("name", params[-1])
        else:
            where = f"The noise of {state}"
            amplitudes[state] = bound(parse_expression(amplitude, where, functions), where)

    lagged = "map" in forms or leaves(definitions.values(), "lag")
    discrete = False if "flow" in forms else True if lagged else None
    equations = Equations(flows, definitions, inputs, params, amplitudes, discrete, source)
    if firing:
        events, held = parse_firing(firing, flows, params, roles, bound, functions)
        equations = evolve(equations, firing=firing, events=events, held=held)
    _refuse_loops(equations)
    return equations


@frozen
class _Statement:
    form: str
    name: str
    tree: Expr
    where: str


def _parse_statement(text: str, functions: tuple[JittedFunction, ...]) -> _Statement:
    left = _LEFT_SIDE.match(text)
    if not left or not left.lastgroup:
        raise NestedError(
            f"{text!r:.200} is not an equation. Write 'dx/dt = ...', 'x[t] = ...' or 'y = ...', "
            "with nothing else on the left. To continue over several lines, use brackets."
        )
    where = f"In {left[0].rstrip('=').strip()}"
    tree = parse_expression(text[left.end() :], where, functions)
    return _Statement(left.lastgroup, left[left.lastgroup], tree, where)


def _roles(
    statements: list[_Statement], params: tuple[str, ...], inputs: tuple[str, ...], fires: bool
) -> dict[str, str]:
    named = [
        (s.name, "a defined quantity" if s.form == "defined" else "a state") for s in statements
    ]
    named += [(name, "an input") for name in inputs] + [(name, "a parameter") for name in params]
    roles = {SPIKE: "the unit's own spike"} if fires else {}
    for name, role in named:
        if checked_name(name, role) in RESERVED:
            raise NestedError(f"{name!r} is reserved, so it cannot name {role}. Rename it.")
        if name in roles:
            raise NestedError(f"{name!r} is both {roles[name]} and {role}. Remove or rename one.")
        roles[name] = role
    return roles


def _bind(node: Expr, roles: Mapping[str, str], continuous: bool, where: str) -> Expr:
    if node.op not in ("name", "lag"):
        return node
    name, lag = node.value if node.op == "lag" else (node.value, 0)
    if name not in roles:
        if name == "pi" and node.op == "name":
            return number(math.pi)
        raise NestedError(
            f"{where}: unknown name {name!r}; {suggestion(name, roles)} "
            "Otherwise add it to params or inputs."
        )
    if node.op == "lag" and continuous:
        raise NestedError(
            f"{where}: {name}[...] belongs to discrete time. "
            "In continuous time, feed an input through a link with a delay."
        )
    if node.op == "lag" and roles[name] == "a parameter":
        raise NestedError(f"{where}: {name!r} is a parameter, so it takes no time index.")
    return node if lag else leaf("name", name)


def _refuse_loops(equations: Equations) -> None:
    reads = equations.dependencies
    _ordered(
        [(source, target) for source, target, _ in reads if target in equations.derived],
        "has no state in it. Make one of these a state.",
    )
    if equations.discrete:
        _ordered(
            [(source, target) for source, target, lag in reads if not lag],
            "has no lag in it. A bare name means [t]; write [t-1] for the step before.",
        )


def _ordered(edges: list[tuple[str, str]], complaint: str) -> list[str]:
    sorter = graphlib.TopologicalSorter[str]()
    for source, target in edges:
        sorter.add(target, source)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        raise NestedError(f"The loop {' -> '.join(error.args[1])} {complaint}") from None
