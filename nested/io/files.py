"""Opening users' files, and the arrays in those of NumPy and MATLAB."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from nested.engine.sinks import File, checked_path
from nested.model.arrays import Array, require_memory
from nested.model.errors import NestedError, listing, suggestion

ARRAY_FILES = (".mat", ".npy", ".npz")


@contextmanager
def named_in_errors(file: File, verb: str = "read") -> Iterator[Path]:
    path = checked_path(file, "file")
    try:
        yield path
    except NestedError as error:
        raise NestedError(f"{os.fspath(file)}: {error}") from None
    except OSError as error:
        raise NestedError(f"Cannot {verb} {os.fspath(file)}: {error.strerror or error}.") from error


def require_choice(value: object, name: str, choices: tuple[object, ...]) -> None:
    if value is not None and not (isinstance(value, str | bool) and value in choices):
        raise NestedError(f"{name} must be one of {listing(choices)}, got {value!r:.60}.")


def stored_arrays(file: Path) -> dict[str, Array]:
    """Nothing is unpickled. The fields of a MATLAB struct are named ``struct.field``."""
    with file.open("rb") as stream:
        try:
            if file.suffix.lower() == ".mat":
                fields = scipy.io.loadmat(
                    file, appendmat=False, simplify_cells=True, spmatrix=False
                )
                return dict(_flattened(fields, ""))
            loaded = np.load(stream, allow_pickle=False)
            return {file.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except NotImplementedError:
            raise NestedError("it is a MATLAB 7.3 file. Save it again with -v7.") from None
        except Exception as error:  # a damaged file can raise anything
            cause = str(error).partition(". ")[0].rstrip(".")
            raise NestedError(f"it is not a whole file of plain arrays ({cause}).") from error


def _flattened(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, Array]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif hasattr(value, "toarray"):
            require_memory(8.0 * value.shape[0] * value.shape[1], name, "Use a smaller matrix.")
            yield prefix + name, value.toarray()
        elif isinstance(value, np.ndarray):
            yield prefix + name, value


def numeric(arrays: dict[str, Array]) -> list[str]:
    return [name for name, array in arrays.items() if array.dtype.kind in "biuf" and array.ndim]


def stored_labels(arrays: dict[str, Array], counts: Iterable[int | None]) -> list[str] | None:
    """The one list of text with a fitting length, or of several, the one named as labels."""
    counts = list(counts)
    found = {
        name: [text.strip() for text in array.tolist()]
        for name, array in arrays.items()
        if array.ndim == 1
        and array.dtype.kind in "UO"
        and (len(array) in counts or None in counts)
        and all(isinstance(text, str) for text in array)
    }
    if len(found) > 1:
        found = {k: v for k, v in found.items() if "label" in k.lower() or "name" in k.lower()}
    return next(iter(found.values())) if len(found) == 1 else None


def the_one(
    variable: str | None,
    known: Iterable[str],
    likely: list[str],
    what: str,
    argument: str = "variable",
) -> str:
    """The variable, column or sheet that the user named, or else the only likely one."""
    known = list(known)
    if variable is not None and variable not in known:
        raise NestedError(f"it has no {what} {variable!r:.60}; {suggestion(variable, known)}")
    if variable is None and not likely:
        raise NestedError(f"it has no {what}.")
    if variable is None and len(likely) > 1:
        raise NestedError(f"the {what} may be any of {listing(likely)}. Name it with {argument}=.")
    return likely[0] if variable is None else variable
