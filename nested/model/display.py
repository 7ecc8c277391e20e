"""Particles as HTML, with their equations typeset in MathML."""

from html import escape

from nested.equations.expression import Expr, walk
from nested.equations.firing import RESET, THRESHOLD
from nested.equations.operations import ATOM, LOOSE, OPERATIONS, PRODUCT, SUM
from nested.model.flatten import census
from nested.model.layout import Layout, Unit
from nested.model.paths.naming import path_of
from nested.model.tree import tree

UNITS_SHOWN = 6
LONGEST = 20_000  # characters of MathML in one equation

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
            return f"<mn>{node.value:.12g}</mn>", SUM if node.value < 0 else ATOM
        case "name" | "time":
            return _name(node.value or "t"), ATOM
        case "lag":
            return _at_time(*node.value), ATOM
        case "neg":
            return _row("<mo>&#x2212;</mo>", _within(args[0], PRODUCT)), SUM
        case "div":
            return f"<mfrac>{args[0][0]}{args[1][0]}</mfrac>", PRODUCT
        case "pow":
            return f"<msup>{_within(args[0], ATOM)}{args[1][0]}</msup>", PRODUCT
        case "sqrt":
            return f"<msqrt>{args[0][0]}</msqrt>", ATOM
        case "function":
            return _name(node.value.name), ATOM
        case "apply":
            return _call(args[0][0], args[1:])
    if not (infix := OPERATIONS[node.op].infix):
        return _call(f"<mi>{node.op}</mi>", args)
    left = _within(args[0], infix.strength + (infix.strength == LOOSE))
    right = _within(args[1], infix.strength + (node.op != "mul"))
    return _row(left, f"<mo>{infix.mathml}</mo>", right), infix.strength


def _call(function: str, args: list[Phrase]) -> Phrase:
    listed = _row("<mo>,</mo>".join(text for text, _ in args)), LOOSE
    return _row(function, _within(listed, ATOM)), ATOM


def _typeset(root: Expr, least: int = LOOSE) -> str:
    phrases: dict[Expr, Phrase] = {}
    for node in walk([root]):
        phrases[node] = _phrase(node, [phrases[arg] for arg in node.args])
        if len(phrases[node][0]) > LONGEST:
            return "<mtext>too long to show</mtext>"
    return _within(phrases[root], least)


def _terms(root: Expr) -> list[str]:
    """A sum, in pieces between which a line may break."""
    later = []
    while root.args and (sign := OPERATIONS[root.op].infix) and sign.strength == SUM:
        later.append(_infix(sign.mathml) + _typeset(root.args[1], PRODUCT))
        root = root.args[0]
    return [_infix("=") + _typeset(root, SUM if later else LOOSE), *reversed(later)]


def _words(text: str) -> str:
    return f"<mtext>{text}&#xa0;</mtext>"


def _infix(sign: str) -> str:
    return f'<mo form="infix">{sign}</mo>'


def equations_of(layout: Layout) -> list[str]:
    """Each of a particle's own equations, as a row of ``math`` elements."""
    own, lines = layout.own, []
    for name, flow in own.flows.items():
        rate = f"<mfrac>{_row('<mi>d</mi>', _name(name))}{_row('<mi>d</mi><mi>t</mi>')}</mfrac>"
        lines.append([_at_time(name, 0) if own.discrete else rate, *_terms(flow)])
        if name in own.noise:
            size = _typeset(own.noise[name], PRODUCT)
            lines[-1].append(f"{_infix('+')}{size}<mo>&#x22c5;</mo>{_name('xi')}")
    lines += [[_name(name), *_terms(tree)] for name, tree in own.definitions.items()]
    for label, root in own.events.items():
        if label.startswith(RESET):
            lines.append(
                [
                    _row(_words("then"), _name(label.removeprefix(RESET))),
                    _infix("&#x2190;") + _typeset(root),
                ]
            )
        else:
            lines.append([_words("spike if" if label == THRESHOLD else label), _typeset(root)])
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
