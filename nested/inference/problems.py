"""A model, its data under each condition, and its unknowns, ready for the search."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import field, frozen

from nested.engine.stimuli import Stimulus
from nested.inference.laplace import Evaluation, Noise
from nested.inference.priors import LogNormal, Prior, Unknowns, blocks_of, noise_block
from nested.inference.series import Series, channels_of
from nested.inference.spectra import CrossSpectra, Spectra
from nested.model.arrays import Array
from nested.model.errors import NestedError
from nested.model.particle import Particle

NUDGE = 1e-6  # of a prior standard deviation, for slopes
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
        self._noise = (
            noise
            if not isinstance(noise, Mapping)
            else dict(zip(channels_of(model, noise), noise.values(), strict=True))
        )
        self.channels, self.noise = self._series_noise()
        self.floors = {
            name: noise_block(name, self._prior(name, own))
            for name, own in self._pooled(Spectra).items()
        }
        self.unknowns = Unknowns([*blocks, *self.floors.values()])

    def _pooled(self, kind: type) -> dict[str, Array]:
        """Each channel's samples, or the roots of its spectrum."""
        found: dict[str, list[Array]] = {}
        for part in (part for _, part in self.parts if isinstance(part, kind)):
            columns = (
                part.values.T
                if kind is Series
                else np.sqrt(np.abs(np.einsum("fii->if", part.values)))
            )
            for name, own in zip(part.channels, columns, strict=True):
                found.setdefault(name, []).append(own[~np.isnan(own)])
        return {name: np.concatenate(own) for name, own in found.items()}

    def _prior(self, channel: str, samples: Array) -> Any:
        given = self._noise.get(channel) if isinstance(self._noise, Mapping) else self._noise
        if given is not None:
            return LogNormal(given, 0) if np.isscalar(given) else given
        if not np.ptp(samples):
            raise NestedError(
                f"{channel!r} is constant, so its noise cannot be estimated. Leave it out, or "
                "give its noise with noise=."
            )
        return LogNormal(NOISE_SHARE * samples.std(), NOISE_SPREAD)

    def _series_noise(self) -> tuple[list[str], Noise]:
        pooled = self._pooled(Series)
        priors = Unknowns(
            [noise_block(name, self._prior(name, own)) for name, own in pooled.items()]
        )
        counts = np.array(list(map(len, pooled.values())), float)
        return list(pooled), Noise(counts, -2 * priors.centre, 4 * priors.spread**2)

    def predicted(self, points: Array) -> list[Array]:
        found = []
        for condition, part in self.parts:
            values = self.unknowns.values(self.model, points, condition)
            if not np.isfinite(values[values != self.model.values]).all():
                raise NestedError("A value is no longer finite.")
            found.append(part.predicted(values))
            for at, name in enumerate(part.channels if isinstance(part, Spectra) else ()):
                found[-1][:, :, at, at] += self.unknowns.natural(self.floors[name], points) ** 2
            if not (np.abs(found[-1]) < 1e100).all():
                raise NestedError("The run diverges. Try a smaller dt, or other values.")
        return found

    def evaluated(self, point: Array) -> Evaluation:
        """The point and a nudge of each unknown run side by side."""
        size, count = len(point), len(self.channels) + 1
        squares, pulls, curvatures = (
            np.zeros(count),
            np.zeros((count, size)),
            np.zeros((count, size, size)),
        )
        points = point + NUDGE * np.eye(size + 1, size, -1)
        for (_, part), predicted in zip(self.parts, self.predicted(points), strict=True):
            slopes = (predicted[1:] - predicted[0]) / NUDGE
            if isinstance(part, Spectra):
                at, terms = [-1], [np.array([own]) for own in part.likelihood(predicted[0], slopes)]
            else:
                errors = np.nan_to_num(part.values - predicted[0]).T
                slopes = (slopes * ~np.isnan(part.values)).transpose(2, 0, 1)
                at = list(map(self.channels.index, part.channels))
                terms = [
                    (errors**2).sum(axis=1),
                    (slopes @ errors[..., None])[..., 0],
                    slopes @ slopes.swapaxes(1, 2),
                ]
            for total, term in zip((squares, pulls, curvatures), terms, strict=True):
                total[at] += term
        return Evaluation(squares, pulls, curvatures)

    def tried(self, point: Array) -> Evaluation | None:
        """``None`` where the model diverges, or has no stable state."""
        try:
            return self.evaluated(point)
        except (NestedError, np.linalg.LinAlgError):
            return None

    def shaped(self, predicted: list[Array]) -> Any:
        """In the form in which the data were given."""
        shaped, found = (
            (part.shaped(own) for (_, part), own in zip(self.parts, predicted, strict=True)),
            {},
        )
        for name, condition in self.conditions.items():
            own = [next(shaped) for _ in _listed(condition.data)]
            found[name] = own if isinstance(condition.data, list) else own[0]
        return found.get(None, found)

    def has_data_of(self, other: Problem) -> bool:
        return len(self.parts) == len(other.parts) and all(
            np.array_equal(mine.values, theirs.values, equal_nan=True)
            for (_, mine), (_, theirs) in zip(self.parts, other.parts, strict=True)
        )


_DATA = pd.DataFrame | CrossSpectra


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
