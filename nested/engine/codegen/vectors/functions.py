"""What jitted code can do with vectors and pointers.

Arithmetic goes lane by lane, and row by row over tuples of vectors. A plain number stands for a
vector that has it in every lane. A comparison gives 1 or 0, as it does in equations.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from attrs import astuple, evolve
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nested._util import hashing
from nested.engine.codegen.vectors import elementary, values
from nested.engine.codegen.vectors.pointers import NUMBERS, Pointer, Rows, raw_index
from nested.engine.codegen.vectors.types import PointerType, RowsType, VectorType, lift
from nested.engine.codegen.vectors.values import F32, F64, I64, POINTER, Int, Mask, Real
from nested.equations.operations import OPERATIONS

NOISE_TOLERANCE = 1e-9


def _by_lane(function: Callable[..., Any], *args: Any) -> Any:
    if rows := next((len(arg) for arg in args if isinstance(arg, tuple)), 0):
        columns = (arg if isinstance(arg, tuple) else (arg,) * rows for arg in args)
        return tuple(map(partial(_by_lane, function), *columns, strict=True))
    first = next((arg for arg in args if getattr(arg, "lanes", None)), args[0])
    result = function(*map(first.like, args))
    return result.select(first.like(1.0), 0.0) if isinstance(result, Mask) else result


def _elementwise(function: Callable[..., Any], *operator_and_patterns: Any) -> Any:
    return lift(partial(_by_lane, function), *operator_and_patterns)


_PAIRS = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
for _name in ("add", "sub", "mul", "truediv", "mod", "and_", "rshift", "lt", "le", "gt", "ge"):
    _elementwise(getattr(operator, _name), getattr(operator, _name), *_PAIRS)
_elementwise(Real.equals, operator.eq, *_PAIRS)
_elementwise(Real.differs, operator.ne, *_PAIRS)
_elementwise(operator.neg, operator.neg, (VectorType,))

_PLACES = (PointerType, types.Integer), (RowsType, types.Integer)
lift(operator.add, operator.add, *_PLACES)
lift(operator.getitem, operator.getitem, *_PLACES)
lift(
    lambda place, at, value: place.store(at, value),
    operator.setitem,
    *((*place, value) for place in _PLACES for value in (VectorType, types.Number)),
)

# The functions that equations call, by the names that kernels know them by.
EQUATION_FUNCTIONS = {
    name: _elementwise(getattr(elementary, name, None) or partial(elementary.library, name))
    for name in (operation.lowering or operation.name for operation in OPERATIONS.values())
}
fma, where = EQUATION_FUNCTIONS["fma"], EQUATION_FUNCTIONS["where"]
sqrt, fabs = EQUATION_FUNCTIONS["sqrt"], EQUATION_FUNCTIONS["fabs"]
minimum, maximum = EQUATION_FUNCTIONS["minimum"], EQUATION_FUNCTIONS["maximum"]
both = EQUATION_FUNCTIONS["both"]
exp, exprel, floor = (EQUATION_FUNCTIONS[name] for name in ("exp", "exprel", "floor"))
as_float32, as_float64 = (_elementwise(partial(Real.to, element=kind)) for kind in (F32, F64))
add, subtract = _elementwise(operator.add), _elementwise(operator.sub)  # for tuples of rows
as_real = _elementwise(Int.to_real)
as_uniform = _elementwise(lambda bits: (bits >> 12 ^ 0x3FF << 52).as_real_bits() - 1.0)  # 0 to 1
mix = _elementwise(partial(hashing.mix, word=int))
rough_log = _elementwise(partial(elementary.log_of_normal, tolerance=NOISE_TOLERANCE))
rough_sine_cosine = _elementwise(  # within a quarter turn of zero
    partial(elementary.small_sine_cosine, radius=1.571, tolerance=NOISE_TOLERANCE)
)

broadcast = lift(lambda number, lanes: number.splat(lanes))
zeros_like = lift(
    lambda array, lanes: Real(array.builder, values.constant(NUMBERS[array.element], lanes, 0.0))
)
load, gather, scatter_add = lift(Pointer.load), lift(Pointer.gather), lift(Pointer.scatter_add)
scatter = lift(Pointer.scatter)
rows = lift(lambda start, step, lanes: Rows(start, Int(start.builder, raw_index(step)), lanes))
load_rows = lift(lambda place, count: tuple(place[row] for row in range(count)))
transpose, prefetch = lift(values.transpose), lift(Pointer.prefetch)


@lift
def store_rows(place: Rows, vectors: tuple[Real, ...]) -> None:
    for row, value in enumerate(vectors):
        place.store(row, value)


@lift
def any_not_finite(vectors: tuple[Real, ...], watched: Pointer) -> Mask:
    """Among the watched lanes. A sum that merely overflows is a false alarm."""
    total = sum(vectors[1:], vectors[0])
    builder, suspect = total.builder, (total - total).differs(0)
    found = cgutils.alloca_once_value(builder, cgutils.false_bit)
    with builder.if_then(suspect.any().raw, likely=False):
        builder.store((suspect & (watched.load(0, total.lanes) > 0)).any().raw, found)
    return Mask(builder, builder.load(found))


@lift
def any_beyond(
    ends: tuple[Real, ...], guesses: tuple[Real, ...], limits: Rows, watched: Pointer
) -> Mask:
    """Whether a watched lane is further from its guess than its limit, or is NaN."""
    pairs = enumerate(zip(ends, guesses, strict=True))
    within: Mask = reduce(
        operator.and_, (abs(end - guess) <= limits[row] for row, (end, guess) in pairs)
    )
    found: Mask = ~within & (watched.load(0, within.lanes) > 0)
    return found.any()


@lift
def beyond(errors: Real, limits: Real) -> Int:
    """A bit for each lane whose size is over its limit, or is NaN."""
    return _bits(~(abs(errors) <= limits))


@lift
def lanes_set(vector: Real) -> Int:
    """A bit for each lane that is not zero."""
    return _bits(vector.differs(0))


def _bits(found: Mask) -> Int:
    bits = found.builder.bitcast(found.raw, ir.IntType(found.lanes))
    return Int(found.builder, found.builder.zext(bits, I64))


@lift
def folded(vector: Real, lanes: int) -> Real:
    """The sum of its parts of this many lanes, which takes fewer registers."""
    while vector.lanes > lanes:
        half = vector.lanes // 2
        vector = vector.pick(range(half)) + vector.pick(range(half, 2 * half))
    return vector


@lift
def count_bits(bits: Int) -> Int:
    return bits.wrap(bits.builder.ctpop(bits.raw))


@lift
def lowest_bit(bits: Int) -> Int:
    return bits.wrap(bits.builder.cttz(bits.raw, cgutils.true_bit))


@lift
def windows(start: Pointer, lanes: int, count: int) -> tuple[Real, ...]:
    """Vectors that each begin one place later. Shifting lanes beats loading them again."""
    wide = start.load(0, lanes + 8)
    return tuple(wide.pick(range(first, first + lanes)) for first in range(count))


@lift
def call(address: Int, *args: Any) -> Int:
    """Call compiled code by its address. It must return an integer."""
    raws = [I64(arg) if isinstance(arg, int) else arg.raw for arg in args]
    kind = ir.FunctionType(I64, [raw.type for raw in raws]).as_pointer()
    return Int(
        address.builder, address.builder.call(address.builder.inttoptr(address.raw, kind), raws)
    )


@lift
def apply(address: Int, watched: Pointer, *args: Real) -> Real:
    """A user's function, in the watched lanes. ``JittedFunction`` has the calling convention."""
    builder, first = address.builder, next(arg for arg in args if arg.lanes)
    columns = watched.load(0, first.lanes), *map(first.like, args)
    table = cgutils.alloca_once(builder, ir.ArrayType(F64, len(columns) * first.lanes))
    table = builder.bitcast(table, POINTER)
    place = Pointer(builder, table, "float64", watched.dtype)
    for row, column in enumerate(columns):
        place.store(row * first.lanes, column)
    kind = ir.FunctionType(I64, [POINTER, I64]).as_pointer()
    builder.call(builder.inttoptr(address.raw, kind), [table, I64(first.lanes)])
    result: Real = place.load(0, first.lanes).to(first.element)
    return result


def constant_record(record: Any) -> Any:
    """A function that swaps a record for this one, whose fields the compiler then knows."""
    words = ir.Constant.literal_array(list(map(I64, astuple(record))))

    def swapped(like: Pointer) -> Pointer:
        module = like.builder.module
        held = cgutils.global_constant(module, module.get_unique_name("record"), words)
        return evolve(like, raw=held.bitcast(POINTER))

    return lift(swapped)


@lift
def atomic_increment(counter: Pointer) -> Int:
    """Gives the value before."""
    place = counter.builder.bitcast(counter.raw, I64.as_pointer())
    return Int(counter.builder, counter.builder.atomic_rmw("add", place, I64(1), "acq_rel"))


@lift
def atomic_load(counter: Pointer) -> Int:
    return Int(counter.builder, counter.builder.load_atomic(counter.raw, "acquire", 8, typ=I64))
