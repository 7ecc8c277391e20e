"""Statements that run at a spike, such as ``v = c; u += d``."""

import re
from collections.abc import Callable, Collection, Iterable

from attrs import frozen

from nested._util.errors import NestedError, culprit, suggestion
from nested.equations.expression import Expr, call, leaf, leaves, substitute
from nested.equations.jitted import JittedFunction
from nested.equations.parse import NAME, RESERVED, parse_expression, split_statements

_LEFT_SIDE = re.compile(rf"(?P<name>{NAME})\s*(?P<sign>[-+*/]?)=(?!=)")
_UPDATES = {"+": "add", "-": "sub", "*": "mul", "/": "div"}


@frozen(eq=False)
class Assignments:
    """``results`` gives each new value in terms of the values before the first statement."""

    results: dict[str, Expr]
    overwritten: frozenset[str]  # those that ``=`` sets; ``u = u + d`` counts as ``u += d``


def parse_assignments(
    text: str,
    where: str,
    settable: Collection[str],
    known: Collection[str],
    bind: Callable[[Expr], Expr],
    functions: Iterable[JittedFunction] = (),
) -> Assignments:
    """A name that is not ``known`` may hold a value for later statements.

    ``bind`` checks the names that a statement reads.
    """
    values: dict[Expr, Expr] = {}
    overwritten, unread = set(), dict[str, None]()
    for statement in split_statements(text):
        if not (left := _LEFT_SIDE.match(statement)):
            raise NestedError(
                f"{where}: {statement!r:.200} is not a statement. Write 'x = ...' or 'x += ...'."
            )
        name, tree = left["name"], parse_expression(statement[left.end() :], where, functions)
        if name not in settable and (name in known or name in RESERVED):
            raise NestedError(f"{where}: {name!r} is not a state, so it cannot be set.")
        if left["sign"]:
            tree = call(_UPDATES[left["sign"]], leaf("name", name), tree)
        elif _first_term(tree) is not leaf("name", name) or not tree.args:
            overwritten.add(name)
        for node in leaves([tree], "name"):
            unread.pop(node.value, None)
        if name not in settable:
            unread[name] = None
        values[leaf("name", name)] = bind(substitute([tree], values)[0])
    if (stray := culprit(unread)) is not None:
        raise NestedError(f"{where}: {stray!r} is not a state; {suggestion(stray, settable)}")
    results = {node.value: tree for node, tree in values.items() if node.value in settable}
    return Assignments(results, frozenset(overwritten & results.keys()))


def _first_term(tree: Expr) -> Expr:
    while tree.op in ("add", "sub"):
        tree = tree.args[0]
    return tree


def without_assignments(text: str, names: Collection[str]) -> str:
    """The statements that set none of these names."""
    lefts = ((one, _LEFT_SIDE.match(one)) for one in split_statements(text))
    return "; ".join(one for one, left in lefts if not (left and left["name"] in names))
