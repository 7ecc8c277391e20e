"""What firing does to a group's flows, and what it needs of its own."""

from collections.abc import Collection, Mapping

from nested.engine.plan.bodies import Trigger
from nested.equations.expression import ZERO, Expr, call, leaf, leaves, substitute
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
    runaway = [row for row in sorted(tested & resets.keys()) if row not in _states([resets[row]])]
    runaway *= adaptive
    stalled = (row for row, flow in enumerate(flows) if {row, *_states([flow])} & set(runaway))
    plain = bool(tested) and not leaves([threshold or ZERO], "port", "time", "signal")
    return Trigger(
        threshold,
        trees.get(RATE),
        trees.get(PERIOD),
        resets,
        gated=tuple(row for row in held if row in jumping),
        runaway=tuple(runaway),
        stalled=tuple(stalled),
        can_spot=plain and tested.isdisjoint(jumping) and not adaptive,
    )


def _states(trees: list[Expr]) -> set[int]:
    return {node.value for node in leaves(trees, "state")}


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
