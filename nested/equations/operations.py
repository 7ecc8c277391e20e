"""What each operation means, in NumPy, and the evaluator built on that."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from nested._util.arrays import Array
from nested.equations.expression import Expr, walk


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _exprel(x: Array) -> Any:
    # exp(x) overflows a little before exp(x) / x does.
    root = np.exp(x / 2)
    ratio = np.where(x > 50, root * (root / np.minimum(x, 2000)), np.expm1(x) / x)
    return np.where(x == 0, 1, ratio)


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: np.asarray(test(*args), np.result_type(*args))


# Each function that equations may call, with its number of arguments.
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "exp": (1, np.exp),
    "expm1": (1, np.expm1),
    "exprel": (1, _exprel),
    "sigmoid": (1, _sigmoid),
    "log": (1, np.log),
    "log1p": (1, np.log1p),
    "log2": (1, np.log2),
    "log10": (1, np.log10),
    "sqrt": (1, np.sqrt),
    "pow": (2, np.power),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tan": (1, np.tan),
    "asin": (1, np.arcsin),
    "acos": (1, np.arccos),
    "atan": (1, np.arctan),
    "atan2": (2, np.arctan2),
    "sinh": (1, np.sinh),
    "cosh": (1, np.cosh),
    "tanh": (1, np.tanh),
    "asinh": (1, np.arcsinh),
    "acosh": (1, np.arccosh),
    "atanh": (1, np.arctanh),
    "erf": (1, np.vectorize(math.erf, otypes=[float])),
    "abs": (1, np.abs),
    "sign": (1, np.sign),
    "floor": (1, np.floor),
    "ceil": (1, np.ceil),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "where": (3, lambda test, yes, no: np.where(test != 0, yes, no)),
}

_MEANINGS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "mod": np.mod,
    "neg": np.negative,
    "lt": _truth(np.less),
    "le": _truth(np.less_equal),
    "eq": _truth(np.equal),
    "ne": _truth(np.not_equal),
    "and": _truth(np.logical_and),
    "or": _truth(np.logical_or),
    "fma": lambda a, b, c: np.multiply(a, b) + c,
    "inverse_exprel": lambda x: 1 / _exprel(x),
    "inverse_exprel_given": lambda x, _: 1 / _exprel(x),
    **{name: meaning for name, (_, meaning) in FUNCTIONS.items()},
}


def _past_overflow(op: str, args: list[Any], result: Any) -> Any:
    """Zero times an overflow is zero. A pole becomes NaN, so that no zero can hide it."""
    zero = reduce(np.logical_or, (arg == 0 for arg in args))
    if op == "mul":
        return np.where(zero & (np.isinf(args[0]) | np.isinf(args[1])), 0, result)
    pole = op in ("log1p", "atanh") or (op in ("div", "pow", "log", "log2", "log10") and zero)
    return np.where(np.isinf(result) & pole, np.nan, result)


def evaluate(
    roots: Sequence[Expr], read: Callable[[Expr], Any], past_overflow: bool = False
) -> list[Any]:
    """Work out expressions with NumPy. ``read`` gives the value of each leaf but the numbers.

    ``past_overflow`` is for slopes: where a sigmoid's ``exp`` overflows, the chain rule gives zero
    times infinity, and the function is flat.
    """
    nodes = walk(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if not node.args:
                values[node] = node.value if node.op == "number" else read(node)
                continue
            args = [values[arg] for arg in node.args]
            values[node] = _MEANINGS[node.op](*args)
            if past_overflow:
                values[node] = _past_overflow(node.op, args, values[node])
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    return [values[root] for root in roots]
