"""Digests that tell whether stored points belong to the sweep now asked for."""

import dis
import gc
import hashlib
import importlib
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.errors import NestedError, culprit
from nested.equations.jitted import is_jitted
from nested.model.flatten import functions_of
from nested.model.particle import Particle
from nested.simulation.stimuli import Stimuli
from nested.simulation.sweeps.batches import SweepJob

STIMULUS_VALUES_AT_ONCE = 2**20
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_CONTAINERS = list, set, dict, deque
_REBINDING = "STORE_GLOBAL", "STORE_DEREF"
_WRITING = {"append", "add", "extend", "insert", "remove", "update"}
_TAKING = {"pop", "setdefault"}  # these read as well


def describe(job: SweepJob) -> dict[str, Any]:
    """All that shapes a point's result, apart from its own values and seed."""
    settings, model = job.settings, job.model
    if function := culprit(f for f in functions_of(model.layout) if not f.is_self_contained):
        raise NestedError(
            f"A store could not tell if the function {function.name!r} changed, since it points to "
            "outside memory. Give it contiguous arrays of under 1 MB, or leave store= out."
        )
    return {
        "model": _digest([model.layout.key, model.values.astype("<f8").tobytes()]),
        "method": settings.numerics.scheme.name,
        "tolerance": settings.numerics.tolerance,
        "dt": settings.numerics.dt,
        "dtype": settings.numerics.dtype,
        "duration": job.steps,
        "every": settings.period,
        "record": None if settings.record is None else list(settings.record),
        "average": settings.average,
        "inputs": _digest(_stimulus_tables(job)),
        "summary": "none" if job.summary is None else _Speller(False).digest(job.summary),
    }


def summary_state(job: SweepJob) -> str:
    """A digest that also covers the objects that the summary both reads and changes."""
    return "none" if job.summary is None else _Speller(True).digest(job.summary)


def jitted_stimuli(job: SweepJob) -> str:
    """A digest of their values. Another process compiles them afresh, and may get others."""
    inputs = {path: one for path, one in job.settings.inputs.items() if is_jitted(one)}
    return _digest(_stimulus_tables(evolve(job, settings=evolve(job.settings, inputs=inputs))))


def _digest(pieces: Any) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _stimulus_tables(job: SweepJob) -> Iterator[bytes]:
    """A stimulus is known by its values, to a precision at which all machines agree."""
    stimuli = Stimuli(job.model.layout, job.settings.inputs, job.settings.numerics, 0, job.steps)
    yield stimuli.addresses.astype("<i8").tobytes()
    length = STIMULUS_VALUES_AT_ONCE // max(1, stimuli.values_per_step) + 1
    for start in range(0, job.steps + 1 if stimuli.varying else 1, length):
        with np.errstate(over="ignore"):
            yield stimuli.table(start, min(start + length, job.steps)).astype("<f4").tobytes()


class _Speller:
    """Spells out a function: its code, and the data and the user's own functions that it reads.

    What it only writes to, such as a counter, is left out. So is what it both reads and changes,
    unless ``with_state``.
    """

    def __init__(self, with_state: bool) -> None:
        self._with_state = with_state
        self._seen: dict[int, tuple[int, object]] = {}

    def digest(self, function: object) -> str:
        return _digest(word.encode() for word in self._words(function))

    def _words(self, thing: object) -> Iterator[str]:
        if thing is None or isinstance(thing, str | bytes | int | float | complex | slice | range):
            yield f"{thing!r} "
        elif isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind != "O":
            pieces = np.ma.getdata(thing).tobytes(), np.ma.getmask(thing).tobytes()
            yield f"{thing.shape} {thing.dtype} {_digest(pieces)}"
        elif id(thing) in self._seen:
            yield f"again {self._seen[id(thing)][0]} "
        else:
            self._seen[id(thing)] = len(self._seen), thing
            for part in _parts(thing, self._with_state):
                yield from self._words(part)


