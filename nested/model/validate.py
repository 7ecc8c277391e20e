"""The rules that a layout must obey as a whole."""

import numpy as np

from nested._util.arrays import Array, find, joined, shifted
from nested._util.cycles import find_cycle
from nested._util.errors import NestedError, culprit
from nested.equations.evaluation import evaluate
from nested.equations.expression import leaf
from nested.equations.firing import PERIOD, RATE, SPIKE, TRAIN
from nested.model.flatten import census, delay_steps, equation_edges, link_edges
from nested.model.layout import Assembly, Layout, per_layout
from nested.model.links.ends import names_in_loop
from nested.model.links.loops import is_matrix, loop_free
from nested.model.links.synapses import target_reads
from nested.model.links.wires import edges_of, wires
from nested.model.paths.kinds import (
    OBSERVER,
    PASSES_ON,
    SPIKES,
    STATE,
    kinds,
    spike_addresses,
    variables,
)
from nested.model.paths.naming import path_of, paths_of

MAX_DEPTH = 128
SHOWN = 12


def validated[L: Layout](layout: L) -> L:
    """Check what is new in a layout whose children are already valid."""
    _check(layout)
    return layout


@per_layout
def _check(layout: Layout) -> None:
    if layout.height > MAX_DEPTH:
        raise NestedError(f"Particles nest to a depth of {MAX_DEPTH} at most. Use fewer levels.")
    _refuse_mixed_time(layout)
    if isinstance(layout, Assembly) and (layout.links or layout.outputs):
        for wire in wires(layout):
            target_reads(layout, wire)
        _refuse_feeding_observers(layout)
        _refuse_loops(layout)
    declared_roles(layout)


def _refuse_mixed_time(layout: Layout) -> None:
    examples = {child.discrete: int(at[0]) for child, at in layout.positions.items()}
    if True in examples and False in examples:
        raise NestedError(
            f"{layout.child_name(examples[True])!r} is in discrete time and "
            f"{layout.child_name(examples[False])!r} in continuous time. "
            "A model must be all one or all the other."
        )


def _refuse_feeding_observers(assembly: Assembly) -> None:
    observing = kinds(assembly) & OBSERVER
    if not observing.any():
        return
    for wire in wires(assembly):  # an output that reads an observer counts as one itself
        if not observing[wire.sources].any():
            continue
        edges = wire.edges()
        faulty = np.flatnonzero(observing[edges.source] > observing[edges.target])
        if (edge := culprit(faulty)) is not None:
            source, target = paths_of(assembly, [edges.source[edge], edges.target[edge]])
            raise NestedError(
                f"Link {wire.link}: {source!r} belongs to an observer, and {target!r} does not. "
                "An observer may feed only other observers."
            )


def _refuse_loops(assembly: Assembly) -> None:
    flags = kinds(assembly)
    linked = [wire for wire in wires(assembly) if wire.link]
    sources, targets = joined(w.sources for w in linked), joined(w.targets for w in linked)
    if not len(targets) or targets.min() >= len(assembly.slots):
        sources = sources[sources >= len(assembly.inputs)]  # nothing feeds those yet
    if not (flags[sources] & PASSES_ON).any():
        return
    free = loop_free(assembly, is_matrix)
    links = link_edges(assembly, lambda own: edges_of(wire for wire in own if wire not in free))
    read, reader, lag = equation_edges(assembly)
    sources, targets = np.r_[read, links.source], np.r_[reader, links.target]
    passing = flags[sources] & PASSES_ON > 0
    suspects = {"state": passing & (flags[targets] & STATE == 0)}
    if assembly.discrete:
        suspects["lag"] = passing & (np.r_[lag, delay_steps(links.delay, 1)] == 0)
    for missing, chosen in suspects.items():
        if cycle := find_cycle(sources[chosen], targets[chosen]):
            names = names_in_loop(assembly, cycle)
            shown = names if len(names) <= SHOWN else [*names[: SHOWN - 2], "...", names[-1]]
            fault = (
                "blankets cannot be traced"
                if (flags[cycle] & SPIKES).any()
                else "its value is not defined"
            )
            raise NestedError(
                f"The loop {' -> '.join(shown)} has no {missing} in it, so {fault}. "
                f"Put a {missing} into the loop, or remove one of its links."
            )


def refuse_spikes(layout: Layout, reason: str) -> None:
    if (address := culprit(spike_addresses(layout))) is not None:
        raise NestedError(f"The model has spikes, such as {path_of(layout, address)!r}. {reason}")


def refuse_bad_firing(layout: Layout, values: Array) -> None:
    """``values`` may cover several points of a sweep."""
    if not len(spike_addresses(layout)):
        return
    for part, bases in census(layout).items():
        own, bases = part.own, shifted(np.arange(0, len(values), layout.size), bases)
        trees = {"refractory period": own.events[PERIOD]} if PERIOD in own.events else {}
        trees |= {"rate": leaf("name", "rate")} if RATE in own.events else {}
        trees |= {"train": leaf("name", TRAIN)} if own.firing and own.firing.trains else {}
        for what, tree in trees.items():
            [found] = evaluate([tree], lambda n: values[bases + own.slots[n.value]])  # noqa: B023
            found = np.broadcast_to(found, len(bases))
            if (at := culprit(np.flatnonzero(~np.isfinite(found) | (found < 0)))) is not None:
                unit = path_of(layout, bases[at] % layout.size + own.slots[SPIKE])[
                    : -len(SPIKE) - 1
                ]
                raise NestedError(
                    f"The {what}{unit and f' of {unit!r}'} is {found[at]:g}. "
                    "Give a finite one, of 0 or more."
                )


@per_layout
def declared_roles(layout: Layout) -> dict[str, Array]:
    """The addresses that a particle's blanket lists under each role."""
    if layout.blanket is None:
        return {}
    roles: dict[str, Array] = {}
    for role in ("sensory", "active", "external"):
        try:
            found = [variables(layout, path).names for path in getattr(layout.blanket, role)]
        except NestedError as error:
            raise NestedError(f"In the blanket's {role} list: {error}") from None
        addresses = np.sort(joined(found))
        for other, taken in roles.items():
            if (address := culprit(addresses[find(taken, addresses) >= 0])) is not None:
                raise NestedError(
                    f"The blanket lists {path_of(layout, address)!r} as both {other} and {role}. "
                    "Give it one role."
                )
        roles[role] = addresses
    return roles
