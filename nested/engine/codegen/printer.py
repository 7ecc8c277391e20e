"""Print a group's step functions as Python. They hold no name or value from the model."""

from collections.abc import Callable, Sequence

from nested.engine.codegen.expressions import LONGEST, ExpressionPrinter
from nested.engine.codegen.lines import Lines, block, declared, jitted, tupled
from nested.engine.plan.bodies import Body, Piece
from nested.engine.schemes import Numerics
from nested.equations.expression import TIME, Expr, leaf, rewrite

_ARGUMENTS = "group: GroupRecord, memory: Memory, drawn: int, step: float"
_ADVANCE = f"advance({_ARGUMENTS}, scheme: Records[StageRecord], first: int, last: int)"
_REFRESH = "refresh(group: GroupRecord, memory: Memory)"
_FEED_THROUGH = f"feed_through({_ARGUMENTS}, stage: int, turn: int)"
_LEAP = "leap(group: GroupRecord, memory: Memory, spare: int, start: int, stop: int)"
_PLANES = {
    "staged": "STAGED",
    "totals": "TOTAL",
    "carries": "CARRY",
    "kept_carries": "KEPT_CARRY",
    "allowed": "ALLOWED",
    "amplitude": "AMPLITUDE",
    "later_amplitude": "LATER_AMPLITUDE",
}


