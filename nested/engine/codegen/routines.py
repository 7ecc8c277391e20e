"""Compile a jitted function for this CPU, keep it on disk, and load it into the process."""

import ctypes
import hashlib
import importlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from nested._util.errors import NestedError, suggestion
from nested._util.locks import fork_safe_lock
from nested.engine.codegen import cache as disk

_loaded: dict[tuple[str, str], int] = {}
_compiling = fork_safe_lock()


def routine(function: str, dtype: str) -> int:
    """The address of a C function with the jitted one's annotated arguments.

    ``function`` is a name in ``kernels``, such as ``noise.draw``, or generated source.
    """
    if (function, dtype) not in _loaded:
        name = hashlib.sha256(f"{_toolchain()} {dtype}\n{function}".encode()).hexdigest()
        code = disk.read(name) or _interruptible(_compile, function, dtype, name)
        with _compiling:
            if (function, dtype) not in _loaded:
                _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
                _engine().finalize_object()
                _loaded[function, dtype] = _engine().get_function_address(f"entry_{name}")
    return _loaded[function, dtype]


@cache
def c_function(address: int, arguments: str) -> Any:
    """``arguments`` has an i for each integer or pointer, and an f for each float.

    A call releases the interpreter's lock.
    """
    kinds = (ctypes.c_double if kind == "f" else ctypes.c_int64 for kind in arguments)
    return ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(address)


def assembly(function: str, dtype: str) -> str:
    with _compiling:
        return str(_target_machine().emit_assembly(llvm_module(function, dtype, "entry")))


def _interruptible(work: Callable[..., bytes], *args: str) -> bytes:
    """On another thread, so that Ctrl-C neither waits for LLVM nor leaves Numba half set up."""
    pool = ThreadPoolExecutor(1, "nested compiler")
    try:
        return pool.submit(work, *args).result()
    finally:
        pool.shutdown(wait=False)


def _compile(function: str, dtype: str, name: str) -> bytes:
    with _compiling:
        if not (code := disk.read(name)):  # another thread may have been first
            code = _target_machine().emit_object(llvm_module(function, dtype, f"entry_{name}"))
            disk.write(name, code)
    return code


def llvm_module(function: str, dtype: str, entry: str, machine: Any = None) -> Any:
    # Numba takes longer to start than a small run, so code that is cached goes without it.
    from nested.engine.codegen.vectors.compiler import lowered

    machine, module = machine or _target_machine(), lowered(_jitted(function), dtype, entry)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def _jitted(function: str) -> Any:
    if "\n" not in function:
        module, name = function.rsplit(".", 1)
        return getattr(importlib.import_module(f"nested.engine.kernels.{module}"), name)
    from nested.engine.codegen.vectors import compiler, functions
    from nested.engine.kernels import pieces, records
    from nested.engine.kernels.spikes import firing
    from nested.engine.kernels.spikes import records as spike_records

    names = functions.EQUATION_FUNCTIONS | vars(functions) | vars(records) | vars(pieces)
    names |= vars(firing) | vars(spike_records)
    defined: dict[str, Any] = {}
    exec(function, names | {"njit": compiler.njit, "__name__": __name__}, defined)
    return defined.popitem()[1]


@cache
def cpu() -> tuple[str, str]:
    """The name and features to compile for. ``NESTED_CPU`` names an older or a generic CPU."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if name := os.environ.get("NESTED_CPU"):
        levels = (
            ["x86-64-v2", "x86-64-v3"] if llvm.get_process_triple().startswith("x86_64") else []
        )
        if name not in ("generic", *levels):  # LLVM would end the process
            raise NestedError(f"NESTED_CPU is {name!r}; {suggestion(name, ['generic', *levels])}")
        return name, ""
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features on every platform
        return llvm.get_host_cpu_name(), ""


def _target_machine() -> Any:
    name, features = cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "pic" if target.name.startswith("ppc") else "default"
    return target.create_target_machine(name, features, opt=2, reloc=relocation, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


@cache
def _toolchain() -> str:
    """Everything but the function's own text that can change the machine code."""
    digest, root = hashlib.sha256(), Path(__file__).parents[2]
    for pattern in ("engine/codegen/**/*.py", "engine/kernels/**/*.py", "_util/hashing.py"):
        for file in sorted(root.glob(pattern)):
            digest.update(file.read_bytes())
    return f"{llvmlite.__version__} {llvm.get_process_triple()} {cpu()} {digest.hexdigest()}"
