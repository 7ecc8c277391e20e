"""How much of its data a fit explains, and which of its intervals the residuals bear out."""

from collections.abc import Hashable

import numpy as np
from attrs import evolve, frozen
from scipy.special import digamma, gammaincc

from nested._util.arrays import Array
from nested.inference.fitting.laplace import Evaluation, Posterior
from nested.inference.fitting.problems import Problem, whitened
from nested.inference.fitting.series import Series
from nested.inference.fitting.spectra import Spectra, powers
from nested.model.edit.noises import is_noisy

FALSE_ALARMS = 1e-3  # the level of each test of the residuals
STRONG_EVIDENCE = 3.0  # nats
DECISIVE_EVIDENCE = 2 * STRONG_EVIDENCE
SLIGHT = 0.1  # of what there is to explain
NEGLIGIBLE = 1e-5  # of a channel's variance: the solver's own error leaves that much
TOLERATED_EXCESS = 1.5  # of the residuals' variance over that of a known noise
BEARING = 0.01  # of the most information on an unknown, for a trace to bear on it
SHARP = 0.2  # prior standard deviations: an optimum this narrow may be one of many
MILD_COLOUR = 0.5  # the predictable share of residuals that still pass for noise
GROSS_EXCESS = 4.0  # of the residuals' variance over that of a known noise
LEAST_FLATNESS = 0.5  # of a spectrum whose mean is still the level of its noise
TINY = 1e-300


@frozen(eq=False)
class Trace:
    """One channel of one recording.

    Attributes:
        key: Its path, or ``(condition, path)``.
        share: The share of its variance that the prediction explains, or of its deviance from a
            flat spectrum. It is negative if a constant does better.
        innovation_share: The same, of what autoregressive noise leaves to explain.
        gain: The log likelihood of the prediction, less that of the best constant.
        structure: The share of the residuals that is not noise, or 0 if that is not significant.
        excess: The residuals' variance over that of a known noise, or 1 if they agree.
        information: The Fisher information about the unknowns.
        unexplained: Whether the fit explains nothing of it, though it ought to.
    """

    key: Hashable
    share: float
    innovation_share: float
    gain: float
    structure: float
    excess: float
    information: Array
    unexplained: bool = False


@frozen(eq=False)
class Adequacy:
    """``precision`` is the posterior's, corrected where the residuals exceed the stated noise.

    ``unsupported`` marks the unknowns that rest on unexplained traces.
    """

    traces: list[Trace]
    precision: Array
    unsupported: Array
    explains_nothing: bool

    @property
    def shares(self) -> dict[Hashable, float]:
        found: dict[Hashable, list[float]] = {}
        for trace in self.traces:
            found.setdefault(trace.key, []).append(max(trace.share, 0))
        return {key: float(np.mean(own)) for key, own in found.items()}

    @property
    def explained(self) -> float:
        return float(np.mean(list(self.shares.values()) or 0))

    @property
    def leaves_signal(self) -> bool:
        """Whether the residuals hold more than noise."""
        return any(t.unexplained or t.structure > 0 or t.excess > 1 for t in self.traces)


def assess(
    problem: Problem, posterior: Posterior, found: Evaluation | None, multimodal: Array
) -> Adequacy:
    """``found`` is ``None`` if the model fails. ``multimodal`` marks unknowns with many optima."""
    free = problem.unknowns.spread > 0
    if found is None:
        return Adequacy([], posterior.precision, free, True)
    traces = []
    for (condition, part), predicted, slopes in zip(
        problem.parts, found.predictions, found.slopes, strict=True
    ):
        keys: list[Hashable] = [
            name if condition is None else (condition, name) for name in part.channels
        ]
        if isinstance(part, Series):
            traces += _of_series(problem, part, keys, predicted, slopes, posterior.log_precisions)
        else:
            traces += _of_spectra(problem, part, keys, predicted, slopes)
    traces = _judged(
        traces, posterior, multimodal & free, is_noisy(problem.model) and not problem.floors
    )
    unexplained = np.array([trace.unexplained for trace in traces])
    widened = posterior.precision
    if any(trace.excess > 1 for trace in traces):
        widened = _precision(problem, found, traces, np.ones(len(traces), bool))
    if not unexplained.any():
        return Adequacy(traces, widened, np.zeros_like(free), False)
    precision = _precision(problem, found, traces, ~unexplained)
    unsupported = np.linalg.inv(precision).diagonal() > 2 * np.linalg.inv(widened).diagonal()
    nothing = unexplained.all() or (
        unsupported.any() and not any(t.gain > STRONG_EVIDENCE for t in traces if not t.unexplained)
    )
    return Adequacy(traces, precision, free if nothing else unsupported, bool(nothing))


def _judged(
    traces: list[Trace], posterior: Posterior, multimodal: Array, noisy: bool
) -> list[Trace]:
    """Mark the unexplained traces. Mere noise is not one: a weak or null effect is a result."""
    information = np.array([trace.information.diagonal() for trace in traces])
    bears = information >= BEARING * information.max(axis=0) + TINY  # [trace, unknown]
    # Among many optima, one matches any noise a little. The sharper they are, the more there are.
    sds = np.sqrt(np.linalg.inv(posterior.precision).diagonal())
    gains = np.array([trace.gain for trace in traces]) @ bears
    by_chance = multimodal & (sds < SHARP) & (gains < STRONG_EVIDENCE - np.log(sds))
    judged = []
    for trace, own in zip(traces, bears, strict=True):
        share = trace.innovation_share
        missed = trace.structure * (1 - share)
        # With one optimum, mildly coloured residuals are noise, as are any of a noisy model.
        is_signal = trace.structure > (0 if multimodal[own].any() else 1 if noisy else MILD_COLOUR)
        unexplained = (
            by_chance[own].any()
            or (is_signal and share < SLIGHT * (share + missed))
            or (share < -SLIGHT and trace.gain < -DECISIVE_EVIDENCE)
            or (trace.excess > GROSS_EXCESS and trace.gain < STRONG_EVIDENCE and not noisy)
        )
        judged.append(evolve(trace, unexplained=bool(unexplained)))
    return judged


