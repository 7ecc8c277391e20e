"""How a unit fires: at a threshold, at random, or at given times."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property

from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit
from nested.equations.assignments import parse_assignments
from nested.equations.expression import Expr, leaves
from nested.equations.jitted import JittedFunction
from nested.equations.parse import parse_expression

SPIKE = "spike"  # the variable that a unit gains
TRAIN = "train"  # the parameter that says which of some trains a copy fires

# The labels of a unit's trees for firing. A reset's label is ``RESET`` and then its state.
THRESHOLD, RATE, PERIOD, RESET = "spike threshold", "spike rate", "refractory period", "reset "


@frozen(eq=False, repr=False)
class Trains:
    """Prescribed spikes: the time of each, and the train that it belongs to."""

    times: Array
    trains: Array

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.times.tobytes() + self.trains.tobytes()).hexdigest()

    def __repr__(self) -> str:
        return f"Trains({self._digest})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trains) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


@frozen
class Firing:
    """As its user wrote it. It has a ``threshold``, a Poisson ``rate``, or ``trains``."""

    threshold: str | None = None
    reset: str = ""
    refractory: str | None = None
    rate: str | None = None
    trains: Trains | None = None


def parse_firing(
    firing: Firing,
    states: Collection[str],
    params: Collection[str],
    names: Collection[str],
    bind: Callable[[Expr, str], Expr],
    functions: Iterable[JittedFunction],
) -> tuple[dict[str, Expr], tuple[str, ...]]:
    """The trees by their labels, and the states that are held while the unit is refractory."""
    texts = {THRESHOLD: firing.threshold, RATE: firing.rate, PERIOD: firing.refractory}
    trees = {
        label: bind(parse_expression(text, f"In the {label}", functions), f"In the {label}")
        for label, text in texts.items()
        if text is not None
    }
    if THRESHOLD in trees and trees[THRESHOLD].op not in ("lt", "le", "eq", "ne", "and", "or"):
        raise NestedError(
            f"spike must be a condition, such as 'v >= -50', got {firing.threshold!r}."
        )
    moving = leaves([trees[PERIOD]] if PERIOD in trees else [], "name", "time")
    if (node := culprit(n for n in moving if n.value not in params)) is not None:
        raise NestedError(f"refractory may read parameters alone, but reads {node.value or 't'!r}.")
    where = "In the reset"
    resets = parse_assignments(
        firing.reset, where, states, names, lambda tree: bind(tree, where), functions
    )
    trees |= {RESET + state: tree for state, tree in resets.results.items()}
    return trees, tuple(s for s in states if s in resets.overwritten and PERIOD in trees)


def firing_reads(trees: Mapping[str, Expr]) -> Iterator[tuple[str, str]]:
    """Each name that firing reads, and the variable that it so moves."""
    for label, tree in trees.items():
        target = label.removeprefix(RESET) if label.startswith(RESET) else SPIKE
        yield from ((node.value, target) for node in leaves([tree], "name"))
        if target != SPIKE:
            yield SPIKE, target
