"""Find a fixed point, and make sure that the equations are smooth there."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit
from nested.linear.system import System
from nested.linear.terms import Terms
from nested.model.paths.naming import path_of

SMALLEST_SCALE = 1e-3  # of the states, so that a search can end at the origin
LEAST_SHIFT = 1e-8  # of the fastest rate. It keeps conserved quantities as they were.
NUDGE = 1e-9
STATELESS_DEPTH = 8  # stateless variables in a row whose rounding errors are allowed for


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


class _Iterate:
    def __init__(self, system: System, point: Array) -> None:
        self.system, self.point = system, system.settled(point)
        self.residual = system.residual(self.point)
        self.norm = float(np.abs(self.residual).max(initial=0))
        self.terms = system.terms(self.point)

    def step(self, shift: float, residual: Array | None = None) -> Array:
        """An implicit Euler step that lasts ``1 / shift``, which tends to Newton's."""
        right = np.zeros(self.terms.size)
        right[self.terms.is_state] = self.residual if residual is None else residual
        known = self.terms.where(~np.isnan(self.terms.slope))  # a guess may lie on a corner
        return solved(steady_matrix(known, shift), right)[self.terms.is_state]

    @property
    def states(self) -> Array:
        return np.asarray(self.point[self.system.states])

    def moved(self, step: Array) -> _Iterate:
        point = self.point.copy()
        point[self.system.states] += step
        return _Iterate(self.system, point)

    def sizes(self, floor: float = 0.0) -> Array:
        """The size of the terms that cancel in each state's residual."""
        terms, own = self.terms, np.abs(self.point[self.system.variables]) + floor
        slopes, values = np.nan_to_num(np.abs(terms.slope), posinf=0), own
        for _ in range(STATELESS_DEPTH):
            total = np.bincount(terms.target, slopes * values[terms.source], terms.size)
            values = np.where(terms.is_state, own, np.maximum(own, total))
        return np.asarray((total + terms.discrete * own)[terms.is_state])


def _size(values: Array) -> float:
    return float(np.abs(values).max())


class _FixedPointSolver:
    def __init__(self, start: _Iterate) -> None:
        self.start = self.best = start
        finite = start.terms.where(np.isfinite(start.terms.slope))
        self.rate = max(finite.fastest_rate, 1e-6)
        self.allowed = 1e-8 * max(start.norm, start.sizes(SMALLEST_SCALE).max())

    def finished(self, guess: _Iterate, step: Array, shift: float) -> Array | None:
        if guess.norm < self.best.norm:
            self.best = guess
        if not guess.norm <= self.allowed:
            return None
        if (np.abs(guess.residual) <= 1e-15 * guess.sizes()).all():
            return guess.point
        # A flow that only tends to 0 at infinity is small, but its terms do not cancel.
        balanced = (np.abs(guess.residual) <= 1e-6 * guess.sizes(SMALLEST_SCALE)).all()
        if not (balanced and _size(step) <= 1e-11 * max(_size(guess.states), SMALLEST_SCALE)):
            return None
        for _ in range(100):  # small states go on until they are as accurate as large ones
            guess, last = guess.moved(step), np.abs(step)
            step = guess.step(shift)
            significant = np.abs(step) > 1e-13 * np.maximum(np.abs(guess.states), 1e-20)
            if not (significant & (np.abs(step) < 0.9 * last)).any():
                break
        return guess.point

    def attempts(self) -> Iterator[Array | None]:
        yield self.newton()
        yield self.pseudo_transient()
        yield self.damped_newton(LEAST_SHIFT)
        yield self.damped_newton(0)
        # Among a continuum of fixed points, steps wander with the rounding errors.
        rounding = 1e-14 * self.best.sizes(_size(self.best.states))
        if (np.abs(self.best.residual) <= np.minimum(rounding, self.allowed)).all():
            yield self.best.point

    def newton(self) -> Array | None:
        """Undamped Newton, given up as soon as its steps stop contracting."""
        guess, shift = self.start, LEAST_SHIFT * self.rate
        for _ in range(50):
            step = guess.step(shift)
            if (point := self.finished(guess, step, shift)) is not None:
                return point
            trial = guess.moved(step)
            changes = trial.step(shift), trial.step(shift, guess.residual) - step
            if not all(_size(change) < _size(step) / 3 for change in changes):
                return None
            guess = trial
        return None

    def pseudo_transient(self) -> Array | None:
        """Pseudo-transient continuation: implicit Euler along the flow, with adaptive steps."""
        guess, least = self.start, LEAST_SHIFT * self.rate
        shift = max(2 * self.rate, 10 * guess.norm / max(_size(guess.states), 1))
        for _ in range(400):
            step = guess.step(shift)
            if shift == least and (point := self.finished(guess, step, shift)) is not None:
                return point
            trial = guess.moved(step)
            error = _size(trial.residual - shift * step)
            if error < 0.3 * guess.norm or trial.norm <= self.allowed / 1e4:
                shift = max(shift / (1.2 if error > 0.1 * guess.norm > self.allowed else 2), least)
                guess = trial
            else:
                shift *= 3
        return None

    def damped_newton(self, least: float) -> Array | None:
        """Damped Newton, with a backtracking line search on the residual."""
        guess, shift = self.start, least * self.rate
        for _ in range(150):
            step = guess.step(shift)
            if (point := self.finished(guess, step, shift)) is not None:
                return point
            step *= min(1, 10 * max(_size(guess.states), 1) / (_size(step) or 1))
            trials = (guess.moved(step / 2**halvings) for halvings in range(30))
            better = next((trial for trial in trials if trial.norm < guess.norm), None)
            if better is None:
                return None
            guess = better
        return None


def fixed_point(system: System, point: Array) -> Array:
    """The fixed point next to this one, or else one that the flow leads to."""
    layout = system.model.layout
    with np.errstate(all="ignore"):
        start = _Iterate(system, point)
        if (address := culprit(system.states[~np.isfinite(start.residual)])) is not None:
            raise NestedError(
                f"The equation of {path_of(layout, address)!r} is not finite at the initial "
                "values, where the search for a fixed point starts. Set others."
            )
        if not start.norm:
            return start.point
        search = _FixedPointSolver(start)
        for attempt in search.attempts():
            if attempt is not None:
                return attempt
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
    if (at := culprit(np.flatnonzero(bad))) is not None:
        source = terms.source[at]
        raise NestedError(
            f"The equation of {system.name(terms.target[at])!r} has {fault} at "
            f"{system.name(source)} = {point[system.variables[source]]:.6g}, so it cannot be "
            "linearised there. Move the point with inputs= or a parameter, or smooth the equation."
        )
    if (variable := culprit(np.flatnonzero(~np.isfinite(terms.noise)))) is not None:
        raise NestedError(
            f"The noise of {system.name(int(variable))!r} is not finite at this point."
        )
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
