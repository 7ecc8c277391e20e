"""Find a fixed point, and make sure that the equations are smooth there."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

from nested.linear.system import System
from nested.linear.terms import Terms
from nested.model.arrays import Array
from nested.model.errors import NestedError
from nested.model.naming import path_of

SMALLEST_SCALE = 1e-3  # of the states, so that a search can end at the origin
LEAST_SHIFT = 1e-8  # of the fastest rate. It keeps conserved quantities as they were.
NUDGE = 1e-9


def steady_matrix(terms: Terms, shift: float = 0.0) -> Any:
    """Minus the derivative of the residual, with a row for each stateless variable too."""
    return terms.matrix(-terms.slope, shift * terms.is_state + ~terms.is_flow)


def solved(matrix: Any, right: Array) -> Array:
    """NaN if the matrix is singular or not finite."""
    try:
        if np.isfinite(matrix.data).all():
            return np.asarray(splu(matrix).solve(right))
    except RuntimeError:
        pass
    return np.full(right.shape, np.nan)


class _Guess:
    def __init__(self, system: System, point: Array) -> None:
        self.system, self.point = system, system.settled(point)
        self.residual = system.residual(self.point)
        self.misfit = float(np.abs(self.residual).max(initial=0))
        self.terms = system.terms(self.point)

    def step(self, shift: float) -> Array:
        """An implicit Euler step that lasts ``1 / shift``, which tends to Newton's."""
        right = np.zeros(self.terms.size)
        right[self.terms.is_state] = self.residual
        return solved(steady_matrix(self.terms, shift), right)[self.terms.is_state]

    def moved(self, step: Array) -> _Guess:
        point = self.point.copy()
        point[self.system.states] += step
        return _Guess(self.system, point)

    def sizes(self, floor: float = 0.0) -> Array:
        """The size of the terms that cancel in each state's residual."""
        terms, values = self.terms, np.abs(self.point[self.system.variables]) + floor
        parts = np.nan_to_num(np.abs(terms.slope) * values[terms.source], posinf=0)
        total = np.bincount(terms.target, parts, terms.size) + terms.discrete * values
        return np.asarray(total[terms.is_state])


class _Search:
    def __init__(self, start: _Guess) -> None:
        self.start = self.best = start
        finite = start.terms.where(np.isfinite(start.terms.slope))
        self.rate = max(finite.fastest_rate, 1e-6)
        self.allowed = 1e-8 * max(start.misfit, start.sizes(SMALLEST_SCALE).max())

    def finished(self, guess: _Guess, step: Array) -> Array | None:
        if guess.misfit < self.best.misfit:
            self.best = guess
        if not guess.misfit <= self.allowed:
            return None
        scale = max(np.abs(guess.point[guess.system.states]).max(), SMALLEST_SCALE)
        if np.abs(step).max() <= 1e-11 * scale:
            return guess.moved(step).point
        return guess.point if (np.abs(guess.residual) <= 1e-15 * guess.sizes()).all() else None

    def newton(self, damped: bool) -> Array | None:
        """Undamped, it goes on only while it homes in on a point nearby."""
        guess, longest = self.start, np.inf
        for _ in range(100):
            step = guess.step(LEAST_SHIFT * self.rate)
            if (point := self.finished(guess, step)) is not None:
                return point
            if not np.abs(step).max() < longest:
                return None
            trial, share = guess.moved(step), 1.0
            while damped and not trial.misfit < guess.misfit:
                if (share := share / 2) < 1e-12:
                    return None
                trial = guess.moved(share * step)
            guess, longest = trial, np.inf if damped else 0.7 * np.abs(step).max()
        return None

    def relax(self) -> Array | None:
        """Follow the flow in ever longer implicit steps (pseudo-transient continuation)."""
        guess, shift = self.start, self.rate
        for _ in range(300):
            step = guess.step(shift)
            if (point := self.finished(guess, step * max(1, 1e4 * shift / self.rate))) is not None:
                return point
            trial = guess.moved(step)
            if trial.misfit < 3 * guess.misfit:
                shift = max(0.8 * shift * trial.misfit / guess.misfit, LEAST_SHIFT * self.rate)
                guess = trial
            else:
                shift *= 4
        return None


def fixed_point(system: System, point: Array) -> Array:
    """The fixed point next to this one, or else one that the flow leads to."""
    layout = system.model.layout
    with np.errstate(all="ignore"):
        start = _Guess(system, point)
        for address in system.states[~np.isfinite(start.residual)][:1]:
            raise NestedError(
                f"The equation of {path_of(layout, address)!r} is not finite at the initial "
                "values, where the search for a fixed point starts. Set others."
            )
        if not start.misfit:
            return start.point
        search = _Search(start)
        for attempt in (partial(search.newton, False), search.relax, partial(search.newton, True)):
            if (found := attempt()) is not None:
                return found
    worst = int(np.abs(search.best.residual).argmax())
    raise NestedError(
        f"No fixed point was found: at best, {path_of(layout, system.states[worst])!r} still "
        f"changes by {search.best.residual[worst]:.3g} for each unit of time. If the model has "
        "one, set initial values near it."
    )


def smooth_terms(system: System, point: Array) -> Terms:
    """The terms that are not zero at a point, unless the equations have no slope there."""
    terms = system.terms(point)
    bad, fault = ~np.isfinite(terms.slope), "no finite slope"
    if not bad.any() and not system.smooth:
        bad, fault = _at_corners(system, point, terms), "a corner or a jump"
    for at in np.flatnonzero(bad)[:1]:
        source = terms.source[at]
        raise NestedError(
            f"The equation of {system.name(terms.target[at])!r} has {fault} at "
            f"{system.name(source)} = {point[system.variables[source]]:.6g}, so it cannot be "
            "linearised there. Move the point with inputs= or a parameter, or smooth the equation."
        )
    for variable in np.flatnonzero(~np.isfinite(terms.noise))[:1]:
        raise NestedError(f"The noise of {system.name(variable)!r} is not finite at this point.")
    return terms.where(terms.slope != 0)


def _at_corners(system: System, point: Array, terms: Terms) -> Array:
    """A change across the point that does not shrink with the distance marks a corner."""
    nudge = np.zeros(len(point))
    direction = np.random.default_rng(0).uniform(1, 2, terms.size)
    nudge[system.variables] = NUDGE * direction * (np.abs(point[system.variables]) + SMALLEST_SCALE)

    def changes(distance: float) -> Array:
        sides = [point + sign * distance * nudge for sign in (1, -1)]
        up, down = (
            np.r_[system.terms(z).slope, system.right_sides(z)[terms.target]] for z in sides
        )
        return np.asarray(np.abs(up - down) - 1e-12 * np.abs(up))

    near, far = changes(1), changes(100)
    return np.asarray((~(near <= 0) & ~(near < far / 2)).reshape(2, -1).any(axis=0))
