"""Print a synapse's statements as loops over edges. They hold no name or value from the model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from attrs import frozen

from nested.engine.codegen.expressions import ExpressionPrinter
from nested.equations.expression import TIME, Expr, leaf, leaves, substitute
from nested.equations.synapses import JUMP, POST, WEIGHT, Synapse

# What a state has one value for: an edge, a worker's part of a segment, or a target's copy.
EDGE, PART, COPY = "edge", "part", "copy"

_ARRIVE = """@njit
def arrive(table: DeliveryRecord, memory: Memory, segment: int, part: int) -> int:
    synapses, gain, out = table.synapses[0], table.weights[segment], memory + table.base
    {opening}
    {before}
    for edge in range(table.starts[part], table.starts[part + 1]):
        copy = table.wide_targets[edge]
        {each}
    {after}
    return 0
"""
_LEARN = """@njit
def learn(table: DeliveryRecord, memory: Memory, step: int) -> int:
    synapses = table.synapses[0]
    queue, starts = synapses.fired[0], synapses.column_starts
    {opening}
    for entry in range(queue.marks[step & queue.mask], queue.marks[step + 1 & queue.mask]):
        copy = queue.copies[entry]
        {before}
        for at in range(starts[copy], starts[copy + 1]):
            prefetch(values0 + synapses.column_edges[at + 16])
            edge, part = synapses.column_edges[at], synapses.column_parts[at]
            {each}
        {after}
    return 0
"""


@frozen(eq=False)
class SynapsePrinter:
    synapse: Synapse

    @cached_property
    def holders(self) -> dict[str, str]:
        """A state that follows one end's spikes alone is the same on all of that end's edges."""
        synapse = self.synapse
        found = dict.fromkeys(synapse.states, EDGE)
        found |= dict.fromkeys(self._following(synapse.at_firing, synapse.at_arrival), COPY)
        return found | dict.fromkeys(self._following(synapse.at_arrival, synapse.at_firing), PART)

    def _following(self, own: Mapping[str, Expr], other: Collection[str]) -> set[str]:
        chosen = {name for name in self.synapse.states if name != WEIGHT and name not in other}
        fixed = {name for name, _ in self.synapse.params}
        while stray := {n for n in chosen if n in own and not _names([own[n]]) <= chosen | fixed}:
            chosen -= stray
        return chosen

    def arrive(self) -> str:
        return self._filled(_ARRIVE, self.synapse.at_arrival, PART, 1)

    def learn(self) -> str | None:
        results = self.synapse.at_firing
        return self._filled(_LEARN, results, COPY, 2) if results else None

    def _filled(self, template: str, results: Mapping[str, Expr], fixed: str, depth: int) -> str:
        """States held by ``fixed`` are read before the loop over edges, and written after it."""
        synapse, holders = self.synapse, self.holders
        numbers = {leaf("name", n): leaf("scalar", at) for at, (n, _) in enumerate(synapse.params)}
        trees = dict(zip(results, substitute(results.values(), numbers), strict=True))
        read, known = _names(list(trees.values())), {TIME: "time"}
        opening = ["number = synapses.numbers"]
        opening += ["time = broadcast(synapses.states[0].factors[3] * synapses.dt, 1)"] * bool(
            leaves(trees.values(), "time")
        )
        before, each, stores = list[str](), list[str](), dict[str, str]()
        for at, name in enumerate(synapse.states):
            value, new = f"load(values{at}, {holders[name]}, 1)", "{}"
            opening.append(
                f"values{at}, factors = synapses.states[{at}].values, synapses.states[{at}].factors"
            )
            if any(synapse.relaxations[name]):
                opening.append(
                    f"scale{at}, shift{at}, inverse{at} = factors[0], factors[1], factors[2]"
                )
                value, new = (
                    f"fma({value}, scale{at}, shift{at})",
                    f"(({{}}) - shift{at}) * inverse{at}",
                )
            if name in read:
                (before if holders[name] == fixed else each).append(f"state{at} = {value}")
            known[leaf("name", name)], stores[name] = (
                f"state{at}",
                f"values{at}[{holders[name]}] = {new}",
            )
        stores[JUMP] = "out[copy] = fma({}, gain, as_float64(load(out, copy, 1)))"
        for at, name in enumerate(synapse.target_reads):
            each.append(f"post{at} = as_float64(load(memory + synapses.reads[{at}], copy, 1))")
            known[leaf("name", POST + name)] = f"post{at}"

        def assigned(names: list[str]) -> list[str]:
            lines, texts = ExpressionPrinter(1, "float64")([trees[name] for name in names], known)
            return lines + [stores[n].format(text) for n, text in zip(names, texts, strict=True)]

        each += assigned([name for name in trees if holders.get(name) != fixed])
        after = assigned([name for name in trees if holders.get(name) == fixed])
        blocks = {"opening": (opening, 1), "before": (before, depth), "after": (after, depth)}
        blocks["each"] = each, depth + 1
        return template.format_map(
            {name: ("\n" + "    " * indent).join(lines) for name, (lines, indent) in blocks.items()}
        )


def _names(trees: list[Expr]) -> set[str]:
    return {node.value for node in leaves(trees, "name")}
