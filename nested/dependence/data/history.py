"""The rate of information between whole trajectories, given others, from recordings."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit
from nested.dependence.data import autoregression
from nested.dependence.data.autoregression import Windows, inverse_spectrum, precisions
from nested.dependence.data.intervals import interval
from nested.dependence.data.recordings import Recordings
from nested.dependence.data.volatility import ar1_residuals, group_inflation
from nested.dependence.gaussian import standardised, whiten
from nested.dependence.results import Independence

BLOCKS = 20
MOST_LAGS = 40  # at first; more if the residuals correlate further back
HORIZON = 2000
LAG_MARGIN = 10
MOST_COLUMNS = 2000  # variables times lags
MOST_RESTRICTIONS = 4000
SEARCH_OPERATIONS = 2e10
SAMPLES_PER_COEFFICIENT = 10
NOISELESS = 1e-7  # of a variable's innovation, the share that is its own
NEGLIGIBLE_BIAS = 0.02  # of the test statistic, in its standard deviations
EXTRA_PENALTY = 3  # on top of Akaike's, so that a lag which fits by chance is not tested


def estimate(recordings: Recordings, groups: list[list[Any]], lags: int | None) -> Independence:
    """``groups`` names the first, the second and the given variables."""
    series, names, (first, second), spent = _series(recordings, groups)
    size, samples = len(names), sum(int((~np.isnan(s).any(axis=0)).sum()) for s in series)
    longest = min(
        MOST_LAGS,
        MOST_COLUMNS // size - 2,
        min(one.shape[1] for one in series) // 4,
        samples // (SAMPLES_PER_COEFFICIENT * size),
        max(4, int(math.sqrt(SEARCH_OPERATIONS / samples) / size)),
    )
    while longest > 1 and Windows(series, longest).count < samples / 2:  # gaps are frequent
        longest = longest * 2 // 3
    order = lags or 1
    if size * (order + 2) > MOST_COLUMNS:
        raise NestedError(
            f"{size:,} variables at {order:,} lags pass the limit of {MOST_COLUMNS:,} columns."
        )
    recordings.require_samples(
        list(map(len, Windows(series, order + 1).ends)), size * (order + 2) + spent
    )
    changes = ar1_residuals(np.nan_to_num(np.hstack(series))[: first + second])
    [inflation] = group_inflation(changes[:first], changes[first:])
    if lags is None:
        order = _order(Windows(series, max(1, longest)), names, inflation)
    windows, grams, new = _fitted(series, order, names)
    last_lag = autoregression.longest_correlated_lag(new, min(HORIZON, samples // 8))
    room = min(
        MOST_COLUMNS // size - 2,
        samples // (SAMPLES_PER_COEFFICIENT * size),
        min(one.shape[1] for one in series) // 4,
    )
    if lags is None and order < last_lag <= room and Windows(series, last_lag).count > samples / 2:
        order = _order(Windows(series, min(room, last_lag + LAG_MARGIN)), names, inflation)
        windows, grams, new = _fitted(series, order, names)
        last_lag = autoregression.longest_correlated_lag(new, min(HORIZON, samples // 8))
    whole, notes = grams.sum(axis=0), []
    raw, bias, variance = _jackknifed(whole, grams, size, first, second)
    memory = _memory(whole, size)
    effective, restrictions = windows.count * size / memory, (2 * order + 1) * first * second
    p_value, bounds = None, (0.0, math.inf)
    if last_lag > order and lags is None:
        notes.append(
            f"Dependence reaches {last_lag} samples back, beyond the {order} lags that could be "
            "fitted. Sample less often, record for longer, or choose lags= yourself."
        )
    elif windows.count < 3 * size * (order + 2) + spent or effective < size + 4:
        notes.append(
            f"The {samples:,} samples are too few or too alike to judge the histories of {size} "
            "variables. Record for longer, or use fewer."
        )
    else:
        bounds = interval(raw, bias, variance, BLOCKS - 1)
        if last_lag > order:
            notes.append(f"Dependence reaches {last_lag} samples back, beyond the lags fitted.")
        if restrictions > MOST_RESTRICTIONS:
            notes.append(f"A p-value would test {restrictions:,} coefficients, which is too many.")
        else:
            biased = order * memory / windows.count * math.sqrt(restrictions) > NEGLIGIBLE_BIAS
            new = new[:, np.concatenate(windows.ends)]
            [shared] = group_inflation(new[:first], new[first : first + second])
            p_value = autoregression.p_value(series, order, first, second, biased, shared)
    rate = 1 / (recordings.interval or 1)
    return Independence(
        information=max(raw - bias, 0) * rate,
        method="linear",
        interval=(bounds[0] * rate, bounds[1] * rate),
        p_value=p_value,
        bias=bias * rate,
        samples=windows.count,
        effective_samples=effective,
        notes=tuple(notes),
        unit="nats per unit of time" if recordings.interval else "nats per row",
    )


def _fitted(series: list[Array], order: int, names: list[Any]) -> tuple[Windows, Array, Array]:
    windows = Windows(series, order)
    grams = windows.grams(BLOCKS)
    _innovations(grams.sum(axis=0), names)
    return windows, grams, windows.innovations(grams.sum(axis=0))


def _series(
    recordings: Recordings, groups: list[list[Any]]
) -> tuple[list[Array], list[Any], tuple[int, int], int]:
    """The series that are not redundant, names, group sizes, and the degrees of freedom used."""
    names = [name for group in (groups[2], groups[0], groups[1]) for name in group]
    cleaned = recordings.cleaned(names)
    complete = [values[:, ~np.isnan(values).any(axis=0)] for values, _ in cleaned]
    spent = sum(1 + len(nuisance) for _, nuisance in cleaned)
    recordings.require_samples([one.shape[1] for one in complete], len(names) + spent)
    gram, given = np.sum([one @ one.T for one in complete], axis=0), len(groups[2])
    whitening = whiten(standardised(gram)[None], given, len(groups[0]))
    if (at := culprit(np.flatnonzero(whitening.fixed[0, given:]))) is not None:
        raise NestedError(
            f"{names[given + at]!r} cannot be tested: it is constant, or fixed by the blanket and "
            "the confounds. Leave it out."
        )
    kept = np.flatnonzero(whitening.weights[0].diagonal() > 0)
    kept = np.r_[kept[kept >= given], kept[kept < given]]
    first = int(((kept >= given) & (kept < given + len(groups[0]))).sum())
    scale = np.sqrt(gram.diagonal()[kept, None])
    # Each recording counts by its length, whatever its gain.
    gains = [np.sqrt(np.mean((one[kept] / scale) ** 2)) or 1 for one in complete]
    series = [values[kept] / scale / gain for (values, _), gain in zip(cleaned, gains, strict=True)]
    return series, [names[at] for at in kept], (first, int((kept >= given).sum()) - first), spent


def _innovations(gram: Array, names: list[Any]) -> list[Array]:
    """The covariance of the innovations under each order of autoregression."""
    size, past = len(names), gram[len(names) :, len(names) :]
    root = np.linalg.cholesky(past + 1e-12 * np.diag(past.diagonal()) + 1e-300 * np.eye(len(past)))
    shares = scipy.linalg.solve_triangular(root, gram[size:, :size], lower=True)
    explained = np.cumsum([lag.T @ lag for lag in np.split(shares, len(past) // size)], axis=0)
    left = gram[:size, :size] - explained[-1]
    own = whiten(standardised(left)[None], size, 0, NOISELESS).weights[0].diagonal() > 0
    faulty = np.flatnonzero(~own | (left.diagonal() < 1e-10 * gram.diagonal()[:size]))
    if (at := culprit(faulty)) is not None:
        raise NestedError(
            f"The history of {names[at]!r} cannot be tested: the other variables and its own past "
            "fix it. Ask the model instead, sample less often, or use data before any filter."
        )
    return list(gram[:size, :size] - explained)


def _order(windows: Windows, names: list[Any], inflation: float) -> int:
    """By Akaike's criterion, corrected for small samples (Hurvich and Tsai 1993)."""
    size, count = len(names), windows.count
    fits = np.array(
        [np.linalg.slogdet(left)[1] for left in _innovations(windows.grams(1)[0], names)]
    )
    used = size * np.arange(1, windows.lags + 1)
    penalty = size * (count + used) / np.maximum(count - used - size - 1, 1e-9)
    return int((fits / inflation + penalty + EXTRA_PENALTY * used / size / count).argmin()) + 1


