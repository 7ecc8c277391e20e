"""From the text of an expression to its tree. The text is parsed, never run."""

import ast
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import reduce

from nested._util.errors import NestedError, suggestion
from nested.equations.expression import TIME, ZERO, Expr, call, leaf, number
from nested.equations.jitted import JittedFunction
from nested.equations.operations import BY_SYNTAX, FUNCTIONS

NAME = r"[^\W\d]\w*"
MAX_LAG = 1000

_WORD = re.compile(rf"(?<![\w.])(?:post\.)?{NAME}")  # links name their target's variables so
_KEYWORDS = {"if", "else", "and", "or", "not"}
RESERVED = {"t", *_KEYWORDS}
_MIRRORED: dict[type, type[ast.AST]] = {ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_OTHER_SPELLINGS = {"ln": "log", "power": "pow", "minimum": "min", "maximum": "max"} | {
    f"arc{name[1:]}": name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
}


def split_statements(text: str) -> Iterator[str]:
    """Split at line ends and semicolons, but not inside brackets or after a backslash."""
    pending, depth = "", 0
    for line in text.splitlines():
        code = line.partition("#")[0].rstrip()
        pending += " " + code.removesuffix("\\")
        depth += code.count("(") - code.count(")")
        if depth <= 0 and not code.endswith("\\"):
            yield from filter(None, map(str.strip, pending.split(";")))
            pending, depth = "", 0
    if pending.strip():
        yield pending.strip()


def parse_expression(text: str, where: str, functions: Iterable[JittedFunction] = ()) -> Expr:
    """Parse the right side of an equation. ``where`` opens any error message."""
    if "^" in text:
        raise NestedError(f"{where}: '^' is not a power. Write '**', as in v**3.")
    reader = _Reader(where, functions)
    source = _WORD.sub(reader.disguise, " ".join(text.split()))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
        return reader.read(tree.body)
    except (SyntaxError, ValueError) as error:
        raise NestedError(
            f"{where}: {text.strip()!r:.200} is not an expression. "
            "Check its brackets, and write every product with '*'."
        ) from error
    except (RecursionError, MemoryError) as error:
        raise NestedError(
            f"{where}: the expression is too long or too deeply bracketed. "
            "Split it into defined quantities."
        ) from error


class _Reader:
    def __init__(self, where: str, functions: Iterable[JittedFunction]) -> None:
        self.where, self.functions = where, {function.name: function for function in functions}
        self.names: list[str] = []

    def disguise(self, word: re.Match[str]) -> str:
        """Hide a name from Python, which reserves ``lambda`` and folds look-alike letters."""
        if word[0] in _KEYWORDS:
            return word[0]
        self.names.append(word[0])
        return f"_{len(self.names) - 1}"

    def name(self, node: ast.Name) -> str:
        if not re.fullmatch(r"_\d+", node.id) or int(node.id[1:]) >= len(self.names):
            raise SyntaxError(node.id)
        return self.names[int(node.id[1:])]

    def fault(self, node: ast.AST, problem: str) -> NestedError:
        text = re.sub(
            r"(?<![\w.])_(\d+)\b", lambda found: self.names[int(found[1])], ast.unparse(node)
        )
        return NestedError(f"{self.where}: {text!r:.200} {problem}")

    def read(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int() | float() as value):
                if abs(value) > 1.7976931348623157e308 or math.isnan(value):
                    raise NestedError(f"{self.where}: a number is too large to be a float.")
                return number(value)
            case ast.Name():
                name = self.name(node)
                return TIME if name == "t" else leaf("name", name)
            case ast.BinOp(left, op, right) if type(op) in BY_SYNTAX:
                return call(BY_SYNTAX[type(op)], self.read(left), self.read(right))
            case ast.UnaryOp(ast.USub(), operand):
                inner = self.read(operand)
                return number(-inner.value) if inner.op == "number" else -inner
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return call("eq", self.read(operand), ZERO)
            case ast.BoolOp(op, values):
                return _chain(BY_SYNTAX[type(op)], *map(self.read, values))
            case ast.Compare():
                return self.comparison(node)
            case ast.IfExp(test, body, orelse):
                return call("where", self.read(test), self.read(body), self.read(orelse))
            case ast.Call(ast.Name() as function, args, []):
                return self.function(node, self.name(function), [self.read(arg) for arg in args])
            case ast.Subscript(ast.Name() as variable, moment):
                return leaf("lag", (self.name(variable), self.lag(node, moment)))
        raise self.fault(
            node,
            "is not allowed in an equation. Use numbers, plain names, + - * / ** %, comparisons "
            "and functions such as exp(x), with no prefix.",
        )

    def comparison(self, node: ast.Compare) -> Expr:
        sides = [self.read(side) for side in (node.left, *node.comparators)]
        tests = []
        for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
            name = BY_SYNTAX[_MIRRORED.get(type(op), type(op))]
            tests.append(call(name, *((right, left) if type(op) in _MIRRORED else (left, right))))
        return _chain("and", *tests)

    def function(self, node: ast.Call, name: str, args: list[Expr]) -> Expr:
        own = self.functions.get(name)
        name = name if own else _OTHER_SPELLINGS.get(name, name)
        if not own and name not in FUNCTIONS:
            hint = "; "
            if len(args) == 1 and TIME in (args[0], *args[0].args[:1]):
                hint = (
                    ". For a delay, use a link to an input; for a signal, an input and a "
                    "stimulus. Otherwise, "
                )
            nearest = suggestion(name, [*self.functions, *FUNCTIONS])
            raise self.fault(node, f"calls unknown function {name!r}{hint}{nearest}")
        if not own and name in ("min", "max") and len(args) > 2:
            return _chain(name, *args)
        if len(args) != (arity := (own or FUNCTIONS[name]).arity):
            raise self.fault(node, f"has {len(args)} arguments; {name} takes {arity}.")
        return call("apply", leaf("function", own), *args) if own else call(name, *args)

    def lag(self, node: ast.Subscript, moment: ast.expr) -> int:
        match moment:
            case ast.Name() if self.name(moment) == "t":
                return 0
            case ast.BinOp(ast.Name() as time, ast.Sub(), ast.Constant(value=int() as steps)):
                if self.name(time) == "t" and steps <= MAX_LAG:
                    return steps
        raise self.fault(
            node,
            f"is not a lag. Write x[t], or x[t-k] with a whole number k up to {MAX_LAG}; "
            "for longer lags, use a link with a delay.",
        )


def _chain(op: str, *args: Expr) -> Expr:
    return reduce(lambda left, right: call(op, left, right), args)
