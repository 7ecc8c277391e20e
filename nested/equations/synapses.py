"""Synapses: states on each edge, which move at spikes and relax exactly in between."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from nested._util.errors import NestedError, culprit, suggestion
from nested.equations.assignments import parse_assignments
from nested.equations.derivatives import derivative
from nested.equations.equations import Equations, parse_equations
from nested.equations.evaluation import evaluate
from nested.equations.expression import ZERO, Expr, leaf, leaves, number, substitute
from nested.equations.operations import JUMPING
from nested.equations.parse import split_statements

WEIGHT, JUMP, POST = "w", "jump", "post."
INSTANT = 1e-200  # stands for a time constant of 0


@frozen(repr=False)
class Synapse:
    """What ``nested.synapse`` returns, for the ``through`` of a link."""

    equations: str
    params: tuple[tuple[str, float], ...]
    init: tuple[tuple[str, float], ...]
    on_pre: str
    on_post: str

    def __attrs_post_init__(self) -> None:
        if WEIGHT in dict(self.init):
            raise NestedError("A synapse's w starts at the link's weight, so leave it out of init.")
        if (name := culprit(n for n, _ in self.init if n not in self.states)) is not None:
            raise NestedError(f"init: {name!r} is not a state; {suggestion(name, self.states)}")
        if (
            name := culprit(n for n, _ in self.params if n in ("gain", "weight", "delay"))
        ) is not None:
            raise NestedError(f"A link has a {name} of its own. Rename that parameter.")
        _ = self.relaxations, self.at_arrival, self.at_firing

    @cached_property
    def _parsed(self) -> Equations:
        has_flow = any(
            one.replace(" ", "").startswith(f"d{WEIGHT}/dt=")
            for one in split_statements(self.equations)
        )
        text = self.equations if has_flow else f"d{WEIGHT}/dt = 0\n{self.equations}"
        parsed = parse_equations(text, tuple(dict(self.params)), (), ())
        if JUMP in parsed.slots:
            raise NestedError("In a synapse, 'jump' is what the target gets. Rename yours.")
        return parsed.expanded

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The weight first."""
        return tuple(dict.fromkeys((WEIGHT, *self._parsed.flows)))

    @cached_property
    def relaxations(self) -> dict[str, tuple[float, float]]:
        """The ``rate`` and ``drift`` of each state, whose slope is ``rate*state + drift``."""
        found = {}
        for name in self.states:
            flow, own = self._parsed.flows[name], leaf("name", name)
            rate = derivative(flow, own)
            others = set(leaves([flow], "name", "time")) - {own} | set(leaves([rate], "name"))
            if any(node.value not in dict(self.params) for node in others) or _has_step(flow, own):
                raise NestedError(
                    f"A synapse's states are solved exactly from spike to spike, so d{name}/dt "
                    f"must be linear in {name} and read nothing else but parameters. Put other "
                    "equations in the target's unit."
                )
            trees = [rate, *substitute([flow], {own: ZERO})]
            for zero in (0.0, INSTANT):
                values = {leaf("name", n): np.float64(value or zero) for n, value in self.params}
                found[name] = tuple(map(float, evaluate(trees, values.__getitem__)))
                if all(map(math.isfinite, found[name])):
                    break
            else:
                raise NestedError(f"With these parameters, the synapse's d{name}/dt is not finite.")
            if found[name][0] > 0:
                raise NestedError(
                    f"With these parameters, the synapse's {name} grows by itself. Check the signs."
                )
        return {name: (rate, drift) for name, (rate, drift) in found.items()}

    @cached_property
    def at_arrival(self) -> dict[str, Expr]:
        """The new states, and the ``jump``."""
        results = self._results(self.on_pre, "In on_pre", (*self.states, JUMP))
        return {JUMP: leaf("name", WEIGHT)} | results

    @cached_property
    def at_firing(self) -> dict[str, Expr]:
        """The new states."""
        return self._results(self.on_post, "In on_post", self.states)

    def _results(self, text: str, where: str, settable: tuple[str, ...]) -> dict[str, Expr]:
        parsed = self._parsed
        meanings: Mapping[Expr, Expr] = {
            leaf("name", "pi"): number(math.pi),
            leaf("name", JUMP): leaf("name", WEIGHT),
            **{leaf("name", name): leaf("name", name) for name in parsed.slots},
            **{leaf("name", name): tree for name, tree in parsed.definitions.items()},
        }

        def bind(tree: Expr) -> Expr:
            for node in leaves([tree], "name", "lag"):
                if node not in meanings and not str(node.value).startswith(POST):
                    raise NestedError(
                        f"{where}: unknown name {node.value!r}; "
                        f"{suggestion(node.value, parsed.slots)} The target's are post.NAME."
                    )
            return substitute([tree], meanings)[0]

        return parse_assignments(text, where, settable, parsed.slots, bind).results

    @cached_property
    def target_reads(self) -> tuple[str, ...]:
        """The names that it reads as ``post.NAME``."""
        read = leaves([*self.at_arrival.values(), *self.at_firing.values()], "name")
        return tuple(n.value.removeprefix(POST) for n in read if n.value.startswith(POST))

    def with_values(self, values: Iterable[float]) -> Synapse:
        """With other values for its parameters, in their order."""
        params = tuple(zip(dict(self.params), map(float, values), strict=True))
        return self if params == self.params else evolve(self, params=params)

    def __repr__(self) -> str:
        texts = {name: getattr(self, name) for name in ("on_pre", "on_post")}
        given = {"params": dict(self.params), "init": dict(self.init), **texts}
        keywords = "".join(f", {name}={value!r}" for name, value in given.items() if value)
        return f"synapse({self.equations!r}{keywords})"


def _has_step(flow: Expr, state: Expr) -> bool:
    """A step has a slope of zero, and is not linear for all that."""
    steps = leaves([flow], *JUMPING)
    return state in leaves(steps, "name")
