"""The exception that bad input raises, and the phrases that its messages share."""

import difflib
from collections.abc import Iterable
from itertools import islice

LISTED = 8


class NestedError(Exception):
    """Bad input. The message says where, what, and what to do."""

    __module__ = "nested"  # so that a traceback shows the name that users know


def culprit[T](faulty: Iterable[T]) -> T | None:
    """The first, for a message to name."""
    return next(iter(faulty), None)


def listing(names: Iterable[object]) -> str:
    """Quote the first few names."""
    first = [repr(name) for name in islice(names, LISTED + 1)]
    return ", ".join(first[:LISTED]) + (", ..." if len(first) > LISTED else "")


def suggestion(name: object, known: Iterable[str]) -> str:
    """End a message with the nearest known name, or else with the choices."""
    choices = list(dict.fromkeys(known))
    folded = {choice.casefold(): choice for choice in choices}
    typed = str(name).casefold()[:100]
    nearest = difflib.get_close_matches(typed, folded, n=5, cutoff=0.5)
    nearest.sort(key=lambda choice: sorted(choice) != sorted(typed))  # swapped letters come first
    if nearest:
        return f"did you mean {folded[nearest[0]]!r}?"
    return f"choose from {listing(choices)}." if choices else "there are none."
