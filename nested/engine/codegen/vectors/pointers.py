"""Pointers to numbers and to records, and rows of vectors in memory."""

import sys
from typing import Any

from attrs import evolve, frozen
from llvmlite import ir

from nested.engine.codegen.vectors.values import (
    F32,
    F64,
    I16,
    I32,
    I64,
    POINTER,
    Int,
    Real,
    Value,
    call_function,
    shaped,
    vector,
)
from nested.engine.kernels.memory import element_of, record_fields

NUMBERS = {"float32": F32, "float64": F64, "uint16": I16, "int32": I32, "int64": I64}


def raw_index(index: Int | int) -> Any:
    return index.raw if isinstance(index, Int) else I64(index)


@frozen
class Pointer:
    """The start of an array of ``element``, which is a NumPy type's name or a record's class.

    ``dtype`` is the type of the model's numbers. What is ``fixed`` does not change during a call.
    """

    builder: Any
    raw: Any
    element: Any
    dtype: str
    fixed: bool = False

    def __add__(self, index: Int | int) -> Pointer:
        is_record = isinstance(self.element, type)
        size = ir.ArrayType(I64, len(record_fields(self.element))) if is_record else self._number
        return evolve(self, raw=self.builder.gep(self.raw, [raw_index(index)], source_etype=size))

    @property
    def _number(self) -> Any:
        return NUMBERS[self.element]

    def __getitem__(self, index: Int | int) -> Any:
        return self + index if isinstance(self.element, type) else self.load(index, None)

    def load(self, index: Int | int, lanes: int | None) -> Any:
        """Integers are widened to 64 bits."""
        builder = self.builder
        raw = builder.load((self + index).raw, align=1, typ=shaped(self._number, lanes))
        if self.fixed:
            raw.set_metadata("invariant.load", builder.module.add_metadata([]))
        if self._number in (F32, F64):
            return Real(builder, raw)
        return Int(
            builder,
            (builder.zext if self._number == I16 else builder.sext)(raw, shaped(I64, lanes)),
        )

    def store(self, index: Int | int, value: Value | int) -> None:
        if isinstance(value, int):
            value = Int(self.builder, I64(value))
        value = value.to(self._number) if isinstance(value, Real) else value
        place = self.builder.bitcast((self + index).raw, value.raw.type.as_pointer())
        self.builder.store(value.raw, place, align=1)

    def prefetch(self) -> None:
        read, into_every_cache, data = I32(0), I32(3), I32(1)
        arguments = self.builder.bitcast(self.raw, POINTER), read, into_every_cache, data
        call_function(self.builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    def field(self, name: str) -> Any:
        """Of the record that this points to. Each field takes one word."""
        at, hint = record_fields(self.element)[name]
        words = self._words(hint)
        if hint in (int, bool, float):
            return words[at]
        raw = self.builder.inttoptr(words[at].raw, POINTER)
        element, fixed = element_of(hint, self.dtype)
        return Pointer(self.builder, raw, element, self.dtype, fixed)

    def set_field(self, name: str, value: Value) -> None:
        at, hint = record_fields(self.element)[name]
        self._words(hint).store(at, value)

    def _words(self, hint: Any) -> Pointer:
        return evolve(self, element="float64" if hint is float else "int64")

    @staticmethod
    def _indices(indices: Pointer, lanes: int) -> list[Int]:
        """Loads are what limits the speed, so narrow indices are fetched four at a time."""
        if indices.element == "uint16" and sys.byteorder == "little":
            words = evolve(indices, element="int64")
            return [words[lane // 4] >> 16 * (lane % 4) & 0xFFFF for lane in range(lanes)]
        return [indices[lane] for lane in range(lanes)]

    def gather(self, indices: Pointer, lanes: int) -> Real:
        gathered: Real = vector([self[index] for index in self._indices(indices, lanes)])
        return gathered

    def scatter(self, indices: Pointer, values: Real) -> None:
        for lane, at in enumerate(self._indices(indices, values.lanes)):
            self.store(at, values.lane(lane))

    def scatter_add(self, indices: Pointer, values: Real) -> None:
        """Lane by lane, so an index may repeat. The indices load first, and wait for no store."""
        for lane, at in enumerate(self._indices(indices, values.lanes)):
            self.store(at, self[at].to(values.element) + values.lane(lane))


@frozen
class Rows:
    """A vector from each of some rows, ``step`` apart.

    Rows that are records each have an array of their own, and ``step`` is the place in those.
    """

    start: Pointer
    step: Int
    lanes: int

    def __add__(self, rows: Int | int) -> Rows:
        return evolve(self, start=self.start + self.step * rows)

    def __getitem__(self, row: Int | int) -> Any:
        if isinstance(self.start.element, type):
            own = self.start[row]
            return own.field("values").load(self.step & own.field("mask"), self.lanes)
        return self.start.load(self.step * row, self.lanes)

    def store(self, row: Int | int, value: Value) -> None:
        self.start.store(self.step * row, value)