def _parts(thing: Any, with_state: bool) -> list[object]:
    if isinstance(thing, set | frozenset):
        return [*sorted(map(repr, thing))]
    if isinstance(thing, list | tuple | dict):
        return list(thing.items() if isinstance(thing, dict) else thing)
    if isinstance(thing, Particle):
        return [thing.layout.key, thing.values]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if callable(thing) and (name := _library_name(thing)):
        return [name]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if inspect.isfunction(thing):
        captured = _captured(thing, with_state)
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *captured]
    if inspect.isclass(thing):
        own = {n: v for n, v in vars(thing).items() if n[:2] != "__" or inspect.isfunction(v)}
        own.pop("__hash__", None)  # a generated one differs from process to process
        return [own, thing.__bases__]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if isinstance(thing, np.ufunc):  # one from frompyfunc shows its function in no other way
        return [thing.__name__, *filter(inspect.isfunction, gc.get_referents(thing))]
    for inner in ("__wrapped__", "pyfunc", "fget"):  # libraries' wrappers keep caches beside it
        if _installed(type(thing).__module__) and hasattr(thing, inner):
            return [getattr(thing, inner)]
    with suppress(TypeError, RuntimeError):  # a lock or an open file has no value to go by
        maker, arguments, *state = thing.__reduce_ex__(4)
        return [maker, arguments, *(_lasting(thing, own) for own in state)]
    return [type(thing).__qualname__]


def _lasting(thing: object, state: Any) -> object:
    """Without what it caches, and without the shared random state of SciPy's distributions."""
    if not isinstance(state, dict):
        return list(state) if isinstance(state, Iterator) else state
    return {
        name: value
        for name, value in state.items()
        if name not in ("_random_state", "__networkx_cache__")
        and not isinstance(getattr(type(thing), str(name), None), cached_property)
    } or None


def _library_name(thing: Any) -> str | None:
    """The name that says all about a library's function or class. One made on the fly has none."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", "")
    if not _installed(module):
        return None
    found: Any = sys.modules.get(module or "")
    for part in name.split("."):
        found = getattr(found, part, None)
    named = found is thing or inspect.isclass(thing)
    return f"{(module or '').partition('.')[0]} {name}" if named else None


def _installed(module: str | None) -> bool:
    """Whether a module is a library's, and so does not change between two calls."""
    if (module or "").partition(".")[0] in ("nested", *sys.stdlib_module_names):
        return True
    file = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    return file.is_relative_to(sysconfig.get_path("purelib")) or any(
        folder in file.parts for folder in ("site-packages", "dist-packages")
    )


def _captured(function: Any, with_state: bool) -> Iterator[object]:
    """What a function reads from outside."""
    steps = list(_instructions(function.__code__))
    outside = dict(inspect.getclosurevars(function).nonlocals)
    if not _installed(function.__globals__.get("__name__")):
        outside = function.__globals__ | outside
    loads = [step for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")]
    written = {s.argval for s in steps if s.opname in _REBINDING}
    written |= {s.argval for s in _changing(steps, loads, outside, _WRITING | _TAKING)}
    if with_state:
        only_writing = _changing(steps, loads, outside, _WRITING)
        written -= {step.argval for step in loads if step not in only_writing}
    pending = [
        outside.get(name) for name in dict.fromkeys(s.argval for s in loads) if name not in written
    ]
    pending += _imported(steps, function.__globals__.get("__package__"))
    attributes = [step.argval for step in steps if step.opname in (*_ATTRIBUTES, "IMPORT_FROM")]
    for value in pending:
        yield value
        if isinstance(value, ModuleType) and not _installed(value.__name__):
            found = [vars(value)[name] for name in attributes if name in vars(value)]
            pending += [new for new in found if not any(new is old for old in pending)]


def _changing(
    steps: list[dis.Instruction],
    loads: list[dis.Instruction],
    outside: dict[str, Any],
    methods: set[str],
) -> list[dis.Instruction]:
    """In ``calls.append(x)``, ``calls[0] = x`` or ``calls += 1``, the load starts the change."""
    stores = {_start(s) for s in steps if s.opname in ("STORE_SUBSCR", "STORE_ATTR", *_REBINDING)}
    calls = {_start(s) for s in steps if s.opname in _ATTRIBUTES and s.argval in methods}
    return [
        step
        for step in loads
        if _start(step) in stores
        or (_start(step) in calls and isinstance(outside.get(step.argval), _CONTAINERS))
    ]


def _imported(steps: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports when it is called."""
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level = next(s.argval for s in steps[at - 2 :: -1] if s.opname != "EXTENDED_ARG")
            with suppress(ImportError, TypeError):
                yield importlib.import_module("." * level + step.argval, package)


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
