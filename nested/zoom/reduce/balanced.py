"""Balanced truncation from a sampled response, by the eigensystem realisation of Juang and Pappa.

It needs no matrix of the full system, so delays and size make no difference to it.
"""

from typing import Any

import numpy as np
import scipy.linalg
from attrs import evolve, frozen
from numpy.lib.stride_tricks import sliding_window_view

from nested._util.arrays import Array
from nested.zoom.reduce.open_systems import LARGEST_HANKEL, Samples

MOST_STATES = 800
FACTOR_STEPS = 50
SLOW = 0.2  # radians in a step; a faster mode must be stable under Euler's scheme too


@frozen(eq=False)
class StateSpace:
    """``drift @ x + inputs @ u + noise @ white`` is the rate of x, or its next value.

    Outputs are ``outputs @ x + direct @ u``. States come in falling ``importance``: their Hankel
    singular values or, for modes, their time constants.
    """

    drift: Array
    inputs: Array
    outputs: Array
    noise: Array
    importance: Array
    direct: Array | None = None
    steady: Array | None = None  # the DC gain through the states, which truncation must keep

    def truncated(self, count: int, discrete: bool, dt: float) -> StateSpace:
        """The first states, less any mode that would grow, or that the step could not follow."""
        right, left = np.eye(len(self.drift), count), np.eye(count, len(self.drift))

        def stable(value: Any) -> Any:
            z = value * dt
            followed = (abs(1 + z + z * z / 2) < 1) & ((abs(1 + z) < 1) | (abs(z) < SLOW))
            return abs(value) < 1 if discrete else followed & (np.real(value) < 0)

        if not stable(np.linalg.eigvals(block := self.drift[:count, :count])).all():
            form, turn, kept = scipy.linalg.schur(block, sort=lambda a, b: stable(complex(a, b)))
            blocks = form[:kept, :kept], -form[kept:, kept:], form[:kept, kept:]
            apart = scipy.linalg.solve_sylvester(*blocks) if kept else np.zeros((0, count))
            right, left = right @ turn[:, :kept], np.c_[np.eye(kept), apart] @ turn.T @ left
        cut = StateSpace(
            left @ self.drift @ right,
            left @ self.inputs,
            self.outputs @ right,
            left @ self.noise,
            self.importance @ right**2,
            self.direct,
        )
        if self.steady is None or not cut.inputs.size:
            return cut
        return cut._with_dc_gain(self.steady, discrete)

    def _with_dc_gain(self, steady: Array, discrete: bool) -> StateSpace:
        """The least change of the inputs' or the outputs' weights. It adds no direct route."""
        resolvent = np.linalg.pinv(discrete * np.eye(len(self.drift)) - self.drift, 1e-14)
        missed, root = steady - self.outputs @ resolvent @ self.inputs, np.sqrt(self.importance)
        if len(steady) >= steady.shape[1]:
            change = missed @ np.linalg.pinv(resolvent @ self.inputs / root[:, None], 1e-7) / root
            return evolve(self, outputs=self.outputs + change)
        change = np.linalg.pinv(self.outputs @ resolvent / root, 1e-7) @ missed / root[:, None]
        return evolve(self, inputs=self.inputs + change)


def balanced(samples: Samples, accuracy: float, most: int) -> StateSpace:
    """The noise counts as further inputs, one for each output, that give the same spectrum."""
    (gains, spectra), (rows, columns, noises) = samples.dynamic, samples.scales
    discrete, count = samples.system.terms.discrete, gains.shape[2]
    if not gains.any():
        rows = noises
    response, weight = gains * np.outer(rows, columns), 1.0
    if spectra.any():
        shaped = _shaping_filter(samples, spectra * np.outer(noises, noises), accuracy)
        shaped = shaped * (rows / noises)[:, None]
        weight = 2 / np.exp(np.log(rows / noises).mean())  # an error in power is twice as large
        response = np.concatenate([response, weight * shaped], axis=2)
    markov = np.fft.irfft(response, axis=0)
    drift, inputs, outputs, importance = _realisation(
        markov[1 : len(samples.omega)], accuracy / 100, most
    )
    steady, direct = gains[0].real, None
    if discrete:
        direct = np.where(
            np.abs(markov[0, :, :count]) > accuracy, markov[0, :, :count], 0
        ) / np.outer(rows, columns)
        steady = steady - direct
    else:
        unit, root = np.eye(len(drift)), np.sqrt(2 * samples.pivot)
        inverse = np.linalg.inv(drift + unit)
        drift = samples.pivot * inverse @ (drift - unit)
        inputs = root * inverse @ inputs
        outputs = root * outputs @ inverse
    inputs, noise = inputs[:, :count] / columns, inputs[:, count:] / weight
    return StateSpace(drift, inputs, outputs / rows[:, None], noise, importance, direct, steady)


