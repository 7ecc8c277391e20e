"""Work out expression trees with NumPy."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nested.equations.expression import Expr, walk
from nested.equations.operations import OPERATIONS


def evaluate(
    roots: Sequence[Expr], read: Callable[[Expr], Any], past_overflow: bool = False
) -> list[Any]:
    """``read`` gives the value of each leaf but the numbers and the functions.

    ``past_overflow`` is for slopes: where a sigmoid's ``exp`` overflows, the chain rule gives zero
    times infinity, and the function is flat.
    """
    nodes = walk(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if not node.args:
                values[node] = node.value if node.op in ("number", "function") else read(node)
                continue
            args = [values[arg] for arg in node.args]
            values[node] = OPERATIONS[node.op].meaning(*args)
            if past_overflow:
                values[node] = _past_overflow(node.op, args, values[node])
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    return [values[root] for root in roots]


def _past_overflow(op: str, args: list[Any], result: Any) -> Any:
    """Zero times an overflow is zero. A pole becomes NaN, so that no zero can hide it."""
    if op != "mul" and not OPERATIONS[op].poles:
        return result
    first, last = np.abs(args[0]), np.abs(args[-1])
    if op == "mul":
        return np.where((np.minimum(first, last) == 0) & np.isinf(first + last), 0, result)
    at_pole = last == 0 if op == "div" else (first == 0) | (first == 1)
    return np.where(np.isinf(result) & at_pole, np.nan, result)
