"""Write expression trees out as vector instructions."""

from collections.abc import Callable, Mapping, Sequence

from nested.engine.codegen import elementary
from nested.engine.codegen.code import Code
from nested.engine.codegen.values import F64, Mask, Real
from nested.equations.expression import Expr, holding, walk


def _truth(test: Mask, like: Real) -> Real:
    return test.select(like.like(1.0), 0.0)


def _modulo(a: Real, b: Real) -> Real:
    """With the sign of the divisor, as in Python."""
    rest = a.remainder(b)
    return (((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))).select(rest + b, rest)


_OPERATIONS: dict[str, Callable[..., Real]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "mod": _modulo,
    "fma": Real.fma,
    "abs": Real.__abs__,
    "sqrt": lambda a: a.intrinsic("sqrt"),
    "floor": lambda a: a.intrinsic("floor"),
    "ceil": lambda a: a.intrinsic("ceil"),
    "sign": lambda a: (a > 0).select(a.like(1.0), (a < 0).select(a.like(-1.0), a)),
    "min": lambda a, b: ((a < b) | a.differs(a)).select(a, b),
    "max": lambda a, b: ((a > b) | a.differs(a)).select(a, b),
    "where": lambda test, yes, no: test.differs(0).select(yes, no),
    "lt": lambda a, b: _truth(a < b, a),
    "le": lambda a, b: _truth(a <= b, a),
    "eq": lambda a, b: _truth(a.equals(b), a),
    "ne": lambda a, b: _truth(a.differs(b), a),
    "and": lambda a, b: _truth(a.differs(0) & b.differs(0), a),
    "or": lambda a, b: _truth(a.differs(0) | b.differs(0), a),
    **elementary.WRITTEN_OUT,
}


def lower(
    code: Code,
    roots: Sequence[Expr],
    lanes: int,
    read: Callable[[Expr], Real],
    known: Mapping[Expr, Real] | None = None,
) -> list[Real]:
    """Emit the trees. ``read`` loads a leaf, and ``known`` holds nodes already worked out."""
    values = dict(known or {})
    # Time soon outgrows float32, so functions of time alone are worked out in float64.
    timed = holding(roots, lambda node: node.op == "time")
    timed -= holding(roots, lambda node: node.op in ("state", "port", "signal", "noise"))
    for node in walk(roots, stop=values.__contains__):
        if node in values:
            continue
        if node.op == "number":
            values[node] = code.filled(node.value, lanes)
        elif not node.args:
            values[node] = read(node)
        else:
            element = F64 if node in timed else code.real
            args = [
                code.filled(arg.value, lanes, element)
                if arg.op == "number"
                else values[arg].to(element)
                for arg in node.args
            ]
            values[node] = _apply(code, node.op, args)
    return [values[root].to(code.real) for root in roots]


def _apply(code: Code, op: str, args: list[Real]) -> Real:
    if op in _OPERATIONS:
        return _OPERATIONS[op](*args)
    if op in ("sin", "cos", "tan"):
        return elementary.circular(code, op, *args)
    return elementary.library(op, *args)
