"""Put the smaller particle that a composite supplies in its place."""

from collections.abc import Iterator

import numpy as np

from nested._util.errors import NestedError
from nested.linear.system import System
from nested.model.edit.noises import is_noisy, silenced
from nested.model.flatten import link_edges
from nested.model.particle import Particle
from nested.model.paths.kinds import OUTPUT, PARAMETER, STATE, kinds
from nested.model.paths.streams import counterparts
from nested.zoom.reduce.outcomes import Attempt, Unsuitable, count_states
from nested.zoom.reduce.problems import ReductionProblem
from nested.zoom.reduce.trials import Conditions, Trial
from nested.zoom.restructuring import Restructuring


def closed_form(
    problem: ReductionProblem, conditions: Conditions, most: int | None
) -> Iterator[Attempt]:
    supplied = getattr(problem.part.layout, "closed_form", None)
    if supplied is None:
        raise Unsuitable("it supplies no closed form")
    small = _started_like(Particle(supplied[0], np.array(supplied[1])), problem.part)
    if count_states(small) > (most or problem.states):
        raise Unsuitable(f"its closed form has {count_states(small):,} states")
    try:
        problem.ports_in(small)
    except NestedError as fault:
        raise Unsuitable(f"its closed form lacks a variable that is needed. {fault}") from None
    trial, plan = Trial(problem, conditions, shared=True), Restructuring.of(problem.part)
    errors = list(
        trial.errors_by_amplitude(silenced(problem.part), silenced(small), conditions.tolerance)
    )
    (_, error), (amplitude, _), plan.replacements[""] = errors[0], errors[-1], small
    if is_noisy(problem.part) or is_noisy(small):
        stationary_error, amplitude = trial.under_noise(problem.part, small, amplitude)
        error = max(error, stationary_error)
    yield Attempt(plan, count_states(small), error, amplitude, trial.steps * conditions.dt)


def _started_like(small: Particle, full: Particle) -> Particle:
    """Parameters and initial values go by path, or through an output that is just one state."""
    flags, point = kinds(small.layout), System(full, None, 0.0, False).settled(full.values)
    same = counterparts(small.layout, full.layout)
    edges = link_edges(small.layout)
    edges = edges[
        (flags[edges.target] & OUTPUT > 0) & (flags[edges.source] & STATE > 0) & (edges.weight == 1)
    ]
    same[edges.source] = same[edges.target]
    shared = (same >= 0) & (flags & (STATE | PARAMETER) > 0)
    return Particle(small.layout, np.where(shared, point[same], small.values))
