"""Follow a fixed point along a parameter, round its folds, and find where its stability changes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import scipy.sparse
from attrs import frozen

from nested._util.arrays import Array, real_number, whole_number
from nested._util.errors import NestedError
from nested.linear.eigen.arnoldi import growth
from nested.linear.eigen.eigenvalues import leading_eigenvalues
from nested.linear.fixed_points import fixed_point, solved, steady_matrix
from nested.linear.linearisation import MARGINAL, system_of
from nested.linear.system import System
from nested.model.particle import Particle
from nested.model.paths.kinds import INPUT, PARAMETER, STATE, kinds, named, variables
from nested.model.paths.naming import paths_of

Ending = Literal["range", "folds", "lost"]

PRECISION = 1e-10  # along the branch, whose whole range is about 1 long
STRIDE = 3  # a state may change by this many times its size while the parameter crosses its range
MOST_STEPS = 100  # times the number asked for
MOST_FOLDS = 20
RUNAWAY = 1e12  # times the largest state at the start


@frozen
class Bifurcation:
    """``kind`` is ``"hopf"``, ``"fold"``, ``"branch"`` or, in discrete time, ``"flip"``.

    ``frequency`` is that of the new oscillation. ``model`` starts at this point, and stays there
    under the steady ``inputs``.
    """

    kind: str
    value: float
    frequency: float
    model: Particle
    inputs: Mapping[str, float]

    def __repr__(self) -> str:
        return f"<{self.kind} at {self.value:.6g}>"


@frozen(eq=False, repr=False)
class Branch:
    """``branch[path]`` has a row for each of ``values``, which turn back at a fold."""

    path: str
    values: Array
    stable: Array
    bifurcations: tuple[Bifurcation, ...]
    _system: System
    _points: Array

    @property
    def hopf(self) -> Array:
        return np.array([found.value for found in self.bifurcations if found.kind == "hopf"])

    @property
    def folds(self) -> Array:
        return np.array([found.value for found in self.bifurcations if found.kind == "fold"])

    def __getitem__(self, path: str) -> Array:
        match = variables(self._system.model.layout, path)
        values = self._points[:, match.names]
        return values if match.plural else values[:, 0]

    def __repr__(self) -> str:
        found = ", ".join(f"{b.kind} at {b.value:.6g}" for b in self.bifurcations)
        span = f"from {self.values[0]:.6g} to {self.values[-1]:.6g}"
        return f"<Branch along {self.path} {span}: {found or 'no bifurcation'}>"


class LostBranchError(NestedError):
    def __init__(self, branch: Branch) -> None:
        super().__init__(branch)
        self.branch = branch

    def __str__(self) -> str:
        return (
            f"The fixed point was lost at {self.branch.path} = {self.branch.values[-1]:.6g}: it "
            "runs off to infinity, or the equations have a corner there. Stop before that value. "
            "The part so far is in error.branch."
        )


class _Curve:
    """The curve of fixed points. A *place* holds the states, then the parameter on ``[0, 1]``."""

    def __init__(self, system: System, path: str, start: float, stop: float) -> None:
        layout = system.model.layout
        rule = "a fixed point is followed along a parameter or an input."
        addresses = named(layout, [path], PARAMETER | INPUT, rule)
        is_input = kinds(layout)[addresses] & INPUT > 0
        self.inputs, self.parameters = addresses[is_input], addresses[~is_input]
        self.system, self.start, self.span = system, start, stop - start
        self.scales = np.ones(len(system.states))  # by which each state counts towards length

    def at(self, place: Array) -> tuple[System, Array]:
        point, drive = self.system.model.values.copy(), self.system.drive.copy()
        point[self.system.states] = place[:-1]
        point[self.parameters] = value = self.start + place[-1] * self.span
        drive[self.inputs] += value
        system = self.system.driven(drive)
        return system, system.settled(point)

    @property
    def metric(self) -> Array:
        return np.append(1 / (len(self.scales) * self.scales**2), 1)

    def rescale(self, sizes: Array) -> None:
        largest = sizes.max() or 1.0
        self.scales = STRIDE * np.where(sizes > 0, np.maximum(sizes, 1e-7 * largest), largest)

    def length(self, step: Array) -> float:
        return float(np.sqrt(self.metric @ step**2))

    def corrected(self, place: Array, heading: Array) -> _Solution | None:
        """The corrector: Newton's method in the hyperplane through a place, normal to a heading."""
        longest = np.inf
        for _ in range(12):
            step, tangent = self._newton(place, heading)
            place, size = place + step, self.length(step)
            if size < PRECISION:
                return _Solution(self, place, tangent / self.length(tangent))
            if not size < longest:
                break
            longest = 0.7 * size
        return None

    def _newton(self, place: Array, heading: Array) -> tuple[Array, Array]:
        system, point = self.at(place)
        terms, residual = system.terms(point), system.residual(point)
        nudge = np.copysign(1e-7, 0.5 - place[-1])  # inward, where the equations are defined
        beside, nearby = self.at(np.r_[place[:-1], place[-1] + nudge])
        rows = np.r_[np.flatnonzero(terms.is_state), terms.size]
        last = np.full(len(rows), terms.size)
        inner = steady_matrix(terms).tocoo()
        values = np.r_[
            inner.data, (residual - beside.residual(nearby)) / nudge, self.metric * heading
        ]
        ends = np.r_[inner.row, rows[:-1], last], np.r_[inner.col, last[:-1], rows]
        right = np.zeros((terms.size + 1, 2))
        right[rows[:-1], 0], right[-1, 1] = residual, 1
        step, tangent = solved(scipy.sparse.csc_array((values, ends)), right)[rows].T
        return step, tangent


