"""What a link's synapse reads of its targets."""

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit, suggestion
from nested.equations.firing import SPIKE
from nested.model.flatten import owners
from nested.model.layout import Layout, Unit
from nested.model.links.wires import Wire
from nested.model.paths.naming import path_of


def target_reads(assembly: Layout, wire: Wire) -> dict[str, Array]:
    """For each name that the synapse reads in the targets' units, its address in each."""
    if not (synapse := wire.synapse):
        return {}
    names = [*synapse.target_reads, *[SPIKE] * bool(synapse.at_firing)]
    found = {name: np.zeros_like(wire.targets) for name in names}
    for part, inside, bases in owners(assembly, wire.targets) if names else ():
        if not isinstance(part, Unit):
            continue
        own, target = part.equations, path_of(assembly, wire.targets[inside.argmax()])
        if (name := culprit(n for n in synapse.target_reads if n not in own.flows)) is not None:
            raise NestedError(
                f"Link {wire.link}: the synapse reads post.{name}, but the unit of {target!r} has "
                f"no such state; {suggestion(name, own.flows)}"
            )
        if synapse.at_firing and not own.firing:
            raise NestedError(
                f"Link {wire.link}: the synapse has on_post, but the unit of {target!r} never "
                "fires. Give it spike=."
            )
        for name in names:
            found[name][inside] = bases + own.slots[name]
    return found
