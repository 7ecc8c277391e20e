"""A model's equations as functions of steady values, with their exact derivatives."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, joined, refuse_entries
from nested._util.errors import NestedError
from nested.equations.derivatives import gradients
from nested.equations.equations import Equations
from nested.equations.evaluation import evaluate
from nested.equations.expression import TIME, Expr, holding
from nested.equations.operations import OPERATIONS
from nested.linear.terms import Terms
from nested.model.flatten import census, delay_steps, link_edges
from nested.model.layout import Layout, Unit
from nested.model.particle import Particle, checked_values
from nested.model.paths.kinds import INPUT, OUTPUT, STATE, VARIABLE, kinds, named, spike_addresses
from nested.model.paths.naming import path_of
from nested.model.validate import refuse_spikes
from nested.simulation.settings import checked_inputs


@frozen(eq=False)
class _Derivatives:
    """One unit's partial derivatives. ``places`` has the target, source and lag of each."""

    equations: Equations
    places: list[tuple[int, int, int]]
    slopes: list[Expr]
    linear: bool
    smooth: bool
    timed: bool


@lru_cache(maxsize=256)
def _derivatives(written: Equations) -> _Derivatives:
    equations, slots = written.expanded, written.slots
    trees = {**equations.flows, **equations.definitions}
    noise = list(equations.noise.values())

    def varies(node: Expr) -> bool:
        return node.op == "lag" or (node.op == "name" and node.value not in equations.params)

    places, slopes = [], []
    for target, gradient in zip(trees, gradients(trees.values(), varies), strict=True):
        for node, slope in gradient.items():
            source, lag = node.value if node.op == "lag" else (node.value, 0)
            places.append((slots[target], slots[source], lag))
            slopes.append(slope)
    moving = holding(trees.values(), varies)
    # A condition on parameters alone leaves the equations smooth in the variables.
    used = {n.op for n in moving if n.args and (n.op != "where" or n.args[0] in moving)}
    smooth = not any(OPERATIONS[op].corner or OPERATIONS[op].jump for op in used)
    linear = smooth and not holding([*slopes, *noise], varies)
    return _Derivatives(equations, places, slopes, linear, smooth, written.timed)


def _derivatives_by_unit(layout: Layout) -> list[tuple[_Derivatives, Array]]:
    """For each kind of unit, with the addresses at which its instances start."""
    units = census(layout).items()
    return [(_derivatives(part.equations), at) for part, at in units if isinstance(part, Unit)]


def is_linear(layout: Layout) -> bool:
    """With additive noise."""
    return not len(spike_addresses(layout)) and all(
        unit.linear for unit, _ in _derivatives_by_unit(layout)
    )


def is_timed(layout: Layout) -> bool:
    """Whether any equation reads ``t``."""
    return any(unit.timed for unit, _ in _derivatives_by_unit(layout))


