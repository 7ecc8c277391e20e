"""Arrays and records as kernels see them: by address, with one word for each field."""

import math
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

import numpy as np
from attrs import AttrsInstance, evolve

from nested._util.arrays import Array

CACHE_LINE = 64

# Arrays, by the type of their entries and whether they stay as they are during a call.
Memory = Annotated[Any, "model", False]
Reals = Annotated[Any, "model", True]
Float64s = Annotated[Any, "float64", True]
Sums = Annotated[Any, "float64", False]
Uint16s = Annotated[Any, "uint16", True]
Int32s = Annotated[Any, "int32", True]
Int64s = Annotated[Any, "int64", True]
Counter = Annotated[Any, "int64", False]


class Records[R: AttrsInstance]:
    """Records laid end to end, with one word for each field. It keeps alive what they point to.

    A field may be a number, a contiguous array, or one or more further records.
    """

    def __init__(self, *records: R) -> None:
        self._records = list(records)
        self._inner: list[Records[Any]] = []
        words = (self._word(getattr(r, field.name)) for r in records for field in r.__attrs_attrs__)
        self._words = np.fromiter(words, np.int64)
        self.address = address_of(self._words)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, at: int) -> R:
        return self._records[at]

    def address_of(self, at: int) -> int:
        return self.address + at * self._words.nbytes // len(self)

    def update(self, at: int, **fields: Any) -> None:
        """Change a record where it lies, for whatever points to it."""
        old: Any = self._records[at]
        self._records[at] = evolve(old, **fields)
        places = record_fields(type(self._records[at]))
        for name, value in fields.items():
            self._words[at * len(places) + places[name][0]] = self._word(value)

    def _word(self, value: Any) -> int:
        if isinstance(value, int | np.integer):
            return int(value)
        if isinstance(value, float):
            return int(np.float64(value).view(np.int64))
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise ValueError("a kernel reads contiguous arrays only")
            return address_of(value)
        self._inner.append(value if isinstance(value, Records) else Records(value))
        return self._inner[-1].address


@cache
def record_fields(record: Any) -> dict[str, tuple[int, Any]]:
    """The position and the annotation of each."""
    hints = get_type_hints(record, include_extras=True)
    return {name: (at, hint) for at, (name, hint) in enumerate(hints.items())}


def element_of(hint: Any, dtype: str) -> tuple[Any, bool]:
    """What an annotated array or record holds, and whether that stays as it is during a call."""
    match get_args(hint):
        case (_, element, fixed):
            return dtype if element == "model" else element, fixed
        case (record,):
            return record, True
    return hint, True


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -address_of(raw) % CACHE_LINE)


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
