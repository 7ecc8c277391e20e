"""Exact derivatives of expression trees."""

from collections.abc import Callable, Iterable
from functools import cache

from nested.equations.expression import ONE, ZERO, Expr, call, leaf, number, substitute, walk
from nested.equations.operations import OPERATIONS
from nested.equations.parse import parse_expression

Gradient = dict[Expr, Expr]


def gradients(roots: Iterable[Expr], varies: Callable[[Expr], bool]) -> list[Gradient]:
    """For each tree, its derivative along each leaf that varies."""
    roots = list(roots)
    found: dict[Expr, Gradient] = {}
    for node in walk(roots):
        inner = [found[arg] for arg in node.args]
        if not node.args:
            found[node] = {node: ONE} if varies(node) else {}
        elif set(OPERATIONS[node.op].slopes) == {"0"} or not any(inner):
            # A zero is kept, to mark where a jump may be.
            found[node] = {x: ZERO for gradient in inner for x in gradient}
        elif node.op in ("where", "min", "max"):
            found[node] = dict.fromkeys(inner[0], ZERO) | _of_choice(node, *inner[-2:])
        else:
            found[node] = _by_chain_rule(node, inner)
    return [found[root] for root in roots]


def derivative(root: Expr, along: Expr) -> Expr:
    """Along one leaf."""
    return gradients([root], lambda node: node is along)[0].get(along, ZERO)


def _of_choice(node: Expr, yes: Gradient, no: Gradient) -> Gradient:
    """The branch that is not taken may be NaN, so it is left out and not multiplied by zero."""
    test = node.args[0]
    if node.op != "where":
        test = call("le", *(node.args if node.op == "min" else node.args[::-1]))
    return {x: call("where", test, yes.get(x, ZERO), no.get(x, ZERO)) for x in yes | no}


def _by_chain_rule(node: Expr, inner: list[Gradient]) -> Gradient:
    total: Gradient = {}
    for position, gradient in enumerate(inner):
        outer = _slope(node, position) if gradient else ONE
        for x, slope in gradient.items():
            term = slope if outer is ONE else outer if slope is ONE else outer * slope
            total[x] = total[x] + term if x in total else term
    return total


def _slope(node: Expr, position: int) -> Expr:
    if node.op == "pow" and node.args[1] is number(1):
        return ONE
    if node.op == "apply":
        return call("slope", node.args[0], number(position - 1), *node.args[1:])
    names = {leaf("name", name): arg for name, arg in zip("ab", node.args, strict=False)}
    return substitute([_template(node.op, position)], names | {leaf("name", "y"): node})[0]


@cache
def _template(op: str, position: int) -> Expr:
    return parse_expression(OPERATIONS[op].slopes[position], op)