class System:
    """A *point* has a number at every address: the parameters, and each variable's steady value."""

    def __init__(
        self, model: Particle, inputs: Mapping[str, Any] | None, time: float | None, delays: bool
    ) -> None:
        self.model, self.time, layout = model, time, model.layout
        refuse_spikes(
            layout,
            "A reset or a jump has no derivative, so there is no linear model across it. Simulate "
            "it and analyse the run, or analyse a part with no spikes, from model.part.",
        )
        flags = kinds(layout)
        self.variables = np.flatnonzero(flags & VARIABLE)
        self.number = np.cumsum(flags & VARIABLE > 0) - 1  # of each variable, by its address
        self.states = np.flatnonzero(flags & STATE)
        self._ports = np.flatnonzero(flags & (INPUT | OUTPUT))
        self._units = _derivatives_by_unit(layout)
        for unit, bases in self._units:
            if unit.timed and time is None:
                raise NestedError(
                    f"The equations around {path_of(layout, bases[0])!r} read t, so they have no "
                    "fixed point. Pass time=... to hold t at a value."
                )
        self._edges = link_edges(layout)
        lags = delay_steps(self._edges.delay, 1) if model.discrete else self._edges.delay
        if model.discrete and not delays and lags.any():
            raise NestedError("In discrete time a delay is a lag, and stays. Leave delays= out.")
        self._lags = lags * float(delays)
        self.drive = np.zeros(layout.size)
        for path, value in checked_inputs(inputs).items():
            addresses = named(layout, path, INPUT, "a stimulus must go to an input.")
            if callable(value):
                raise NestedError(f"The stimulus for {path!r} must be steady here. Give a number.")
            steady = checked_values(layout, path, addresses, value)
            refuse_entries(np.isinf(steady), f"The stimulus for {path!r} is infinite", "")
            np.add.at(self.drive, addresses, steady)

    @cached_property
    def linear(self) -> bool:
        return is_linear(self.model.layout)

    @cached_property
    def smooth(self) -> bool:
        return all(unit.smooth for unit, _ in self._units)

    def driven(self, drive: Array) -> System:
        other = copy.copy(self)
        other.drive = drive
        return other

    def _evaluate(
        self,
        trees: Sequence[Expr],
        equations: Equations,
        bases: Array,
        point: Array,
        past_overflow: bool = False,
    ) -> list[Any]:
        def read(node: Expr) -> Any:
            if node is TIME:
                return self.time
            return point[bases + equations.slots[node.value[0] if node.op == "lag" else node.value]]

        return evaluate(trees, read, past_overflow)

    def _slopes(self, unit: _Derivatives, bases: Array, point: Array) -> list[Any]:
        found = partial(self._evaluate, unit.slopes, unit.equations, bases, point)
        slopes = found()
        if not any(np.isnan(slope).any() for slope in slopes):
            return slopes
        return list(
            map(np.where, map(np.isnan, slopes), found(past_overflow=True), slopes, strict=True)
        )

    def _fill(self, kind: str, point: Array, out: Array) -> Array:
        for unit, bases in self._units:
            trees: Mapping[str, Expr] = getattr(unit.equations, kind)
            values = self._evaluate(list(trees.values()), unit.equations, bases, point)
            for name, value in zip(trees, values, strict=True):
                out[bases + unit.equations.slots[name]] = value
        return out

    def _weights(self, point: Array) -> Array:
        return np.asarray(self._edges.weight * point[self._edges.gain], float)

    def settled(self, point: Array) -> Array:
        """The point with its stateless variables worked out. They form no loop, so this ends."""
        live = np.flatnonzero(weights := self._weights(point))
        sources, targets = self._edges.source[live], self._edges.target[live]
        while True:
            fresh = point.copy()
            with np.errstate(all="ignore"):
                sums = np.bincount(targets, weights[live] * point[sources], len(point))
            fresh[self._ports] = (sums + self.drive)[self._ports]
            self._fill("definitions", fresh, fresh)
            if np.array_equal(fresh, point, equal_nan=True):
                return fresh
            point = fresh

    def residual(self, point: Array) -> Array:
        """Each state's rate of change, or its step, at a point that ``settled`` gave."""
        rates = self._fill("flows", point, np.zeros(len(point)))[self.states]
        return rates - point[self.states] if self.model.discrete else rates

    def right_sides(self, point: Array) -> Array:
        """The value of each variable's own equation."""
        values = self._fill("flows", point, np.zeros(len(point)))
        return np.asarray(self._fill("definitions", point, values)[self.variables])

    def terms(self, point: Array) -> Terms:
        """The derivatives at a settled point. Which terms there are does not depend on it."""
        edges = self._edges
        pieces = [(edges.target, edges.source, self._lags, self._weights(point))]
        for unit, bases in self._units:
            slopes = self._slopes(unit, bases, point)
            for (target, source, lag), slope in zip(unit.places, slopes, strict=True):
                lags = np.full(len(bases), float(lag))
                pieces.append((bases + target, bases + source, lags, np.full(len(bases), slope)))
        targets, sources, lags, values = map(joined, zip(*pieces, strict=True))
        return Terms(
            discrete=self.model.discrete,
            is_state=kinds(self.model.layout)[self.variables] & STATE > 0,
            noise=self._fill("noise", point, np.zeros(len(point)))[self.variables],
            target=self.number[targets],
            source=self.number[sources],
            lag=lags,
            slope=values,
        )

    def name(self, variable: int) -> str:
        return path_of(self.model.layout, self.variables[variable])
