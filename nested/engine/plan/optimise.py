"""Make one unit's equations cheap to evaluate.

This looks at a unit alone, so its arithmetic is the same in every model that it joins.
"""

from collections.abc import Mapping
from functools import lru_cache

from attrs import frozen

from nested.engine.plan.exponentials import MAX_POWER, share_exponentials, whole_power
from nested.equations.equations import Equations
from nested.equations.evaluation import evaluate
from nested.equations.expression import ONE, Expr, call, leaf, number, rewrite, substitute, walk
from nested.equations.operations import JUMPING


@frozen
class Optimised:
    """The leaf ``constant[i]`` stands for ``constants[i]``, which reads parameters only.

    The leaf ``typed[i]`` stands for ``numbers[i]``. Units that differ in those alone have the same
    ``template``, and so share their code.
    """

    trees: Mapping[str, Expr]
    noise: Mapping[str, Expr]
    constants: tuple[Expr, ...]
    numbers: tuple[float, ...]
    template: object


@lru_cache(maxsize=4096)
def optimised(equations: Equations) -> Optimised:
    whole = equations.expanded
    labelled = {**whole.flows, **whole.definitions, **whole.events}
    names, roots = list(labelled), [*labelled.values(), *whole.noise.values()]
    # A change in the last bit of an argument can flip a jump, so those stay as they were typed.
    roots = share_exponentials(roots, JUMPING)
    rules = _Rules(frozenset(equations.params))
    for rule in (rules.gather_factors, rules.fuse):
        roots = rewrite(roots, rule, stop=lambda node: node.op in JUMPING)
    nodes = walk(roots, stop=rules.is_constant)
    constants = [node for node in nodes if rules.is_constant(node) and node.op != "number"]
    roots = substitute(roots, {node: leaf("constant", at) for at, node in enumerate(constants)})
    trees, numbers = _without_numbers([*roots, *constants])
    noise = dict(zip(whole.noise, trees[len(names) :], strict=False))
    firing = whole.held, whole.firing and whole.firing.trains
    template = tuple(whole.slots), tuple(names), tuple(noise), whole.discrete, tuple(trees), firing
    by_name = dict(zip(names, trees, strict=False))
    return Optimised(by_name, noise, tuple(trees[len(roots) :]), tuple(numbers), template)


def _without_numbers(roots: list[Expr]) -> tuple[list[Expr], list[float]]:
    """Each use of a number gets a leaf of its own, so that two that happen to agree change nothing.

    A factor of 1 or -1 and a whole exponent stay, since the compiler makes those cheaper.
    """
    numbers: list[float] = []

    def taken(node: Expr) -> Expr:
        if node.op != "number":
            return node
        numbers.append(node.value)
        return leaf("typed", len(numbers) - 1)

    def stays(op: str, at: int, arg: Expr) -> bool:
        if arg.op == "number" and op == "pow":
            return at == 1 and arg.value.is_integer()
        return op in ("mul", "fma") and at < 2 and arg in (ONE, number(-1))

    def rule(node: Expr) -> Expr:
        args = (arg if stays(node.op, at, arg) else taken(arg) for at, arg in enumerate(node.args))
        return call(node.op, *args) if node.args else node

    return list(map(taken, rewrite(roots, rule))), numbers


class _Rules:
    def __init__(self, params: frozenset[str]) -> None:
        self._params = params
        self._constant: dict[Expr, bool] = {}

    def is_constant(self, root: Expr) -> bool:
        known = self._constant
        for node in walk([root], stop=known.__contains__) if root not in known else ():
            if node not in known:
                known[node] = (
                    all(known[arg] for arg in node.args)
                    if node.args
                    else node.op == "number" or (node.op == "name" and node.value in self._params)
                )
        return known[root]

    def gather_factors(self, node: Expr) -> Expr:
        """Bring the constant factors and divisors of a product together, at its front."""
        if self.is_constant(node):
            return _folded(node)
        if node.op == "pow":
            return _power(node)
        if node.op == "neg":
            factor, rest = self._split(node.args[0])
            return _scaled(_folded(-factor), rest)
        if node.op not in ("mul", "div"):
            return node
        (left_factor, left), (right_factor, right) = map(self._split, node.args)
        factor = _folded(call(node.op, left_factor, right_factor))
        if right is ONE:
            return _scaled(factor, left)
        if left is ONE:
            return _scaled(factor, right) if node.op == "mul" else factor / right
        return _scaled(factor, call(node.op, left, right))

    def _split(self, node: Expr) -> tuple[Expr, Expr]:
        if self.is_constant(node):
            return node, ONE
        if node.op == "mul" and self.is_constant(node.args[0]):
            return node.args[0], node.args[1]
        return ONE, node

    def fuse(self, node: Expr) -> Expr:
        """Join a sum with one of its products."""
        if node.op not in ("add", "sub") or self.is_constant(node):
            return node
        left, right = node.args
        if right.op == "mul" and not self.is_constant(right):
            first, second = right.args
            return call("fma", first if node.op == "add" else _folded(-first), second, left)
        if left.op == "mul" and not self.is_constant(left):
            return call("fma", *left.args, right if node.op == "add" else _folded(-right))
        return node


def _folded(node: Expr) -> Expr:
    if node.args and all(arg.op == "number" for arg in node.args):
        return number(evaluate([node], read=lambda _: None)[0])
    if node.op in ("mul", "div") and node.args[1] is ONE:
        return node.args[0]
    return node.args[1] if node.op == "mul" and node.args[0] is ONE else node


def _scaled(factor: Expr, rest: Expr) -> Expr:
    return rest if factor is ONE else factor * rest


def _power(node: Expr) -> Expr:
    base, exponent = node.args
    if exponent is number(0.5):
        return call("sqrt", base)
    if exponent.op != "number" or not 0 < abs(exponent.value) <= MAX_POWER:
        return node
    if not exponent.value.is_integer():
        return node
    return whole_power(base if exponent.value > 0 else ONE / base, int(abs(exponent.value)))
