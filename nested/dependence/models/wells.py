"""Find other attractors that hold a share of the stationary density, by annealing.

A run may wait far too long for the noise to carry it over a barrier. So the noise is raised, and
then turned off, to see where the model comes to rest. By Kramers' law the rate of escape falls
exponentially with the barrier over the noise's variance. A well that is far easier to leave than
to enter under raised noise is thus all the emptier under the true noise.
"""

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.dependence.models.ensembles import RUNS, Ensemble
from nested.linear.fixed_points import fixed_point, smooth_terms
from nested.linear.linearisation import Linearisation
from nested.model.paths.naming import path_of

GAINS = (2, 4, 8, 16, 32)  # of the noise. The last crosses barriers of some thousands of nats.
RUNAWAY_GAIN = 4  # up to which an escape to infinity counts against the fixed point
HEATING, QUENCHING, WEIGHING = 10, 10, 30  # relaxation times
SETTLING_ROUNDS = 5  # each twice as long as the last
HOME = 0.5  # standard deviations, within which a run is *home*, at the fixed point
AT_REST = 1e-3  # standard deviations moved
GAIN_RATIO = 2**0.25
LEAST_ESCAPE_GAIN = 1.5  # so that a well which passes is negligible, and not just the lesser one


class Wells:
    """``spread`` holds the standard deviation of each of the ensemble's states."""

    def __init__(self, ensemble: Ensemble, spread: Array, refinement: int) -> None:
        self._ensemble, self._spread, self._refinement = ensemble, spread, refinement
        self._home = np.zeros(len(spread))

    def objection(self) -> str | None:
        """Why the well of the fixed point does not hold the whole stationary density."""
        shallow: list[Array] = []
        for gain in GAINS:
            hot = self._heated(self._home, gain, HEATING)
            ends = self._quenched(hot)
            for well in sorted(ends[self._away(ends)], key=self._distance, reverse=True)[:2]:
                if any(self._distance(well - known) < HOME for known in shallow):
                    continue
                if not (self._is_transient(well) or self._is_shallow(well, gain)):
                    return self._described(well)
                shallow.append(well)
            if np.isnan(hot).any():
                if gain <= RUNAWAY_GAIN and self._defined_far_out(gain):
                    return "the noise can carry it off to infinity"
                break
        return None

    def _distance(self, positions: Array) -> Array:
        return np.asarray(np.abs(positions / self._spread).max(axis=-1))

    def _heated(self, start: Array, gain: float, duration: float) -> Array:
        """Run with the noise times ``gain``. Where runs diverge, the step is cut from then on."""
        ensemble = self._ensemble
        for refinement in (own for own in ensemble.refinements if own >= self._refinement):
            self._refinement = refinement
            ends = ensemble.ends(start, gain, duration * ensemble.lengthening, refinement)
            if not np.isnan(ends).any():
                break
        return ends

    def _quenched(self, positions: Array) -> Array:
        """Without noise, until each run is home or comes no nearer. NaN stays NaN."""
        ensemble, refinement = self._ensemble, self._refinement
        for doubling in range(SETTLING_ROUNDS):
            before, lost = self._distance(positions), np.isnan(positions)
            ends = ensemble.ends(np.nan_to_num(positions), 0, QUENCHING * 2**doubling, refinement)
            positions = np.where(lost, np.nan, ends)
            after = self._distance(positions)
            if not ((after > HOME) & ((after < 0.99 * before) | (not doubling))).any():
                break
            # A long step has spurious attractors, which a shorter one does not share.
            refinement = max(refinement, ensemble.refinements[:2][-1])
        return positions

    def _away(self, ends: Array) -> Array:
        far = self._distance(ends) > HOME
        return np.array([f and not self._is_period(end) for f, end in zip(far, ends, strict=True)])

    def _is_period(self, shift: Array) -> bool:
        """Whether the equations repeat after this shift, as they do after a phase's full turn."""
        for share in (0.13, 0.31):
            here, there = (
                np.array(self._ensemble.equations_at(own * shift)) / self._spread
                for own in (share, share - 1)
            )
            if not (np.abs(here - there).max(axis=1) <= 1e-3 * np.abs(here).max(axis=1)).all():
                return False
        return True

    def _is_transient(self, position: Array) -> bool:
        """Whether a run only creeps home from far out, or is stuck on an unstable fixed point."""
        ensemble, system = self._ensemble, self._ensemble.near.system
        moved = ensemble.ends(position, 0, QUENCHING, self._refinement)[0] - position
        straight = ensemble.equations_at(position)[0] * QUENCHING * ensemble.relaxation
        if not self._distance(moved - straight) <= self._distance(straight) / 2 + AT_REST:
            return False  # it is on a limit cycle
        try:
            point = fixed_point(system, ensemble.point_at(position))
            goal = (point - ensemble.near.point)[ensemble.states]
            if self._distance(goal - position) > HOME:
                return bool(self._distance(goal) < HOME)
            terms = smooth_terms(system, point).among(ensemble.upstream)
            return not Linearisation(system, point, terms).stable
        except NestedError:
            return False

    def _is_shallow(self, well: Array, highest: float) -> bool:
        """Whether noise that brings half the runs home from the well takes none away from home."""

        def stayed_away(start: Array, gain: float) -> int:
            ends = self._quenched(self._heated(start, gain, WEIGHING))
            return int((self._away(ends) | np.isnan(ends).any(axis=1)).sum())

        gain = LEAST_ESCAPE_GAIN
        while any(stayed_away(well, gain) > RUNS // 2 for _ in range(2)):
            if (gain := gain * GAIN_RATIO) > highest:
                return False
        return not any(stayed_away(self._home, gain) for _ in range(4))

    def _defined_far_out(self, gain: float) -> bool:
        """If not, runs may have failed only by leaving the domain of a root or a logarithm."""
        directions = np.random.default_rng(0).choice([-1, 1], (RUNS, len(self._spread)))
        far = 10 * gain * self._spread * np.r_[directions, -directions]
        return not any(np.isnan(self._ensemble.equations_at(own)).any() for own in far)

    def _described(self, well: Array) -> str:
        at = int(np.abs(well / self._spread).argmax())
        near, address = self._ensemble.near, self._ensemble.states[at]
        return (
            "the noise also carries it to another attractor, if perhaps rarely, where "
            f"{path_of(near.system.model.layout, address)!r} is near "
            f"{near.point[address] + well[at]:.3g} and not {near.point[address]:z.3g}"
        )