def _realisation(markov: Array, floor: float, most: int) -> tuple[Array, Array, Array, Array]:
    """From the impulse response ``[step, output, input]``, with the Hankel singular values."""
    _, outputs, inputs = markov.shape
    rows, columns = (min(len(markov) // 2, LARGEST_HANKEL // max(1, n)) for n in (outputs, inputs))
    blocks = sliding_window_view(markov[: rows + columns], columns, axis=0).transpose(0, 1, 3, 2)
    both = blocks.reshape((rows + 1) * outputs, columns * inputs)
    hankel, shifted = both[: rows * outputs], both[outputs:]
    if not hankel.any():
        return np.zeros((0, 0)), np.zeros((0, inputs)), np.zeros((outputs, 0)), np.zeros(0)
    left, importance, right = _truncated_svd(hankel, min(most, MOST_STATES), floor)
    left, right = left / np.sqrt(importance), right.T / np.sqrt(importance)
    drift = left.T @ (shifted @ right)
    return drift, (right[:inputs] * importance).T, left[:outputs] * importance, importance


def _truncated_svd(matrix: Array, most: int, floor: float) -> tuple[Array, Array, Array]:
    """Singular triplets down to a floor, by a randomised SVD whose rank grows to reach it."""
    rng, count = np.random.default_rng(0), min(64, most + 16)
    while True:
        sketch = matrix @ rng.standard_normal((matrix.shape[1], min(count, *matrix.shape)))
        sketch = np.linalg.qr(matrix @ np.linalg.qr(matrix.T @ np.linalg.qr(sketch)[0])[0])[0]
        left, sizes, right = scipy.linalg.svd(sketch.T @ matrix, full_matrices=False)
        if sizes[-1] < floor or count >= min(most + 16, *matrix.shape):
            kept = min(most, int((sizes >= floor).sum()))
            return sketch @ left[:, :kept], sizes[:kept], right[:kept]
        count = min(4 * count, most + 16)


def _shaping_filter(samples: Samples, spectra: Array, accuracy: float) -> Array:
    """A causal filter, with no direct route, that turns white noise into this spectrum."""
    omega, unit = samples.omega[:, None, None], np.eye(spectra.shape[1])
    if samples.system.terms.discrete:
        return np.asarray(_spectral_factor(spectra + accuracy * unit) * np.exp(-1j * omega))
    turned = 1 + 1j * omega / samples.pivot
    flattened = spectra * np.abs(turned) ** 2 + accuracy * unit
    return np.asarray(_spectral_factor(flattened) / turned)


def _spectral_factor(spectra: Array) -> Array:
    """Wilson's (1972) Newton iteration for the causal square root of a spectrum."""
    count, unit = len(spectra) - 1, np.eye(spectra.shape[1])
    factor = np.linalg.cholesky(np.fft.irfft(spectra, axis=0)[0]) + np.zeros_like(spectra)
    for _ in range(FACTOR_STEPS):
        inverse = np.linalg.inv(factor)
        whitened = inverse @ spectra @ inverse.conj().swapaxes(1, 2)
        if np.abs(whitened - unit).max() < 1e-8:
            break
        lags = np.fft.irfft(whitened + unit, axis=0)
        lags[[0, count]] /= 2
        lags[count + 1 :] = 0
        factor = factor @ np.fft.rfft(lags, axis=0)
    return np.asarray(factor)
