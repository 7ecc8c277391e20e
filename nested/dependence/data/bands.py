"""The sampling error of a partial correlation, from the spectra of its residuals.

Fourier coefficients of a stationary series are nearly independent, so the variance of a
covariance is a sum over bands of frequency, each about flat. Regression removes most power from the
bands in which the regressors are strong, and their *leverage* there gives the correction.
"""

import numpy as np
from attrs import frozen
from scipy.special import digamma, fdtrc

from nested._util.arrays import Array
from nested.dependence.data.recordings import Stretch

NARROWEST = 3
MOST_LEVERAGE = 0.6  # in any band; with more, too little of it is left to go by
SPARE_EFFECTIVE = 6
# Two constants set by simulation. tests/benchmarks/calibration.py checks them on other seeds.
LEAKAGE = 1.2  # the leakage of power between bands by regression, over its first-order value
CHANCE_SKEW = 0.45  # of the skew that a chance correlation brings, the share to discount


class Bands:
    """Fourier coefficients ``[column, frequency]`` of columns scaled to length 1, in bands.

    Bands are narrow at low frequencies and wherever the columns have much power.
    """

    def __init__(self, stretches: list[Stretch], count: int) -> None:
        spectra = [_fourier(one.values) for one in stretches]
        offsets = np.cumsum([0, *(one.shape[1] for one in spectra)])
        self.coefficients = np.hstack(spectra) if len(spectra) > 1 else spectra[0]
        power = self.coefficients.real**2 + self.coefficients.imag**2
        lengths = power.sum(axis=1)
        self.scales = np.divide(1, np.sqrt(lengths), out=np.zeros_like(lengths), where=lengths > 0)
        self.coefficients *= self.scales[:, None]
        pooled = np.split(self.scales**2 @ power, offsets[1:-1])
        self.starts = np.concatenate(
            [at + _cuts(own, count) for at, own in zip(offsets, pooled, strict=False)]
        )
        self.widths = np.diff(self.starts, append=offsets[-1])
        self.lowest = np.isin(self.starts, offsets)
        self.nuisance = self.power(
            np.hstack([(np.abs(_fourier(s.nuisance)) ** 2).sum(0) for s in stretches])
        )
        self.samples = sum(one.values.shape[1] for one in stretches)

    def power(self, each: Array) -> Array:
        return np.add.reduceat(each, self.starts, axis=-1)

    def cross(self, coefficients: Array) -> Array:
        """The cross-spectral matrix of each band."""
        return np.array([own @ own.conj().T for own in np.split(coefficients, self.starts[1:], 1)])


def _fourier(values: Array) -> Array:
    """Scaled so that products of coefficients add up to those of samples."""
    length = values.shape[1]
    coefficients = np.fft.rfft(values)[:, 1:] * np.sqrt(2 / length)
    coefficients[:, -1] /= np.sqrt(2 - length % 2)
    return np.asarray(coefficients)


def _cuts(power: Array, count: int) -> Array:
    position = np.arange(1, len(power) + 1)
    shares = (
        2 * np.cumsum(power) / max(power.sum(), 1e-300)
        + position / len(power)
        + np.log(position) / np.log(len(power))
    )
    cuts = [0]
    for cut in np.searchsorted(shares, np.arange(1, count) * 4 / count).tolist():
        if cuts[-1] + NARROWEST <= cut <= len(power) - NARROWEST:
            cuts.append(cut)
    return np.array(cuts)


class Leverage:
    """From the regressors' power in each band, ``[test, band]``."""

    def __init__(self, bands: Bands, power: Array) -> None:
        share = (power + bands.nuisance) / (2 * bands.widths)
        self.tolerable = share.max(axis=1) <= MOST_LEVERAGE
        share = np.minimum(share, MOST_LEVERAGE)
        kept = 1 - share
        self.restore, self.odds = 1 / (kept * kept), share / kept
        # Regression also spreads some of each band over the others, in these proportions.
        spread = share * kept
        self.spread = spread * self.restore
        self.spread /= (((1 + self.odds) * spread) @ bands.widths + 1e-300)[:, None]
        self.weights = self.restore - self.spread * (self.odds @ bands.widths)[:, None]
        self.weights[:, bands.lowest] *= 1 + 0.5 / bands.widths[bands.lowest]  # for the mean

    def leakage(self, power: Array) -> Array:
        """The power per frequency that leaks into each band's corrected residuals from others."""
        return np.asarray(self.odds * np.einsum("tb,tb->t", self.spread, power)[:, None])


@frozen(eq=False)
class Null:
    """For each test: the bias of its information, and its p-value, or NaN if it has none."""

    bias: Array
    effective_samples: Array
    p_value: Array
    inflation: Array


def null_of(
    bands: Bands,
    leverage: Leverage,
    powers: tuple[Array, Array],
    cross: tuple[Array, Array],
    trace: Array,
    shape: tuple[int, int],
    freedom: float,
    cospectrum: Array | None,
    inflation: Array,
) -> Null:
    """The null distribution of Pillai's ``trace``, the sum of the squared canonical correlations.

    The residuals are white once the bands are weighted. ``powers`` are their traces in each band
    before weighting, and ``cross`` the summed squares of the real and imaginary cross-spectra.
    For two single variables, ``cospectrum`` is the weighted real part itself.
    """
    (first, second), (real, imaginary), width = powers, cross, bands.widths
    squares = leverage.weights**2
    # Unbiased for complex Wishart matrices.
    apart = (
        leverage.restore
        * (first * second - (real + imaginary) / width)
        * (width / (2 * (width**2 - 1)))
    )
    apart -= (first * leverage.leakage(second) + second * leverage.leakage(first)) * LEAKAGE / 4
    apart *= squares
    together = np.einsum(
        "tb,tb->t", squares * leverage.restore, (real - imaginary) / (2 * width + 2)
    )
    size, smaller = shape[0] * shape[1], min(shape)
    base = np.maximum(apart.sum(axis=1), 0.25 * size / bands.samples)
    mean = np.clip((base + together) * inflation, base / 8, 0.9 * smaller)
    effective = size / mean
    ratio = trace / mean * (smaller - mean) / np.maximum(smaller - trace, 1e-300)
    if cospectrum is not None:
        ratio = _unskewed(ratio, cospectrum, apart, width, base, mean)
    enough = leverage.tolerable & (size / base >= sum(shape) + SPARE_EFFECTIVE)
    return Null(
        _bias(effective, *shape),
        effective,
        np.where(enough, fdtrc(freedom, freedom * (smaller / mean - 1), ratio), np.nan),
        inflation,
    )


def _unskewed(
    ratio: Array, cospectrum: Array, variances: Array, width: Array, base: Array, mean: Array
) -> Array:
    """Dependence at other lags skews a correlation. Hall's (1992) transformation undoes it."""
    correlation, slopes = cospectrum.sum(axis=1), 3 * variances / (width + 2)
    third = np.einsum("tb,tb->t", cospectrum, slopes)
    third -= CHANCE_SKEW * 3 * correlation * (variances**2 @ (1 / width)) / base
    skew, score = third / mean**1.5, np.copysign(np.sqrt(ratio), correlation)
    return np.asarray((score + skew * score**2 / 3 + skew**2 * score**3 / 27 + skew / 6) ** 2)


def _bias(samples: Array, first: int, second: int) -> Array:
    """Exact for independent Gaussian samples, whatever the true information."""
    left = np.maximum(samples, first + second + 1)[:, None] - np.arange(first)
    return np.asarray((digamma(left / 2) - digamma((left - second) / 2)).sum(axis=1) / 2)
