"""Cross-spectra to fit, with the Whittle likelihood: each is a complex Wishart matrix."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from numpy.lib.stride_tricks import sliding_window_view

from nested._util.arrays import Array, positive_number, real_array
from nested._util.errors import NestedError
from nested.dependence.data.recordings import DataTable
from nested.inference.fitting.series import channels_of, times_of
from nested.linear.linearisation import linearise
from nested.model.particle import Particle
from nested.model.paths.grammar import path_list

FOLDS = 6


def _paths(given: Any) -> tuple[str, ...]:
    return path_list(given, "A spectrum's path")


def _frequencies(given: Any) -> Array:
    return real_array(given, "frequencies")


def _densities(given: Any) -> Array:
    try:
        return np.array(given, complex)
    except TypeError, ValueError:
        raise NestedError("The spectra must be a regular array of numbers.") from None


def powers(densities: Array) -> Array:
    """From ``[..., i, j]`` to each channel's own spectrum, ``[..., channel]``."""
    return np.asarray(np.einsum("...ii->...i", densities).real)


@frozen(eq=False)
class CrossSpectra:
    """One-sided densities ``[frequency, i, j]``, as ``linearise(model).cross_spectrum`` gives.

    ``averages`` is the number of independent periodograms behind each. ``interval`` is the time
    between the samples that they came from, which folds higher frequencies onto them.
    """

    paths: tuple[str, ...] = field(converter=_paths)
    frequencies: Array = field(converter=_frequencies)
    values: Array = field(converter=_densities)
    averages: float = field()
    interval: float | None = None

    def __attrs_post_init__(self) -> None:
        positive_number(self.averages, "averages")
        if self.interval is not None:
            positive_number(self.interval, "interval")
        shape = (self.frequencies.size, len(self.paths), len(self.paths))
        if not self.frequencies.size:
            raise NestedError(
                "No frequency is left. They are in cycles per unit of the model's time."
            )
        if self.values.shape != shape or not np.isfinite(self.values).all():
            raise NestedError(f"The spectra must be finite, of shape {shape}: {self.values.shape}.")
        for path, power in zip(self.paths, powers(self.values).T, strict=True):
            if power.min() <= 0:
                raise NestedError(
                    f"{path!r} has no power at some frequency. Leave it out if constant."
                )

    def between(self, low: float, high: float) -> CrossSpectra:
        kept = (low <= self.frequencies) & (self.frequencies <= high)
        return evolve(self, frequencies=self.frequencies[kept], values=self.values[kept])


def cross_spectra(table: Any, window: float) -> CrossSpectra:
    """By Welch's method, from a data frame indexed by time, with windows of this length of time.

    Windows with missing samples are left out, as are the two lowest frequencies and the highest.

    >>> import nested, scales
    >>> table = nested.simulate(scales.column(noise=1), 1000, every=1).to_pandas(["sp.v", "dp.v"])
    >>> cross_spectra(table, window=100).between(0.02, 0.05).values.shape
    (4, 2, 2)
    """
    if not hasattr(table, "columns") or len(table) < 2:
        raise NestedError("cross_spectra needs a data frame indexed by time.")
    steps = np.diff(times_of(table))
    step = float(steps.mean())
    if step <= 0 or np.ptp(steps) > step / 100:
        raise NestedError("The times must rise in even steps. Write NaN for missing samples.")
    length = round(positive_number(window, "window") / step)
    if not 8 <= length <= len(table):
        raise NestedError(f"The window has {length:,} samples. Give it from 8 to {len(table):,}.")
    series = DataTable(table).read(list(table.columns))
    series -= np.nanmedian(series, axis=1, keepdims=True)
    pieces = sliding_window_view(series, length, axis=1)[:, :: length // 2]
    pieces = pieces[:, ~np.isnan(pieces).any(axis=(0, 2))]
    if not pieces.size:
        raise NestedError("Every window has missing samples. Use shorter ones.")
    taper, kept = np.hanning(length + 1)[:-1], slice(2, (length + 1) // 2)
    coefficients = np.fft.rfft(pieces * taper)[..., kept].transpose(2, 0, 1)
    scale = 2 * step / (taper @ taper) / pieces.shape[1]
    values = scale * coefficients @ coefficients.conj().swapaxes(1, 2)
    # Windows overlap by half, and neighbouring frequencies with them.
    return CrossSpectra(
        table.columns, np.fft.rfftfreq(length, step)[kept], values, pieces.shape[1] / 2, step
    )


class Spectra:
    def __init__(self, model: Particle, data: CrossSpectra, options: Mapping[str, Any]) -> None:
        self.channels, self.values, self._data = channels_of(model, data.paths), data.values, data
        self.setting = np.r_[data.frequencies, data.averages]
        self.averages, self.recorded = data.averages, data.values.size
        self._layout, self._inputs = model.layout, options["inputs"]
        # White noise spreads its variance evenly, from 0 to half the sampling rate.
        self._interval = data.interval or (1.0 if model.discrete else None)
        self.white_density = (
            2 * self._interval if self._interval else 1 / float(np.abs(data.frequencies).max() or 1)
        )

    def require_interval(self) -> None:
        if self._interval is None:
            raise NestedError(
                "noise= is an sd, and the density that it gives depends on the time between "
                "samples. Give that time as CrossSpectra(..., interval=)."
            )

    def predicted(self, values: Array, strict: bool) -> Array:
        """``[point, frequency, i, j]``, without the noise of the channels."""
        shifts, weights = self._aliases()
        frequencies = np.add.outer(shifts, self._data.frequencies)
        found = np.full((len(values), *self.values.shape), np.nan, complex)
        for at, own in enumerate(values):
            with nullcontext() if strict else suppress(NestedError, np.linalg.LinAlgError):
                near = linearise(Particle(self._layout, own.copy()), inputs=self._inputs)
                found[at] = np.tensordot(
                    weights, near.cross_spectrum(self.channels, frequencies), 1
                )
        return found

    def traces(self, values: Array) -> Array:
        """``[..., frequency, channel]``: log powers, whose errors are all of one size."""
        return np.asarray(np.log(powers(values)))

    def _aliases(self) -> tuple[Array, Array]:
        """The frequencies that sampling aliases to 0. The outermost stand for a tail of 1/f²."""
        interval = self._data.interval
        if interval is None or self._layout.discrete:
            count = max(1, round(interval or 1))
            return np.arange(count) / count, np.ones(count)
        folds = np.arange(-FOLDS, FOLDS + 1)
        return folds / interval, 1 + (np.abs(folds) == FOLDS) * FOLDS**2 / (FOLDS + 0.5)

    def likelihood(self, predicted: Array, slopes: Array) -> tuple[float, Array, Array]:
        """Minus twice the log likelihood, up to a constant; its gradient; and its information."""
        inverse, averages = np.linalg.inv(predicted), self.averages
        seen, moved = inverse @ self.values, inverse @ slopes
        misfit = np.linalg.slogdet(predicted)[1].sum() + np.einsum("fii->", seen).real
        gradient = np.einsum("pfij,fji->p", moved, seen - np.eye(len(self.channels))).real
        return 2 * averages * misfit, averages * gradient, self.information(moved)

    def information(self, relative_slopes: Array) -> Array:
        """The Fisher information, from the inverse of the prediction times its slopes."""
        products = np.einsum("pfij,qfji->pq", relative_slopes, relative_slopes, optimize=True)
        return np.asarray(self.averages * products.real)

    def shaped(self, predicted: Array) -> CrossSpectra:
        return evolve(self._data, values=predicted)
