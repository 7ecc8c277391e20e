"""From a tree back to text that parses to the same tree."""

from nested.equations.expression import Expr, walk
from nested.equations.operations import ATOM, LOOSE, OPERATIONS, POWER, SIGNED

Phrase = tuple[str, int]  # text, and how tightly it binds


def text_of(root: Expr) -> str:
    phrases: dict[Expr, Phrase] = {}
    for node in walk([root]):
        phrases[node] = _phrase(node, [phrases[arg] for arg in node.args])
    return phrases[root][0]


def _phrase(node: Expr, args: list[Phrase]) -> Phrase:
    match node.op:
        case "number":
            text = repr(node.value).removesuffix(".0")
            return text, SIGNED if text.startswith("-") else ATOM
        case "name":
            return node.value, ATOM
        case "lag":
            return "{}[t-{}]".format(*node.value), ATOM
        case "time":
            return "t", ATOM
        case "function":
            return node.value.name, ATOM
        case "apply":
            return call_phrase(args[0][0], args[1:])
    return operation_phrase(node.op, args)


def operation_phrase(op: str, args: list[Phrase]) -> Phrase:
    if op == "neg":
        return f"-{_within(args[0], POWER)}", SIGNED
    if not (infix := OPERATIONS[op].infix):
        return call_phrase(op, args)
    left = _within(args[0], infix.strength + (infix.strength in (LOOSE, POWER)))
    return f"{left}{infix.text}{_within(args[1], infix.strength + 1)}", infix.strength


def call_phrase(function: str, args: list[Phrase]) -> Phrase:
    return f"{function}({', '.join(text for text, _ in args)})", ATOM


def _within(phrase: Phrase, least: int) -> str:
    return phrase[0] if phrase[1] >= least else f"({phrase[0]})"
