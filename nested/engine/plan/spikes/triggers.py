"""What firing does to a group's flows, and what it needs of its own."""

from collections.abc import Collection, Mapping

import numpy as np

from nested._util.cycles import find_cycle
from nested.engine.plan.bodies import Trigger
from nested.equations.derivatives import derivative
from nested.equations.expression import ZERO, Expr, call, holding, leaf, leaves, rewrite, substitute
from nested.equations.firing import PERIOD, RATE, THRESHOLD

FREE = leaf("free")


def make_trigger(
    trees: Mapping[str, Expr],
    resets: Mapping[int, Expr],
    flows: list[Expr],
    held: Collection[int],
    jumping: Collection[int],
    adaptive: bool,
) -> Trigger:
    """States are given by their rows."""
    threshold = trees.get(THRESHOLD)
    tested = _states([threshold] if threshold else [])
    rising = [row for row in sorted(tested & resets.keys()) if row not in _states([resets[row]])]
    rising *= adaptive
    stalled = [row for row, flow in enumerate(flows) if {row, *_states([flow])} & set(rising)]
    slopes = {row: derivative(flows[row], leaf("state", row)) for row in stalled}
    moving = holding(slopes.values(), lambda node: node.op in ("state", "port", "time", "slope"))
    plain = bool(tested) and not leaves([threshold or ZERO], "port", "time", "signal")
    feeds_forward = bool(rising) and not _has_loop(flows)
    return Trigger(
        threshold,
        trees.get(RATE),
        trees.get(PERIOD),
        resets,
        gated=tuple(row for row in held if row in jumping),
        rising=tuple(rising),
        regenerative=tuple(row for row in rising if row in _states([slopes[row]])),
        stalled=tuple(stalled),
        slow={row: own for row, own in slopes.items() if row not in rising and own not in moving},
        feeds_forward=feeds_forward,
        rates=_own_rates(flows) if feeds_forward else (),
        can_spot=plain and tested.isdisjoint(jumping) and not adaptive,
    )


def _states(trees: list[Expr]) -> set[int]:
    return {node.value for node in leaves(trees, "state")}


def _has_loop(flows: list[Expr]) -> bool:
    reads = [(read, row) for row, flow in enumerate(flows) for read in _states([flow]) - {row}]
    return bool(find_cycle(*np.array(reads, int).reshape(-1, 2).T))


def _own_rates(flows: list[Expr]) -> tuple[Expr, ...]:
    """Each flow's slope along its own state. None, if anything else could change it quickly."""
    free = rewrite(flows, lambda node: node.args[1] if node.args[:1] == (FREE,) else node)
    moving = holding(free, lambda node: node.op in ("state", "time"))
    if any(node.op not in ("state", "add", "sub", "mul", "fma", "neg") for node in moving):
        return ()
    return tuple(derivative(flow, leaf("state", row)) for row, flow in enumerate(free))


def while_free(tree: Expr) -> Expr:
    return call("where", FREE, tree, ZERO)


def stopped_at_threshold(trigger: Trigger, flows: list[Expr]) -> list[Expr]:
    """Past its threshold a state may blow up, so within a divided step it waits for the reset."""
    if not trigger.threshold:
        return flows
    starts = {leaf("state", row): leaf("start", row) for row in range(len(flows))}
    [waits] = substitute([trigger.threshold], starts)
    waits = while_free(waits) if trigger.period else waits
    return [
        call("where", waits, ZERO, flow) if row in trigger.stalled else flow
        for row, flow in enumerate(flows)
    ]
