"""Multiply out an expression, to tell whether one is a multiple of another."""

import math
from collections import Counter

from nested.equations.expression import Expr, call, number, walk

Monomial = frozenset[tuple[Expr, int]]
Polynomial = dict[Monomial, float]

CONSTANT: Monomial = frozenset()
MAX_TERMS = 32
_RING = {"add", "sub", "neg", "mul", "div"}


def expand(root: Expr) -> Polynomial:
    """A sum of monomials, whose factors are whatever cannot be multiplied out further."""
    forms: dict[Expr, Polynomial] = {}
    for node in walk([root], stop=lambda node: node.op not in _RING):
        form = _combine(node, [forms[arg] for arg in node.args]) if node.op in _RING else None
        if node.op == "number":
            form = {CONSTANT: node.value}
        if form is None or len(form) > MAX_TERMS:
            form = {frozenset({(node, 1)}): 1.0}
        forms[node] = {monomial: weight for monomial, weight in form.items() if weight}
    return forms[root]


def _combine(node: Expr, args: list[Polynomial]) -> Polynomial:
    left, right = ({}, args[0]) if node.op == "neg" else args
    if node.op == "div":
        if len(right) != 1:
            return _product(left, {frozenset({(node.args[1], -1)}): 1.0})
        return _product(left, _reciprocal(*next(iter(right.items()))))
    if node.op == "mul":
        return _product(left, right)
    total = dict(left)
    for monomial, weight in right.items():
        total[monomial] = total.get(monomial, 0) + (weight if node.op == "add" else -weight)
    return total


def _reciprocal(monomial: Monomial, weight: float) -> Polynomial:
    return {frozenset((factor, -power) for factor, power in monomial): 1 / weight}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for first, first_weight in left.items():
        for second, second_weight in right.items():
            powers = Counter(dict(first))
            powers.update(dict(second))
            monomial = frozenset(item for item in powers.items() if item[1])
            total[monomial] = total.get(monomial, 0) + first_weight * second_weight
    return total


def ratio(top: Expr, bottom: Expr) -> Expr | None:
    """``top / bottom`` as a single monomial, if it is one and cancels a varying factor."""
    above, below = expand(top), expand(bottom)
    if len(above) != len(below) or not any(below):
        return None
    inverse = _reciprocal(*next(iter(below.items())))
    for term in above.items():
        quotient = _product(dict([term]), inverse)
        restored = _product(quotient, below)
        if all(math.isclose(restored.get(m, 0), w, rel_tol=1e-14) for m, w in above.items()):
            monomial, weight = next(iter(quotient.items()))
            if len(below) > 1 or _cancels(monomial, next(iter(below))):
                return as_expression(monomial, weight)
    return None


def _cancels(quotient: Monomial, divisor: Monomial) -> bool:
    """Whether dividing left none of the divisor's factors underneath."""
    powers = dict(quotient)
    return all(powers.get(factor, 0) >= 0 for factor, power in divisor if power > 0)


def as_expression(monomial: Monomial, weight: float) -> Expr:
    result = number(weight)
    for factor, power in sorted(monomial, key=lambda item: hash(item[0])):
        term = factor if abs(power) == 1 else call("pow", factor, number(abs(power)))
        result = result * term if power > 0 else result / term
    return result
