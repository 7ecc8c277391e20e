"""Exact derivatives of expression trees."""

from collections.abc import Callable, Iterable
from functools import cache

from nested.equations.expression import ONE, ZERO, Expr, call, leaf, number, substitute, walk
from nested.equations.parse import parse_expression

STEPS = frozenset({"lt", "le", "eq", "ne", "and", "or", "sign", "floor", "ceil"})
CORNERS = STEPS | {"abs", "min", "max", "where", "mod"}

# The slope of log(exprel(a)), whose closed form cancels near 0.
_GROWTH = """(1/2 + a*(1/12 - a*a*(1/720 - a*a*(1/30240 - a*a/1209600))) if abs(a) < 0.1
    else -1/expm1(-a) - 1/a)"""

# The slope along each argument. The arguments are a and b, and y is the result.
_SLOPES = {
    "add": ("1", "1"), "sub": ("1", "-1"), "mul": ("b", "a"), "div": ("1/b", "-y/b"),
    "neg": ("-1",), "mod": ("1", "-floor(a/b)"), "abs": ("sign(a)",),
    "pow": ("0 if b == 0 else b*a**(b - 1)", "0 if y == 0 else y*log(a)"), "sqrt": ("0.5/y",),
    "exp": ("y",), "expm1": ("exp(a)",), "sigmoid": ("y*sigmoid(-a)",),
    "exprel": (f"y*{_GROWTH}",), "inverse_exprel": (f"-y*{_GROWTH}",),
    "log": ("1/a",), "log1p": ("1/(1 + a)",),
    "log2": ("1/(a*log(2))",), "log10": ("1/(a*log(10))",),
    "sin": ("cos(a)",), "cos": ("-sin(a)",), "tan": ("1 + y*y",),
    "asin": ("1/sqrt(1 - a*a)",), "acos": ("-1/sqrt(1 - a*a)",), "atan": ("1/(1 + a*a)",),
    "atan2": ("b/(a*a + b*b)", "-a/(a*a + b*b)"),
    "sinh": ("cosh(a)",), "cosh": ("sinh(a)",), "tanh": ("1/cosh(a)**2",),
    "asinh": ("1/sqrt(a*a + 1)",), "acosh": ("1/sqrt(a*a - 1)",), "atanh": ("1/(1 - a*a)",),
    "erf": ("exp(-a*a)/sqrt(atan(1))",),
}  # fmt: skip

Gradient = dict[Expr, Expr]


def gradients(roots: Iterable[Expr], varies: Callable[[Expr], bool]) -> list[Gradient]:
    """For each tree, its derivative along each leaf that varies."""
    roots = list(roots)
    found: dict[Expr, Gradient] = {}
    for node in walk(roots):
        inner = [found[arg] for arg in node.args]
        if not node.args:
            found[node] = {node: ONE} if varies(node) else {}
        elif node.op in STEPS or not any(inner):  # a zero is kept, to mark where a jump may be
            found[node] = {x: ZERO for gradient in inner for x in gradient}
        elif node.op in ("where", "min", "max"):
            found[node] = dict.fromkeys(inner[0], ZERO) | _of_choice(node, *inner[-2:])
        else:
            found[node] = _by_chain_rule(node, inner)
    return [found[root] for root in roots]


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
    names = {leaf("name", name): arg for name, arg in zip("ab", node.args, strict=False)}
    return substitute([_template(node.op, position)], names | {leaf("name", "y"): node})[0]


@cache
def _template(op: str, position: int) -> Expr:
    return parse_expression(_SLOPES[op][position], op)
