"""Estimate the error of a reduced model, by running it beside the full one."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.linear.eigen.arnoldi import growth
from nested.linear.linearisation import Linearisation, linearise
from nested.model.particle import Particle
from nested.simulation.run import DivergenceError, Run, simulate
from nested.zoom.reduce.open_systems import FAINT
from nested.zoom.reduce.outcomes import Unsuitable
from nested.zoom.reduce.problems import ReductionProblem

STEPS = 4000
MOST_STEPS = 100_000
MOST_SAMPLES = 2000
TONES = 24
PULSE = 40  # steps from its peak to 1/e of that
SMALL = 2.0**-10
AMPLITUDES = 8
STATIONARY_LENGTHS = 10  # in lengths of a test signal, so that the moments settle
BATCHES = 16
SIGNIFICANCE = 4  # standard errors


@frozen(eq=False)
class Conditions:
    """Each input's steady ``level``, and the ``amplitude`` of the signals about it."""

    levels: Array
    amplitude: float
    dt: float
    tolerance: float
    steps: int | None


def _test_signals(steps: int, inputs: int) -> list[Array]:
    """Tones from the length of the run up to what the step follows well, pulses, and steps."""
    rng, times = np.random.default_rng(0), np.arange(steps)[:, None]
    angles = times * np.geomspace(2 * np.pi / steps, 0.1, TONES)
    tones = np.c_[np.sin(angles), np.cos(angles)] @ rng.standard_normal((2 * TONES, inputs))
    tones *= np.minimum(times / 50, 1)
    onsets = 5 * PULSE + np.arange(inputs) * steps * 0.7 / max(1, inputs)
    pulses = np.exp(-(((times - onsets) / PULSE) ** 2))
    return [
        tones / np.maximum(np.abs(tones).max(axis=0), 1e-300),
        pulses,
        1.0 * (times > onsets / 4),
    ]


def linearised(
    problem: ReductionProblem, conditions: Conditions, model: Particle, delays: bool = True
) -> Linearisation:
    """The part, or a model that stands for it, under its steady inputs."""
    steady = dict(zip(problem.names[0], conditions.levels, strict=True))
    return linearise(model, inputs=steady, delays=delays)


def slowest_time(problem: ReductionProblem, conditions: Conditions) -> float:
    """The part's longest time constant, or 0 if it has no stable fixed point."""
    with suppress(NestedError):
        near = linearised(problem, conditions, problem.part, delays=problem.part.discrete)
        rate = float(growth(near.leading_eigenvalues(1), problem.part.discrete)[0])
        return -1 / rate if rate < 0 else 0.0
    return 0.0


def trial_run(
    model: Particle, steps: int, period: int, dt: float, record: list[str], inputs: Any
) -> Run:
    """A seeded, silent run that is sampled every ``period`` steps."""
    options: dict[str, Any] = {"record": record, "inputs": inputs, "seed": 0, "progress": False}
    return simulate(model, steps * dt, dt=dt, every=period * dt, **options)


