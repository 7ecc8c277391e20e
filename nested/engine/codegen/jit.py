"""Compile a module for this CPU, keep it on disk, and load it into the process."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from attrs import frozen
from llvmlite import ir

from nested._util.errors import NestedError, suggestion
from nested._util.locks import fork_safe_lock
from nested.engine.codegen import disk
from nested.engine.codegen.code import ARGUMENTS, SHARE_BITS

ENTRY = "entry"

Emit = Callable[[Any], object]

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * (1 + ARGUMENTS + 2))
_loaded: dict[str, Routine] = {}
_compiling = fork_safe_lock()


@frozen
class Routine:
    """Loaded machine code. A call releases the interpreter's lock."""

    address: int
    _function: Any
    _engine: Any

    def __call__(self, table: int, *args: int, worker: int = 0, workers: int = 1) -> int:
        share = ((bound << SHARE_BITS) // workers for bound in (worker, worker + 1))
        return int(self._function(table, *args, *[0] * (ARGUMENTS - len(args)), *share))


def routine(description: str, emit: Emit) -> Routine:
    """The module that ``emit`` writes. ``description`` must hold all that shapes its code."""
    if description not in _loaded:
        with _compiling:
            if description not in _loaded:
                _loaded[description] = _load(description, emit)
    return _loaded[description]


def _load(description: str, emit: Emit) -> Routine:
    name = hashlib.sha256(f"{_toolchain()}\n{description}".encode()).hexdigest()
    machine = _target_machine()
    code = disk.read(name)
    if code is None:
        code = machine.emit_object(_optimised(source(emit), machine))
        disk.write(name, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    return Routine(address, _PROTOTYPE(address), engine)


def source(emit: Emit) -> str:
    """The module as LLVM IR, which names no instruction set."""
    module = ir.Module("nested")
    emit(module)
    return str(module)


def assembly(emit: Emit) -> str:
    with _compiling:
        machine = _target_machine()
        return str(machine.emit_assembly(_optimised(source(emit), machine)))


def _optimised(text: str, machine: Any) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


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
def _toolchain() -> str:
    """Everything but the description that can change the machine code."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].glob("[em]*/**/*.py")):  # engine and model
        digest.update(file.read_bytes())
    return f"{llvmlite.__version__} {llvm.get_process_triple()} {cpu()} {digest.hexdigest()}"