@frozen(eq=False)
class _Solution:
    curve: _Curve
    place: Array
    tangent: Array

    @property
    def value(self) -> float:
        return float(self.curve.start + self.place[-1] * self.curve.span)

    @cached_property
    def point(self) -> Array:
        return self.curve.at(self.place)[1]

    @cached_property
    def growing(self) -> Array:
        """The eigenvalues of the modes that do not decay."""
        terms, count = self.curve.system.terms(self.point), 4
        terms = terms.where(terms.slope != 0)
        while True:
            values = leading_eigenvalues(terms, count, floor=0)
            scale = np.abs(values).max(initial=0)
            values = np.asarray(values[growth(values, terms.discrete) > -MARGINAL * scale])
            if len(values) < count:
                return values
            count *= 4

    def as_bifurcation(self, kind: str, frequency: float = 0.0) -> Bifurcation:
        system, point = self.curve.at(self.place)
        layout, driven = system.model.layout, np.flatnonzero(system.drive)
        model = Particle(layout, np.where(kinds(layout) & (STATE | PARAMETER), point, 0))
        inputs = dict(zip(paths_of(layout, driven), system.drive[driven].tolist(), strict=True))
        return Bifurcation(kind, self.value, frequency, model, inputs)


def _brackets(
    first: _Solution, second: _Solution, test: Callable[[_Solution], int]
) -> list[tuple[_Solution, _Solution]]:
    """Bisect between two solutions, to bracket each change in a test function."""
    if test(first) == test(second):
        return []
    curve, chord = first.curve, second.place - first.place
    if curve.length(chord) > 10 * PRECISION and (
        middle := curve.corrected(first.place + 0.49 * chord, first.tangent)
    ):
        return _brackets(first, middle, test) + _brackets(middle, second, test)
    return [(first, second)]


def _bifurcations(first: _Solution, second: _Solution) -> Iterator[Bifurcation]:
    crossings = _brackets(first, second, lambda found: len(found.growing))
    for before, after in crossings:
        crossed = max(before, after, key=lambda found: len(found.growing))
        value, discrete = crossed.growing[-1], first.curve.system.model.discrete
        frequency = float(abs(np.angle(value) if discrete else value.imag)) / (2 * np.pi)
        if frequency:
            yield crossed.as_bifurcation("hopf" if value.imag else "flip", frequency)
        else:  # at a fold, the tangent's component along the parameter changes sign
            turns = before.tangent[-1] * after.tangent[-1] <= 1e-12
            yield crossed.as_bifurcation("fold" if turns else "branch")
    if not crossings:  # the outer arms of a pitchfork turn back with their stability unchanged
        for before, _ in _brackets(first, second, lambda found: int(found.tangent[-1] > 1e-9)):
            yield before.as_bifurcation("branch")