class Trial:
    """With ``shared``, errors are relative to the widest range of any output."""

    def __init__(
        self,
        problem: ReductionProblem,
        conditions: Conditions,
        slowest: float = 0.0,
        shared: bool = False,
    ) -> None:
        self.problem, self.conditions, self._shared = problem, conditions, shared
        self.steps = conditions.steps or int(
            min(max(STEPS, 10 * slowest / conditions.dt), MOST_STEPS)
        )
        self._known: dict[tuple[Particle, float, int], Array] = {}
        self._test_signals = _test_signals(self.steps, len(conditions.levels))

    def _outputs(self, model: Particle, steps: int, signals: Array) -> Array:
        inputs, outputs = self.problem.names
        stimuli, period = dict(zip(inputs, signals.T, strict=True)), max(1, steps // MOST_SAMPLES)
        try:
            run = trial_run(model, steps, period, self.conditions.dt, outputs, stimuli)
        except DivergenceError:
            return np.full((1, len(outputs)), np.nan)
        return np.column_stack([run[name] for name in outputs])

    def error(self, full: Particle, small: Particle, amplitude: float) -> float:
        """The worst difference in an output, over the range that it covers. Neither has noise."""
        errors = []
        for at, signal in enumerate(self._test_signals):
            signals, key = self.conditions.levels + amplitude * signal, (full, amplitude, at)
            if key not in self._known:
                self._known[key] = self._outputs(full, self.steps, signals)
            wanted, found = self._known[key], self._outputs(small, self.steps, signals)
            spans = np.ptp(wanted, axis=0)
            floor = max(
                spans.max() * (1 if self._shared else FAINT), 1e-9 * np.abs(wanted).max(), 1e-300
            )
            errors.append((np.abs(found - wanted) / np.maximum(spans, floor)).max())
        return float(np.nan_to_num(np.max(errors), nan=math.inf, posinf=math.inf))

    def errors_by_amplitude(
        self, full: Particle, small: Particle, tolerance: float
    ) -> Iterator[tuple[float, float]]:
        """The amplitude that is needed and its error, then larger ones within the tolerance."""
        amplitude = self.conditions.amplitude or SMALL
        error = self.error(full, small, amplitude)
        if error > tolerance and not self.conditions.amplitude:  # the part's units may be small
            amplitude, error = SMALL**2, self.error(full, small, SMALL**2)
        yield amplitude, error
        for _ in range(AMPLITUDES * bool(len(self.conditions.levels) and error <= tolerance)):
            if (error := self.error(full, small, amplitude := 4 * amplitude)) > tolerance:
                return
            yield amplitude, error

    def under_noise(self, full: Particle, small: Particle, most: float) -> tuple[float, float]:
        """The stationary error, and the largest shift of the inputs that keeps it in tolerance."""
        error = self.stationary_error(full, small)
        held = 0.0
        shift = self.conditions.amplitude or SMALL
        try:
            for _ in range(AMPLITUDES if len(self.conditions.levels) else 0):
                if shift > most:
                    break
                self.stationary_error(full, small, shift, 2)
                held, shift = shift, 4 * shift
        except Unsuitable:
            if held < self.conditions.amplitude:
                raise
        return error, held

    def stationary_error(
        self, full: Particle, small: Particle, shift: float = 0.0, lengths: int = STATIONARY_LENGTHS
    ) -> float:
        """How far means and spreads differ beyond chance, under steady inputs and with noise.

        Raises ``Unsuitable`` if that is past the tolerance.
        """
        steps, levels = min(lengths * self.steps, MOST_STEPS), self.conditions.levels + shift
        wanted, found = (self._outputs(own, steps, levels) for own in (full, small))
        spans = np.ptp(wanted, axis=0)
        slack = 1e-3 * spans + 1e-9 * np.abs(wanted).max(axis=0)
        (ours, our_noise), (theirs, their_noise) = _moments(wanted), _moments(found)
        gaps = np.abs(ours - theirs) - slack
        beyond = np.maximum(gaps - SIGNIFICANCE * np.hypot(our_noise, their_noise), 0).max(axis=0)
        errors = beyond / np.maximum(spans.max() if self._shared else spans, 1e-300)
        alike = (gaps[0] <= ours[1]) & (gaps[1] <= np.maximum(ours[1], theirs[1]) / 2)
        alike &= errors <= self.conditions.tolerance
        if alike.all():
            return float(errors.max())
        at, outputs = int(alike.argmin()), self.problem.names[1]
        sizes = [f"{own[0, at]:.3g} ± {own[1, at]:.2g}" for own in (ours, theirs)]
        raise Unsuitable(
            f"left alone, {outputs[at]} is {sizes[0]} in full and {sizes[1]} reduced, "
            f"an error of {errors[at]:.1%} or more: the part oscillates, spikes, or is not linear "
            "over the range of its noise"
        )


def _moments(outputs: Array) -> tuple[Array, Array]:
    """The means and the spreads once a run has settled, and their standard errors."""
    settled = outputs[len(outputs) // 3 :]
    mean, spread = settled.mean(axis=0), settled.std(axis=0)
    batches = np.array_split(settled - mean, min(BATCHES, len(settled)))
    scatter = np.std([[own.mean(axis=0), (own**2).mean(axis=0)] for own in batches], axis=0)
    scatter[1] /= np.maximum(2 * spread, 1e-300)
    return np.array([mean, spread]), scatter / np.sqrt(len(batches))
