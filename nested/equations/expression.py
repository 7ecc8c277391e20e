"""Expression trees. Equal trees are one object, so a shared subexpression is found by ``is``."""

import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nested._util.locks import fork_safe_lock

_known: weakref.WeakValueDictionary[object, Expr] = weakref.WeakValueDictionary()
_interning = fork_safe_lock()


class Expr:
    """An operation on further expressions, or a leaf that holds a value.

    The leaves of a parsed equation are ``number``, ``name``, ``lag`` and ``time``. The hash
    depends on content alone, so the order of a set of trees is the same in every process.
    """

    __slots__ = ("__weakref__", "_hash", "args", "op", "value")
    op: str
    args: tuple[Expr, ...]
    value: Any
    _hash: int

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
        spelling = f"{op} {value!r}"
        with _interning:
            node = _known.get((spelling, args))
            if node is None:
                node = _known[spelling, args] = super().__new__(cls)
                node.op, node.args, node.value = op, args, value
                node._hash = hash((zlib.crc32(spelling.encode()), *args))
        return node

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Callable[..., Expr], tuple[object]]:
        """Flat, since a long sum is deeper than pickle can recurse."""
        places = {node: at for at, node in enumerate(walk([self]))}
        return _unpickled, ([(n.op, [places[arg] for arg in n.args], n.value) for n in places],)

    def __add__(self, other: Expr) -> Expr:
        return call("add", self, other)

    def __sub__(self, other: Expr) -> Expr:
        return call("sub", self, other)

    def __mul__(self, other: Expr) -> Expr:
        return call("mul", self, other)

    def __truediv__(self, other: Expr) -> Expr:
        return call("div", self, other)

    def __neg__(self) -> Expr:
        return call("neg", self)


def _unpickled(listed: list[tuple[str, list[int], Any]]) -> Expr:
    nodes: list[Expr] = []
    for op, args, value in listed:
        nodes.append(Expr(op, tuple(nodes[at] for at in args), value))
    return nodes[-1]


def call(op: str, *args: Expr) -> Expr:
    return Expr(op, args)


def leaf(op: str, value: Any = None) -> Expr:
    return Expr(op, (), value)


def number(value: float) -> Expr:
    return leaf("number", float(value))


ZERO, ONE, TIME = number(0), number(1), leaf("time")


def walk(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each distinct node once, after its arguments. Nothing below a ``stop`` node is visited."""
    done: dict[Expr, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, opened = pending.pop()
        if node in done:
            continue
        if opened or not node.args or (stop and stop(node)):
            done[node] = None
        else:
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def leaves(roots: Iterable[Expr], *ops: str) -> list[Expr]:
    return [node for node in walk(roots) if node.op in ops]


def holding(roots: Iterable[Expr], test: Callable[[Expr], bool]) -> set[Expr]:
    """The nodes that pass the test, or have one beneath them that does."""
    found: set[Expr] = set()
    for node in walk(roots):
        if test(node) or not found.isdisjoint(node.args):
            found.add(node)
    return found


def rewrite(
    roots: Iterable[Expr], rule: Callable[[Expr], Expr], stop: Callable[[Expr], bool] | None = None
) -> list[Expr]:
    """Apply a rule to every node, arguments first. A ``stop`` node keeps its arguments."""
    roots = list(roots)
    new: dict[Expr, Expr] = {}
    for node in walk(roots, stop):
        opened = node.args and not (stop and stop(node))
        new[node] = rule(call(node.op, *(new[arg] for arg in node.args)) if opened else node)
    return [new[root] for root in roots]


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """Replace nodes, the outermost first. The replacements are not searched again."""
    roots = list(roots)
    new: dict[Expr, Expr] = {}
    for node in walk(roots, stop=replacements.__contains__):
        if node in replacements:
            new[node] = replacements[node]
        else:
            new[node] = call(node.op, *(new[arg] for arg in node.args)) if node.args else node
    return [new[root] for root in roots]


def spell(labelled: Mapping[str, Expr]) -> str:
    """List the operations behind each label, one to a line and each only once."""
    words: dict[Expr, str] = {}
    lines: list[str] = []
    for node in walk(labelled.values()):
        if node.args:
            words[node] = f"x{len(lines)}"
            lines.append(f"{words[node]} = {node.op}({', '.join(words[a] for a in node.args)})")
        elif node.op == "number":
            words[node] = repr(node.value)
        else:
            words[node] = node.op if node.value is None else f"{node.op}[{node.value!r}]"
    return "\n".join([*lines, *(f"{label} = {words[root]}" for label, root in labelled.items())])
