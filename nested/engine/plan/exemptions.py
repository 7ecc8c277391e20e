"""The states that error control leaves out.

Slow observers must not change how the steps of what they observe are divided. The modes of a linear
reduction mean nothing one by one, and were tested at their step for what they add up to.
"""

import numpy as np

from nested._util.arrays import Array, joined, shifted
from nested.equations.derivatives import gradients
from nested.equations.evaluation import evaluate
from nested.equations.expression import Expr, leaf
from nested.model.flatten import census
from nested.model.layout import Layout, Unit
from nested.model.paths.kinds import OBSERVER, kinds, state_addresses

SLOWER = 100  # times the run's step: both the one that it declares, and its time constants
TRUSTED = "trusted_step"  # the parameter by which a unit vouches for steps up to that length


class Exemptions:
    def __init__(self, layout: Layout, dt: float, points: int) -> None:
        self._dt, self._kinds = dt, list[tuple[Unit, Array, list[Expr]]]()
        self._trusted = list[tuple[Unit, Array]]()
        starts = np.arange(points) * layout.size
        for part, bases in census(layout).items():
            if isinstance(part, Unit) and TRUSTED in part.equations.params:
                self._trusted.append((part, shifted(starts, bases)))
            if isinstance(part, Unit) and part.equations.flows and (part.dt or 0) >= SLOWER * dt:
                bases = bases[kinds(layout)[bases + state_addresses(part)[0]] & OBSERVER > 0]
                if len(bases):
                    flows = part.equations.expanded.flows
                    found = gradients(flows.values(), {leaf("name", n) for n in flows}.__contains__)
                    rates = [rate for own in found for rate in own.values()]
                    self._kinds.append((part, shifted(starts, bases), rates))

    def addresses(self, values: Array) -> Array:
        """Observers go by their Jacobians at the start."""
        trusted = (
            shifted(bases[values[bases + unit.slots[TRUSTED]] >= self._dt], state_addresses(unit))
            for unit, bases in self._trusted
        )
        return joined([*trusted, *(self._slow_copies(*kind, values) for kind in self._kinds)])

    def _slow_copies(self, unit: Unit, bases: Array, rates: list[Expr], values: Array) -> Array:
        found = evaluate(
            rates, lambda n: values[bases + unit.slots[n.value]] if n.op == "name" else 0.0
        )
        slow = np.ones(len(bases), bool)
        for rate in found:
            slow &= np.abs(rate) * SLOWER * self._dt < 1
        return shifted(bases[slow], state_addresses(unit))
