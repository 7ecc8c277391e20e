"""From a path to the addresses that it matches."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, grouped, joined, shifted
from nested._util.errors import NestedError, suggestion
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.parts import link_title
from nested.model.paths.grammar import ANY, Index, Step, parse_path

# A particle, and where its instances start. A plain integer keeps the usual single match cheap.
Place = tuple[Layout, Array | int]


@frozen
class Match:
    """``names`` holds the addresses of variables and parameters, in order."""

    names: Array
    particles: list[Place]
    plural: bool


def select(layout: Layout, path: str) -> Match:
    """Match a path, or raise an error that suggests the nearest name."""
    if not isinstance(path, str):
        raise NestedError(f"A path must be text, such as 'cols[3].v', got {path!r:.60}.")
    steps = parse_path(path)
    places: list[Place] = [(layout, 0)]
    names: list[Array | int] = []
    plural = False
    for at, step in enumerate(steps):
        if isinstance(step, str) and any(isinstance(place[0], Copies) for place in places):
            places, plural = list(through_copies(places)), True
        plural |= step == ANY or (isinstance(step, Index) and isinstance(step.pick, tuple))
        if len(steps) - at <= 2:
            names += _own_names(places, steps[at:])
        onward = [found for place in places for found in _enter(*place, step)]
        if not onward and not names:
            raise NestedError(
                f"The path {path!r:.200} matches nothing: {_hint(places, steps[at:])}"
            )
        places = onward
    if len(names) == 1 and isinstance(names[0], int):
        return Match(np.array(names), places, plural)
    return Match(np.sort(joined(map(np.atleast_1d, names))), places, plural)


def place_of(layout: Layout, path: str) -> tuple[Layout, int]:
    """The one particle at a path, and where it starts."""
    [(part, bases)] = select(layout, path).particles
    return part, int(np.ravel(bases)[0])


def through_copies(places: list[Place]) -> Iterator[Place]:
    """Read each repeat as all of its copies."""
    for layout, bases in places:
        if isinstance(layout, Copies):
            yield from through_copies(children(layout, bases))
        else:
            yield layout, bases


def children(layout: Layout, bases: Array | int) -> list[Place]:
    return [(child, shifted(bases, layout.offsets[at])) for child, at in layout.positions.items()]


def picked(layout: Copies, index: Index) -> range:
    """The positions that an index picks out of a repeat."""
    pick, count = index.pick, layout.count if layout.lumps is None else len(layout.lumps)
    if isinstance(pick, str):
        pick = layout.label_positions.get(pick, count)
    if isinstance(pick, tuple):
        chosen = range(count)[slice(*pick)]
    else:
        chosen = range(pick % count, pick % count + 1) if -count <= pick < count else range(0)
    if layout.lumps is None or not chosen:
        return chosen
    _require_whole_lumps(layout, np.array(layout.lumps), chosen, isinstance(pick, tuple))
    return range(chosen.start, min(chosen.stop, layout.count), chosen.step)


def _require_whole_lumps(layout: Copies, lumps: Array, chosen: range, sliced: bool) -> None:
    """Alone, a lump's first member stands for it."""
    inside = np.zeros(len(lumps), bool)
    inside[chosen.start : chosen.stop : chosen.step] = True
    split = np.flatnonzero((inside != inside[lumps]) & (inside | sliced))
    if len(split):
        lump = layout.child_name(lumps[split[0]])
        raise NestedError(
            f"zoom_out merged copy {split[0]} of a repeat into {lump}, and a path cannot part "
            "them. Name one of its variables in keep= to leave it apart."
        )


def _own_names(places: list[Place], steps: tuple[Step, ...]) -> list[Array | int]:
    if not all(isinstance(step, str) for step in steps):
        return []
    name = ".".join(map(str, steps))
    if name == ANY:
        return [shifted(bases, np.arange(len(p.own.flows))) for p, bases in places if p.own.flows]
    return [bases + layout.slots[name] for layout, bases in places if name in layout.slots]


def _enter(layout: Layout, bases: Array | int, step: Step) -> list[Place]:
    if isinstance(layout, Assembly) and isinstance(step, str):
        if step in layout.parts:
            return [(layout.parts[step], bases + layout.starts[step])]
        # The parts generated for a link answer only to their own names.
        return [p for p in children(layout, bases) if not link_title(p[0])] if step == ANY else []
    if not isinstance(layout, Copies) or not isinstance(step, Index):
        return []
    chosen = picked(layout, step)
    if len(chosen) == 1:
        return [(layout.child(chosen[0]), bases + int(layout.offsets[chosen[0]]))]
    at = np.arange(chosen.start, chosen.stop, chosen.step)
    by_variant = (at[own] for own in grouped(layout.which[at]))
    return [(layout.child(own[0]), shifted(bases, layout.offsets[own])) for own in by_variant]


def _hint(places: list[Place], steps: tuple[Step, ...]) -> str:
    step, layouts = steps[0], [layout for layout, _ in places]
    if isinstance(step, str):
        known = [name for layout in layouts for name in layout.slots if not name.startswith("#")]
        if step in known and steps[1:] == ("noise",):
            return f"{step!r} has no noise that is a number. Build the unit with one."
        if step in known:
            return f"{step!r} is a single value, with nothing inside it."
        if f"{step}.gain" in known and steps[1:] in (("weight",), ("delay",)):
            return (
                f"a link's {steps[1]} is no parameter, so it cannot be swept, fitted or followed. "
                "Loop over models, each made with set."
            )
        if f"{step}.gain" in known:
            return f"{step!r} is a link. Its parameter is '{step}.gain'."
        known += [name for part in layouts if isinstance(part, Assembly) for name in part.parts]
        return f"there is no {step!r}; {suggestion(step, known)}"
    repeat = next((layout for layout in layouts if isinstance(layout, Copies)), None)
    if repeat is None:
        return "only a repeat takes an index."
    if not isinstance(step.pick, str):
        return f"the repeat has copies at positions 0 to {repeat.count - 1}."
    if repeat.labels is None:
        return f"the repeat has no labels, so {step.pick!r} picks nothing. Use a position."
    if repeat.lumps and len(repeat.lumps) > repeat.count:
        return f"no copy that zoom_out has left is labelled {step.pick!r}. Name it in keep=."
    return f"no copy is labelled {step.pick!r}; {suggestion(step.pick, repeat.labels)}"
