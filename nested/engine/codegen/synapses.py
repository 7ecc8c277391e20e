"""Print a synapse's statements as loops over edges. They hold no name or value from the model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from attrs import frozen

from nested.engine.codegen.expressions import ExpressionPrinter
from nested.engine.codegen.lines import Lines, block, declared, jitted
from nested.equations.expression import TIME, Expr, leaf, leaves, substitute
from nested.equations.synapses import JUMP, POST, WEIGHT, Synapse

# What a state has one value for: an edge, a worker's share of a segment, or a target's copy.
EDGE, SHARE, COPY = "edge", "share", "copy"

LANES, AHEAD = 4, 32  # in edges: how many go together, and how far ahead a weight is fetched

_ARRIVE = "arrive(table: DeliveryRecord, memory: Memory, segment: int, share: int)"
_LEARN = "learn(table: DeliveryRecord, memory: Memory, step: int)"

# Where the values of each holder lie, for the edges from ``at`` on: in a row, or at some indices.
_BY_SOURCE = {EDGE: None, COPY: "table.wide_targets + at"}
_BY_TARGET = {EDGE: "synapses.column_edges + at", SHARE: "synapses.column_shares + at"}


@frozen(eq=False)
class SynapsePrinter:
    synapse: Synapse

    @cached_property
    def holders(self) -> dict[str, str]:
        """A state that follows one end's spikes alone is the same on all of that end's edges."""
        synapse = self.synapse
        found = dict.fromkeys(synapse.states, EDGE)
        found |= dict.fromkeys(self._following(synapse.at_firing, synapse.at_arrival), COPY)
        return found | dict.fromkeys(self._following(synapse.at_arrival, synapse.at_firing), SHARE)

    def _following(self, own: Mapping[str, Expr], other: Collection[str]) -> set[str]:
        chosen = {name for name in self.synapse.states if name != WEIGHT and name not in other}
        fixed = {name for name, _ in self.synapse.params}
        while stray := {n for n in chosen if n in own and not _names([own[n]]) <= chosen | fixed}:
            chosen -= stray
        return chosen

    def arrive(self) -> str:
        lines = ["at, stop = table.starts[share], table.starts[share + 1]"]
        lines += ["gain, out = table.weights[segment], memory + table.base"]
        return self._function(
            _ARRIVE, lines + self._loops(self.synapse.at_arrival, SHARE, _BY_SOURCE)
        )

    def learn(self) -> str | None:
        if not self.synapse.at_firing:
            return None
        lines = ["copy = queue.copies[entry]"]
        lines += ["at, stop = synapses.column_starts[copy], synapses.column_starts[copy + 1]"]
        lines += self._loops(self.synapse.at_firing, COPY, _BY_TARGET)
        fired = "range(queue.marks[step & queue.mask], queue.marks[step + 1 & queue.mask])"
        return self._function(_LEARN, block(f"for entry in {fired}", lines))

    def _function(self, signature: str, lines: Lines) -> str:
        names = {"number": "synapses.numbers", "queue": "synapses.fired[0]"}
        names["time"] = "synapses.time[0]"
        opening = ["synapses = table.synapses[0]"]
        for at, name in enumerate(self.synapse.states):
            opening.append(
                f"values{at}, factors = synapses.states[{at}].values, synapses.states[{at}].factors"
            )
            if any(self.synapse.relaxations[name]):
                opening += (
                    f"{one}{at} = factors[{one.upper()}]" for one in ("scale", "shift", "inverse")
                )
        return jitted(signature, [*opening, *declared(names, lines), "return 0"])

    def _loops(
        self, results: Mapping[str, Expr], fixed: str, places: Mapping[str, str | None]
    ) -> Lines:
        """The states that ``fixed`` holds are read before the edges' loops, and written after."""
        own = {name: tree for name, tree in results.items() if self.holders.get(name) == fixed}
        others = {name: tree for name, tree in results.items() if name not in own}
        states = enumerate(self.synapse.states)
        lines = [
            f"held{at} = values{at}[{fixed}]" for at, name in states if self.holders[name] == fixed
        ]
        for lanes in (LANES, 1) if others else ():
            ahead = range(AHEAD, AHEAD + lanes) if places[EDGE] and lanes > 1 else ()
            each = [f"prefetch(values0 + synapses.column_edges[at + {k}])" for k in ahead]
            each += self._statements(others, lanes, places)
            lines += block(f"while at + {lanes} <= stop", [*each, f"at += {lanes}"])
        return lines + self._statements(own, 1, places)

    def _statements(
        self, results: Mapping[str, Expr], lanes: int, places: Mapping[str, str | None]
    ) -> Lines:
        """All reads come before any write. Each width has names of its own, for Numba's types."""
        synapse, read = self.synapse, _names(list(results.values()))
        known, lines = {TIME: f"broadcast(time, {lanes})"}, []
        stores = {JUMP: f"scatter_add(out, {places.get(COPY)}, ({{}}) * gain)"}
        for at, name in enumerate(synapse.states):
            holder, new = self.holders[name], "{}"
            value, store = f"broadcast(held{at}, {lanes})", f"values{at}[{holder}] = {{}}"
            if indices := places.get(holder):
                value, store = (
                    f"gather(values{at}, {indices}, {lanes})",
                    f"scatter(values{at}, {indices}, {{}})",
                )
            elif holder in places:
                value, store = f"load(values{at}, at, {lanes})", f"values{at}[at] = {{}}"
            if any(synapse.relaxations[name]):
                value, new = (
                    f"fma({value}, scale{at}, shift{at})",
                    f"(({{}}) - shift{at}) * inverse{at}",
                )
            known[leaf("name", name)], stores[name] = f"state{at}_{lanes}", store.format(new)
            lines += [f"state{at}_{lanes} = {value}"] * (name in read)
        for at, name in enumerate(synapse.target_reads):
            row, known[leaf("name", POST + name)] = (
                f"memory + synapses.reads[{at}]",
                f"post{at}_{lanes}",
            )
            value = (
                f"gather({row}, {places[COPY]}, {lanes})"
                if COPY in places
                else f"broadcast(({row})[copy], {lanes})"
            )
            lines += [f"post{at}_{lanes} = as_float64({value})"] * (POST + name in read)
        numbers = {leaf("name", n): leaf("scalar", at) for at, (n, _) in enumerate(synapse.params)}
        printer = ExpressionPrinter(lanes, "float64", f"x{lanes}_")
        work, texts = printer(substitute(results.values(), numbers), known)
        return [
            *lines,
            *work,
            *(stores[n].format(text) for n, text in zip(results, texts, strict=True)),
        ]


def _names(trees: list[Expr]) -> set[str]:
    return {node.value for node in leaves(trees, "name")}
