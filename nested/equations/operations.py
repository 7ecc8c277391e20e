"""One record for each operation: how it is typed, printed, worked out and differentiated."""

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array

LOOSE, SUM, PRODUCT, SIGNED, POWER, ATOM = range(6)  # how tightly a phrase binds


@frozen
class Infix:
    syntax: type[ast.AST]
    text: str
    mathml: str
    strength: int


@frozen
class Operation:
    """
    Attributes:
        meaning: Works it out with NumPy.
        slopes: The derivative along each argument. The arguments are a and b, and y is the result.
        infix: Its sign, if it stands between its arguments.
        lowering: The function that kernels call, if that is not its name or its sign. One that
            the vector package does not define comes from the C library.
        typed: Whether equations may call it by name.
        corner: Whether its slope can jump.
        jump: Whether its value can.
        cheap: Whether working it out again beats loading it from memory.
        poles: Whether it is infinite at some ordinary point, and not by overflow alone.
    """

    name: str
    meaning: Callable[..., Any]
    slopes: tuple[str, ...]
    infix: Infix | None = None
    lowering: str | None = None
    typed: bool = True
    corner: bool = False
    jump: bool = False
    cheap: bool = False
    poles: bool = False

    @property
    def arity(self) -> int:
        return len(self.slopes)


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _exprel(x: Array) -> Any:
    # exp(x) overflows a little before exp(x) / x does.
    root = np.exp(x / 2)
    ratio = np.where(x > 50, root * (root / np.minimum(x, 2000)), np.expm1(x) / x)
    return np.where(x == 0, 1, ratio)


def _arithmetic(name: str, meaning: Any, slopes: str, *sign: Any, **traits: Any) -> Operation:
    return Operation(name, meaning, tuple(slopes.split(",")), Infix(*sign), typed=False, **traits)


def _test(name: str, test: Any, *sign: Any, lowering: str | None = None) -> Operation:
    def meaning(a: Array, b: Array) -> Array:
        return np.asarray(test(a, b), np.result_type(a, b))

    return _arithmetic(name, meaning, "0,0", *sign, LOOSE, lowering=lowering, jump=True)


# The slope of log(exprel(a)), whose closed form cancels near 0.
_GROWTH = """(1/2 + a*(1/12 - a*a*(1/720 - a*a*(1/30240 - a*a/1209600))) if abs(a) < 0.1
    else -1/expm1(-a) - 1/a)"""

_OPERATIONS = (
    _arithmetic("add", np.add, "1,1", ast.Add, " + ", "+", SUM, cheap=True),
    _arithmetic("sub", np.subtract, "1,-1", ast.Sub, " - ", "&#x2212;", SUM, cheap=True),
    _arithmetic("mul", np.multiply, "b,a", ast.Mult, "*", "&#x22c5;", PRODUCT, cheap=True),
    _arithmetic("div", np.divide, "1/b,-y/b", ast.Div, "/", "/", PRODUCT, poles=True),
    _arithmetic("mod", np.mod, "1,-floor(a/b)", ast.Mod, " % ", "mod", PRODUCT, jump=True),
    _test("lt", np.less, ast.Lt, " < ", "&lt;"),
    _test("le", np.less_equal, ast.LtE, " <= ", "&#x2264;"),
    _test("eq", np.equal, ast.Eq, " == ", "="),
    _test("ne", np.not_equal, ast.NotEq, " != ", "&#x2260;"),
    _test("and", np.logical_and, ast.And, " and ", "&#x2227;", lowering="both"),
    _test("or", np.logical_or, ast.Or, " or ", "&#x2228;", lowering="either"),
    Operation("neg", np.negative, ("-1",), typed=False, cheap=True),
    Operation(
        "pow",
        np.power,
        ("0 if b == 0 else b*a**(b - 1)", "0 if y == 0 else y*log(a)"),
        Infix(ast.Pow, "**", "^", POWER),
        lowering="pow",
        poles=True,
    ),
    Operation("sqrt", np.sqrt, ("0.5/y",)),
    Operation("exp", np.exp, ("y",)),
    Operation("expm1", np.expm1, ("exp(a)",)),
    Operation("exprel", _exprel, (f"y*{_GROWTH}",)),
    Operation("sigmoid", _sigmoid, ("y*sigmoid(-a)",)),
    Operation("log", np.log, ("1/a",), poles=True),
    Operation("log1p", np.log1p, ("1/(1 + a)",), poles=True),
    Operation("log2", np.log2, ("1/(a*log(2))",), poles=True),
    Operation("log10", np.log10, ("1/(a*log(10))",), poles=True),
    Operation("sin", np.sin, ("cos(a)",)),
    Operation("cos", np.cos, ("-sin(a)",)),
    Operation("tan", np.tan, ("1 + y*y",)),
    Operation("asin", np.arcsin, ("1/sqrt(1 - a*a)",)),
    Operation("acos", np.arccos, ("-1/sqrt(1 - a*a)",)),
    Operation("atan", np.arctan, ("1/(1 + a*a)",)),
    Operation("atan2", np.arctan2, ("b/(a*a + b*b)", "-a/(a*a + b*b)")),
    Operation("sinh", np.sinh, ("cosh(a)",)),
    Operation("cosh", np.cosh, ("sinh(a)",)),
    Operation("tanh", np.tanh, ("1/cosh(a)**2",)),
    Operation("asinh", np.arcsinh, ("1/sqrt(a*a + 1)",)),
    Operation("acosh", np.arccosh, ("1/sqrt(a*a - 1)",)),
    Operation("atanh", np.arctanh, ("1/(1 - a*a)",), poles=True),
    Operation("erf", np.vectorize(math.erf, otypes=[float]), ("exp(-a*a)/sqrt(atan(1))",)),
    Operation("abs", np.abs, ("sign(a)",), lowering="fabs", corner=True, cheap=True),
    Operation("sign", np.sign, ("0",), jump=True),
    Operation("floor", np.floor, ("0",), jump=True),
    Operation("ceil", np.ceil, ("0",), jump=True),
    # A choice has the slope of the branch that it takes, which ``gradients`` sees to.
    Operation("min", np.minimum, ("1", "1"), lowering="minimum", corner=True, cheap=True),
    Operation("max", np.maximum, ("1", "1"), lowering="maximum", corner=True, cheap=True),
    Operation("where", lambda a, b, c: np.where(a != 0, b, c), ("0", "1", "1"), corner=True),
    # These arise only when equations are rewritten.
    Operation("inverse_exprel", lambda a: 1 / _exprel(a), (f"-y*{_GROWTH}",), typed=False),
    Operation(
        "inverse_exprel_given", lambda a, _: 1 / _exprel(a), (f"-y*{_GROWTH}", "0"), typed=False
    ),
    Operation(
        "fma", lambda a, b, c: np.multiply(a, b) + c, ("b", "a", "1"), typed=False, cheap=True
    ),
    # The first argument of these is a leaf that holds a user's function.
    Operation("apply", lambda function, *args: function(*args), (), typed=False),
    Operation("slope", lambda function, *args: function.slope(*args), (), typed=False),
)

OPERATIONS = {operation.name: operation for operation in _OPERATIONS}
FUNCTIONS = {name: operation for name, operation in OPERATIONS.items() if operation.typed}
BY_SYNTAX = {op.infix.syntax: op.name for op in _OPERATIONS if op.infix}
JUMPING = frozenset(op.name for op in _OPERATIONS if op.jump)
