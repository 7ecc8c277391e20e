"""Print the step functions of a group that fires."""

from functools import reduce
from itertools import product

from nested.engine.codegen.lines import Lines, block, declared, tupled
from nested.engine.codegen.printer import StepPrinter
from nested.engine.plan.bodies import Body, Trigger
from nested.engine.schemes import LEAN, Numerics
from nested.equations.expression import Expr, leaf, leaves

_FIRE = "fire(group: GroupRecord, memory: Memory, step: int)"


class FiringPrinter(StepPrinter):
    def __init__(self, body: Body, trigger: Trigger, numerics: Numerics, staged: bool) -> None:
        super().__init__(body, numerics, staged)
        self._trigger = trigger
        # If the step lists the vectors that fire, no second pass over all of them is needed.
        self._spots = trigger.can_spot and self._loops and not (trigger.gated or body.is_large)

    def fire(self) -> str:
        """At the end of a step, with the ports of its last stage."""
        trigger, lanes = self._trigger, self.body.lanes
        if not (tree := trigger.threshold or trigger.rate):
            return "spikes.firing.play"
        lines, watched = ["state = stored"], f"load(watched, 0, {lanes})"
        for at, row in enumerate(trigger.gated, self.body.scratch_rows(self.stages)):
            lines.append(f"stored[{row}] = where(free, state[{row}] + scratch[{at}], state[{row}])")
            lines.append(f"scratch[{at}] = zeros_like(memory, {lanes})")
        work, [text] = self._print([tree])
        if trigger.rate:
            work.append(f"end = emit_poisson(queue, end, copy, step, {text}, {watched}, {lanes})")
        else:
            able = f"both({self._free}, {watched})" if trigger.period else watched
            work.append(f"fires = {text}")
            work += block("if lanes_set(fires)", [f"fires = both(fires, {able})", *self._resets()])
        names = {
            "port": self._rows(f"group.port + {self.stages - 1} * group.port_width"),
            "time": f"broadcast((step + 1) * queue.dt, {lanes})",
            "lean": f"{LEAN} * queue.dt",
        }
        purpose = "List the copies that fire, and reset them."
        return self._function(_FIRE, purpose, declared(names, lines + work), self._firing)

    def _firing(self, lines: Lines) -> Lines:
        spotted = block(
            "for at in range(queue.suspects[0])", ["copy = queue.suspects[at + 1]", *lines]
        )
        loop = spotted if self._spots else self._each_vector(lines)
        return ["end = queue.marks[step & queue.mask]", *loop, "failed = close(queue, step, end)"]

    def _resets(self) -> Lines:
        trigger, lanes = self._trigger, self.body.lanes
        periods = [trigger.period] if trigger.period else []
        lines = self._assigned("reset", [*trigger.resets.values(), *periods], {})
        lines += [f"hold(queue, copy, step, fires, reset[-1], {lanes})"] * len(periods)
        for at, row in enumerate(trigger.resets):
            lines.append(f"stored[{row}] = where(fires, reset[{at}], state[{row}])")
            lines += [f"carries[{row}] = where(fires, 0.0, carries[{row}])"] * self._compensated
        return [*lines, "end = emit(queue, end, copy, fires)"]

    def _advancing(self, lines: Lines) -> Lines:
        loop = self._each_vector(lines)
        return ["spotted = 0", *loop, "queue.suspects[0] = spotted"] if self._spots else loop

    def _ending(self) -> Lines:
        if not (self._spots and self._trigger.threshold):
            return super()._ending()
        work, [fires] = self._print([self._trigger.threshold])
        noted = ["queue.suspects[spotted + 1] = copy", f"spotted += lanes_set({fires}) != 0"]
        return [*super()._ending(), *work, *noted]

    def _guess(self, known: dict[Expr, str]) -> Lines:
        """Beyond the threshold a slope may mean nothing, so a copy that runs away takes Euler's."""
        trigger, lines = self._trigger, super()._guess(known)
        if not (trigger.threshold and trigger.rising):
            return lines
        work, [crossed] = self._print([trigger.threshold])
        moves = (f"start[{r}], state[{r}], slope[{r}] * scheme[0].reach" for r in trigger.rising)
        gathering = (f"crossed = both(crossed, gathers_speed({move}))" for move in moves)
        slopes = [f"slope[{row}]" for row in range(self._count)]
        for row in trigger.stalled:
            euler = f"(state[{row}] - start[{row}]) * (1 / scheme[0].reach)"
            slopes[row] = f"where(crossed, {euler}, slope[{row}])"
        taken = block("if lanes_set(crossed)", [*gathering, f"slope = {tupled(slopes)}"])
        return [*lines, *work, f"crossed = {crossed}", *taken]

    def _judgement(self) -> Lines:
        """A step that is short beside every time constant needs no further test."""
        trigger, rows = self._trigger, range(self._count)
        if not trigger.rising:
            return super()._judgement()
        guesses = [f"guess[{row}]" for row in rows]
        for row, flow in enumerate(self.body.flows):
            values = f"start[{row}], guess[{row}], state[{row}]"
            if row in trigger.regenerative:
                guesses[row] = f"unless_upswing({values})"
            elif trigger.feeds_forward or leaves([flow], "state") == [leaf("state", row)]:
                guesses[row] = f"unless_decay({values}, queue.slack)"
        work, rates = self._print(list(trigger.slow.values()))
        for cause, (row, rate) in product(
            trigger.regenerative, zip(trigger.slow, rates, strict=True)
        ):
            steep = f"is_steep(start[{cause}], guess[{cause}], state[{cause}], queue.slack)"
            slow = f"fabs({rate}) * scheme[1].reach < queue.slack"
            guesses[row] = f"where(both({steep}, {slow}), state[{row}], {guesses[row]})"
        judged = [
            *work,
            f"guess = {tupled(guesses)}",
            "store_rows(staged, guess)",
            *super()._judgement(),
        ]
        if not (trigger.rates and self.body.forgets_errors):
            return judged
        at_start = {leaf("state", row): f"start[{row}]" for row in rows}
        work, rates = self._print(trigger.rates, at_start)
        tests = (f"(fabs({rate}) * scheme[1].reach > queue.slack)" for rate in rates)
        fast = reduce("either({}, {})".format, tests)
        return [
            *work,
            f"fast = {fast}",
            *block("if lanes_set(fast)", ["guess = where(fast, guess, state)", *judged]),
            *block(
                "else", ["store_rows(staged, state)", "failed |= any_not_finite(state, watched)"]
            ),
        ]
