"""The stateless parts that stand for a link with an equation, and how they are recognised.

Their equations open with a comment that names the link. Being text, it is kept in saved files.
"""

from collections.abc import Iterable, Mapping

from nested.equations.equations import parse_equations
from nested.equations.expression import Expr
from nested.equations.printing import text_of
from nested.model.layout import Copies, Layout, Unit, per_layout

# The names of their variables, or how those begin.
PRE, POST, WEIGHT = "pre", "post_", "w"  # inputs: the source, the target's variables, the weight
FACTOR, SUM = "factor", "sum"  # the two ends of each term's link
TOTAL, TERM = "total", "term"  # what a target gets from all its edges, and from one
UNITY = "one"  # the source of the link that brings the weight

_HEADER = "# Generated for the link "


def link_unit(title: str, definitions: Mapping[str, Expr], inputs: Iterable[str]) -> Unit:
    lines = (f"{name} = {text_of(tree)}" for name, tree in definitions.items())
    text = "\n".join([_HEADER + " ".join(title.split()), *lines])
    return Unit(parse_equations(text, (), tuple(inputs), ()))


@per_layout
def link_title(layout: Layout) -> str | None:
    """The link that a unit or a repeat was generated for, if any."""
    if isinstance(layout, Copies):
        return next(filter(None, map(link_title, layout.variants)), None)
    if isinstance(layout, Unit) and (text := layout.equations.source[0]).startswith(_HEADER):
        return str(text.partition("\n")[0].removeprefix(_HEADER))
    return None
