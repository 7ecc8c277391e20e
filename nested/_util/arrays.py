"""Array types, and the checks that turn users' numbers into them."""

import math
import numbers
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nested._util.errors import NestedError
from nested._util.memory import require_memory, require_room_to_list

Array = NDArray[Any]


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def real_array(value: object, what: str) -> Array:
    """Copy ``value`` into a read-only float array that holds no NaN."""
    require_room_to_list(value, what)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise NestedError(f"{what} must be a number or a regular array of numbers.") from error
    if array.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise NestedError(f"{what} must hold real numbers only, got {value!r:.60}.")
    require_memory(9.0 * array.size, what, "Give fewer numbers.")
    array = np.array(array, np.float64, order="C")
    refuse_entries(np.isnan(array), f"{what} is NaN", "Give a number there.")
    return read_only(array)


def axis_labels(value: object) -> tuple[tuple[str, ...], ...]:
    """The text labels on each axis of a pandas or xarray object. Positions give no labels."""
    axes = getattr(value, "axes", None) or getattr(value, "indexes", {}).values()
    return tuple(tuple(label for label in axis if isinstance(label, str)) for axis in axes)


def refuse_entries(bad: Array, fault: str, advice: str) -> None:
    """Raise, naming the first entry that ``bad`` marks."""
    if bad.any():
        where = f" at {np.argwhere(bad)[0].tolist()}" if bad.ndim else ""
        raise NestedError(f"{fault}{where}. {advice}")


def real_number(value: object, what: str) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        # A float32 of 0.1 stands for 0.1, not for its own nearest double.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    with suppress(OverflowError):
        if isinstance(value, float | numbers.Real) and not math.isnan(value):
            return float(value)
    raise NestedError(f"{what} must be a single real number, got {value!r:.60}.")


def positive_number(value: object, what: str) -> float:
    number = real_number(value, what)
    if not 0 < number < math.inf:
        raise NestedError(f"{what} must be positive and finite, got {value!r}.")
    return number


def whole_number(value: object, what: str, least: int = 1) -> int:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise NestedError(f"{what} must be a whole number, at least {least}, got {value!r:.60}.")
    return int(value)


def joined(pieces: Iterable[Array], dtype: type = np.int64) -> Array:
    """Concatenate, allowing for no pieces and sparing a copy of a single one."""
    listed = list(pieces)
    if len(listed) == 1:
        return listed[0]
    return np.concatenate(listed) if listed else np.zeros(0, dtype)


def shifted(bases: Array | int, offsets: Array | int) -> Array:
    """Every base plus every offset, the bases slowest."""
    return np.add.outer(bases, offsets).ravel()


def ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate ``arange(start, start + length)`` for each pair."""
    before = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - before, lengths) + np.arange(lengths.sum()))


def distinct(values: Array) -> Array:
    """Sorted and without repeats. On large integer arrays this outruns ``np.unique``."""
    ordered = np.sort(values)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]] if len(ordered) else ordered


def grouped(keys: Array) -> list[Array]:
    """The positions of each distinct key, with the keys in rising order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []


def find(ordered: Array, wanted: Array) -> Array:
    """The position of each wanted value in a sorted array, or -1."""
    if not len(ordered):
        return np.full(np.shape(wanted), -1)
    at = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[at] == wanted, at, -1)


def lookup(keys: Array, wanted: Array) -> Array:
    """The position of each wanted key among keys in any order, or -1."""
    order = np.argsort(keys, kind="stable")
    return np.asarray(np.r_[order, -1][find(keys[order], wanted)])
