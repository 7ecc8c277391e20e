"""The points of a sweep, and the seed of each."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, ranges, real_array, refuse_entries
from nested._util.errors import NestedError, listing
from nested._util.hashing import mix, text_hashes
from nested._util.memory import require_memory
from nested.engine.plan.noise import seed_word
from nested.model.particle import Particle
from nested.model.paths.kinds import INPUT, PARAMETER, STATE, kinds, named
from nested.model.paths.naming import refuse_relabelled

Values = Mapping[str, Any] | Iterable[Mapping[str, Any]]


@frozen(eq=False)
class Axis:
    """``values`` has a row for each entry: one number, or one for each match."""

    path: str
    addresses: Array
    values: Array
    is_input: bool


@frozen(eq=False)
class Points:
    """A grid has a dimension for each axis. A list has one, which all its axes share."""

    axes: tuple[Axis, ...]
    grid: tuple[int, ...]
    is_list: bool
    repeats: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid if self.repeats is None else (*self.grid, self.repeats)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def chosen(self, indices: Array) -> tuple[Axis, ...]:
        """The axes, with a row for each of these points."""
        at = np.unravel_index(indices, (*self.grid, self.repeats or 1))
        return tuple(
            evolve(axis, values=axis.values[at[0 if self.is_list else dimension]])
            for dimension, axis in enumerate(self.axes)
        )

    def seeds(self, seed: int) -> Array:
        """A point's seed follows its values, so adding points leaves the others as they were."""
        words = np.full(self.count, seed_word(seed), np.uint64)
        for axis in self.chosen(np.arange(self.count)):
            salts = mix(text_hashes([axis.path]) + np.arange(axis.values.shape[1], dtype=np.uint64))
            words += mix(mix((axis.values + 0.0).view(np.uint64) ^ salts) + salts).sum(axis=1)
        # Repeats, and points that are listed twice, differ by their rank.
        order = np.argsort(words, kind="stable")
        _, counts = np.unique(words, return_counts=True)
        words = mix(words)
        words[order] += ranges(np.zeros_like(counts), counts).astype(np.uint64)
        return np.asarray(mix(words) >> np.uint64(1)).astype(np.int64)


def point_values(model: Particle, axes: tuple[Axis, ...], count: int) -> Array:
    """``[point, address]``."""
    values = np.tile(model.values, (count, 1))
    for axis in axes:
        if not axis.is_input:
            values[:, axis.addresses] = axis.values
    return values


def make_points(model: Particle, values: Values, repeats: int | None) -> Points:
    if isinstance(values, Mapping):
        axes = tuple(checked_axis(model, path, entries) for path, entries in values.items())
        points = Points(axes, tuple(len(axis.values) for axis in axes), False, repeats)
    else:
        listed = _listed(values)
        axes = tuple(
            checked_axis(model, path, [point[path] for point in listed]) for path in listed[0]
        )
        points = Points(axes, (len(listed),), True, repeats)
    _refuse_overlaps(axes)
    words = points.count * (8.0 + 2 * sum(axis.values.shape[1] for axis in axes))
    require_memory(8 * words, f"A sweep of {points.count:,} runs", "Use fewer points.")
    return points


def _refuse_overlaps(axes: tuple[Axis, ...]) -> None:
    for first, second in combinations((axis for axis in axes if not axis.is_input), 2):
        if np.isin(first.addresses, second.addresses).any():
            raise NestedError(
                f"{first.path!r} and {second.path!r} match the same value, so one would undo the "
                "other. Sweep paths that do not overlap."
            )


def _listed(values: Any) -> list[Mapping[str, Any]]:
    listed = list(values) if np.iterable(values) and not isinstance(values, range) else []
    if not listed or not all(isinstance(point, Mapping) for point in listed):
        raise NestedError(
            "A sweep takes a grid, {path: values, ...}, or a list of points, "
            f"[{{path: value, ...}}, ...]. Got {values!r:.60}."
        )
    for at, point in enumerate(listed):
        if point.keys() != listed[0].keys():
            raise NestedError(
                f"Point {at} sets {listing(point)}, but point 0 sets {listing(listed[0])}. "
                "Give every point the same paths."
            )
    return listed


def checked_axis(model: Particle, path: str, entries: Any) -> Axis:
    rule = "a sweep varies parameters, initial values and inputs."
    addresses = named(model.layout, [path], STATE | PARAMETER | INPUT, rule)
    flags, what = kinds(model.layout)[addresses], f"The sweep's value for {path!r}"
    if (is_input := bool((flags & INPUT).any())) and not (flags & INPUT).all():
        raise NestedError(f"{path!r} matches both inputs and values. Sweep them by separate paths.")
    values = real_array(entries, what)
    if values.ndim == 0 or not len(values) or values.shape[1:] not in ((), addresses.shape):
        raise NestedError(
            f"The values for {path!r} have shape {values.shape}. Give a list of numbers, or of "
            f"arrays with one number for each of its {len(addresses)} matches."
        )
    if values.ndim == 2:
        for entry in entries if isinstance(entries, list | tuple) else [entries]:
            refuse_relabelled(model.layout, addresses, entry, what)
    if not (flags & PARAMETER).all():
        refuse_entries(np.isinf(values), f"{what} is infinite", "Give a finite number there.")
    return Axis(path, addresses, values.reshape(len(values), -1), is_input)
