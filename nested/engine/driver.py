"""Emit a model's kernel: the loop over steps, around its groups' bodies."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from attrs import frozen

from nested.engine.arguments import ChunkArgs, KernelArgs, LevelArgs, SumArgs, TeamArgs
from nested.engine.bodies import GroupLoop
from nested.engine.codegen import jit
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.tables import Reader
from nested.engine.codegen.values import I64, REALS, Int, Mask, Pointer
from nested.engine.noise import NoiseArgs
from nested.engine.plan import exchange
from nested.engine.plan.delays import TILE, WINDOW, DelayArgs
from nested.engine.plan.groups import Body
from nested.engine.plan.moves import Moves, emit_moves
from nested.engine.plan.storage import PADDING
from nested.engine.schemes import MAP, Scheme
from nested.engine.team import emit_barrier

# What a call does: renew the carried signals, sum the first delayed inputs, work out the ports
# and relayed signals of the first step, or take steps.
CARRY, RECALL, FEED, RUN = range(4)
SMALL_LISTING = 400


@frozen(eq=False)
class Program:
    """All that shapes a kernel. It holds no value, weight, delay or user's name."""

    bodies: tuple[Body, ...]
    scheme: Scheme
    dtype: str
    linked: bool
    stimulated: bool
    noisy: bool

    @cached_property
    def listing(self) -> str:
        """The operations of each kind of unit, after optimisation."""
        features = f"linked={self.linked} stimulated={self.stimulated} noisy={self.noisy}"
        heading = f"# {self.scheme.name} {self.dtype} {features}"
        return "\n\n".join([heading, *(body.listing for body in self.bodies)])

    @property
    def source(self) -> str:
        """The kernel as LLVM IR."""
        return jit.source(self._emit)

    @property
    def assembly(self) -> str:
        """The kernel as instructions for this CPU."""
        return jit.assembly(self._emit)

    @property
    def relays(self) -> bool:
        return any(body.carried < len(body.signals) for body in self.bodies)

    def compiled(self) -> jit.Routine:
        return jit.routine(self.listing, self._emit)

    def _emit(self, module: Any) -> None:
        _Driver(self, module).entry()


