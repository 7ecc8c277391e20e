"""From a name of code or of a file, and ``name=value`` words, to a model."""

import ast
import importlib
import inspect
import runpy
import sys
import traceback
from annotationlib import Format
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nested
from nested._util.errors import NestedError, culprit, suggestion
from nested.model.connectome import Connectome
from nested.model.particle import Particle, require_particle

SAVED = (".nested", ".nc")


def load_source(spec: str, assignments: list[str]) -> Particle | Connectome:
    """A model, or else the connectome in a file."""
    if spec.lower().endswith((".py", *SAVED)) or (
        ":" in spec and spec.rpartition(":")[2].isidentifier()
    ):
        found = load_model_or_run(spec, assignments)
        return found.model if isinstance(found, nested.Run) else found
    values = dict(map(_assignment, assignments))
    options = list(inspect.signature(nested.read_connectome).parameters)[1:]
    if (name := culprit(values.keys() - options)) is not None:
        raise NestedError(f"A connectome file takes no {name}=; {suggestion(name, options)}")
    return nested.read_connectome(spec, **values)


def load_model(spec: str, assignments: list[str]) -> Particle:
    found = load_model_or_run(spec, assignments)
    if isinstance(found, nested.Run):
        raise NestedError(f"{spec} is a run. Explore it, check it, or go on with nested run.")
    return found


def load_model_or_run(spec: str, assignments: list[str]) -> Particle | nested.Run:
    """A saved model takes ``path=value`` words, as for ``set``."""
    if not spec.lower().endswith(SAVED):
        return _from_code(spec, assignments)
    found: Particle | nested.Run | nested.Sweep = nested.load(spec)
    if isinstance(found, nested.Sweep) or (isinstance(found, nested.Run) and assignments):
        raise NestedError(f"{spec} must be a saved model, or a run with no name=value after it.")
    return found.set(values_by_path(assignments)) if isinstance(found, Particle) else found


def values_by_path(words: list[str]) -> dict[str, Any]:
    if (word := culprit(word for word in words if "=" not in word)) is not None:
        raise NestedError(f"Values are written path=value, got {word!r}.")
    return {path: _literal(text) for path, _, text in (word.rpartition("=") for word in words)}


def _from_code(spec: str, assignments: list[str]) -> Particle:
    place, _, name = spec.rpartition(":")
    if not place or not name:
        raise NestedError(
            f"MODEL must be module:name, script.py:name or a saved file, got {spec!r}. "
            "Try scales:brain."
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
    signature = inspect.signature(found, annotation_format=Format.STRING)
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
    return name, _literal(text)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return text
