"""Replace a part by a small linear one, role by role where blankets call for that."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct
from nested._util.errors import NestedError, culprit
from nested.linear.eigen.arnoldi import growth
from nested.linear.system import is_timed
from nested.model.edit.noises import silenced
from nested.model.edit.traversal import GONE
from nested.model.flatten import link_edges
from nested.model.layout import Layout
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.model.paths.kinds import STATE, kinds, state_addresses
from nested.model.paths.naming import path_of, paths_of
from nested.zoom.boundaries import Ports, ports_of
from nested.zoom.reduce.balanced import StateSpace, balanced
from nested.zoom.reduce.open_systems import OpenSystem, Samples
from nested.zoom.reduce.outcomes import Attempt, Unsuitable, count_states
from nested.zoom.reduce.problems import ReductionProblem, smallest_holder
from nested.zoom.reduce.reduced_models import reduced_model
from nested.zoom.reduce.slow_modes import slow_modes
from nested.zoom.reduce.trials import Conditions, Trial, linearised
from nested.zoom.restructuring import (
    AS_INPUT,
    CUT_INCOMING,
    CUT_OUTGOING,
    OUTPUT_PORT,
    REMOVED,
    Insertion,
    Restructuring,
)

MOST_PORTS = 128
SEARCH_POINTS = 128


@frozen(eq=False)
class _Subsystem:
    """States that have one role, and their linear model before truncation."""

    ports: Ports
    system: OpenSystem
    untruncated: StateSpace
    states: int


class LinearReductor:
    """Balanced or modal truncation of a part, linearised at its operating point."""

    def __init__(self, problem: ReductionProblem, conditions: Conditions, method: str) -> None:
        self.problem, self.conditions, self._method = problem, conditions, method
        self._accuracy = min(conditions.tolerance, 0.02) / 50
        self._linearised = partial(linearised, problem, conditions)
        _require_few(problem.ports)
        if is_timed(problem.part.layout):
            raise Unsuitable("its equations read t, so it has no operating point")
        try:
            self._near = self._linearised(problem.part)
        except NestedError as error:
            raise Unsuitable(str(error).rstrip(".")) from None
        if not self._near.stable:
            raise Unsuitable("its operating point is not stable, so it may oscillate or spike")
        self._samples = self._sampled(problem.ports)
        self._subsystems = list(self._find_subsystems())
        if not self._subsystems:
            raise Unsuitable("the states of each unit have different roles in a blanket")
        self._checked = cache(self._check)

    def _sampled(self, ports: Ports) -> Samples:
        dt = self.conditions.dt
        return Samples.of(OpenSystem.of(self._near, ports), dt, self._accuracy)

    def _find_subsystems(self) -> Iterator[_Subsystem]:
        problem, layout = self.problem, self.problem.part.layout
        numbers, edges = np.full(layout.size, GONE), link_edges(layout)
        _number_subsystems(layout, np.unique(problem.mixable, return_inverse=True)[1], numbers)
        numbers[~problem.ports.inside] = GONE
        for number in distinct(numbers[numbers != GONE]):
            inside = numbers == number
            _, holder, start = smallest_holder(layout, *np.flatnonzero(inside)[[0, -1]])
            within = np.zeros(layout.size, bool)
            within[start : start + holder.size] = problem.absorbs
            given = problem.ports.inputs, problem.ports.outputs
            ports = ports_of(edges, inside, *given, within & (numbers == GONE))
            _require_few(ports)
            own = ("inside", "inputs", "outputs")
            same = all(
                np.array_equal(getattr(ports, name), getattr(problem.ports, name)) for name in own
            )
            states = int(np.count_nonzero(inside & (kinds(layout) & STATE > 0)))
            if len(ports.outputs):
                samples = self._samples if same else self._sampled(ports)
                untruncated = (
                    slow_modes(samples.system)
                    if self._method == "modes"
                    else balanced(samples, self._accuracy, states + 20)
                )
                yield _Subsystem(ports, samples.system, untruncated, states)

    def _counts(self, least: float) -> tuple[int, ...]:
        """Each subsystem's order, if states no more important than this are truncated."""
        return tuple(
            min(int((p.untruncated.importance > least).sum()), p.states) for p in self._subsystems
        )

    def _states(self, counts: tuple[int, ...]) -> int:
        return self.problem.states - sum(
            p.states - n for p, n in zip(self._subsystems, counts, strict=True)
        )

    def _check(
        self, counts: tuple[int, ...], points: int
    ) -> tuple[float, Restructuring, Particle, float]:
        """The error over frequency, the plan, the model that it gives, and its slowest time."""
        plan, slowest, dt = Restructuring.of(self.problem.part), 0.0, self.conditions.dt
        discrete = self.problem.part.discrete
        for number, (subsystem, count) in enumerate(zip(self._subsystems, counts, strict=True)):
            if count < subsystem.states:
                small = subsystem.untruncated.truncated(count, discrete, dt)
                rate = growth(np.linalg.eigvals(small.drift), discrete).max(initial=-np.inf)
                slowest = max(slowest, -1 / rate + float(subsystem.system.terms.lag.max(initial=0)))
                _insert(plan, number, subsystem, reduced_model(small, subsystem.system, dt))
        model = plan.applied()[0]
        system = OpenSystem.of(self._linearised(model), self.problem.ports_in(model))
        return self._samples.error(system, points), plan, model, slowest

    def attempts(self, most: int | None) -> Iterator[Attempt]:
        """The fewest states within the tolerance, then within less, to leave room for the trial."""
        limit = min(most or self.problem.states, self.problem.states - 1)
        thresholds = np.sort(
            np.concatenate([subsystem.untruncated.importance for subsystem in self._subsystems])
        )[::-1]
        everything = map(self._counts, [*thresholds, 0.0])
        orders = [
            counts for counts in dict.fromkeys(everything) if 0 < self._states(counts) <= limit
        ]
        if not orders:
            raise Unsuitable(f"its modes do not go into {limit:,} states")

        def error(at: int) -> float:
            return self._checked(orders[at], SEARCH_POINTS)[0]

        last = len(orders) - 1
        for share in () if most else (0.9, 0.5, 0.25, 0.1):
            found = _first(last, error, share * self.conditions.tolerance)
            if found is None:
                break
            yield self._tried(orders[found])
        yield self._tried(orders[min(range(last, max(-1, last - 4), -1), key=error)])

    def _tried(self, counts: tuple[int, ...]) -> Attempt:
        error, plan, small, slowest = self._checked(counts, len(self._samples.omega))
        trial = Trial(self.problem, self.conditions, slowest)
        # With a number of states and no tolerance, the range ends where the error doubles.
        if math.isinf(tolerance := self.conditions.tolerance):
            tolerance = max(2 * error, 1e-3)
        errors = trial.errors_by_amplitude(
            silenced(self._near.model), silenced(self._linearised(small).model), tolerance
        )
        within = [next(errors)]
        if not self._near.exact:
            # A rough model differs in any case, so the part is compared with its linearisation.
            close = error <= min(0.2, self.conditions.tolerance)
            compared = small if close else self._near.model
            error = max(error, trial.stationary_error(self.problem.part, compared))
            within += errors
        amplitude = math.inf if self._near.exact else within[-1][0]
        starts = (self._near.model.values, self.problem.part.values)
        note = "" if np.allclose(*starts) else "it starts at its operating point"
        return Attempt(plan, count_states(small), max(error, within[0][1]), amplitude, note=note)


