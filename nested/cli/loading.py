"""From ``module:name`` or ``script.py:name``, and ``name=value`` words, to a model."""

import ast
import importlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nested
from nested.model.connectome import Connectome
from nested.model.errors import NestedError, suggestion
from nested.model.particle import Particle, require_particle


def load_source(spec: str, assignments: list[str]) -> Particle | Connectome:
    """A model, or else the connectome in a file."""
    if spec.endswith(".py") or (":" in spec and spec.rpartition(":")[2].isidentifier()):
        return load_model(spec, assignments)
    values = dict(map(_assignment, assignments))
    for name in values.keys() - (
        options := list(inspect.signature(nested.read_connectome).parameters)[1:]
    ):
        raise NestedError(f"A connectome file takes no {name}=; {suggestion(name, options)}")
    return nested.read_connectome(spec, **values)


def load_model(spec: str, assignments: list[str]) -> Particle:
    place, _, name = spec.rpartition(":")
    if not place or not name:
        raise NestedError(
            f"MODEL must be module:name or script.py:name, got {spec!r}. Try scales:brain."
        )
    values = dict(map(_assignment, assignments))
    try:
        names = _names_in(place)
        if name not in names:
            public = (known for known in names if not known.startswith("_"))
            raise NestedError(f"{place} has no {name!r}; {suggestion(name, public)}")
        return require_particle(_built(names[name], spec, values), spec)
    except NestedError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = (
            "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        )
        raise NestedError(
            f"Building {spec} failed with {type(error).__name__}: {error}{where}"
        ) from error


def _names_in(place: str) -> Mapping[str, Any]:
    if place.endswith(".py"):
        if not Path(place).is_file():
            raise NestedError(f"There is no file {place}.")
        sys.path.insert(0, str(Path(place).resolve().parent))
        return runpy.run_path(place)
    sys.path.append(str(Path.cwd()))
    try:
        return vars(importlib.import_module(place))
    except ModuleNotFoundError as error:
        raise NestedError(f"Cannot import {place}: there is no module {error.name!r}.") from error


def _built(found: Any, spec: str, values: dict[str, Any]) -> object:
    if not callable(found):
        if values:
            raise NestedError(f"{spec} is not a function, so it takes no name=value arguments.")
        return found
    signature = inspect.signature(found)
    try:
        signature.bind(**values)
    except TypeError as error:
        takes = ", ".join(f"{name}=..." for name in signature.parameters) or "no arguments"
        raise NestedError(f"{spec}: {error}. It takes {takes}.") from error
    return found(**values)


def _assignment(word: str) -> tuple[str, Any]:
    """A value is a Python literal if it reads as one, and text otherwise."""
    name, equals, text = word.partition("=")
    if not equals or not name.isidentifier():
        raise NestedError(f"Arguments for the model are written name=value, got {word!r}.")
    try:
        return name, ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return name, text
