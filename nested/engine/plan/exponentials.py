"""Share exponentials of one quantity whose slopes are small whole multiples of each other.

``exp(-(v + 35)/10)`` is ``exp(-3.5) * exp(-v/80)**8``. The limits below keep the result within
a few ulp of the typed form, and keep it from overflowing much before that does.
"""

import math

from attrs import frozen

from nested.equations.expression import ONE, Expr, call, number, rewrite, walk
from nested.equations.polynomial import CONSTANT, Monomial, as_expression, expand

MAX_POWER = 8
MAX_OFFSET = 10.0


@frozen
class _Line:
    """The exponent ``slope * quantity + offset``."""

    quantity: Monomial
    slope: float
    offset: float


def whole_power(base: Expr, power: int) -> Expr:
    """By repeated squaring."""
    if power == 1:
        return base
    if power % 2:
        return whole_power(base, power - 1) * base
    root = whole_power(base, power // 2)
    return root * root


def share_exponentials(roots: list[Expr], left_alone: frozenset[str]) -> list[Expr]:
    """Arguments of the operations in ``left_alone`` are not changed."""

    def stop(node: Expr) -> bool:
        return node.op in left_alone

    lines = {node: line for node in walk(roots, stop) if (line := _line(node))}
    families: dict[_Line, dict[Expr, int]] = {}
    for node, line in sorted(lines.items(), key=lambda item: abs(item[1].slope)):
        base = next((base for base in families if _power(line, base)), line)
        families.setdefault(base, {})[node] = _power(line, base)

    shared = {}
    for base, members in families.items():
        root = call("exp", as_expression(base.quantity, base.slope))
        for node, power in members.items() if len(members) > 1 else ():
            value = number(math.exp(lines[node].offset)) * whole_power(root, power)
            shared[node] = _in_terms_of(node, value)
    return rewrite(roots, lambda node: shared.get(node, node), stop)


def _line(node: Expr) -> _Line | None:
    if node.op not in ("exp", "sigmoid", "inverse_exprel"):
        return None
    terms = expand(-node.args[0] if node.op == "sigmoid" else node.args[0])
    offset = terms.pop(CONSTANT, 0.0)
    if len(terms) != 1 or not abs(offset) <= MAX_OFFSET:
        return None
    [(quantity, slope)] = terms.items()
    plain = all(not factor.args for factor, _ in quantity)
    return _Line(quantity, slope, offset) if plain and math.isfinite(slope) else None


def _power(line: _Line, base: _Line) -> int:
    ratio = min(abs(line.slope / base.slope), MAX_POWER + 1)
    whole = math.isclose(line.slope, round(ratio) * base.slope, rel_tol=3e-16)
    return round(ratio) * (whole and line.quantity == base.quantity and round(ratio) <= MAX_POWER)


def _in_terms_of(node: Expr, exponential: Expr) -> Expr:
    if node.op == "inverse_exprel":
        return call("inverse_exprel_given", node.args[0], exponential)
    return exponential if node.op == "exp" else ONE / (ONE + exponential)