def _memory(gram: Array, size: int) -> float:
    """The sum of the variables' AR(1) variance inflation factors, by Bartlett's formula."""
    autocorrelation = np.minimum(
        np.abs(gram[:size, size : 2 * size].diagonal()) / gram.diagonal()[:size], 1 - 1e-9
    )
    return float(((1 + autocorrelation**2) / (1 - autocorrelation**2)).sum())


def _jackknifed(
    whole: Array, grams: Array, size: int, first: int, second: int
) -> tuple[float, float, float]:
    """The rate, and its bias and variance from leaving out each block of time in turn."""

    def rate(gram: Array, points: int) -> float:
        coefficients = inverse_spectrum(*precisions(gram, size))[
            :, : first + second, : first + second
        ]
        powers = np.arange(len(coefficients)) - len(coefficients) // 2
        turns = np.exp(1j * np.outer((np.arange(points) + 0.5) * np.pi / points, powers))
        inverse = np.tensordot(turns, coefficients, 1)
        parts = inverse[:, :first, :first], inverse[:, first:, first:], inverse
        own, other, both = (np.linalg.slogdet(part)[1].mean() for part in parts)
        return float(own + other - both) / 2

    points = 8 * len(whole) // size
    raw = rate(whole, points)
    while points * (first + second) ** 2 < 2**23 and points < 2**16:
        if abs((finer := rate(whole, 2 * points)) - raw) <= 1e-4 * finer:
            break
        raw, points = finer, 2 * points
    others = np.array([rate(whole - gram, points) for gram in grams])
    return raw, (BLOCKS - 1) * float(others.mean() - raw), (BLOCKS - 1) * float(others.var())
