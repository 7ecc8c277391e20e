"""Cross-spectra to fit, with the likelihood of Whittle: each is a complex Wishart matrix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from numpy.lib.stride_tricks import sliding_window_view

from nested.blankets.dependence.recordings import Table
from nested.inference.series import channels_of
from nested.linear.linearisation import linearise
from nested.model.arrays import Array, positive_number, real_array
from nested.model.errors import NestedError
from nested.model.particle import Particle
from nested.model.paths import path_list


def _paths(given: Any) -> tuple[str, ...]:
    return path_list(given, "A spectrum's path")


def _frequencies(given: Any) -> Array:
    return real_array(given, "frequencies")


def _densities(given: Any) -> Array:
    return np.asarray(real_array(np.real(given), "A spectrum") + 1j * np.imag(given))


@frozen(eq=False)
class CrossSpectra:
    """One-sided densities ``[frequency, i, j]``, as ``linearise(model).cross_spectrum`` gives.

    ``averages`` is the number of independent periodograms behind each.
    """

    paths: tuple[str, ...] = field(converter=_paths)
    frequencies: Array = field(converter=_frequencies)
    values: Array = field(converter=_densities)
    averages: float = field()

    def __attrs_post_init__(self) -> None:
        positive_number(self.averages, "averages")
        shape = (self.frequencies.size, len(self.paths), len(self.paths))
        if self.values.shape != shape or not self.values.size or not np.isfinite(self.values).all():
            raise NestedError(
                f"The spectra must be finite and of shape {shape}, not {self.values.shape}."
            )

    def between(self, low: float, high: float) -> CrossSpectra:
        kept = (low <= self.frequencies) & (self.frequencies <= high)
        return evolve(self, frequencies=self.frequencies[kept], values=self.values[kept])


def cross_spectra(table: Any, window: float) -> CrossSpectra:
    """By Welch's method, from a data frame indexed by time, with windows of this length of time.

    Windows with missing samples are left out, as are the two lowest frequencies and the highest.
    """
    if not hasattr(table, "columns") or len(table) < 2:
        raise NestedError("cross_spectra needs a data frame indexed by time.")
    steps = np.diff(real_array(table.index, "The index of times"))
    if steps[0] <= 0 or np.ptp(steps) > 1e-6 * steps[0]:
        raise NestedError("The times must rise in even steps. Write NaN for missing samples.")
    length = round(positive_number(window, "window") / steps[0])
    if not 8 <= length <= len(table):
        raise NestedError(f"The window has {length:,} samples. Give it from 8 to {len(table):,}.")
    series = Table(table).read(list(table.columns))
    pieces = sliding_window_view(series, length, axis=1)[:, :: length // 2]
    pieces = pieces[:, ~np.isnan(pieces).any(axis=(0, 2))]
    if not pieces.size:
        raise NestedError("Every window has missing samples. Use shorter ones.")
    taper, kept = np.hanning(length + 1)[:-1], slice(2, (length + 1) // 2)
    coefficients = np.fft.rfft(pieces * taper)[..., kept].transpose(2, 0, 1)
    scale = 2 * steps[0] / (taper @ taper) / pieces.shape[1]
    values = scale * coefficients @ coefficients.conj().swapaxes(1, 2)
    # Windows overlap by half, and neighbouring frequencies with them.
    return CrossSpectra(
        table.columns, np.fft.rfftfreq(length, steps[0])[kept], values, pieces.shape[1] / 2
    )


class Spectra:
    def __init__(self, model: Particle, data: CrossSpectra, options: Mapping[str, Any]) -> None:
        self.channels, self.values, self._data = channels_of(model, data.paths), data.values, data
        self._layout, self._inputs = model.layout, options["inputs"]

    def predicted(self, values: Array) -> Array:
        """``[point, frequency, i, j]``, without the noise of the channels."""
        nears = (
            linearise(Particle(self._layout, own.copy()), inputs=self._inputs) for own in values
        )
        return np.array(
            [near.cross_spectrum(self.channels, self._data.frequencies) for near in nears]
        )

    def likelihood(self, predicted: Array, slopes: Array) -> tuple[float, Array, Array]:
        """Minus twice its logarithm, up to a constant; its gradient; and its information."""
        inverse, averages = np.linalg.inv(predicted), self._data.averages
        seen, moved = inverse @ self.values, inverse @ slopes
        misfit = np.linalg.slogdet(predicted)[1].sum() + np.einsum("fii->", seen).real
        gradient = np.einsum("pfij,fji->p", moved, seen - np.eye(len(self.channels))).real
        flat = (own.reshape(len(moved), -1) for own in (moved, moved.swapaxes(2, 3)))
        return (
            2 * averages * misfit,
            averages * gradient,
            averages * (next(flat) @ next(flat).T).real,
        )

    def shaped(self, predicted: Array) -> CrossSpectra:
        return evolve(self._data, values=predicted)
