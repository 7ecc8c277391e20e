"""Lines of printed Python."""

import re
from collections.abc import Iterable, Sequence

Lines = list[str]


def indented(lines: Iterable[str]) -> Lines:
    return [f"    {line}" for line in lines]


def block(heading: str, lines: Lines) -> Lines:
    return [f"{heading}:", *indented(lines)] if lines else []


def jitted(signature: str, lines: Lines) -> str:
    return "\n".join(["@njit", *block(f"def {signature} -> int", lines), ""])


def declared(names: dict[str, str], lines: Lines) -> Lines:
    """The lines, after a definition of each of these names that they use."""
    used = set(re.findall(r"(?<![\w.])[a-z_]+\b", "\n".join(lines)))
    return [*(f"{name} = {text}" for name, text in names.items() if name in used), *lines]


def tupled(texts: Sequence[str]) -> str:
    """Long ones are joined from short ones, since Numba stumbles over more than 30 items."""
    runs = (texts[at : at + 30] for at in range(0, len(texts), 30))
    return " + ".join(f"({', '.join(run)}{',' * (len(run) == 1)})" for run in runs)
