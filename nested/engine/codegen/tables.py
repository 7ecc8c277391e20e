"""How arguments reach a kernel: a frozen record becomes one 64-bit word for each field."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import fields

from nested._util.arrays import Array
from nested.engine.codegen.code import Code
from nested.engine.codegen.values import I64, Int, Pointer

CACHE_LINE = 64


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -address_of(raw) % CACHE_LINE
    return np.ndarray(shape, dtype, raw, start)


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Table:
    """Records laid end to end. It keeps alive whatever its words point to.

    A field may be an integer, ``None`` (0), a contiguous array or a further ``Table``.
    """

    def __init__(self, *records: Any) -> None:
        self._held = [getattr(r, field.name) for r in records for field in fields(type(r))]
        self._words = np.array([_word(value) for value in self._held], np.int64)
        self.address = address_of(self._words)


def _word(value: Any) -> int:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("a kernel reads contiguous arrays only")
        return address_of(value)
    return value.address if isinstance(value, Table) else int(value or 0)


class Reader:
    """The kernel's view of one record of a table."""

    def __init__(self, code: Code, record: type, address: Int, index: Int | int = 0) -> None:
        self.code = code
        self._names = [field.name for field in fields(record)]
        self._words = code.pointer(address, I64, fixed=True) + index * len(self._names)

    def __getitem__(self, name: str) -> Int:
        return self._words.integer(self._names.index(name))

    def array(self, name: str, element: Any = None, fixed: bool = False) -> Pointer:
        return self.code.pointer(self[name], element, fixed)

    def inner(self, name: str, record: type, index: Int | int = 0) -> Reader:
        return Reader(self.code, record, self[name], index)
