"""What stands at each address, as one byte of flags, and selections by kind."""

import numpy as np

from nested._util.arrays import Array, joined, read_only, shifted
from nested._util.errors import NestedError
from nested.equations.equations import Equations
from nested.equations.firing import SPIKE
from nested.model.layout import Assembly, Copies, Layout, per_layout
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.naming import path_of
from nested.model.paths.select import Match, select

STATE, DEFINED, INPUT, OUTPUT, PARAMETER = 1, 2, 4, 8, 16
VARIABLE = STATE | DEFINED | INPUT | OUTPUT
PASSES_ON = 32  # may follow an input with no state in between, and so close a loop
OBSERVER = 64
SPIKES = 128  # the ``spike`` of a unit that fires, which counts as a defined quantity too

_WORDS = {
    STATE: "a state",
    DEFINED: "a defined quantity",
    INPUT: "an input",
    OUTPUT: "an output",
    PARAMETER: "a parameter",
}


@per_layout
def kinds(layout: Layout) -> Array:
    flags = np.empty(layout.size, np.uint8)
    flags[: len(layout.slots)] = _own_kinds(layout.own)
    if isinstance(layout, Copies):
        for child, at in layout.positions.items():
            if len(at) == layout.count:
                flags.reshape(layout.count, -1)[:] = kinds(child)
            else:
                flags[layout.offsets[at, None] + np.arange(child.size)] = kinds(child)
    if isinstance(layout, Assembly):
        flags[len(layout.slots) :] = joined(map(kinds, layout.parts.values()), np.uint8)
        for name, paths in layout.outputs.items():
            averaged = joined(select(layout, path).names for path in paths)
            inherited = np.bitwise_or.reduce(flags[averaged]) & (PASSES_ON | OBSERVER)
            flags[layout.slots[name]] = OUTPUT | inherited
    if layout.observer:
        flags |= OBSERVER
    return read_only(flags)


def _own_kinds(equations: Equations) -> list[int]:
    passing, count = set(equations.inputs), 0
    while len(passing) > count:
        count = len(passing)
        passing |= {
            target
            for source, target, _ in equations.dependencies
            if source in passing and (equations.discrete or target in equations.derived)
        }
    by_kind = (
        (equations.flows, STATE),
        (equations.definitions, DEFINED),
        ([SPIKE] * bool(equations.firing), DEFINED | SPIKES),
        (equations.inputs, INPUT),
        (equations.params, PARAMETER),
    )
    return [kind | PASSES_ON * (name in passing) for names, kind in by_kind for name in names]


@per_layout
def state_addresses(layout: Layout) -> Array:
    return read_only(np.flatnonzero(kinds(layout) & STATE))


@per_layout
def spike_addresses(layout: Layout) -> Array:
    return read_only(np.flatnonzero(kinds(layout) & SPIKES))


def describe(layout: Layout, address: int) -> str:
    """Such as "'pre.v' is a state"."""
    word = _WORDS[int(kinds(layout)[address]) & (VARIABLE | PARAMETER)]
    return f"{path_of(layout, address)!r} is {word}"


def _require(layout: Layout, addresses: Array, allowed: int, rule: str) -> None:
    fits = kinds(layout)[addresses] & allowed
    if not fits.all():
        raise NestedError(f"{describe(layout, addresses[fits.argmin()])}, but {rule}")


def named(layout: Layout, paths: Paths, allowed: int, rule: str) -> Array:
    """The addresses that paths match, which must be of the allowed kinds. ``rule`` says so."""
    found = []
    for path in (paths,) if type(paths) is str else path_list(paths, "A path"):
        match = select(layout, path)
        if match.particles and not len(match.names):
            raise NestedError(f"{path!r} is a particle, but {rule}")
        found.append(match.names)
    addresses = joined(found)
    _require(layout, addresses, allowed, rule)
    return addresses


def variables(layout: Layout, path: str) -> Match:
    """The variables that a path matches. A particle stands for all of its states."""
    match = select(layout, path)
    _require(layout, match.names, VARIABLE, "a variable is needed here. Read it with model.get.")
    if not match.particles:
        return match
    inside = (shifted(bases, state_addresses(part)) for part, bases in match.particles)
    return Match(np.sort(joined([match.names, *inside])), match.particles, plural=True)
