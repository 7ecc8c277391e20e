"""``njit`` for kernels: Numba types them and lowers them, and LLVM optimises each entry point once.

By itself Numba would optimise every function three times and load it, which takes several times as
long, and its cache does not notice a changed callee or a damaged file.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import compiler

from nested.engine.codegen.vectors.types import PointerType
from nested.engine.kernels.memory import element_of


class _Library:
    """Takes the place of Numba's ``CodeLibrary``, and only collects the modules."""

    recorded_timings = None

    def __init__(self) -> None:
        self.modules: dict[str, None] = {}
        self.codegen, self._reload_init = self, set[object]()

    def create_ir_module(self, name: str) -> Any:
        return ir.Module()

    def add_ir_module(self, module: Any) -> None:
        self.modules[str(module)] = None

    def add_linking_library(self, library: Any) -> None:
        self.modules |= getattr(library, "modules", None) or {library.get_llvm_str(): None}

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def set_env(self, name: str, environment: object) -> None:
        """Kernels use no Python objects."""


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Library()
        return super().define_pipelines()


def njit[F: Callable[..., Any]](function: F) -> F:
    """Only other jitted code can call the result, or ``lowered`` make an entry point of it."""
    switched_off, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        jitted: F = numba.njit(
            error_model="numpy",
            forceinline=True,
            debug=False,
            no_rewrites=True,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            _nrt=False,
            pipeline_class=_Compiler,
        )(function)
    finally:
        numba.config.DISABLE_JIT = switched_off
    return jitted


def lowered(function: Any, dtype: str, entry: str) -> Any:
    """An LLVM module in which ``entry`` is a C function with the annotated arguments."""
    hints = get_type_hints(function.py_func, include_extras=True)
    del hints["return"]
    plain = {int: numba.int64, float: numba.float64}
    kinds = tuple(
        plain.get(hint)
        or PointerType(element_of(hint, dtype)[0], dtype, element_of(hint, dtype)[1])
        for hint in hints.values()
    )
    function.compile(numba.int64(*kinds))
    result = function.overloads[kinds]
    context, module = result.target_context, ir.Module()
    stored = ir.FunctionType(ir.IntType(64), list(map(context.get_value_type, kinds)))
    wrapper = ir.Function(module, stored, entry)
    builder, callee = ir.IRBuilder(wrapper.append_basic_block()), result.fndesc
    _, value = context.call_conv.call_function(
        builder, context.declare_function(module, callee), numba.int64, kinds, wrapper.args
    )
    builder.ret(value)
    linked = llvm.parse_assembly(str(module))
    for text in result.library.modules:
        linked.link_in(llvm.parse_assembly(text))
    for symbol in (*linked.functions, *linked.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"
    return linked
