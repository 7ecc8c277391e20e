"""Write a function of two ends as a sum of products, each with one factor from either end.

One end is a single variable, the *source*. All other names, and time, belong to the *target*.
"""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

from nested.equations.expression import ONE, ZERO, Expr, call, holding, number, walk
from nested.equations.polynomial import CONSTANT, Monomial
from nested.equations.printing import text_of

# For each product of the source's factors, the target's factor that goes with it.
Terms = dict[Monomial, Expr]

MOST_TERMS = 16
HIGHEST_POWER = 4  # multiplied out, higher ones lose too many digits to cancellation


def coefficient(tree: Expr, variable: Expr) -> Expr | None:
    """What ``variable`` is multiplied by, if the tree is proportional to it."""
    varying = holding([tree], lambda node: node is variable)
    found = {variable: ONE, ZERO: ZERO}
    for node in filter(varying.__contains__, walk([tree])):
        match node.op, node.args, [found.get(arg) for arg in node.args]:
            case "add" | "sub" | "neg", _, inner if all(inner):
                found[node] = call(node.op, *filter(None, inner))
            case "mul", (_, other), [Expr() as inner, _] if other not in varying:
                found[node] = _times(inner, other)
            case "mul", (other, _), [_, Expr() as inner] if other not in varying:
                found[node] = _times(other, inner)
            case "div", (_, other), [Expr() as inner, _] if other not in varying:
                found[node] = inner / other
            case "where", (test, _, _), [_, Expr() as yes, Expr() as no] if test not in varying:
                found[node] = call("where", test, yes, no)
    return found.get(tree)


def separated(tree: Expr, source: Expr) -> list[tuple[Expr, Expr]] | None:
    """The source's factor and the target's in each term, or ``None`` if there is no such form.

    ``exp(a - b)`` is left whole, since its factors can overflow where it does not.
    """
    terms = _Separator(tree, source).terms[tree]
    if terms is None:
        return None
    by_target: dict[Expr, list[Expr]] = {}
    for monomial, factor in terms.items():
        by_target.setdefault(factor, []).append(_written(monomial))
    return [(reduce(_plus, own), factor) for factor, own in by_target.items()]


def sum_of_products(pairs: Iterable[tuple[Expr, Expr]]) -> Expr:
    return reduce(_plus, (_times(*pair) for pair in pairs))


class _Separator:
    def __init__(self, tree: Expr, source: Expr) -> None:
        self.of_source = holding([tree], lambda node: node is source)
        self.source, self.terms = source, dict[Expr, Terms | None]()
        self.of_target = self._of_target([tree])
        for node in walk([tree]):
            terms = self._separate(node)
            self.terms[node] = terms if terms and len(terms) <= MOST_TERMS else None

    def _of_target(self, trees: Iterable[Expr]) -> set[Expr]:
        return holding(trees, lambda node: node.op in ("name", "time") and node is not self.source)

    def _separate(self, node: Expr) -> Terms | None:
        if node not in self.of_source:
            return {CONSTANT: node}
        # Constants go to the target, so that 2*x and -x count as one factor.
        scaled = node.op == "neg" or (node.op == "mul" and not self.of_source.issuperset(node.args))
        if node not in self.of_target and not scaled:
            return _single(node, ONE)
        args = [terms for arg in node.args if (terms := self.terms[arg])]
        if len(args) < len(node.args):
            return None
        match node.op, args:
            case "neg", [inner]:
                return _opposite(inner)
            case "add", [left, right]:
                return _collected([*left.items(), *right.items()])
            case "sub", [left, right]:
                return _collected([*left.items(), *_opposite(right).items()])
            case "mul", [left, right]:
                return _product(left, right)
            case "div", [left, right] if len(right) == 1:
                [(monomial, divisor)] = right.items()
                above = _product(left, {frozenset((x, -power) for x, power in monomial): ONE})
                return {own: x if divisor is ONE else x / divisor for own, x in above.items()}
            case "pow", [base, _] if node.args[1].value in range(1, HIGHEST_POWER + 1):
                return reduce(_product, [base] * int(node.args[1].value))
            case "sin" | "cos", [angle]:
                return self._of_angle(node.op, angle)
        return None

    def _of_angle(self, function: str, angle: Terms) -> Terms | None:
        """The addition theorems. Signs come out of the angles, so that equal factors are seen."""
        scales = {monomial: scale for monomial, scale in angle.items() if monomial}
        if not scales or self._of_target(scales.values()):
            return None
        own = sum_of_products((scale, _written(monomial)) for monomial, scale in scales.items())
        (own_sign, own), (sign, other) = _signed(own), _signed(angle.get(CONSTANT, ZERO))
        sine, cosine = call("sin", other), call("cos", other)
        if function == "sin":
            with_sine, with_cosine = _with_sign(own_sign, cosine), _with_sign(sign, sine)
        else:
            with_sine, with_cosine = _with_sign(-own_sign * sign, sine), cosine
        return _single(call("sin", own), with_sine) | _single(call("cos", own), with_cosine)


def _single(of_source: Expr, of_target: Expr) -> Terms:
    return {frozenset({(of_source, 1)}): of_target}


def _opposite(terms: Terms) -> Terms:
    return {monomial: _with_sign(-1, factor) for monomial, factor in terms.items()}


def _collected(terms: Iterable[tuple[Monomial, Expr]]) -> Terms:
    total: Terms = {}
    for monomial, factor in terms:
        total[monomial] = _plus(total[monomial], factor) if monomial in total else factor
    return total


def _product(left: Terms, right: Terms) -> Terms:
    def merged(first: Monomial, second: Monomial) -> Monomial:
        powers = Counter(dict(first))
        powers.update(dict(second))
        return frozenset(item for item in powers.items() if item[1])

    return _collected(
        (merged(first, second), _times(left[first], right[second]))
        for first in left
        for second in right
    )


def _written(monomial: Monomial) -> Expr:
    """As one quotient, in which a removable 0/0 is still recognised."""
    above = below = ONE
    for base, power in sorted(monomial, key=lambda item: text_of(item[0])):
        factor = base if abs(power) == 1 else call("pow", base, number(abs(power)))
        above, below = (
            (_times(above, factor), below) if power > 0 else (above, _times(below, factor))
        )
    return above if below is ONE else above / below


def _signed(node: Expr) -> tuple[int, Expr]:
    if node.op == "number" and node.value < 0:
        return -1, number(-node.value)
    return (-1, node.args[0]) if node.op == "neg" else (1, node)


def _with_sign(sign: int, node: Expr) -> Expr:
    own, size = _signed(node)
    return size if sign * own > 0 else -size


def _times(left: Expr, right: Expr) -> Expr:
    (left_sign, left), (right_sign, right) = _signed(left), _signed(right)
    size = right if left is ONE else left if right is ONE else left * right
    return _with_sign(left_sign * right_sign, size)


def _plus(left: Expr, right: Expr) -> Expr:
    (left_sign, left), (right_sign, right) = _signed(left), _signed(right)
    return _with_sign(left_sign, left + right if left_sign == right_sign else left - right)
