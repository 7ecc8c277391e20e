"""The grammar of paths such as ``cols[3].post.v``."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from attrs import frozen

from nested._util.errors import NestedError
from nested._util.memory import require_room_to_list
from nested.equations.parse import NAME

ANY = "*"
Paths = str | Iterable[str]


@frozen
class Index:
    """What stands in square brackets: a position, a label or a slice."""

    pick: int | str | tuple[int | None, int | None, int | None]


Step = str | Index

_INTEGER = r"-?[0-9]{1,18}"
_TOKEN = re.compile(
    rf"""(?P<dot>\.)?(?P<name>{NAME}|\*)
    |\[\s*(?:"(?P<double>(?:[^"\\]|\\.)*)"\s*|'(?P<single>[^']*)'\s*|(?P<plain>[^\[\]"']+))\]""",
    re.VERBOSE,
)


@lru_cache(maxsize=65536)
def parse_path(path: str) -> tuple[Step, ...]:
    steps: list[Step] = []
    at = 0
    while at < len(path):
        token = _TOKEN.match(path, at)
        if not token or (token["name"] and bool(token["dot"]) != bool(steps)):
            raise NestedError(
                f"The path {path!r:.200} cannot be read from {path[at:]!r:.20} on. Paths look "
                'like cols[3].post.v, cols[0:10], cols[V1], cols["9.46d"] or cols.*.v.'
            )
        steps.append(token["name"] or _index(token, path))
        at = token.end()
    return tuple(steps)


def _index(token: re.Match[str], path: str) -> Index:
    if token["single"] is not None:
        return Index(token["single"])
    if token["double"] is not None:
        try:
            return Index(json.loads(f'"{token["double"]}"', strict=False))
        except ValueError as error:
            raise NestedError(f"The path {path!r} has a bad escape. Write \\\\ for \\.") from error
    text = token["plain"].strip()
    if re.fullmatch(_INTEGER, text):
        return Index(int(text))
    bounds = [bound.strip() for bound in text.replace(ANY, ":").split(":")]
    if len(bounds) in (2, 3) and all(re.fullmatch(f"({_INTEGER})?", bound) for bound in bounds):
        start, stop, stride = (int(bound) if bound else None for bound in [*bounds, ""][:3])
        if stride is not None and stride < 1:
            raise NestedError(f"In the path {path!r}, the slice must step forward.")
        return Index((start, stop, stride))
    return Index(text)


def path_list(paths: object, what: str) -> tuple[str, ...]:
    """One path or several, as a tuple."""
    listed = (
        tuple(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else (paths,)
    )
    for path in listed:
        if not isinstance(path, str):
            raise NestedError(f"{what} must be text, or a list of texts, got {path!r:.60}.")
    return tuple(map(str, listed))


def ordered(items: Any, what: str) -> Any:
    require_room_to_list(items, what)
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise NestedError(f"{what} is a set, which has no order. Pass a list, such as sorted(...).")
    return items


def label_index(label: str) -> str:
    """The brackets that pick out a label."""
    return f"[{label if re.fullmatch(NAME, label) else json.dumps(label, ensure_ascii=False)}]"


def join(outer: str, inner: str) -> str:
    return f"{outer}.{inner}" if outer and inner and not inner.startswith("[") else outer + inner
