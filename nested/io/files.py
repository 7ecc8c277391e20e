"""Errors that name the file, and the choice among the tables that it holds."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nested._util.errors import NestedError, listing, suggestion
from nested._util.files import File, checked_path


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


def require_names(**arguments: object) -> None:
    for argument, value in arguments.items():
        if value is not None and not isinstance(value, str):
            raise NestedError(
                f"{argument} must be a name, as text, such as 'weight' or 'column 3'. "
                f"Got {value!r:.60}."
            )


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
