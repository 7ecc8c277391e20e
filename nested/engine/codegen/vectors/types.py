"""Numba's types for vectors and pointers, and ``lift``, which makes functions of them.

A lifted function is written on the values of ``values`` and ``pointers``, whose operators emit
instructions. Numba learns the type of its result by letting it emit them into a spare module.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.typing import signature, templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from nested.engine.codegen.vectors.pointers import NUMBERS, Pointer, Rows
from nested.engine.codegen.vectors.values import F32, F64, I1, I64, POINTER, Int, Real
from nested.engine.kernels.memory import record_fields


class KernelType(types.Type):  # type: ignore[misc]
    def __init__(self, *traits: Any) -> None:
        self.traits = traits
        shown = (getattr(trait, "__name__", str(trait)) for trait in traits)
        super().__init__(f"{type(self).__name__}({', '.join(shown)})")


class VectorType(KernelType):
    """Its traits are the name of a NumPy type, and the number of lanes."""


class PointerType(KernelType):
    """Its traits are the last three fields of a ``Pointer``."""


class RowsType(KernelType):
    """Its traits are a ``PointerType``, and the number of lanes."""


@register_model(VectorType)
@register_model(PointerType)
@register_model(RowsType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: KernelType) -> None:
        stored = POINTER if isinstance(kind, PointerType) else ir.LiteralStructType([POINTER, I64])
        if isinstance(kind, VectorType):
            stored = ir.VectorType(NUMBERS[kind.traits[0]], kind.traits[1])
        super().__init__(manager, kind, stored)


def _wrapped(builder: Any, kind: Any, raw: Any) -> Any:
    match kind:
        case types.IntegerLiteral():
            return kind.literal_value
        case types.BaseTuple():
            return tuple(
                map(
                    _wrapped,
                    [builder] * len(kind),
                    kind,
                    cgutils.unpack_tuple(builder, raw),
                    strict=True,
                )
            )
        case PointerType():
            return Pointer(builder, raw, *kind.traits)
        case RowsType():
            start, step = cgutils.unpack_tuple(builder, raw, 2)
            return Rows(
                _wrapped(builder, kind.traits[0], start), Int(builder, step), kind.traits[1]
            )
    return (Real if getattr(raw.type, "element", raw.type) in (F32, F64) else Int)(builder, raw)


def _unwrapped(builder: Any, value: Any) -> tuple[Any, Any]:
    """Its Numba type, and its LLVM value."""
    match value:
        case None:
            return types.none, cgutils.get_null_value(cgutils.voidptr_t)
        case tuple():
            kinds, raws = zip(*(_unwrapped(builder, one) for one in value), strict=True)
            return types.UniTuple(kinds[0], len(kinds)), cgutils.pack_array(builder, raws)
        case Pointer():
            return PointerType(value.element, value.dtype, value.fixed), value.raw
        case Rows():
            kind, start = _unwrapped(builder, value.start)
            fields = cgutils.make_anonymous_struct(builder, [start, value.step.raw])
            return RowsType(kind, value.lanes), fields
    name = {F32: "float32", F64: "float64", I64: "int64", I1: "boolean"}[value.element]
    return VectorType(name, value.lanes) if value.lanes else getattr(types, name), value.raw


def _applied(function: Callable[..., Any], builder: Any, kinds: Any, raws: Any) -> tuple[Any, Any]:
    return _unwrapped(
        builder, function(*map(_wrapped, [builder] * len(kinds), kinds, raws, strict=True))
    )


@cache
def _result_type(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    stored = [default_manager[kind].get_value_type() for kind in kinds]
    spare = ir.Function(ir.Module(), ir.FunctionType(I64, stored), "spare")
    return _applied(function, ir.IRBuilder(spare.append_basic_block()), kinds, spare.args)[0]


def lift(function: Callable[..., Any], key: Any = None, *patterns: tuple[Any, ...]) -> Any:
    """A function that jitted code can call. An integer that is a constant there arrives as one.

    With ``key``, it gives that operator a meaning for arguments of the types in ``patterns``.
    """

    def jitted_only(*args: Any) -> Any:
        raise TypeError("only jitted code can call this")

    def typer(_: Any, kinds: tuple[Any, ...], keywords: Any) -> Any:
        if patterns and not any(all(map(isinstance, kinds, one, strict=False)) for one in patterns):
            return None
        return signature(_result_type(function, kinds), *kinds)

    def lower(_: Any, builder: Any, called: Any, raws: Any) -> Any:
        return _applied(function, builder, called.args, raws)[1]

    key = key or jitted_only
    members = {"key": key, "generic": typer, "prefer_literal": True}
    templates.infer_global(
        key, types.Function(type("Typer", (templates.AbstractTemplate,), members))
    )
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)
    return key


@cache
def _field_reader(name: str) -> Callable[[Pointer], Any]:
    return lambda record: record.field(name)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = PointerType

    def generic_resolve(self, kind: PointerType, name: str) -> Any:
        known = name in record_fields(kind.traits[0])
        return _result_type(_field_reader(name), (kind,)) if known else None


@lower_getattr_generic(PointerType)  # type: ignore[untyped-decorator]
def _read_field(_: Any, builder: Any, kind: PointerType, raw: Any, name: str) -> Any:
    return _applied(_field_reader(name), builder, [kind], [raw])[1]


@lower_setattr_generic(PointerType)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, called: Any, raws: Any, name: str) -> None:
    record, kind = _wrapped(builder, called.args[0], raws[0]), called.args[1]
    wanted = _result_type(_field_reader(name), called.args[:1])
    record.set_field(name, _wrapped(builder, wanted, context.cast(builder, raws[1], kind, wanted)))
