"""From a tree back to text that parses to the same tree."""

from nested.equations.expression import Expr, walk

_LOOSE, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(6)
_INFIX = {
    "add": (" + ", _SUM), "sub": (" - ", _SUM),
    "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT), "mod": (" % ", _PRODUCT), "pow": ("**", _POWER),
    "lt": (" < ", _LOOSE), "le": (" <= ", _LOOSE), "eq": (" == ", _LOOSE), "ne": (" != ", _LOOSE),
    "and": (" and ", _LOOSE), "or": (" or ", _LOOSE),
}  # fmt: skip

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
            return text, _SIGNED if text.startswith("-") else _ATOM
        case "name":
            return node.value, _ATOM
        case "lag":
            return "{}[t-{}]".format(*node.value), _ATOM
        case "time":
            return "t", _ATOM
        case "neg":
            return f"-{_within(args[0], _POWER)}", _SIGNED
        case op if op in _INFIX:
            sign, strength = _INFIX[op]
            left = _within(args[0], strength + (strength in (_LOOSE, _POWER)))
            return f"{left}{sign}{_within(args[1], strength + 1)}", strength
    return f"{node.op}({', '.join(text for text, _ in args)})", _ATOM


def _within(phrase: Phrase, least: int) -> str:
    return phrase[0] if phrase[1] >= least else f"({phrase[0]})"
