"""Digests that tell whether stored points belong to the sweep now asked for."""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from nested.engine.stimuli import Stimuli
from nested.engine.sweeps.batches import Job

STIMULUS_VALUES_AT_ONCE = 2**20
_CHANGING = {"append", "add", "extend", "insert", "pop", "remove", "setdefault", "update"}


def describe(job: Job) -> dict[str, Any]:
    """All that shapes a point's result, apart from its own values and seed."""
    settings, model = job.settings, job.model
    return {
        "model": _digest([model.layout.key, model.values.astype("<f8").tobytes()]),
        "method": settings.numerics.scheme.name,
        "dt": settings.numerics.dt,
        "dtype": settings.numerics.dtype,
        "duration": job.steps,
        "every": settings.period,
        "record": settings.record and list(settings.record),
        "average": settings.average,
        "inputs": _digest(_stimulus_tables(job)),
        "summary": "none"
        if job.summary is None
        else _digest(t.encode() for t in _words(job.summary, set())),
    }


def _digest(pieces: Any) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _stimulus_tables(job: Job) -> Iterator[bytes]:
    """A stimulus is known by its values, to a precision at which all machines agree."""
    stimuli = Stimuli(job.model.layout, job.settings.inputs, job.settings.numerics, 0, job.steps)
    yield stimuli.addresses.astype("<i8").tobytes()
    length = STIMULUS_VALUES_AT_ONCE // max(1, stimuli.values_per_step) + 1
    for start in range(0, job.steps + 1 if stimuli.varying else 1, length):
        with np.errstate(over="ignore"):
            yield stimuli.table(start, min(start + length, job.steps)).astype("<f4").tobytes()


def _words(thing: object, seen: set[int]) -> Iterator[str]:
    """Spell out a function: its code, and the data and neighbouring functions that it reads."""
    if thing is None or isinstance(thing, str | bytes | int | float | complex | slice | range):
        yield f"{thing!r} "
    elif isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind != "O":
        yield f"{thing.shape} {_digest([thing.tobytes()])}"
    elif id(thing) not in seen:
        for part in _parts(thing):
            yield from _words(part, seen | {id(thing)})


def _parts(thing: Any) -> list[object]:
    if isinstance(thing, set | frozenset):
        return [*sorted(map(repr, thing))]
    if isinstance(thing, list | tuple | dict):
        return list(thing.items() if isinstance(thing, dict) else thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__func__, getattr(thing.__self__, "__dict__", None)]
    if inspect.isfunction(thing):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_captured(thing)]
    if callable(thing) and inspect.ismethod(thing.__call__):
        return [thing.__call__]
    return [getattr(thing, "__qualname__", type(thing).__qualname__)]


def _captured(function: Any) -> Iterator[object]:
    """What a function reads from outside. What it writes to, such as a counter, is left out."""
    steps = list(_instructions(function.__code__))
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    changes = any(
        step.opname == "STORE_SUBSCR"
        or (("ATTR" in step.opname or "METHOD" in step.opname) and step.argval in _CHANGING)
        for step in steps
    )
    outside = {
        s.argval: function.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"
    }
    for name, value in (outside | dict(inspect.getclosurevars(function).nonlocals)).items():
        foreign = inspect.isfunction(value) and value.__module__ != function.__module__
        if name not in written and not (changes and isinstance(value, list | dict | set)):
            yield value.__qualname__ if foreign else value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