def _first(last: int, error: Callable[[int], float], limit: float) -> int | None:
    """Exponential search for an early position within the limit; later ones mostly are too."""

    def good(at: int) -> bool:
        return error(at) <= limit

    low, high = -1, min(2, last)
    while not good(high):
        if high == last:
            return next((at for at in range(max(0, last - 3), last) if good(at)), None)
        low, high = high, min(2 * high, last)
    while high - low > 1 + high // 25:
        middle = (low + high) // 2
        low, high = (low, middle) if good(middle) else (middle, high)
    return high


def _require_few(ports: Ports) -> None:
    if max(len(ports.inputs), len(ports.outputs)) > MOST_PORTS:
        raise Unsuitable(
            f"it has {len(ports.inputs):,} inputs and {len(ports.outputs):,} outputs, and the "
            f"limit is {MOST_PORTS} of each"
        )


def _number_subsystems(layout: Layout, classes: Array, numbers: Array) -> None:
    """Number each largest particle whose states are all of one class, by that class."""
    own = distinct(classes[state_addresses(layout)])
    if len(own) == 1:
        numbers[:] = own[0]
    elif len(own):
        for at, (start, stop) in enumerate(zip(layout.offsets, layout.offsets[1:], strict=False)):
            _number_subsystems(layout.child(at), classes[start:stop], numbers[start:stop])


def _insert(plan: Restructuring, number: int, subsystem: _Subsystem, part: Particle) -> None:
    layout, ports = plan.model.layout, subsystem.ports
    both = np.intersect1d(ports.inputs, ports.outputs)
    faulty = both[
        np.isin(subsystem.system.inputs[np.isin(ports.inputs, both)], subsystem.system.terms.target)
    ]
    if (address := culprit(faulty)) is not None:
        raise Unsuitable(f"{path_of(layout, address)} is fed from inside and outside it, and read")
    plan.marks[ports.inside], plan.subsystem[ports.inside] = REMOVED, number
    inputs, outputs = (own[ports.inside[own]] for own in (ports.inputs, ports.outputs))
    plan.marks[inputs] |= AS_INPUT | CUT_INCOMING * bool(len(ports.far_inputs))
    plan.marks[outputs] |= AS_INPUT | OUTPUT_PORT | CUT_OUTGOING * bool(len(ports.far_outputs))

    path, holder, start = smallest_holder(layout, *np.flatnonzero(ports.inside)[[0, -1]])
    before, after = subsystem.system.delays
    terms, read = subsystem.system.terms, subsystem.system.outputs
    # An output that nothing in the subsystem moves just passes on what it is given.
    moved = terms.is_state[read] | np.isin(read, terms.target) | (subsystem.system.levels[1] != 0)
    passed = moved & ~np.isin(ports.outputs, both)
    sources, targets = (
        paths_of(holder, own - start) for own in (ports.inputs, ports.outputs[passed])
    )

    def links(name: str) -> list[Link]:
        acts = [f"{name}.acts[{at}].value" for at in np.flatnonzero(passed)]
        ends = (sources, f"{name}.senses.signal", before), (acts, targets, after[passed])
        return [Link(a, b, delay=delay, pairwise=True) for a, b, delay in ends if a]

    plan.insertions.append(Insertion(path, part, links, number))
