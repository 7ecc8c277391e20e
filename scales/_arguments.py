"""Checks on the numbers that the catalogue works with before a model sees them."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nested


def finite(value: object, what: str) -> float:
    if not isinstance(value, float | numbers.Real) or not _moderate(value):
        raise nested.NestedError(f"{what} must be a finite number, got {value!r:.60}.")
    return float(value)


def _moderate(value: Any) -> bool:
    return bool(abs(value) < 1e100)


def positive(value: object, what: str) -> float:
    if (number := finite(value, what)) <= 0:
        raise nested.NestedError(f"{what} must be above 0, got {value!r}.")
    return number


def not_negative(value: object, what: str) -> float:
    if (number := finite(value, what)) < 0:
        raise nested.NestedError(f"{what} must be 0 or more, got {value!r}.")
    return number


def chosen[T](options: Mapping[str, T], name: object, what: str) -> T:
    if not isinstance(name, str) or name not in options:
        known = ", ".join(map(repr, options))
        raise nested.NestedError(f"{what} must be one of {known}, got {name!r:.60}.")
    return options[name]


def generator(seed: object) -> np.random.Generator:
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise nested.NestedError(f"seed must be a whole number, 0 or more, got {seed!r:.60}.")
    return np.random.default_rng(int(seed))


def count(value: object, what: str, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        raise nested.NestedError(
            f"{what} must be a whole number from 1 to {most:,}, got {value!r:.60}."
        )
    return int(value)


def shaped(value: Any, shape: tuple[int, ...], what: str) -> NDArray[np.float64]:
    try:
        return np.broadcast_to(np.asarray(value, float), shape)
    except (TypeError, ValueError) as error:
        raise nested.NestedError(f"{what} must be numbers of shape {shape}: {error}") from None


def resting_potential(cell: object) -> float:
    if not isinstance(cell, nested.Particle):
        raise nested.NestedError(
            f"cell must be a Particle with v and I, such as hodgkin_huxley(), got {cell!r:.60}."
        )
    return float(np.mean(cell.get("v")))