def _continue(curve: _Curve, path: str, steps: int, folds: int) -> tuple[list[_Solution], Ending]:
    """Pseudo-arclength continuation."""
    along = np.r_[np.zeros(len(curve.system.states)), 1.0]
    system, point = curve.at(np.r_[curve.system.model.values[curve.system.states], 0])
    place = np.r_[fixed_point(system, point)[system.states], 0]
    curve.rescale(np.abs(place[:-1]))
    found = curve.corrected(place, along)
    if found is None:
        raise NestedError(
            f"At {path} = {curve.start:.6g} the fixed point is not isolated, or is itself a "
            "bifurcation, so it cannot be followed. Start from another value."
        )
    curve.rescale(np.maximum(np.abs(place), np.abs(found.tangent) / found.tangent[-1] / 10)[:-1])
    solutions, length, farthest = [found], 1 / steps, RUNAWAY * max(1.0, curve.scales.max())
    while length > PRECISION and len(solutions) < MOST_STEPS * steps:
        last = solutions[-1]
        curve.scales = np.maximum(curve.scales, STRIDE * np.abs(last.place[:-1]))
        heading = last.tangent / curve.length(last.tangent)
        ahead = last.place + length * heading
        end = float(np.clip(ahead[-1], 0, 1))
        if leaving := end != ahead[-1]:
            ahead = last.place + (end - last.place[-1]) / heading[-1] * heading
        found = curve.corrected(ahead, along * heading[-1] if leaving else heading)
        if (
            found is None
            or not -PRECISION <= found.place[-1] <= 1 + PRECISION
            or curve.length(found.place - ahead) > length / 4
            or curve.length(found.tangent - heading) > 0.3
        ):
            length /= 2
            continue
        solutions.append(found)
        folds -= bool(found.tangent[-1] * last.tangent[-1] < 0)
        if leaving or not folds:
            return solutions, "range" if leaving else "folds"
        if curve.scales.max() > farthest and abs(found.place[-1] - last.place[-1]) < PRECISION:
            break
        length = min(2 * length, 1 / steps)
    return solutions, "lost"


def follow(
    model: Particle,
    path: str,
    start: float,
    stop: float,
    *,
    steps: int = 100,
    folds: int | None = None,
    inputs: Mapping[str, Any] | None = None,
    time: float | None = None,
    delays: bool = True,
) -> Branch:
    """Follow a fixed point while a parameter or a steady input goes from ``start`` to ``stop``.

    The branch is followed round folds, until it leaves that range at either end or has turned back
    ``folds`` times. By default that is 20, with a warning. There are at least ``steps`` steps
    across the range. The other options are as for ``linearise``.

    If the fixed point is lost on the way, the error's ``branch`` has the part before.

    >>> import scales
    >>> follow(scales.fitzhugh_nagumo(), "I", 0, 2).hopf.round(4)
    array([0.3313, 1.4187])
    """
    system = system_of(model, inputs, time, delays)
    start, stop = real_number(start, "start"), real_number(stop, "stop")
    if not 0 < abs(stop - start) < np.inf:
        raise NestedError(f"start and stop must be finite and differ, got {start} and {stop}.")
    if not len(system.states):
        raise NestedError("The model has no states, so there is no fixed point to follow.")
    with np.errstate(all="ignore"):
        curve, most = _Curve(system, path, start, stop), MOST_FOLDS if folds is None else folds
        solutions, ending = _continue(
            curve, path, whole_number(steps, "steps"), whole_number(most, "folds")
        )
        found = [b for pair in pairwise(solutions) for b in _bifurcations(*pair)]
    values = np.array([s.value for s in solutions])
    stable = np.array([not len(s.growing) for s in solutions])
    points = np.array([s.point for s in solutions])
    branch = Branch(path, values, stable, tuple(found), system, points)
    if ending == "lost":
        raise LostBranchError(branch)
    if ending == "folds" and folds is None:
        warnings.warn(
            f"The branch ends at {path} = {values[-1]:.6g}, after {MOST_FOLDS} folds. Give folds= "
            "to follow it round more.",
            stacklevel=2,
        )
    return branch
