"""Values whose operators emit LLVM instructions instead of computing.

A Python function of these values therefore writes itself out as straight-line vector code. No
instruction carries a fast-math flag, so a lane's result never depends on the vector's width or
on the code around it.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self, TypeVar

from llvmlite import ir

I1, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 16, 32, 64))
F32, F64, POINTER = ir.FloatType(), ir.DoubleType(), ir.IntType(8).as_pointer()

V = TypeVar("V", bound="Value")  # for the operators that a factory makes


def shaped(element: Any, lanes: int | None) -> Any:
    return element if lanes is None else ir.VectorType(element, lanes)


def constant(element: Any, lanes: int | None, number: float) -> Any:
    return _constant(element, lanes, number, repr(number))  # as keys, 0.0 and -0.0 are equal


@lru_cache(maxsize=4096)
def _constant(element: Any, lanes: int | None, number: float, spelling: str) -> Any:
    one = ir.Constant(element, ctypes.c_float(number).value if element == F32 else number)
    return one if lanes is None else ir.Constant(shaped(element, lanes), [one] * lanes)


def call_function(builder: Any, name: str, result: Any, args: Sequence[Any]) -> Any:
    """Call an LLVM intrinsic or a function of the C maths library."""
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(
            builder.module, ir.FunctionType(result, [a.type for a in args]), name
        )
    return builder.call(function, args)


class Value:
    """A scalar or a vector, and the builder that emits further operations on it."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    @property
    def lanes(self) -> Any:
        return getattr(self.raw.type, "count", None)

    @property
    def element(self) -> Any:
        return getattr(self.raw.type, "element", self.raw.type)

    def like(self, other: Value | float) -> Self:
        """``other`` in this type. A single number goes into every lane."""
        if not isinstance(other, Value):
            return self.wrap(constant(self.element, self.lanes, other))
        if other.lanes or not self.lanes:
            return self.wrap(other.raw)
        return self.wrap((other.to(self.element) if isinstance(other, Real) else other).raw).splat(
            self.lanes
        )

    def wrap(self, raw: Any) -> Self:
        return type(self)(self.builder, raw)

    def pick(self, lanes: Sequence[int], second: Value | None = None) -> Self:
        """Lanes of this vector, numbered on into ``second``."""
        order = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.wrap(self.builder.shuffle_vector(self.raw, (second or self).raw, order))

    def lane(self, at: int) -> Self:
        return self.wrap(self.builder.extract_element(self.raw, I32(at)))

    def splat(self, lanes: int) -> Self:
        """A scalar in every lane."""
        return vector([self]).pick([0] * lanes)

    def _cast(self, instruction: str, element: Any) -> Any:
        return getattr(self.builder, instruction)(self.raw, shaped(element, self.lanes))


def vector[T: Value](scalars: Sequence[T]) -> T:
    first = scalars[0]
    raw = ir.Constant(ir.VectorType(first.raw.type, len(scalars)), ir.Undefined)
    for at, scalar in enumerate(scalars):
        raw = first.builder.insert_element(raw, scalar.raw, I32(at))
    return first.wrap(raw)


def transpose[T: Value](rows: Sequence[T]) -> tuple[T, ...]:
    """Transpose a square tile, whose side is a power of two, by swapping ever smaller blocks."""
    rows, side = list(rows), len(rows)
    for bit in (1 << power for power in range(side.bit_length() - 1)):
        for low in (row for row in range(side) if not row & bit):
            first, second = rows[low], rows[low | bit]
            rows[low] = first.pick([side + i - bit if i & bit else i for i in range(side)], second)
            rows[low | bit] = first.pick(
                [side + i if i & bit else i + bit for i in range(side)], second
            )
    return tuple(rows)


def _operator(instruction: str, reflected: bool = False) -> Callable[[V, V | float], V]:
    def method(self: V, other: V | float) -> V:
        operands = self.raw, self.like(other).raw
        return self.wrap(getattr(self.builder, instruction)(*operands[:: -1 if reflected else 1]))

    return method


def _comparison(instruction: str, relation: str) -> Callable[[V, V | float], Mask]:
    def method(self: V, other: V | float) -> Mask:
        compare = getattr(self.builder, instruction)
        return Mask(self.builder, compare(relation, self.raw, self.like(other).raw))

    return method


class Mask(Value):
    __and__ = _operator("and_")
    __or__ = _operator("or_")

    def __invert__(self) -> Mask:
        return self.wrap(self.builder.xor(self.raw, constant(I1, self.lanes, 1)))

    def select(self, yes: V, no: V | float) -> V:
        return yes.wrap(self.builder.select(self.raw, yes.raw, yes.like(no).raw))

    def any(self) -> Mask:
        name = f"llvm.vector.reduce.or.v{self.lanes}i1"
        return self.wrap(call_function(self.builder, name, I1, [self.raw]))


class Int(Value):
    """Arithmetic wraps. ``>>`` is unsigned."""

    __add__ = __radd__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = __rmul__ = _operator("mul")
    __and__ = _operator("and_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    equals = _comparison("icmp_signed", "==")

    def to_real(self) -> Real:
        return Real(self.builder, self._cast("sitofp", F64))

    def as_real_bits(self) -> Real:
        return Real(self.builder, self._cast("bitcast", F64 if self.element == I64 else F32))


class Real(Value):
    __add__ = __radd__ = _operator("fadd")
    __sub__ = _operator("fsub")
    __rsub__ = _operator("fsub", reflected=True)
    __mul__ = __rmul__ = _operator("fmul")
    __truediv__ = _operator("fdiv")
    __rtruediv__ = _operator("fdiv", reflected=True)
    remainder = _operator("frem")
    __lt__ = _comparison("fcmp_ordered", "<")
    __le__ = _comparison("fcmp_ordered", "<=")
    __gt__ = _comparison("fcmp_ordered", ">")
    equals = _comparison("fcmp_ordered", "==")
    differs = _comparison("fcmp_unordered", "!=")

    def __mod__(self, divisor: Real) -> Real:
        """With the sign of the divisor, as in Python."""
        rest = self.remainder(divisor)
        unlike = ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0))
        return unlike.select(rest + divisor, rest)

    def __neg__(self) -> Real:
        return self.wrap(self.builder.fneg(self.raw))

    def __abs__(self) -> Real:
        return self.intrinsic("fabs")

    def intrinsic(self, name: str, *others: Real | float) -> Real:
        shape = f"v{self.lanes}" if self.lanes else ""
        args = [self.raw, *(self.like(other).raw for other in others)]
        full_name = f"llvm.{name}.{shape}{self.element.intrinsic_name}"
        return self.wrap(call_function(self.builder, full_name, self.raw.type, args))

    def fma(self, factor: Real | float, term: Real | float) -> Real:
        """``self * factor + term``, rounded once where the CPU can."""
        return self.intrinsic("fmuladd", factor, term)

    def clamp(self, low: float, high: float) -> Real:
        """NaN passes through."""
        raised = (self < low).select(self.like(low), self)
        return (raised > high).select(self.like(high), raised)

    def bits(self) -> Int:
        return Int(self.builder, self._cast("bitcast", I64 if self.element == F64 else I32))

    def to(self, element: Any) -> Real:
        if element == self.element:
            return self
        return self.wrap(self._cast("fpext" if element == F64 else "fptrunc", element))
