"""Emit the loops over one group's copies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nested.engine import schemes
from nested.engine.arguments import ConstantArgs, GroupArgs
from nested.engine.codegen.code import Variable
from nested.engine.codegen.lower import lower
from nested.engine.codegen.tables import Reader
from nested.engine.codegen.values import F64, Int, Mask, Pointer, Real
from nested.engine.noise import NoiseArgs, position
from nested.engine.plan import exchange
from nested.engine.plan.groups import Body
from nested.equations.expression import Expr


class GroupLoop:
    """Emits one pass over a group, at one step."""

    def __init__(self, kernel: Reader, index: int, body: Body, stages: int, step: Int) -> None:
        self.kernel, self.code = kernel, kernel.code
        self.args = kernel.inner("groups", GroupArgs, index)
        self.body, self.stages, self.step = body, stages, step
        self.stride: Int | int = self.args["stride"] if body.lanes > 1 else 1
        self.copy = self.code.integer(0)
        self.failed = Variable(self.code.truth(False))

    def carry(self) -> None:
        """Work out the carried signals from the states in memory."""
        if self.body.carried:
            with self._blocks():
                self._store_carried(self._load("state", range(len(self.body.flows))), {})

    def relay(self, stage: Int, duty: Int) -> Mask:
        """Work out the relayed signals. Tells whether a state of a map is no longer finite."""
        body, code = self.body, self.code
        within = self.args["scratch" if self.stages > 1 else "state"]
        start = code.pointer(stage.equals(0).select(self.args["state"], within))
        with self._blocks():
            states = [Variable(self._row(start, row)) for row in range(len(body.flows))]
            if body.shifts_in_relay:
                with code.when((duty & exchange.FIRST) > 0):
                    _set(states, self._shifted(again=(duty & exchange.LAST).equals(0)))
            values = self._lower(body.signals[body.carried :], [v.get() for v in states], stage)
            self._store("signal", values, body.carried)
            self._watch([values[row - body.carried] for row in body.watched])
        return self.failed.get()

    def shift(self) -> None:
        """In discrete time, make each remembered value one step older."""
        with self._blocks():
            self._store_carried(self._shifted(again=self.code.truth(True)), {})

    def _shifted(self, again: Mask) -> list[Real]:
        """A value that no pass will read ``again`` is stored only if it is needed later."""
        states = self._load("state", range(len(self.body.flows)))
        states = self._lower(self.body.flows, states, self.code.integer(0))
        for row, value in enumerate(states):
            with self.code.when(self.code.truth(row not in self.body.fleeting) | again):
                self._store("state", [value], row)
        return states

    def advance(self, first: Int, last: Int) -> Mask:
        """Take some stages of a step. Tells whether a state is no longer finite.

        Between calls within a step, scratch holds the stage's state, the running total of the
        step, and the noise, as a force that stays the same for the whole step.
        """
        body, code, count = self.body, self.code, len(self.body.flows)
        with self._blocks():
            start = self._load("state", range(count))
            point, total = ([Variable(value) for value in start] for _ in range(2))
            forces = {row: Variable(code.filled(0, body.lanes)) for row in body.amplitudes}
            saved = [*point, *total, *forces.values()]
            kept = {
                body.signals[row]: Variable(self._load("signal", [row])[0]) for row in body.kept
            }
            with code.when(first.equals(0)):
                amplitudes = self._lower(list(body.amplitudes.values()), start, first, _get(kept))
                for at, force in enumerate(forces.values()):
                    scale = self._coefficient(first, schemes.NOISE_SCALE)
                    force.set(amplitudes[at] * scale * self._noise(at))
            if self.stages > 1:
                with code.when(first > 0):
                    _set(saved, self._load("scratch", range(len(saved))))

            for stage in self._stages(first, last):
                slopes = self._lower(body.flows, [v.get() for v in point], stage, _get(kept))
                reach, weight = (
                    self._coefficient(stage, c) for c in (schemes.REACH, schemes.WEIGHT)
                )
                for row, slope in enumerate(slopes):
                    pushed = slope + forces[row].get() if row in forces else slope
                    base = total[row].get()  # in the first stage, that is the start
                    if self.stages > 2:
                        base = stage.equals(self.stages - 1).select(base, start[row])
                    point[row].set(pushed.fma(reach, base))
                    total[row].set(pushed.fma(weight, total[row].get()))
                _set(list(kept.values()), self._lower(list(kept), [v.get() for v in point], stage))

            states = [variable.get() for variable in point]
            self._store_carried(states, _get(kept))
            with code.when(last.equals(self.stages)):
                self._store("state", states)
                self._watch(states)
            if self.stages > 1:
                with code.when((last < self.stages) | (self.kernel["left_limits"] > 0)):
                    self._store("scratch", states)
                with code.when(last < self.stages):
                    self._store("scratch", [variable.get() for variable in saved[count:]], count)
        return self.failed.get()

    def _stages(self, first: Int, last: Int) -> Iterator[Int]:
        """Two stages are written out, which saves moving values around. More are a loop."""
        if self.stages > 2:
            with self.code.loop(first, last) as stage:
                yield stage
            return
        for at in range(self.stages):
            with self.code.when((first <= at) & (last > at)):
                yield self.code.integer(at)

    @contextmanager
    def _blocks(self) -> Iterator[None]:
        if self.body.lanes == 1:
            with self.code.when(self.code.low.equals(0)):
                yield
            return
        with self.code.shared_loop(self.args["blocks"]) as block:
            self.copy = block * self.body.lanes
            yield

    def _row(self, block: Pointer, row: int) -> Real:
        return (block + self.copy).real(row * self.stride, self.body.lanes)

    def _load(self, region: str, rows: Sequence[int]) -> list[Real]:
        return [self._row(self.args.array(region), row) for row in rows]

    def _store(self, region: str, values: Sequence[Real], first: int = 0) -> None:
        for row, value in enumerate(values, first):
            (self.args.array(region) + self.copy).store(row * self.stride, value)

    def _store_carried(self, states: list[Real], known: Mapping[Expr, Real]) -> None:
        carried = self.body.signals[: self.body.carried]
        self._store("signal", self._lower(carried, states, self.code.integer(0), known))

    def _watch(self, states: list[Real]) -> None:
        if not states:
            return
        # A sum that merely overflows is a false alarm, which costs a look at the states.
        suspect = ~(abs(sum(states[1:], states[0])) < math.inf)
        with self.code.when(suspect.any(), rare=True):
            watched = self._load("watch", [0])[0] > 0
            self.failed.set(self.failed.get() | (suspect & watched).any())

    def _scheme(self, stage: Int, column: int) -> Real:
        table = self.kernel.array("scheme", F64, fixed=True)
        return table.real(stage * len(schemes.COLUMNS) + column)

    def _coefficient(self, stage: Int, column: int) -> Real:
        return self._scheme(stage, column).to(self.code.real).splat(self.body.lanes)

    def _noise(self, row: int) -> Real:
        return self._row(
            self.args.array("noise") + position(self.kernel.inner("noise", NoiseArgs), self.step),
            row,
        )

    def _lower(
        self,
        trees: Sequence[Expr],
        states: list[Real],
        stage: Int,
        known: Mapping[Expr, Real] | None = None,
    ) -> list[Real]:
        def read(node: Expr) -> Real:
            match node.op:
                case "state":
                    return states[int(node.value)]
                case "signal":
                    return self._load("signal", [node.value])[0]
                case "port":
                    ports = self.args.array("port") + stage * self.kernel["port_width"]
                    return self._row(ports, node.value)
                case "noise":
                    return self._noise(node.value)
                case "constant":
                    row = self.args.inner("constants", ConstantArgs, node.value)
                    return row.array("values", fixed=True).real(
                        self.copy & row["mask"], self.body.lanes
                    )
            steps = self.step.to_real() + self._scheme(stage, schemes.NODE)
            return (steps * self._scheme(stage, schemes.TICK)).splat(self.body.lanes)

        return lower(self.code, trees, self.body.lanes, read, known)


def _get(variables: Mapping[Expr, Variable[Real]]) -> dict[Expr, Real]:
    return {tree: variable.get() for tree, variable in variables.items()}


def _set(variables: Sequence[Variable[Real]], values: Sequence[Real]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set(value)
