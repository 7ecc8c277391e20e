"""A particle's nesting, as text."""

from collections.abc import Iterator
from itertools import groupby

from nested._util.text import counted
from nested.model.layout import Assembly, Copies, Layout
from nested.model.paths.kinds import state_addresses

SHOWN = 6


def tree(layout: Layout) -> str:
    return "\n".join(_lines("", layout))


def _lines(name: str, layout: Layout) -> Iterator[str]:
    copies = ""
    while isinstance(layout, Copies) and len(layout.variants) == 1:
        copies += f"{layout.count:,} x "
        layout = layout.variants[0]
    yield (f"{name}: " if name else "") + copies + _summary(layout)
    branches = [list(_lines(*branch)) for branch in _branches(layout)[: SHOWN + 1]]
    if (hidden := len(_branches(layout)) - SHOWN) > 1:
        branches[SHOWN:] = [[f"... and {hidden:,} more kinds of part"]]
    for branch in branches:
        first, rest = ("`- ", "   ") if branch is branches[-1] else ("|- ", "|  ")
        yield from ((rest if at else first) + line for at, line in enumerate(branch))


def _branches(layout: Layout) -> list[tuple[str, Layout]]:
    """The children, with alike ones on one line."""
    if isinstance(layout, Assembly):
        runs = groupby(range(len(layout.parts)), layout.child)
        groups = [(child, list(at)) for child, at in runs]
    else:
        groups = [(child, at.tolist()) for child, at in layout.positions.items() if child.size]
    return [(_some([layout.child_name(i) for i in at]), child) for child, at in groups]


def _some(names: list[str]) -> str:
    if len(names) <= SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[:3])} and {len(names) - 3:,} more"


def _summary(layout: Layout) -> str:
    facts = []
    if layout.positions:
        facts.append(counted(len(state_addresses(layout)), "state"))
    elif layout.own.flows:
        facts.append(f"states {_some(list(layout.own.flows))}")
    inputs = layout.inputs if isinstance(layout, Assembly) else layout.own.inputs
    if inputs:
        facts.append(f"inputs {_some(list(inputs))}")
    if isinstance(layout, Assembly):
        facts += [f"outputs {_some(list(layout.outputs))}"] if layout.outputs else []
        facts += [counted(len(layout.links), "link")] if layout.links else []
    facts += ["fires"] * bool(layout.own.firing)
    facts += ["blanket"] * bool(layout.blanket) + ["observer"] * layout.observer
    if isinstance(layout, Copies):
        return f"{layout.count:,} copies ({facts[0]})"
    kind = layout.scale or ("composite" if isinstance(layout, Assembly) else "unit")
    return f"{kind} ({'; '.join(facts)})" if facts else kind
