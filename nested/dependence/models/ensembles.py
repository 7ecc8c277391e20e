"""Short seeded runs of a linearised model's own equations, with the noise scaled up or down."""

import math

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested.equations.equations import noise_parameter
from nested.equations.expression import ZERO, leaf
from nested.linear.eigen.arnoldi import growth
from nested.linear.eigen.eigenvalues import leading_eigenvalues
from nested.linear.linearisation import Linearisation
from nested.model.edit.editing import Draft, edited, unused
from nested.model.edit.noises import noise_addresses
from nested.model.flatten import equation_edges
from nested.model.layout import Layout, Unit
from nested.model.particle import Particle
from nested.model.paths.naming import paths_of
from nested.model.paths.streams import counterparts
from nested.simulation.run import read_addresses
from nested.simulation.settings import make_numerics, make_settings
from nested.simulation.sweeps.batches import SweepJob, run_task
from nested.simulation.sweeps.points import Axis

RUNS = 8  # side by side, always as many, so that one kernel serves every call
STEP = 0.25  # of the fastest time constant
REFINEMENTS = (1, 4, 16)  # of the step, for where the equations are stiffer than at the fixed point
TERMS_PER_STATE = 8  # that cost as much in a step as one state
SHORT_WORK = 2e4  # state-steps in one relaxation time, under which runs get longer and finer
MOST_LENGTHENING, MOST_SHORTENING = 8, 32  # of the runs, and of their step
IDLE = 2  # marks a state that influences nothing which is watched


class Ensemble:
    """Runs that watch some variables, and the states that can influence them.

    Durations count ``relaxation`` times: the slowest time constant among those states, plus the
    longest delay. Positions are departures from the fixed point, and follow ``states``.
    """

    def __init__(self, near: Linearisation, variables: Array) -> None:
        system, terms, upstream = near.system, near.terms, upstream_of(near, variables)
        self.near, self.variables = near, system.variables[variables]
        self.upstream = upstream
        self.states = system.variables[upstream & terms.is_state]
        relevant = terms.among(upstream)
        slowest = growth(leading_eigenvalues(relevant, 1), terms.discrete).max(initial=-math.inf)
        delay = float(relevant.lag.max(initial=0))
        self._dt = 1.0 if terms.discrete else STEP / relevant.fastest_rate
        if relevant.delayed:  # rounding a delay to long steps could make the runs unstable
            self._dt = min(self._dt, max(delay / 20, self._dt / 10))
        self.relaxation = max(-1 / slowest + delay, self._dt)
        self.refinements = REFINEMENTS[:1] if terms.discrete else REFINEMENTS
        size = len(system.states) + len(terms.slope) / TERMS_PER_STATE
        self.work = RUNS * size * self.relaxation / self._dt
        self.lengthening = float(np.clip(SHORT_WORK / self.work, 1, MOST_LENGTHENING))
        idle = system.variables[~upstream & terms.is_state]
        if not terms.discrete:  # a long step jumps over a narrow well without diverging
            self._dt /= float(np.clip(SHORT_WORK / self.work, 1, MOST_SHORTENING))
        self._model, self._gains = _for_trials(near.model, idle)
        self._moved = counterparts(near.model.layout, self._model.layout)
        self._seeds = np.random.default_rng(0)

    def paired(self, gains: tuple[float, float], duration: float, refinement: int) -> Array:
        """``[gain, run, sample, variable and then state]``. Both gains get the same noise."""
        watched, seeds = np.r_[self.variables, self.states], np.tile(self._draw()[::2], 2)
        samples = int(np.clip(2**19 // len(watched), 20, 10 * duration))
        starts = np.zeros((RUNS, len(self.states)))
        paths = self._run(
            starts, np.repeat(gains, RUNS // 2), seeds, duration, refinement, watched, samples
        )
        return paths.reshape(2, RUNS // 2, *paths.shape[1:])

    def ends(self, starts: Array, gain: float, duration: float, refinement: int) -> Array:
        """``[run, state]``, and NaN for a run that diverged."""
        starts = np.broadcast_to(starts, (RUNS, len(self.states)))
        gains = np.full(RUNS, gain)
        return self._run(starts, gains, self._draw(), duration, refinement, self.states, 1)[:, -1]

    def point_at(self, position: Array) -> Array:
        point = self.near.point.copy()
        point[self.states] += position
        return self.near.system.settled(point)

    def equations_at(self, position: Array) -> tuple[Array, Array]:
        """The drift of each of ``states``, and the amplitude of its noise."""
        system, point = self.near.system, self.point_at(position)
        drift = system.residual(point)[np.searchsorted(system.states, self.states)]
        return drift, system.terms(point).noise[system.number[self.states]]

    def _draw(self) -> Array:
        return self._seeds.integers(2**62, size=RUNS)

    def _run(
        self,
        starts: Array,
        gains: Array,
        seeds: Array,
        duration: float,
        refinement: int,
        watched: Array,
        samples: int,
    ) -> Array:
        model, point, dt = self._model, self.near.point, self._dt / refinement
        period = math.ceil(duration * self.relaxation / dt / samples)
        addresses = self._moved[watched]
        only_states = np.isin(watched, self.near.system.states).all()
        record = None if only_states else paths_of(model.layout, np.unique(addresses))
        numerics = make_numerics(model, dt, "heun", "float64")
        settings = make_settings(numerics, period * dt, record, None, False, 1, False)
        job = SweepJob(model, settings, period * samples, None)
        axes = (
            Axis("starts", self._moved[self.states], point[self.states] + starts, False),
            Axis("gains", self._gains, np.outer(gains, model.values[self._gains]), False),
        )
        done = run_task(job, axes, seeds, RUNS)
        if done.error:
            raise done.error
        [outcome], columns = done.outcomes, job.columns
        runs = (job.run(model.values, outcome, at, columns) for at in range(len(outcome.seeds)))
        return np.array([read_addresses(run, "", addresses)[1:] - point[watched] for run in runs])


def upstream_of(near: Linearisation, variables: Array) -> Array:
    """Mark all that these variables read, also through a slope that is zero at the fixed point."""
    number, terms = near.system.number, near.terms
    sources, targets, _ = equation_edges(near.system.model.layout)
    reads = evolve(
        terms,
        source=np.r_[terms.source, number[sources]],
        target=np.r_[terms.target, number[targets]],
    )
    return reads.reached(variables, upstream=True)


def _for_trials(model: Particle, idle: Array) -> tuple[Particle, Array]:
    """The model, and the addresses of parameters to which all its noise is proportional.

    The states at ``idle`` stand still, so that what is not watched cannot make a run fail.
    """
    numbers, written = noise_addresses(model.layout)
    if not written and not len(idle):
        return model, numbers

    def edit(part: Layout, marks: Array, _: bool) -> dict[str, object]:
        if not isinstance(part, Unit):
            return {}
        draft, gain = Draft(part.own), unused("noise_gain", part.slots)
        draft.params.append(gain)
        for state, size in part.own.noise.items():
            if size is not leaf("name", noise_parameter(state)):
                draft.noise[state] = leaf("name", gain) * size
        for state in (state for state in part.own.flows if marks[part.slots[state]] == IDLE):
            draft.flows[state] = leaf("lag", (state, 1)) if draft.discrete else ZERO
            draft.noise.pop(state, None)
        return {"equations": draft.finished()}

    marks = np.ones(model.layout.size, np.uint8)
    marks[idle] = IDLE
    changed, added = edited(model, marks, edit)
    return changed, np.r_[noise_addresses(changed.layout)[0], added]
