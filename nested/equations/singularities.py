"""Rewrite rates such as ``u / (1 - exp(-u/10))`` so that their 0/0 takes its limit."""

from collections.abc import Iterable
from functools import reduce
from itertools import permutations

from nested.equations.expression import ONE, Expr, call, number, rewrite
from nested.equations.polynomial import as_expression, expand, ratio

MAX_FACTORS = 32


def remove_singularities(roots: Iterable[Expr]) -> list[Expr]:
    """Where ``exp(z) - 1`` and a multiple of ``z`` divide one another, use ``exprel(z)``."""
    return rewrite(roots, _cancel)


def _cancel(node: Expr) -> Expr:
    if node.op not in ("mul", "div"):
        return node
    above, below = _factors(node)
    for own, opposite in ((below, above), (above, below)):
        for at, factor in enumerate(own if opposite else ()):
            if not (found := _as_expm1(factor)):
                continue
            scale, exponent = found
            for other_at, other in enumerate(opposite):
                if (multiple := ratio(exponent, other)) is None:
                    continue
                del own[at], opposite[other_at]
                gained, lost = _factors(multiple)
                opposite += lost
                for piece in (scale, *gained):
                    if piece in opposite:
                        opposite.remove(piece)
                    else:
                        own.append(piece)
                above.append(call("exprel" if own is above else "inverse_exprel", exponent))
                return _cancel(_product(above) / _product(below) if below else _product(above))
    return node


def _factors(root: Expr) -> tuple[list[Expr], list[Expr]]:
    """The factors above and below the line."""
    sides: tuple[list[Expr], list[Expr]] = ([], [])
    pending = [(root, 0)]
    while pending:
        node, side = pending.pop()
        if len(pending) + len(sides[0]) + len(sides[1]) > MAX_FACTORS:
            return [root], []
        if node.op in ("mul", "div"):
            pending += [(node.args[1], side ^ (node.op == "div")), (node.args[0], side)]
        elif node.op == "neg":
            pending += [(node.args[0], side), (number(-1), 0)]
        elif node.op == "pow" and node.args[1] is number(2):
            pending += [(node.args[0], side)] * 2
        else:
            sides[side].append(node)
    return sides


def _as_expm1(factor: Expr) -> tuple[Expr, Expr] | None:
    """``(c, z)`` if the factor is ``c * (exp(z) - 1)``."""
    if factor.op == "expm1":
        return ONE, factor.args[0]
    if factor.op not in ("add", "sub"):
        return None
    terms = list(expand(factor).items())
    for (grown, weight), (plain, offset) in permutations(terms) if len(terms) == 2 else ():
        match list(grown ^ plain):
            case [(Expr(op="exp", args=[z]), 1 | -1 as sign)] if (
                plain < grown and weight == -offset
            ):
                return as_expression(plain, weight), z if sign > 0 else -z
    return None


def _product(factors: list[Expr]) -> Expr:
    return reduce(Expr.__mul__, factors)