def _precision(problem: Problem, found: Evaluation, traces: list[Trace], kept: Array) -> Array:
    """From the traces that are kept, each with as much noise as its residuals show."""
    total, first = np.eye(len(problem.unknowns.names)), 0
    for (_, part), predicted, slopes in zip(
        problem.parts, found.predictions, found.slopes, strict=True
    ):
        at = np.flatnonzero(kept[first : first + len(part.channels)])
        if isinstance(part, Series):
            total += sum(traces[own].information / traces[own].excess for own in first + at)
        elif len(at):
            rows = at[:, None]
            relative = np.linalg.inv(predicted[:, rows, at]) @ slopes[..., rows, at]
            total += part.information(relative) / max(traces[own].excess for own in first + at)
        first += len(part.channels)
    return total


def _of_series(
    problem: Problem,
    part: Series,
    keys: list[Hashable],
    predicted: Array,
    slopes: Array,
    log_precisions: Array,
) -> list[Trace]:
    places, errors = problem.places(part), part.values - predicted
    centred = part.values - np.nanmean(part.values, axis=0)
    shares = 1 - np.nansum(errors**2, axis=0) / np.maximum(np.nansum(centred**2, axis=0), TINY**0.5)
    white = whitened(np.concatenate([[errors, centred], slopes]), problem.autocorrelation[places])
    traces = []
    for at, place in enumerate(places):
        present = part.order[~np.isnan(errors[part.order, at])]
        own, count = white[at][:, present], len(present)
        misfit, spread = np.maximum((own[:2] ** 2).mean(axis=1), TINY**0.5)
        stated = np.exp(-log_precisions[place])
        known = stated if problem.noise.variance[place] == 0 else 0.0
        exceeds = known and gammaincc(count / 2, count / 2 * misfit / known) < FALSE_ALARMS
        matters = misfit > max(NEGLIGIBLE * spread, known / 4)
        # Noise that is known to be larger than the residuals makes any difference count for less.
        noise = max(misfit, known)
        traces.append(
            Trace(
                keys[at],
                float(shares[at]),
                1 - misfit / spread,
                count / 2 * np.log((noise - misfit + spread) / noise),
                _predictable_share(own[0]) if matters else 0.0,
                misfit / known if exceeds and misfit > TOLERATED_EXCESS * known else 1.0,
                own[2:] @ own[2:].T / stated,
            )
        )
    return traces


def _predictable_share(residuals: Array) -> float:
    """One less the spectral flatness, by Kolmogorov's formula, unless they may be white."""
    periodogram = np.abs(np.fft.rfft(residuals)[1 : (len(residuals) + 1) // 2]) ** 2 + TINY
    # The geometric mean, which peaks hardly move, estimates the level of white noise.
    floor = np.exp(np.log(periodogram).mean() + np.euler_gamma)
    mean = periodogram.mean()
    # The mean holds the peaks as well, which hides them in a short series.
    level = min(mean, floor / LEAST_FLATNESS)
    if not _has_excess_band(periodogram / level, 1.0):
        return 0.0
    return float(max(1 - floor / mean, periodogram.max() / periodogram.sum()))


def _has_excess_band(ratios: Array, averages: float) -> bool:
    """Whether a band of any width has more power than chance allows, with Bonferroni's rule."""
    sums = np.r_[0, np.cumsum(ratios)]
    for width in 2 ** np.arange(len(ratios).bit_length()):
        most = (sums[width:] - sums[:-width]).max()
        if gammaincc(averages * width, averages * most) < FALSE_ALARMS / (2 * len(ratios)):
            return True
    return False


def _of_spectra(
    problem: Problem, part: Spectra, keys: list[Hashable], predicted: Array, slopes: Array
) -> list[Trace]:
    seen, expected = powers(part.values), powers(predicted)
    relative = powers(slopes) / expected
    # Chance alone leaves this deviance. Overlapping windows count double at any one frequency.
    by_chance = np.log(2 * part.averages) - digamma(2 * part.averages)
    traces = []
    for at, key in enumerate(keys):
        ratios, own = seen[:, at] / expected[:, at], relative[..., at]
        misfit, spread = _deviance(ratios), _deviance(seen[:, at] / seen[:, at].mean())
        structure = 0.0
        if _has_excess_band(ratios, part.averages) or (
            gammaincc(len(ratios) / 2, len(ratios) * misfit / (3 * by_chance)) < FALSE_ALARMS
        ):
            structure = max(1 - by_chance / misfit, NEGLIGIBLE)
        share, gain = 1 - misfit / spread, part.averages * len(ratios) * (spread - misfit)
        is_known = not problem.floors[part.channels[at]].spread.any()
        excess = misfit / (2 * by_chance) if is_known and structure else 1.0
        excess = excess if excess > TOLERATED_EXCESS else 1.0
        traces.append(
            Trace(key, share, share, gain, structure, excess, part.averages * own @ own.T)
        )
    return traces


def _deviance(ratios: Array) -> float:
    """Itakura and Saito's divergence of one spectrum from another, from their ratios."""
    return float(max((ratios - np.log(ratios) - 1).mean(), TINY**0.5))
