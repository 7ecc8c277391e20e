"""A vector autoregression, as the Gram matrix of its windows, and a test of its cross terms.

The inverse of its spectrum is a polynomial in ``exp(i omega)``. The block between two groups is
zero exactly if they are independent given the rest.
"""

import math
import zlib

import numpy as np
import scipy.fft
import scipy.linalg
from scipy.special import fdtrc

from nested._util.arrays import Array

CORRELOGRAM_VALUES = 2**25
FALSE_ALARMS = 1e-3
SURROGATES = 8
SURROGATE_TERMS = 150  # the fewest tested coefficients, over all surrogates


class Windows:
    """Every run of ``lags + 1`` complete samples, the latest first."""

    def __init__(self, series: list[Array], lags: int) -> None:
        self._series, self.lags = np.vstack([one.T for one in series]), lags
        starts = np.cumsum([0, *(one.shape[1] for one in series)])
        self.ends = []
        for start, one in zip(starts, series, strict=False):
            gaps = np.r_[0, np.cumsum(np.isnan(one).any(axis=0))]
            whole = gaps[lags + 1 :] == gaps[: max(0, len(gaps) - lags - 1)]
            self.ends.append(start + lags + np.flatnonzero(whole))
        self.count = sum(map(len, self.ends))

    def innovations(self, gram: Array) -> Array:
        """The one-step prediction errors, whitened, as ``[channel, time]``, and 0 at gaps."""
        size, ends = self._series.shape[1], np.concatenate(self.ends)
        weights = np.linalg.inv(gram)[:size]
        weights = np.linalg.solve(np.linalg.cholesky(weights[:, :size]), weights)
        filled, found = np.nan_to_num(self._series), np.zeros_like(self._series)
        for lag, own in enumerate(np.split(weights, self.lags + 1, axis=1)):
            found[ends] += filled[ends - lag] @ own.T
        return np.asarray(found.T * np.sqrt(self.count))

    def grams(self, blocks: int) -> Array:
        width = (self.lags + 1) * self._series.shape[1]
        found = np.zeros((blocks, width, width))
        for total, ends in zip(
            found, np.array_split(np.concatenate(self.ends), blocks), strict=True
        ):
            for piece in np.array_split(ends, 1 + len(ends) * width // 2**20):
                rows = self._series[piece[:, None] - np.arange(self.lags + 1)].reshape(-1, width)
                total += rows.T @ rows
        return found


def longest_correlated_lag(innovations: Array, horizon: int) -> int:
    """The longest lag at which innovations still correlate beyond chance, or 0."""
    rows = np.clip(
        innovations[:, : max(4 * horizon, CORRELOGRAM_VALUES // len(innovations) ** 2)], -4, 4
    )
    length = scipy.fft.next_fast_len(rows.shape[1] + horizon, real=True)
    spectra = scipy.fft.rfft(rows.astype(np.float32), length)
    peaks = np.max(
        [
            np.abs(scipy.fft.irfft(spectra * own.conj(), length)[:, 1 : horizon + 1]).max(axis=0)
            for own in spectra
        ],
        axis=0,
    )
    spread = np.sqrt((rows[:, 1:] ** 2 @ (rows[:, :-1] ** 2).T).max())
    chance = np.sqrt(2 * np.log(horizon * len(rows) ** 2 / FALSE_ALARMS))
    return int(np.flatnonzero(peaks > chance * spread).max(initial=-1)) + 1


def precisions(gram: Array, size: int) -> tuple[Array, Array]:
    """The inverse of a window's Gram matrix, and of its past alone, as ``[lag, i, lag, j]``."""
    past = np.zeros_like(gram)
    past[size:, size:] = np.linalg.inv(gram[size:, size:])
    shape = (len(gram) // size, size) * 2
    return np.linalg.inv(gram).reshape(shape), past.reshape(shape)


def inverse_spectrum(joint: Array, past: Array) -> Array:
    """Of the inverse spectrum, ``[power, i, j]``, for each power from minus the order to it."""
    order = len(joint) - 1
    return np.array([np.trace(joint - past, k, axis1=0, axis2=2) for k in range(-order, order + 1)])


def p_value(
    series: list[Array], order: int, first: int, second: int, rescale: bool, inflation: float
) -> float:
    """Of Wald's test. Many or slow series bias its statistic, by a factor that surrogates show."""
    windows, terms = Windows(series, order), (2 * order + 1) * first * second
    statistic = _wald(windows, first, second) / inflation
    if not rescale:
        return float(fdtrc(terms, windows.count * terms, statistic))
    # One seed for all data would make one error in every test, instead of averaging out.
    rng = np.random.default_rng(zlib.crc32(f"{statistic:.4e}".encode()))
    count = max(SURROGATES, math.ceil(SURROGATE_TERMS / terms))
    own = _prewhitening_filters(series, order)
    surrogates = (
        Windows([_surrogate(one, own, rng) for one in series], order) for _ in range(count)
    )
    typical = np.mean([_wald(one, first, second) for one in surrogates])
    return float(fdtrc(terms, count * terms, statistic / typical))


def _prewhitening_filters(series: list[Array], order: int) -> Array:
    """The prewhitening filter of each channel, from the Yule-Walker equations."""
    whole = np.nan_to_num(np.hstack(series))
    lagged = [
        np.einsum("it,it->i", whole[:, k:], whole[:, : whole.shape[1] - k])
        for k in range(order + 1)
    ]
    return np.array(
        [[1, *-scipy.linalg.solve_toeplitz(r[:-1], r[1:])] for r in np.transpose(lagged)]
    )


def _surrogate(like: Array, filters: Array, rng: np.random.Generator) -> Array:
    """Independent channels, with the same gaps."""
    length = scipy.fft.next_fast_len(like.shape[1] * 5 // 4, real=True)
    shaped = scipy.fft.rfft(rng.standard_normal((len(like), length))) / scipy.fft.rfft(
        filters, length
    )
    made = scipy.fft.irfft(shaped, length)[:, : like.shape[1]]
    return np.asarray(made - made.mean(axis=1, keepdims=True) + 0 * like)


def _wald(windows: Windows, first: int, second: int) -> float:
    """Per tested coefficient, so about 1 under independence."""
    [gram] = windows.grams(1)
    joint, past = precisions(gram, len(gram) // (windows.lags + 1))
    x, y = slice(first), slice(first, first + second)
    values = inverse_spectrum(joint, past)[:, x, y].ravel()
    spread = _wishart_covariance(joint, x, y) - _wishart_covariance(past, x, y)
    scale = np.sqrt(spread.diagonal())
    scaled = spread / np.outer(scale, scale) + 1e-12 * np.eye(len(scale))
    statistic = float(values / scale @ np.linalg.solve(scaled, values / scale))
    return statistic * (windows.count - len(gram)) / len(values)


def _wishart_covariance(precision: Array, x: slice, y: slice) -> Array:
    """The covariance of the coefficients between x and y, if this were a Wishart matrix."""
    lags = (2 * len(precision) - 1,) * 2

    def transformed(block: Array) -> Array:
        return np.asarray(scipy.fft.rfft2(block, lags, axes=(0, 1)))

    def correlated(first: Array, second: Array, order: str) -> Array:
        """Summed over both lags, for every shift of each."""
        product = np.einsum(
            f"kj{order[:2]},kj{order[2:]}->kabjcd", transformed(first).conj(), transformed(second)
        )
        return np.asarray(scipy.fft.fftshift(scipy.fft.irfft2(product, lags, axes=(0, 3)), (0, 3)))

    by_lag = precision.swapaxes(1, 2)
    across = by_lag[:, :, x, y]
    straight = correlated(by_lag[:, :, x, x], by_lag[:, :, y, y], "acbd")
    crossed = correlated(across, across.swapaxes(0, 1), "adcb")[:, :, :, ::-1]
    side = int(np.prod(straight.shape[:3]))
    return np.asarray((straight + crossed).reshape(side, side))
