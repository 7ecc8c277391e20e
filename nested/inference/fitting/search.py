"""A multi-start search for the posterior mode, which goes only as far as the residuals call for.

One ascent starts at the prior means. A few probes along each unknown then show which are
*multimodal*: the prediction changes shape so much within the prior that there may be many optima,
as for a frequency. If there are such, and something is left to explain, the priors are scanned.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from attrs import evolve
from scipy.special import ndtri

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.inference.fitting import laplace
from nested.inference.fitting.adequacy import STRONG_EVIDENCE, Adequacy, assess
from nested.inference.fitting.laplace import Evaluation, Posterior
from nested.inference.fitting.problems import Problem
from nested.inference.fitting.series import Series
from nested.inference.fitting.spectra import powers
from nested.model.edit.noises import is_noisy

PROBES = np.array([-2.0, -0.7, 0.7, 2.0])  # in prior standard deviations from the optimum
LEAST_COSINE = 0.5  # between a slope and the change at a probe, for a smooth unknown
LEAST_CHANGE = 1e-6  # squared, in variances of the residuals: a probe that does less tells nothing
LEAST_VARIANCE = 1e-100  # of residuals, so that an exact fit has finite weights
CONVINCING = 20.0  # nats over a constant. With fewer, a test of the residuals has little power.
# For each round: its scans' reach in prior standard deviations, and their density.
ROUNDS = ((4, 1), (8, 4), (24, 8))
MOST_ROUNDS = 12
FAR = 1.5  # prior standard deviations, beyond which an optimum may have a likelier alias
WINDOWS = 2.0 ** np.arange(-6, 1)  # shares of the data, from their start
FEWEST_IN_WINDOW = 8
STEPS_IN_WINDOW, STEPS_ON_TRIAL = 5, 16
ROUGHLY_SETTLED = 0.1  # nats
STARTS = 3  # from each scan
VALUES_AT_ONCE = 2**22
HALF_A_DEVIATION = 1 / 8  # in nats, from the optimum


def optimum(problem: Problem, iterations: int, search: bool) -> tuple[Posterior, Array, Adequacy]:
    """The best posterior that is found, the multimodal unknowns, and the adequacy of the fit."""
    start, added = np.zeros(len(problem.unknowns.names)), 0.0
    try:
        first = problem.evaluated(start)
    except NestedError as error:
        raise NestedError(f"The model cannot be run at the prior means. {error}") from None
    best, found = laplace.posterior(problem.tried, start, first, problem.noise, iterations)
    # Far from the optimum, models overflow and warn of things that concern no result.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        state = _MultiStart(problem, best, found, iterations)
        if search:
            state.widen()
            state.prefer_likelier_aliases()
    best, found, adequacy = state.best, state.found, state.adequacy
    # A model's own noise makes the residuals autocorrelated, so they are prewhitened.
    if problem.channels and is_noisy(problem.model):
        for _ in range(2):
            added, first = problem.prewhiten(best.point), problem.evaluated(best.point)
            best, found = laplace.posterior(
                problem.tried, best.point, first, problem.noise, iterations
            )
        adequacy = assess(problem, best, found, state.multimodal)
    if finer := _refined(problem, best, iterations):
        best, adequacy = finer[0], assess(problem, *finer, state.multimodal)
    return evolve(best, free_energy=best.free_energy + added), state.multimodal, adequacy


def _refined(
    problem: Problem, best: Posterior, iterations: int
) -> tuple[Posterior, Evaluation] | None:
    """The optimum of finer runs, if the data are precise enough to tell it apart.

    It is not taken if it explains them worse, as when a default run made them. If it is, the
    problem goes on with those runs.
    """
    fine = problem.refined()
    if problem.adaptive and (first := fine.tried(best.point)):
        ascent = partial(laplace.posterior, fine.tried, best.point, first, fine.noise)
        if ascent(0)[0].to_gain > best.to_gain + HALF_A_DEVIATION:
            finer, found = ascent(iterations)
            if finer.converged and finer.free_energy > best.free_energy - STRONG_EVIDENCE:
                problem.parts = fine.parts
                return finer, found
    return None


class _MultiStart:
    """The best optimum so far, and the ways to look for a better one."""

    def __init__(self, problem: Problem, best: Posterior, found: Evaluation, steps: int) -> None:
        self.problem, self.iterations, self.scanned = problem, steps, 0
        # Each point of a spectrum is a linearisation, where runs go side by side.
        self.points = -(-steps // 4) if problem.floors else steps
        self.free = np.flatnonzero(problem.unknowns.spread > 0)
        self.multimodal = np.zeros(len(best.point), bool)
        self._take(best, found)

    def _take(self, best: Posterior, found: Evaluation) -> None:
        self.best, self.found = best, found
        self._probe()
        self.adequacy = assess(self.problem, best, found, self.multimodal)

    @property
    def _unfinished(self) -> bool:
        traces = self.adequacy.traces
        if self.outdone or any(trace.unexplained for trace in traces):
            return True
        doubtful = self.adequacy.leaves_signal or sum(t.gain for t in traces) < CONVINCING
        return doubtful and bool(self.multimodal.any())

    def widen(self) -> None:
        """A round that finds a better optimum is repeated from there. Otherwise the next is."""
        level = 0
        for _ in range(MOST_ROUNDS if len(self.free) else 0):
            if not self._unfinished or level == len(ROUNDS):
                return
            if level and not self.adequacy.leaves_signal:
                return
            # The widest round is costly, and only worth it to save a fit that fails.
            if level == len(ROUNDS) - 1 and not any(t.unexplained for t in self.adequacy.traces):
                return
            before, (reach, density) = self.best.free_energy, ROUNDS[level]
            for start, window in self._starts(reach, density * self.points):
                self._ascend(start, window)
                if not self._unfinished:
                    return
            level += self.best.free_energy < before + STRONG_EVIDENCE

    def prefer_likelier_aliases(self) -> None:
        """An alias or a mirror image fits just as well, so only the priors can tell it apart."""
        for at in np.flatnonzero(self.multimodal):
            while abs(far := self.best.point[at]) > FAR and not self.adequacy.explains_nothing:
                line = np.tile(self.best.point, (2 * self.points + 2, 1))
                line[:, at] = np.linspace(far, -far, len(line))
                distances = np.concatenate(
                    [self._product(changes, changes) for changes in self._changes(line)]
                )
                # Leave this optimum's own basin. An alias then stands out, in or out of phase.
                if not len(turns := np.flatnonzero(np.diff(distances) < 0)):
                    break
                contrast = np.nan_to_num(np.abs(distances - np.nanmedian(distances)))
                contrast[: turns[0] + 1] = 0
                self._ascend(line[contrast.argmax()], len(WINDOWS) - 1)
                if abs(self.best.point[at]) > abs(far) - 0.01:
                    break

    def _product(self, first: list[Array], second: list[Array]) -> Array:
        """For each point, of traces in units of the residuals."""
        terms = zip(first, second, self.weights, strict=True)
        return np.asarray(sum((a * b).sum(axis=-2) @ weight for a, b, weight in terms))

    def _changes(self, points: Array) -> Iterator[list[Array]]:
        """In batches: how each prediction differs from the best, ``[point, sample, channel]``."""
        size = sum(part.recorded for _, part in self.problem.parts) + self.problem.model.layout.size
        batch = max(1, VALUES_AT_ONCE // size)
        for first in range(0, len(points), batch):
            yield self._from_best(self.problem.predicted(points[first : first + batch], False))

    def _from_best(self, values: list[Array]) -> list[Array]:
        """The traces of some values less those of the best prediction, and 0 for missing data."""
        return [
            np.where(np.isnan(part.traces(part.values)), 0, part.traces(own) - part.traces(best))
            for (_, part), own, best in zip(
                self.problem.parts, values, self.found.predictions, strict=True
            )
        ]

    def _residuals(self) -> list[Array]:
        return self._from_best([part.values for _, part in self.problem.parts])

    def _probe(self) -> None:
        """Find the multimodal unknowns, whether a probe fits better, and where the windows end."""
        parts, unknowns = self.problem.parts, np.repeat(self.free, len(PROBES))
        steps = np.tile(PROBES, len(self.free))
        points = self.best.point + steps[:, None] * np.eye(len(self.multimodal))[unknowns]
        residuals = self._residuals()
        self.weights = [1 / np.maximum((own**2).mean(axis=0), LEAST_VARIANCE) for own in residuals]
        slopes = [
            part.traces(own * ~np.isnan(part.values))
            if isinstance(part, Series)
            else powers(own) / powers(best)
            for (_, part), own, best in zip(
                parts, self.found.slopes, self.found.predictions, strict=True
            )
        ]
        self.outdone, done = False, 0
        responses = [np.zeros(len(own)) for own in residuals]
        for changes in self._changes(points):
            at = slice(done, done + len(changes[0]))
            linear = [steps[at, None, None] * own[unknowns[at]] for own in slopes]
            size, done = self._product(changes, changes), at.stop
            least = LEAST_COSINE * np.sqrt(size * self._product(linear, linear))
            nonlinear = (size > LEAST_CHANGE) & (self._product(changes, linear) <= least)
            self.multimodal[unknowns[at][nonlinear]] = True
            prior = (points[at] ** 2).sum(axis=1) - self.best.point @ self.best.point
            gains = self._product(changes, residuals) - (size + prior) / 2
            self.outdone |= bool((gains > STRONG_EVIDENCE).any())
            for total, own, weight in zip(responses, changes, self.weights, strict=True):
                # Capped at the residuals' size, so that a run that explodes counts no more.
                total += np.fmin(own**2 * weight, 1).sum(axis=(0, 2))
        self.lengths = np.array(
            [
                _window_lengths(own) if isinstance(part, Series) else [len(own)] * len(WINDOWS)
                for (_, part), own in zip(parts, responses, strict=True)
            ]
        ).T

    def _scores(self, points: Array) -> Array:
        """``[point, window]``: the log posterior to be gained by moving towards each point.

        Each change is scaled to suit the residuals, so a right shape counts at a wrong size too.
        """
        residuals, scores = self._residuals(), []
        for changes in self._changes(points):
            total = 0.0
            for change, residual, lengths in zip(changes, residuals, self.lengths.T, strict=True):
                both, size, left = (
                    np.cumsum(own, axis=-2)[..., lengths - 1, :]
                    for own in (change * residual, change**2, residual**2)
                )
                share = np.minimum(np.maximum(both, 0) ** 2 / (size * left + 1e-300), 1 - 1e-12)
                total = total - lengths / 2 * np.log1p(-share).sum(axis=-1)
            scores.append(total)
        prior = (points**2).sum(axis=1, keepdims=True) / 2
        return np.asarray(np.nan_to_num(np.vstack(scores) - prior, nan=-np.inf))

    def _starts(self, reach: float, count: int) -> Iterator[tuple[Array, int]]:
        """Points to ascend from, each with its first window. Each scan is made when needed."""
        whole, each = len(WINDOWS) - 1, np.eye(len(self.multimodal))
        along = np.flatnonzero(self.multimodal) if self.multimodal.any() else self.free
        for at in along:
            # One unknown at a time, which keeps whatever the others explain already.
            length = max(count // 4 if self.multimodal[at] else 0, 2 * count // len(along), 1)
            line = np.tile(self.best.point, (length, 1))
            line[:, at] = reach * (2 * (np.arange(length) + self._sequence(1)[0, 0]) / length - 1)
            scores = self._scores(line)[:, whole]
            if scores.max() + self.best.point @ self.best.point / 2 > STRONG_EVIDENCE:
                yield line[scores.argmax()], whole
        windowed = bool((self.lengths[0] < self.lengths[whole]).any())
        if windowed and reach == ROUNDS[0][0]:
            yield np.zeros(len(each)), 0
        points = reach / 3 * ndtri(self._sequence(2 * count)) @ each[self.free]
        scores = self._scores(points)
        for window in (whole, whole - 2, whole - 4) if windowed else (whole,):
            for at in np.argsort(-scores[:, window])[: STARTS if window == whole else 2]:
                if np.isfinite(scores[at, window]):
                    yield points[at], window

    def _sequence(self, count: int) -> Array:
        """The next points of Roberts's additive low-discrepancy sequence in the unit cube."""
        ratio, size = 2.0, len(self.free)
        for _ in range(32):
            ratio = (1 + ratio) ** (1 / (size + 1))
        ranks = self.scanned + 1 + np.arange(count)
        self.scanned += count
        return np.asarray((0.5 + np.outer(ranks, ratio ** -np.arange(1.0, size + 1))) % 1)

    def _ascend(self, point: Array, window: int) -> None:
        """Fit ever more of the data, since an error of phase is small at first and then grows."""
        left = self.iterations
        for lengths in dict.fromkeys(map(tuple, self.lengths[window:].tolist())):
            whole = lengths == tuple(self.lengths[-1])
            problem = self.problem if whole else self.problem.shortened(list(lengths))
            steps = min(left, STEPS_ON_TRIAL if whole else STEPS_IN_WINDOW)
            if (reached := _ascent(problem, point, steps, ROUGHLY_SETTLED)) is None:
                return
            point, left = reached[0].point, left - reached[0].iterations
        # Settling may take many steps, so it is kept for ascents that are ahead already.
        lead = 0 if self.best.converged else 1
        if reached is None or _merit(reached[0], ROUGHLY_SETTLED) <= _merit(self.best) + lead:
            return
        apart = point - self.best.point
        if self.best.converged and apart @ self.best.precision @ apart < 1:
            return
        reached = _ascent(self.problem, point, left, laplace.SETTLED)
        if reached and _merit(reached[0]) > _merit(self.best) + laplace.STUCK:
            used = self.iterations - left + reached[0].iterations
            self._take(evolve(reached[0], iterations=used), reached[1])


def _ascent(
    problem: Problem, point: Array, steps: int, settled: float
) -> tuple[Posterior, Evaluation] | None:
    """``None`` if the model fails at the point, or is too steep there to compute with."""
    first = problem.tried(point)
    try:
        reached = first and laplace.posterior(
            problem.tried, point, first, problem.noise, steps, settled
        )
    except np.linalg.LinAlgError:
        return None
    return reached if reached and np.isfinite(reached[0].free_energy) else None


def _merit(posterior: Posterior, settled: float = laplace.STUCK) -> float:
    """The free energy. An ascent that has not settled must win clearly."""
    return posterior.free_energy - STRONG_EVIDENCE * (posterior.to_gain > settled)


def _window_lengths(responses: Array) -> Array:
    """Windows hold shares of the response to the unknowns, so a silent start does not count."""
    total = np.cumsum(responses)
    silent = np.searchsorted(total, 0, "right")
    lengths = np.maximum(np.searchsorted(total, WINDOWS * total[-1]) + 1, silent + FEWEST_IN_WINDOW)
    return np.append(np.minimum(lengths[:-1], len(total)), len(total))