class StepPrinter:
    """With ``staged``, a step may be taken one stage at a time, with other groups in between."""

    def __init__(self, body: Body, numerics: Numerics, staged: bool) -> None:
        stages, dtype = numerics.scheme.stages, numerics.dtype
        self.body, self.stages, self.staged = body, stages, staged and stages > 1
        self._dtype, self._count, self._compensated = dtype, len(body.flows), numerics.compensated
        self._loops = not body.is_one_vector(dtype)
        self._print = ExpressionPrinter(body.lanes, dtype)
        self._free = f"as_{dtype}(is_free(queue, copy, step, {body.lanes}))"

    def advance(self) -> str:
        if self.body.is_large:
            traits = f"{self.body.lanes}, {self.body.adaptive}, {self._compensated}"
            call = f"advance_in_pieces(group, memory, drawn, step, scheme, first, last, {traits})"
            return jitted(_ADVANCE, [f"return {call}"])
        if self.body.lagged:
            purpose, lines = "Make each remembered value one step older.", self._shift()
        else:
            purpose, lines = "Take the stages from first up to last.", self._integration()
        return self._function(_ADVANCE, purpose, lines + self._state_signals(), self._advancing)

    def fire(self) -> str | None:
        return None

    def refresh(self) -> str:
        if self.body.is_large:
            return "pieces.refresh_in_pieces"
        purpose = "Work out the signals that follow from the states alone."
        return self._function(_REFRESH, purpose, ["state = stored", *self._state_signals()])

    def _state_signals(self) -> Lines:
        return self._stored("signal", self.body.signals[: self.body.state_signals])

    def feed_through(self) -> str:
        body = self.body
        if body.is_large:
            return "pieces.feed_through_in_pieces"
        lines = [f"state = {self._stage_rows()}"]
        if body.shifts_in_feedthrough:
            lines = self._shift()
        first = body.state_signals
        work = self._stored("signal", body.signals[first:], first) + self._watch(body.mapped)
        purpose = "Work out the signals that need ports, time or noise."
        return self._function(_FEED_THROUGH, purpose, lines + self._at("stage", work))

    def leap(self) -> str:
        """``kernels.leaps`` says how it is used."""
        body, narrow = self.body, min(self.body.lanes, 4)
        started = rewrite(body.signals, lambda n: n.args[1] if _asks_if_started(n) else n)
        step = self._assigned("state", body.flows, {}) + self._assigned("signal", started, {})
        checks = [f"total = total + folded(signal[{row}], {narrow})" for row in body.mapped]
        lasts = body.keeps_overflow(started)
        kept = sorted(set(range(self._count)) - body.transient)
        lines = [
            f"state, total = load_rows(stored, {self._count}), zeros_like(memory, {narrow})",
            f"signal = load_rows(signal, {len(body.signals)})",
            *block(
                "for step in range(start + 1, stop + 1)", self._at("0", step + checks * (not lasts))
            ),
            *checks * lasts,
            *(f"staged[{row}] = state[{row}]" for row in kept),
            f"store_rows({self._rows('group.signal + spare')}, signal)",
            "failed |= beyond(total - total, total * 0.0) != 0",
        ]
        return self._function(_LEAP, "Take many steps of a map, in registers.", lines)

    def piece(self, piece: Piece) -> str:
        self._print = ExpressionPrinter(self.body.lanes, self._dtype)
        lines, texts = self._print([tree for _, tree in piece])
        lines += (
            f"{row.op}[{row.value}] = {text}" for (row, _), text in zip(piece, texts, strict=True)
        )
        signals = {row.value for row, _ in piece if row.op == "signal"}
        lines += self._watch(sorted(signals.intersection(self.body.mapped)))
        lines = declared({"start": "stored"}, self._at("stage", lines))
        lines = [f"state = {self._stage_rows()}", *lines]
        return self._function(f"piece({_ARGUMENTS}, stage: int)", "A part of a large unit.", lines)

    def _integration(self) -> Lines:
        """Between calls within a step, memory holds the state, the running total and the force."""
        body, count, final = self.body, self._count, self.stages
        reused = [body.signals[row] for row in body.reused]
        known = {tree: f"reused[{at}]" for at, tree in enumerate(reused)}
        lines = [f"state = start = total = {'guess = ' * body.adaptive}load_rows(stored, {count})"]
        lines += [f"total = carry = load_rows(carries, {count})"] * self._compensated
        lines += [f"reused = {tupled([f'signal[{row}]' for row in body.reused])}"] * bool(reused)
        opening = self._assigned("force", body.forces, known)
        if body.adaptive:
            work, sizes = self._print(list(body.amplitudes.values()), known)
            opening += work
            opening += map("amplitude[{}] = {}".format, body.amplitudes, sizes, strict=True)
        opening = self._at("0", opening)
        saved = {"state": ("staged", count), "total": ("totals", count)}
        saved |= {"force": ("scratch", len(body.forces))} if opening else {}
        if self.staged:
            loads = [f"{name} = load_rows({at}, {size})" for name, (at, size) in saved.items()]
            lines += block("if first > 0", loads)
            opening = block("else", opening)

        lines += opening
        if final > 2:
            lines += block("for stage in range(first, last)", self._stage("stage", known))
        else:  # written out, which keeps the values of one stage in registers for the next
            for at in range(final):
                stage = self._stage(str(at), known)
                lines += block(f"if first <= {at} < last", stage) if self.staged else stage
        if not self.staged:
            return lines + self._ending()
        keep = [f"store_rows({at}, {name})" for name, (at, _) in saved.items()]
        return lines + block(f"if last == {final}", self._ending()) + block("else", keep)

    def _stage(self, stage: str, known: dict[Expr, str]) -> Lines:
        slopes, final = list(self.body.flows), self.stages - 1
        for at, row in enumerate(self.body.amplitudes):
            slopes[row] += leaf("force", at)
        lines = self._assigned("slope", slopes, known)
        if self.body.adaptive and stage == "1":
            lines += self._guess(known)
        lines = self._at(stage, lines)
        if stage != "0":
            again = self._assigned("reused", list(known), {})
            always = not self.staged and stage != "stage"
            lines = (again if always else block(f"if first < {stage}", again)) + lines
        base = "total" if stage == str(final) else "start"
        base = f"total if stage == {final} else start" if stage == "stage" else base
        lines.append(f"state = fma(slope, scheme[{stage}].reach, {base})")
        return lines + [f"total = fma(slope, scheme[{stage}].weight, total)"] * (
            stage != str(final)
        )

    def _guess(self, known: dict[Expr, str]) -> Lines:
        """Euler's result, corrected for what the noise does to its distance from Heun's."""
        changing, integrals = self.body.changing_amplitudes, self.body.integrals
        lines, texts = self._print([*changing.values(), *integrals.values()], known)
        guesses = [f"state[{row}]" for row in range(self._count)]
        for row, size in zip(changing, texts, strict=False):
            guesses[row] = f"fma(amplitude[{row}] - ({size}), scheme[1].root, state[{row}])"
        for row, slope in zip(integrals, texts[len(changing) :], strict=True):
            guesses[row] = f"fma({slope}, scheme[0].reach * scheme[1].reach, state[{row}])"
        stores = [f"staged[{row}] = guess[{row}]" for row in (*changing, *integrals)]
        lines.append(f"guess = {tupled(guesses) if texts else 'state'}")
        whole = ["store_rows(staged, guess)"]
        if not self.staged:
            return lines + whole
        return lines + block("if first == 0", whole) + block("else", stores)

    def _ending(self) -> Lines:
        lines = []
        if self._compensated:
            lines += ["store_rows(kept_carries, carry)"] * self.body.adaptive
            lines += ["moved = state", "state = add(start, moved)"]
            lines += ["store_rows(carries, subtract(moved, subtract(state, start)))"]
        lines.append("store_rows(stored, state)")
        if not self.body.adaptive:
            return [*lines, "failed |= any_not_finite(state, watched)"]
        return [*lines, "store_rows(totals, start)", *self._judgement()]

    def _judgement(self) -> Lines:
        return ["failed |= any_beyond(state, guess, allowed, watched)"]

    def _shift(self) -> Lines:
        """A value that no later pass reads is stored only if a later step or a recording does."""
        lines, fused = self._assigned("state", self.body.flows, {}), self.body.shifts_in_feedthrough
        optional = self.body.transient if fused else frozenset()
        stores = [f"stored[{row}] = state[{row}]" for row in range(self._count)]
        lines += (store for row, store in enumerate(stores) if row not in optional)
        lines += block("if not turn & LAST", [stores[row] for row in sorted(optional)])
        lines = block("if turn & FIRST", lines) if fused else lines
        return [f"state = load_rows(stored, {self._count})", *lines]

    def _watch(self, rows: Sequence[int]) -> Lines:
        states = tupled([f"signal[{row}]" for row in rows])
        return [f"failed |= any_not_finite({states}, watched)"] if rows else []

    def _assigned(self, name: str, trees: Sequence[Expr], known: dict[Expr, str]) -> Lines:
        lines, texts = self._print(trees, known)
        if len(tupled(texts)) > LONGEST:
            lines += (f"{name}{at} = {text}" for at, text in enumerate(texts))
            texts = [f"{name}{at}" for at in range(len(texts))]
        return [*lines, f"{name} = {tupled(texts)}"] if trees else []

    def _stored(self, region: str, trees: Sequence[Expr], first: int = 0) -> Lines:
        lines, texts = self._print(trees)
        return [*lines, *(f"{region}[{row}] = {text}" for row, text in enumerate(texts, first))]

    def _rows(self, start: str) -> str:
        lanes = self.body.lanes
        if self._loops:
            return f"rows(memory + {start} + copy, group.stride, {lanes})"
        return f"rows(memory + {start}, {lanes}, {lanes})"

    def _stage_rows(self) -> str:
        return self._rows(
            "group.state" + " + (STAGED * group.plane if stage else 0)" * (self.stages > 1)
        )

    def _at(self, stage: str, lines: Lines) -> Lines:
        clock = f"(step + scheme[{stage}].node) * scheme[{stage}].tick"
        later = f" + {stage} * group.port_width" if self.stages > 1 and stage != "0" else ""
        names = {
            "port": self._rows(f"group.port{later}"),
            "time": f"broadcast({clock}, {self.body.lanes})",
            "lean": f"scheme[{stage}].lean",
        }
        return declared(names, lines)

    def _each_vector(self, lines: Lines) -> Lines:
        if not self._loops:
            return declared({"copy": "0"}, lines)
        return block(f"for copy in range(group.first, group.stop, {self.body.lanes})", lines)

    def _advancing(self, lines: Lines) -> Lines:
        return self._each_vector(lines)

    def _function(
        self,
        signature: str,
        purpose: str,
        lines: Lines,
        loop: Callable[[Lines], Lines] | None = None,
    ) -> str:
        constants = (
            "group.constant_rows, copy" if self._loops else f"group.constants, {self.body.lanes}"
        )
        views = {
            "stored": self._rows("group.state"),
            **{
                name: self._rows(f"group.state + {plane} * group.plane")
                for name, plane in _PLANES.items()
            },
            "signal": self._rows("group.signal"),
            "noise": self._rows("group.noise + drawn"),
            "scratch": self._rows("group.scratch"),
            "constant": f"rows({constants}, {self.body.lanes})",
            "watched": "group.watched" + " + copy" * self._loops,
            "free": self._free,
        }
        lines = (loop or self._each_vector)(declared(views, lines))
        tables = {
            "number": "group.numbers",
            "queue": "group.queue[0]",
            "noise_scale": "group.scheme[0].noise_scale",
        }
        tables |= {} if signature == _ADVANCE else {"scheme": "group.scheme"}
        lines = [
            f'"""{purpose}"""',
            *declared(tables, ["failed = False", *lines]),
            "return failed",
        ]
        return jitted(signature, lines)


def _asks_if_started(node: Expr) -> bool:
    """A map's state has its initial value at time 0."""
    return node.op == "where" and node.args[0] is TIME
