"""A model, its data under each condition, and its unknowns, ready for the search."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from nested._util.arrays import Array, positive_number
from nested._util.errors import NestedError
from nested.inference.fitting.laplace import Evaluation, Noise
from nested.inference.fitting.priors import LogNormal, Prior, Unknowns, blocks_of, noise_block
from nested.inference.fitting.series import Series
from nested.inference.fitting.spectra import CrossSpectra, Spectra, powers
from nested.model.particle import Particle
from nested.simulation.stimuli import Stimulus

DIFFERENCE_STEPS = 1e-6, 1e-7, 1e-8  # of a prior standard deviation, for slopes
SMOOTH = 0.01  # of the differences' sizes: how far they may be from adding up
NOISE_SHARE, NOISE_SPREAD = 0.25, 2.0  # the default prior of a channel's noise, beside its size


@frozen(eq=False)
class Condition:
    """Data recorded under one condition.

    Attributes:
        data: As for ``fit``.
        effects: Priors of the factors by which this condition multiplies some values.
        inputs: Stimuli, in place of those given to ``fit``.
    """

    data: Any
    effects: Mapping[str, Prior] = field(factory=dict)
    inputs: Mapping[str, Stimulus] | None = None


class Problem:
    def __init__(
        self,
        model: Particle,
        data: Any,
        priors: Mapping[str, Prior],
        noise: Any,
        options: dict[str, Any],
    ) -> None:
        self.model = model
        named = isinstance(data, Mapping) and all(
            isinstance(own, _DATA | Condition | list) for own in data.values()
        )
        self.conditions: dict[Hashable, Condition] = {
            name: own if isinstance(own, Condition) else Condition(own)
            for name, own in (data.items() if named and data else [(None, data)])
        }
        blocks, self.parts = blocks_of(model, priors), list[tuple[Hashable, Series | Spectra]]()
        for name, condition in self.conditions.items():
            if name is None and condition.effects:
                raise NestedError(
                    "An effect needs conditions with names: {'task': Condition(...)}."
                )
            blocks += blocks_of(model, condition.effects, name)
            own = options if condition.inputs is None else options | {"inputs": condition.inputs}
            self.parts += [(name, _part(model, one, own)) for one in _listed(condition.data)]
        self._noise = _by_channel(
            model, noise, [name for _, part in self.parts for name in part.channels]
        )
        self.channels, self.noise = self._series_noise()
        self.floors = {
            name: noise_block(name, self._prior(name, size))
            for name, size in self._spectral_sizes().items()
        }
        self.unknowns = Unknowns([*blocks, *self.floors.values()])
        self.autocorrelation = np.zeros(len(self.channels))  # of residuals, at lag 1

    def _spectral_sizes(self) -> dict[str, float]:
        """The sd of white noise with as much power as each channel has, on average."""
        sizes: dict[str, float] = {}
        for part in (part for _, part in self.parts if isinstance(part, Spectra)):
            for name, power in zip(part.channels, powers(part.values).mean(axis=0), strict=True):
                if self._noise.get(name) is not None:
                    part.require_interval()
                sizes.setdefault(name, float(np.sqrt(power / part.white_density)))
        return sizes

    def _prior(self, channel: str, size: float) -> Any:
        given = self._noise.get(channel)
        if given is not None:
            return (
                given
                if isinstance(given, LogNormal)
                else LogNormal(positive_number(given, "noise"), 0)
            )
        if not size:
            raise NestedError(
                f"{channel!r} is constant, so its noise cannot be estimated. Leave it out, or "
                "give its noise with noise=."
            )
        return LogNormal(NOISE_SHARE * size, NOISE_SPREAD)

    def _series_noise(self) -> tuple[list[str], Noise]:
        found: dict[str, list[Array]] = {}
        for part in (part for _, part in self.parts if isinstance(part, Series)):
            for name, own in zip(part.channels, part.values.T, strict=True):
                found.setdefault(name, []).append(own[~np.isnan(own)])
        pooled = {name: np.concatenate(own) for name, own in found.items()}
        sizes = {name: own.std() if np.ptp(own) else 0.0 for name, own in pooled.items()}
        priors = Unknowns([noise_block(name, self._prior(name, sizes[name])) for name in pooled])
        counts = np.array(list(map(len, pooled.values())), float)
        return list(pooled), Noise(counts, -2 * priors.centre, 4 * priors.spread**2)

    def predicted(self, points: Array, strict: bool = True) -> list[Array]:
        """For each recording. Unless ``strict``, a point at which the model fails gives NaN."""
        found = []
        for condition, part in self.parts:
            values = self.unknowns.values(self.model, points, condition)
            overflowed = ~np.isfinite(values) & (values != self.model.values)
            if strict and overflowed.any():
                raise NestedError("A value is no longer finite.")
            own = part.predicted(np.where(overflowed, self.model.values, values), strict)
            if isinstance(part, Spectra):
                for at, name in enumerate(part.channels):
                    sd = self.unknowns.natural(self.floors[name], points)
                    own[:, :, at, at] += part.white_density * sd**2
            own[overflowed.any(axis=1)] = np.nan
            finite = np.abs(own) < 1e100
            if strict and not finite.all():
                raise NestedError("The run diverges. Try a smaller dt, or other values.")
            found.append(np.where(finite, own, np.nan))
        return found

    def shortened(self, lengths: list[int]) -> Problem:
        """With only so many of the first samples of each time series."""
        short = copy.copy(self)
        short.parts = [
            (condition, part.shortened(length) if isinstance(part, Series) else part)
            for (condition, part), length in zip(self.parts, lengths, strict=True)
        ]
        counts = np.zeros(len(self.channels))
        for part in (part for _, part in short.parts if isinstance(part, Series)):
            counts[self.places(part)] += (~np.isnan(part.values)).sum(axis=0)
        short.noise = evolve(self.noise, counts=counts)
        return short

    def places(self, part: Series) -> list[int]:
        """Where its channels are among those of all time series."""
        return list(map(self.channels.index, part.channels))

    def evaluated(self, point: Array) -> Evaluation:
        size, count = len(point), len(self.channels) + 1
        squares = np.zeros(count)
        gradients = np.zeros((count, size))
        curvatures = np.zeros((count, size, size))
        predictions, every_slope = self._with_slopes(point)
        for (_, part), predicted, slopes in zip(self.parts, predictions, every_slope, strict=True):
            if isinstance(part, Spectra):
                at, terms = [-1], [np.array([own]) for own in part.likelihood(predicted, slopes)]
            else:
                at = self.places(part)
                both = whitened(
                    np.concatenate([(part.values - predicted)[None], slopes]),
                    self.autocorrelation[at],
                )
                errors, slopes = both[:, 0], both[:, 1:]
                terms = [
                    (errors**2).sum(axis=1),
                    (slopes @ errors[..., None])[..., 0],
                    slopes @ slopes.swapaxes(1, 2),
                ]
            for total, term in zip((squares, gradients, curvatures), terms, strict=True):
                total[at] += term
        return Evaluation(squares, gradients, curvatures, predictions, every_slope)

    def _with_slopes(self, point: Array) -> tuple[list[Array], list[Array]]:
        """By forward differences, whose runs go side by side.

        Under error control a tiny move may change how steps are divided, which would pass for a
        huge slope. A run that moves every unknown a third as far shows that, and a smaller move
        is tried.
        """
        size, attempts = len(point), []
        moves = np.vstack(
            [np.eye(size + 1, size, -1), np.full((int(bool(self.adaptive)), size), 1 / 3)]
        )
        for step in DIFFERENCE_STEPS:
            runs, roughness = self.predicted(point + step * moves), 0.0
            for own in (runs[at] for at in self.adaptive):
                changes = own[1:] - own[0]
                sizes = np.abs(changes).sum(axis=0).max(axis=0) + 1e-11 * np.abs(own[0]).max(axis=0)
                gaps = np.abs(changes[:-1].sum(axis=0) - 3 * changes[-1]).max(axis=0)
                roughness = max(roughness, (gaps / (sizes + 1e-300)).max())
            attempts.append((roughness, step, runs))
            if roughness <= SMOOTH:
                break
        _, step, runs = min(attempts, key=lambda attempt: attempt[0])
        return [own[0] for own in runs], [(own[1 : size + 1] - own[0]) / step for own in runs]

    @property
    def adaptive(self) -> dict[int, Series]:
        """The time series that are predicted under error control, by their places."""
        parts = enumerate(part for _, part in self.parts)
        return {at: part for at, part in parts if isinstance(part, Series) and part.adaptive}

    def refined(self) -> Problem:
        fine, series = copy.copy(self), self.adaptive
        fine.parts = [
            (condition, series[at].refined() if at in series else part)
            for at, (condition, part) in enumerate(self.parts)
        ]
        return fine

    def prewhiten(self, point: Array) -> float:
        """Model the residuals at a point as AR(1). Gives what that adds to the log evidence."""
        products, squares, starts = np.zeros((3, len(self.channels)))
        for (_, part), predicted in zip(self.parts, self.predicted(point[None]), strict=True):
            if isinstance(part, Series):
                at, errors = self.places(part), part.values - predicted[0]
                pairs = errors[1:] * errors[:-1]
                products[at] += np.nansum(pairs, axis=0)
                squares[at] += np.nansum(errors**2, axis=0)
                starts[at] += (~np.isnan(errors)).sum(axis=0) - (~np.isnan(pairs)).sum(axis=0)
        self.autocorrelation = np.clip(products / np.maximum(squares, 1e-300), 0, 0.999)
        # The priors are of the noise's sd, and the likelihood is of its innovations.
        _, white = self._series_noise()
        self.noise = evolve(white, mean=white.mean - np.log1p(-(self.autocorrelation**2)))
        return float(starts @ np.log1p(-(self.autocorrelation**2))) / 2

    def tried(self, point: Array) -> Evaluation | None:
        """``None`` where the model diverges, or has no stable state."""
        try:
            return self.evaluated(point)
        except NestedError, np.linalg.LinAlgError:
            return None

    def shaped(self, predicted: list[Array]) -> Any:
        """In the form in which the data were given."""
        shaped = (part.shaped(own) for (_, part), own in zip(self.parts, predicted, strict=True))
        found = {}
        for name, condition in self.conditions.items():
            own = [next(shaped) for _ in _listed(condition.data)]
            found[name] = own if isinstance(condition.data, list) else own[0]
        return found.get(None, found)

    @property
    def fingerprint(self) -> list[bytes]:
        """Equal for problems with the same data, in whatever order."""
        return sorted(part.values.tobytes() + part.setting.tobytes() for _, part in self.parts)


_DATA = pd.DataFrame | CrossSpectra


def _by_channel(model: Particle, noise: Any, channels: list[str]) -> dict[str, Any]:
    if not isinstance(noise, Mapping):
        return dict.fromkeys(channels, noise)
    for path in noise:
        if not set(model.paths(path)) & set(channels):
            raise NestedError(f"noise= names {path!r}, which is no channel of the data.")
    return {name: own for path, own in noise.items() for name in model.paths(path)}


def whitened(series: Array, autocorrelation: Array) -> Array:
    """From ``[residual or slope, time, channel]`` to ``[channel, residual or slope, time]``."""
    present = ~np.isnan(series[0])
    series, follows = np.where(present, series, 0), present & np.roll(present, 1, axis=0)
    follows[0] = False
    new = np.where(
        follows,
        series - autocorrelation * np.roll(series, 1, axis=1),
        series * np.sqrt(1 - autocorrelation**2),
    )
    return np.asarray(new.transpose(2, 0, 1))


def _listed(data: Any) -> list[Any]:
    return data if isinstance(data, list) and data else [data]


def _part(model: Particle, data: Any, options: dict[str, Any]) -> Series | Spectra:
    if isinstance(data, CrossSpectra):
        return Spectra(model, data, options)
    if not isinstance(data, pd.DataFrame):
        raise NestedError(
            "The data must be a data frame indexed by time, CrossSpectra, a list of those, or a "
            f"dict of those by condition. Got {data!r:.60}."
        )
    return Series(model, data, options)
