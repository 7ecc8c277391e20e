"""``zoom_out``: choose the parts, see what they are fed, reduce each, and put them back."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from nested._util.arrays import Array, distinct, joined, positive_number, whole_number
from nested._util.errors import NestedError, culprit, listing
from nested.blankets.checks import check
from nested.blankets.graph.nodes import particles_at
from nested.linear.fixed_points import fixed_point
from nested.linear.system import System
from nested.model.particle import Particle, require_particle, require_scale
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import (
    INPUT,
    OBSERVER,
    STATE,
    kinds,
    named,
    state_addresses,
    variables,
)
from nested.model.paths.naming import paths_of
from nested.model.paths.select import place_of
from nested.simulation.run import read_addresses
from nested.simulation.settings import make_numerics, steps_in
from nested.zoom.boundaries import spanned
from nested.zoom.reduce.closed_forms import closed_form
from nested.zoom.reduce.linear_parts import LinearReductor
from nested.zoom.reduce.lumping import LumpingReductor
from nested.zoom.reduce.outcomes import Attempt, Reduction, Unsuitable, Zoom
from nested.zoom.reduce.problems import (
    LocatedProblem,
    ProblemBuilder,
    ReductionProblem,
    smallest_holder,
)
from nested.zoom.reduce.trials import STEPS, Conditions, trial_run
from nested.zoom.restructuring import Restructuring

METHODS = ("closed form", "balanced", "lumping", "modes")
TOLERANCE = 0.01
WORTHWHILE = 4  # by default, exact lumping comes first if it shrinks a part this many times


def zoom_out(
    model: Particle,
    path: Paths | None = None,
    tolerance: float | None = None,
    *,
    scale: str | None = None,
    around: Paths = (),
    states: int | None = None,
    method: str | None = None,
    keep: Paths = (),
    inputs: Mapping[str, Any] | None = None,
    amplitude: float | None = None,
    dt: float | None = None,
    duration: float | None = None,
) -> Zoom:
    """Replace parts by smaller ones with the same connections, and measure the error.

    Args:
        model: Any particle.
        path: The part, or a list of parts. By default, the whole model.
        tolerance: The largest error in a part's outputs, as a share of their peak. The default
            is 0.01, unless ``states`` is given.
        scale: Instead of a path, every particle with this label, each on its own.
        around: Parts to leave in full. With no path or scale, all the rest is reduced together.
        states: The most states that each part may keep.
        method: ``"balanced"``, ``"lumping"``, ``"closed form"`` or ``"modes"``. By default, the
            first that suits the part.
        keep: Further variables to stimulate or record.
        inputs: Steady stimuli, under which the parts must hold.
        amplitude: The size of further signals, such as stimuli, under which they must hold.
        dt: The step of the runs that test the parts. By default, the model's.
        duration: The length of those runs. By default, 4,000 steps or ten time constants.

    >>> import scales
    >>> zoom_out(scales.population(100))
    the model: lumping, 200 to 2 states, error 0.00% for any input
    """
    layout = require_particle(model, "The model").layout
    if method not in (None, *METHODS):
        raise NestedError(f"method must be one of {listing(METHODS)}, got {method!r:.60}.")
    states = None if states is None else whole_number(states, "states")
    if tolerance is None:
        tolerance = math.inf if states else TOLERANCE
    else:
        tolerance = positive_number(tolerance, "tolerance")
    amplitude = 0.0 if amplitude is None else positive_number(amplitude, "amplitude")
    system = System(model, inputs, 0.0, True)
    if dt is None:
        dt = model.dt or _step_for(system)
    else:
        dt = make_numerics(model, dt, "heun", "float64").dt
    duration = None if duration is None else positive_number(duration, "duration")
    steps = None if duration is None else steps_in(duration, dt, "duration")
    kept = [variables(layout, own).names for own in path_list(keep, "keep")]
    kept.append(named(layout, list(inputs or ()), INPUT, ""))
    builder = ProblemBuilder(model, distinct(joined(kept)))
    parts = list(_parts(builder, path, scale, path_list(around, "around")))
    if not parts:
        raise NestedError("There is no state to zoom out of, observers aside.")

    alike: dict[object, list[tuple[LocatedProblem, Array, float]]] = {}
    operating = _operating_inputs(model, system, inputs, parts, dt)
    for part, (levels, size) in zip(parts, operating, strict=True):
        alike.setdefault((part.problem.key, levels.tobytes()), []).append((part, levels, size))
    plan, reductions = Restructuring.of(model), {}
    for same in alike.values():
        first, levels, _ = same[0]
        largest = max(amplitude, *(size for *_, size in same))
        conditions = Conditions(levels, largest, dt, tolerance, steps)
        attempt, reduction = _reduced(first, conditions, method, states)
        for part, *_ in same:
            reductions[part.name] = reduction
            if attempt:
                plan.add(attempt.plan, part.addresses, part.prefix)
    if all(reduction.method == "kept" for reduction in reductions.values()):
        name, reduction = next(iter(reductions.items()))
        raise NestedError(f"Cannot zoom out of {name or 'the model'}: {reduction.note}.")
    small = plan.applied()[0]
    _require_blankets(model, small)
    in_order = {part.name: reductions[part.name] for part in parts}
    return Zoom(small, in_order, partial(_lumps, model, plan.merged_into))


def _lumps(model: Particle, merged_into: Array) -> dict[str, str]:
    states = state_addresses(model.layout)
    merged = states[np.bincount(merged_into)[merged_into[states]] > 1]
    members, lumps = (paths_of(model.layout, at) for at in (merged, merged_into[merged]))
    return dict(zip(members, lumps, strict=True))


def _step_for(system: System) -> float:
    """A round one, for a model that declares none."""
    rate = system.terms(system.settled(system.model.values)).fastest_rate
    return float(10.0 ** np.floor(np.log10(0.2 / max(rate, 1e-6))))


def _parts(
    builder: ProblemBuilder, path: Paths | None, scale: str | None, around: tuple[str, ...]
) -> Iterator[LocatedProblem]:
    model, layout = builder.model, builder.model.layout
    spared, counted = spanned(layout, around), kinds(layout) & (STATE | OBSERVER) == STATE
    if path is not None and (scale is not None or around):
        raise NestedError("Give a path, or else scale= or around=, but not both.")
    if scale is not None:
        require_scale(model, scale)
        for name, start, stop in zip(*particles_at(layout, scale), strict=True):
            part = place_of(layout, name)[0]
            if part.scale == scale and counted[start:stop].any() and not spared[start:stop].any():
                location = smallest_holder(layout, start, stop - 1)
                own = np.arange(location.window.start, location.window.stop)
                yield builder.located(name, location, (own >= start) & (own < stop), False)
        return
    taken = np.zeros(layout.size, bool)
    for name in path_list("" if path is None else path, "A path"):
        inside = spanned(layout, name) & ~spared
        if (inside & taken).any():
            raise NestedError(f"{name!r} overlaps another of the parts. List each once.")
        taken |= inside
        if (inside & counted).any():
            ends = (0, layout.size - 1) if around else np.flatnonzero(inside)[[0, -1]]
            location = smallest_holder(layout, *ends)
            label = f"all but {', '.join(around)}" if around else name
            yield builder.located(label, location, inside[location.window], bool(around))


def _operating_inputs(
    model: Particle,
    system: System,
    inputs: Mapping[str, Any] | None,
    parts: list[LocatedProblem],
    dt: float,
) -> Iterator[tuple[Array, float]]:
    """Each part's steady inputs, and their largest deviation in a settled run of the whole.

    A fixed point serves as the steady value if the run stays about it.
    """
    far = (part.addresses[part.problem.ports.far_inputs] for part in parts)
    sources = distinct(joined([*(part.feeding.source for part in parts), *far]))
    signals, centre = np.zeros((1, len(sources))), np.zeros(len(sources))
    if len(sources):
        names = paths_of(model.layout, sources)
        steady = {
            path: (lambda _, value=value: value) if np.ndim(value) else value
            for path, value in (inputs or {}).items()
        }
        run = trial_run(model, STEPS, 10, dt, names, steady)
        early, signals = np.array_split(read_addresses(run, "", sources), 2)
        centre = signals.mean(axis=0)
        spread = 2 * np.ptp(signals, axis=0) + np.ptp(early, axis=0) / 10 + 1e-12
        with suppress(NestedError):
            rest = fixed_point(system, model.values)[sources]
            centre = rest if (np.abs(rest - centre) <= spread).all() else centre
    for part in parts:
        ports, edges = part.addresses[part.problem.ports.inputs], part.feeding
        weights = np.zeros((len(ports), len(sources)))
        direct = np.isin(ports, sources) & ~part.problem.ports.inside[part.problem.ports.inputs]
        weights[direct, np.searchsorted(sources, ports[direct])] = 1
        edges = edges[np.isin(edges.target, ports)]
        at = np.searchsorted(ports, edges.target), np.searchsorted(sources, edges.source)
        np.add.at(weights, at, edges.weight * model.values[edges.gain])
        used = np.flatnonzero(weights.any(axis=0))
        deviations = (signals[:, used] - centre[used]) @ weights[:, used].T
        levels = weights @ centre + system.drive[ports] * ~direct
        yield levels, float(np.abs(deviations).max(initial=0))


def _attempts(
    problem: ReductionProblem, conditions: Conditions, method: str, most: int | None
) -> Iterator[Attempt]:
    if method == "closed form":
        yield from closed_form(problem, conditions, most)
    elif method == "lumping":
        yield from LumpingReductor(problem, conditions).attempts(most)
    elif method == "exact":
        lumping = LumpingReductor(problem, conditions)
        if lumping.states(lumping.exact) <= (most or problem.states / WORTHWHILE):
            yield lumping.attempt(lumping.exact)
    else:
        yield from LinearReductor(problem, conditions, method).attempts(most)


def _reduced(
    located: LocatedProblem, conditions: Conditions, method: str | None, most: int | None
) -> tuple[Attempt | None, Reduction]:
    problem, reasons = located.problem, {}
    levels = dict(zip(problem.names[0], conditions.levels.tolist(), strict=True))
    for name in [method] if method else ("closed form", "exact", "balanced", "lumping"):
        shown, best = name.replace("exact", "lumping"), None
        try:
            for one in _attempts(problem, conditions, name, most):
                if one.error <= conditions.tolerance and math.isfinite(one.error):
                    sizes, limits = (one.states, problem.states), (one.amplitude, one.duration)
                    return one, Reduction(shown, *sizes, one.error, levels, *limits, one.note)
                if best is None or one.error < best.error:
                    best = one
                    reasons[shown] = (
                        f"the best error is {one.error:.2%}, with {one.states:,} states"
                    )
        except Unsuitable as error:
            reasons[shown] = str(error)
    note = "; ".join(f"by {name}, {reason}" for name, reason in reasons.items())
    if located.observed:
        note += f". Observers read {located.observed:,} of its variables: attach them afterwards"
    if located.blankets:
        names = ", ".join(path or "the model" for path in located.blankets)
        note += f". Its states have different roles in the blanket of {names}, and are kept apart"
    return None, Reduction("kept", problem.states, problem.states, 0.0, levels, math.inf, note=note)


def _require_blankets(full: Particle, small: Particle) -> None:
    if (after := check(small)).verdict != "broken":
        return
    broken = {violation.particle for violation in check(full).violations}
    if (violation := culprit(v for v in after.violations if v.particle not in broken)) is not None:
        raise NestedError(
            f"That would break the blanket of {violation.particle or 'the model'}: "
            f"{violation.source} -> {violation.target} would be {violation.kind}. Zoom out of "
            "smaller parts."
        )
