"""Particles as HTML, with their equations typeset in MathML."""

from __future__ import annotations

from html import escape

from nested.equations.expression import Expr, walk
from nested.model.flatten import census
from nested.model.layout import Layout, Unit
from nested.model.paths.naming import path_of
from nested.model.tree import tree

UNITS_SHOWN = 6
LONGEST = 20_000  # characters of MathML in one equation

_LOOSE, _SUM, _PRODUCT, _ATOM = range(4)
_SIGNS = {
    "add": ("+", _SUM), "sub": ("&#x2212;", _SUM), "mul": ("&#x22c5;", _PRODUCT),
    "mod": ("mod", _PRODUCT), "lt": ("&lt;", _LOOSE), "le": ("&#x2264;", _LOOSE),
    "eq": ("=", _LOOSE), "ne": ("&#x2260;", _LOOSE), "and": ("&#x2227;", _LOOSE),
    "or": ("&#x2228;", _LOOSE),
}  # fmt: skip
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho
varsigma sigma tau upsilon phi chi psi omega"""
_LETTERS = {name: 0x3B1 + at for at, name in enumerate(_GREEK.split())}

Phrase = tuple[str, int]  # one element, and how tightly it binds


def _name(name: str) -> str:
    stem, _, index = name.replace(".", "_").partition("_")
    if not stem or not index:
        return f"<mi>{f'&#{_LETTERS[name]};' if name in _LETTERS else escape(name)}</mi>"
    return f"<msub>{_name(stem)}<mtext>{escape(index)}</mtext></msub>"


def _row(*elements: str) -> str:
    return f"<mrow>{''.join(elements)}</mrow>"


def _within(phrase: Phrase, least: int) -> str:
    return phrase[0] if phrase[1] >= least else _row("<mo>(</mo>", phrase[0], "<mo>)</mo>")


def _at_time(name: str, lag: int) -> str:
    when = f"<mo>&#x2212;</mo><mn>{lag}</mn>" if lag else ""
    return f"<msub>{_name(name)}{_row('<mi>t</mi>', when)}</msub>"


def _phrase(node: Expr, args: list[Phrase]) -> Phrase:
    match node.op:
        case "number":
            return f"<mn>{node.value:.12g}</mn>", _SUM if node.value < 0 else _ATOM
        case "name" | "time":
            return _name(node.value or "t"), _ATOM
        case "lag":
            return _at_time(*node.value), _ATOM
        case "neg":
            return _row("<mo>&#x2212;</mo>", _within(args[0], _PRODUCT)), _SUM
        case "div":
            return f"<mfrac>{args[0][0]}{args[1][0]}</mfrac>", _PRODUCT
        case "pow":
            return f"<msup>{_within(args[0], _ATOM)}{args[1][0]}</msup>", _PRODUCT
        case "sqrt":
            return f"<msqrt>{args[0][0]}</msqrt>", _ATOM
        case op if op in _SIGNS:
            sign, strength = _SIGNS[op]
            left = _within(args[0], strength + (strength == _LOOSE))
            return _row(
                left, f"<mo>{sign}</mo>", _within(args[1], strength + (op != "mul"))
            ), strength
    listed = _row("<mo>,</mo>".join(text for text, _ in args)), _LOOSE
    return _row(f"<mi>{escape(node.op)}</mi>", _within(listed, _ATOM)), _ATOM


def _typeset(root: Expr, least: int = _LOOSE) -> str:
    phrases: dict[Expr, Phrase] = {}
    for node in walk([root]):
        phrases[node] = _phrase(node, [phrases[arg] for arg in node.args])
        if len(phrases[node][0]) > LONGEST:
            return "<mtext>too long to show</mtext>"
    return _within(phrases[root], least)


def _terms(root: Expr) -> list[str]:
    """A sum, in pieces between which a line may break."""
    later = []
    while root.op in ("add", "sub"):
        later.append(_infix(_SIGNS[root.op][0]) + _typeset(root.args[1], _PRODUCT))
        root = root.args[0]
    return [_infix("=") + _typeset(root, _SUM if later else _LOOSE), *reversed(later)]


def _infix(sign: str) -> str:
    return f'<mo form="infix">{sign}</mo>'


def equations_of(layout: Layout) -> list[str]:
    """Each of a particle's own equations, as a row of ``math`` elements."""
    own, lines = layout.own, []
    for name, flow in own.flows.items():
        rate = f"<mfrac>{_row('<mi>d</mi>', _name(name))}{_row('<mi>d</mi><mi>t</mi>')}</mfrac>"
        lines.append([_at_time(name, 0) if own.discrete else rate, *_terms(flow)])
        if name in own.noise:
            size = _typeset(own.noise[name], _PRODUCT)
            lines[-1].append(f"{_infix('+')}{size}<mo>&#x22c5;</mo>{_name('xi')}")
    lines += [[_name(name), *_terms(tree)] for name, tree in own.definitions.items()]
    return ["<wbr>".join(f'<math displaystyle="true">{p}</math>' for p in line) for line in lines]


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def html_of(layout: Layout) -> str:
    """The nesting, and the equations of the first few kinds of unit."""
    units = {
        part.own.key: (part, bases)
        for part, bases in reversed(census(layout).items())
        if isinstance(part, Unit)
    }
    pieces = [preformatted(tree(layout))]
    for part, bases in sorted(units.values(), key=lambda found: found[1][0])[:UNITS_SHOWN]:
        if place := path_of(layout, bases[0]).rpartition(".")[0]:
            pieces.append(
                f"<p><b>{escape(part.scale or 'unit')}</b>, as at <code>{escape(place)}</code></p>"
            )
        pieces += [f'<p style="margin:0.4em 1em">{line}</p>' for line in equations_of(part)]
    return "".join(pieces)