class _Driver:
    def __init__(self, program: Program, module: Any) -> None:
        self.program, self.module = program, module
        self.stages, self.discrete = program.scheme.stages, program.scheme is MAP
        self.feeds = program.linked or program.stimulated or program.relays
        self.small = program.listing.count("\n") < SMALL_LISTING
        self.barrier = emit_barrier(Code(module, "barrier", None, inline=False))
        self.advances = [
            self._advance(at, body)
            for at, body in enumerate(program.bodies)
            if body.flows and not body.shifts_in_relay
        ]
        self.relays = {
            at: self._relay(at, body)
            for at, body in enumerate(program.bodies)
            if body.carried < len(body.signals)
        }
        self.feed = self._feed()
        self.recall = self._recall() if program.linked else None

    def _open(self, name: str, inline: bool | None) -> tuple[Code, Reader]:
        code = Code(self.module, name, REALS[self.program.dtype], inline)
        return code, Reader(code, KernelArgs, code.table)

    def _wait(self, kernel: Reader, needed: bool = True) -> None:
        if needed:
            with kernel.code.when(kernel.inner("team", TeamArgs)["workers"] > 1):
                kernel.code.call(self.barrier, kernel["team"])

    def _advance(self, at: int, body: Body) -> Code:
        """``advance(kernel, step, first stage, last stage)``."""
        code, kernel = self._open(f"advance{at}", inline=self.small)
        step, first, last = code.args
        loop = GroupLoop(kernel, at, body, self.stages, step)
        if self.discrete:
            loop.shift()
        elif self.stages > 1 and self.program.linked:
            _report(kernel, loop.advance(first, last), step + 1)
        else:
            _report(kernel, loop.advance(code.integer(0), code.integer(self.stages)), step + 1)
        return code.finish()

    def _relay(self, at: int, body: Body) -> Code:
        """``relay(kernel, step, stage, duty)``. Before its last duty, some ports are not ready."""
        code, kernel = self._open(f"relay{at}", inline=self.small)
        step, stage, duty = code.args
        failed = GroupLoop(kernel, at, body, self.stages, step).relay(stage, duty)
        _report(kernel, failed & ((duty & exchange.LAST) > 0), step)
        return code.finish()

    def _feed(self) -> Code:
        """``feed(kernel, step, stage, chunk)`` fills the stage's ports, and relays signals.

        A stage of -1 is stage 0 at the start of a run, where a map has no step to shift by.
        """
        code, kernel = self._open("feed", inline=self.small and not self.program.linked)
        step, opening, chunk = code.args[0], code.args[1] < 0, Reader(code, ChunkArgs, code.args[2])
        stage = (
            opening.select(code.integer(0), code.args[1]) if self.stages > 1 else code.integer(0)
        )
        allowed = opening.select(code.integer(~exchange.FIRST), -1)
        ports = kernel.array("ports") + stage * kernel["port_width"]
        if self.program.linked:
            with code.when(kernel["clears"] > 0):
                with code.shared_loop(kernel["port_width"] // PADDING - 1) as at:
                    ports.store(at * PADDING, code.filled(0, PADDING))
                self._wait(kernel)
            with code.when(kernel["delays"] > 0):
                self._pull(kernel, ports, step - kernel["origin"], stage)
        if self.program.stimulated:
            self._stimulate(kernel, ports, step, stage, chunk)
        if not self.program.linked:
            for relay in self.relays.values():
                code.call(
                    relay, code.table, step, stage, allowed & (exchange.FIRST | exchange.LAST)
                )
            self._wait(kernel, bool(self.relays))
            return code.finish()
        with code.loop(0, kernel["level_count"]) as level_index:
            level = kernel.inner("levels", LevelArgs, level_index)
            with code.loop(0, level["sum_count"]) as at:
                self._sum(kernel, level.inner("sums", SumArgs, at), ports, kernel.array("signals"))
            for index, relay in self.relays.items():
                duty = level.array("relays", I64).integer(index)
                with code.when(duty > 0):
                    code.call(relay, code.table, step, stage, duty & allowed)
            self._wait(kernel, bool(self.relays))
        return code.finish()

    def _sum(self, kernel: Reader, sums: Reader, out: Pointer, values: Pointer) -> None:
        kernel.code.call(sums["routine"], sums["table"], out.address(), values.address())
        self._wait(kernel)

    def _pull(self, kernel: Reader, ports: Pointer, phase: Int, stage: Int) -> None:
        """Read the delayed sums at the stage's time: a step's start, its end, or halfway."""
        delays = kernel.inner("delays", DelayArgs)
        start = phase % WINDOW * delays["targets"]
        end = (phase + 1) % WINDOW * delays["targets"] + delays["left_shift"]
        window = delays.array("window")
        late = window + stage.equals(0).select(start, end)
        early = window + stage.equals(self.stages - 1).select(end, start)

        def move(port: Int, column: Int, lanes: int) -> None:
            value = late.real(column, lanes)
            ports.store(
                port, (value + early.real(column, lanes)) * 0.5 if self.stages > 2 else value
            )

        emit_moves(delays.inner("pull", Moves), move)
        self._wait(kernel)

    def _stimulate(
        self, kernel: Reader, ports: Pointer, step: Int, stage: Int, chunk: Reader
    ) -> None:
        row = chunk.array("stimuli") + (step - chunk["start"]) * chunk["step_stride"]
        row += stage * chunk["stage_stride"]

        def move(port: Int, at: Int, lanes: int) -> None:
            value = row.real(at, lanes)
            ports.store(port, ports.real(port, lanes) + value if self.program.linked else value)

        emit_moves(kernel.inner("stimulus_moves", Moves), move)
        self._wait(kernel)

    def _recall(self) -> Code:
        """``recall(kernel, phase)`` remembers the step before, and sums the delayed inputs."""
        code, kernel = self._open("recall", inline=False)
        phase, delays = code.args[0], kernel.inner("delays", DelayArgs)
        recent, width = delays.array("recent"), delays["sources"]
        with code.when(phase > 0):
            row = recent + (TILE + (phase - 1) % TILE) * width
            self._copy(kernel, delays.inner("push", Moves), row, kernel.array("signals"))
        with code.when((phase % TILE).equals(0)):
            with code.when(phase > 0):
                code.call(delays["store"], kernel["delays"], phase)
                self._wait(kernel)
            code.call(delays["sum"], kernel["delays"], phase)
            self._wait(kernel)
        sums = delays.array("window") + phase % WINDOW * delays["targets"]
        with code.when(delays["near"] > 0):
            self._sum(kernel, delays.inner("near", SumArgs), sums, recent + phase % TILE * width)
        return code.finish()

    def _copy(self, kernel: Reader, moves: Reader, target: Pointer, source: Pointer) -> None:
        emit_moves(moves, lambda to, at, lanes: target.store(to, source.real(at, lanes)))
        self._wait(kernel)

    def entry(self) -> None:
        """``entry(kernel, task, chunk)`` returns the step that it reached."""
        code, kernel = self._open(jit.ENTRY, inline=None)
        task, chunk = code.args[0], Reader(code, ChunkArgs, code.args[1])
        start = chunk["start"]
        with code.when(task.equals(CARRY)):
            for at, body in enumerate(self.program.bodies):
                GroupLoop(kernel, at, body, self.stages, start).carry()
        with code.when(task.equals(RECALL)):
            self._draw(kernel, start, always=True)
            self._remember(kernel, start)
        with code.when(task.equals(FEED)):
            self._call_feed(code, start, -1)
        with code.when(task < RUN):
            code.finish(start)

        row, due = Variable(chunk["samples"]), Variable(chunk["next_sample"])
        with code.loop(start, chunk["stop"]) as step:
            self._step(kernel, step)
            reached = step + 1
            with code.when(reached.equals(due.get()) | reached.equals(chunk["last_step"])):
                sample = code.pointer(row.get())
                self._copy(
                    kernel, kernel.inner("record_moves", Moves), sample, kernel.array("memory")
                )
                row.set((sample + chunk["sample_width"]).address())
                due.set(reached + chunk["period"])
            # A faster worker may already have failed in the next step. That must not count yet.
            with code.when(kernel.array("failed_at", I64).integer(0) <= reached):
                code.finish(reached)
        code.finish(chunk["stop"])

    def _step(self, kernel: Reader, step: Int) -> None:
        """From one step's ports and signals to the next one's."""
        code = kernel.code
        self._remember(kernel, step + 1)
        staged = kernel["staged"] > 0 if self.program.linked else code.truth(False)
        with code.loop(0 if self.feeds else self.stages - 1, self.stages) as stage:
            if self.stages > 1:
                with code.when(stage > 0):
                    self._call_feed(code, step, stage)
            with code.when(staged | stage.equals(self.stages - 1)):
                for advance in self.advances:
                    code.call(advance, code.table, step, staged.select(stage, 0), stage + 1)
                self._wait(kernel)
        if self.program.linked and self.stages > 1:
            self._keep_left_limits(kernel, step)
        self._draw(kernel, step + 1, always=False)
        self._call_feed(code, step + 1, 0)

    def _call_feed(self, code: Code, step: Int, stage: Int | int) -> None:
        if self.feeds:
            code.call(self.feed, code.table, step, stage, code.args[1])

    def _remember(self, kernel: Reader, step: Int) -> None:
        if self.recall:
            with kernel.code.when(kernel["delays"] > 0):
                kernel.code.call(self.recall, kernel.code.table, step - kernel["origin"])

    def _draw(self, kernel: Reader, step: Int, always: bool) -> None:
        if self.program.noisy:
            code, noise = kernel.code, kernel.inner("noise", NoiseArgs)
            past = step & (2 * noise["pairs"] - 1)
            with code.when(code.truth(always) | past.equals(0)):
                code.call(noise["routine"], kernel["noise"], (step - past) >> 1)
                self._wait(kernel)

    def _keep_left_limits(self, kernel: Reader, step: Int) -> None:
        """Save the signals as they are just before the step's end, from its final states."""
        code, signals, width = kernel.code, kernel.array("signals"), kernel["signal_width"]
        with code.when(kernel["left_limits"] > 0):
            self._call_feed(code, step, self.stages - 1)
            with code.shared_loop(width // PADDING) as at:
                signals.store(width + at * PADDING, signals.real(at * PADDING, PADDING))
            self._wait(kernel)


def _report(kernel: Reader, failed: Mask, step: Int) -> None:
    with kernel.code.when(failed):
        kernel.array("failed_at", I64).store(0, step)
