"""Functions under construction: their loops, branches, variables and calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic

from llvmlite import ir

from nested.engine.codegen.values import I64, POINTER, Int, Mask, Pointer, Real, V, constant

ARGUMENTS = 3
SHARE_BITS = 16

# Every function takes a table, three integers, and the bounds of its worker's share of each loop.
SIGNATURE = ir.FunctionType(I64, [I64] * (1 + ARGUMENTS + 2))


class Variable(Generic[V]):
    """A value that loops and branches may change. LLVM keeps it in registers."""

    def __init__(self, initial: V) -> None:
        self._initial = initial
        entry = ir.IRBuilder(initial.builder.function.entry_basic_block)
        entry.position_at_start(entry.block)
        self._place = entry.alloca(initial.raw.type)
        self.set(initial)

    def get(self) -> V:
        return self._initial.wrap(self._initial.builder.load(self._place))

    def set(self, value: V) -> None:
        value.builder.store(value.raw, self._place)


class Code:
    """One function. ``real`` is the element type of the model's numbers."""

    def __init__(self, module: Any, name: str, real: Any, inline: bool | None = None) -> None:
        self.function = ir.Function(module, SIGNATURE, name)
        self.function.attributes.add("nounwind")
        if inline is not None:
            self.function.linkage = "internal"
            self.function.attributes.add("alwaysinline" if inline else "noinline")
        entry, body = (self.function.append_basic_block() for _ in range(2))
        ir.IRBuilder(entry).branch(body)
        self.builder, self.real = ir.IRBuilder(body), real
        self.table, *self.args, self.low, self.high = (
            Int(self.builder, arg) for arg in self.function.args
        )

    def integer(self, number: Int | int) -> Int:
        return number if isinstance(number, Int) else Int(self.builder, I64(number))

    def truth(self, value: bool) -> Mask:
        return Mask(self.builder, ir.IntType(1)(value))

    def filled(self, number: float, lanes: int | None, element: Any = None) -> Real:
        return Real(self.builder, constant(element or self.real, lanes, float(number)))

    def pointer(self, address: Int, element: Any = None, fixed: bool = False) -> Pointer:
        """``fixed`` promises that the array does not change during the call."""
        raw = self.builder.inttoptr(address.raw, POINTER)
        return Pointer(self.builder, raw, element or self.real, fixed)

    def scratch(self, count: int) -> Pointer:
        entry = ir.IRBuilder(self.function.entry_basic_block)
        entry.position_at_start(entry.block)
        place = entry.alloca(ir.ArrayType(self.real, count))
        place.align = 64
        place.type = POINTER  # llvmlite would give it a typed pointer
        return Pointer(self.builder, place, self.real)

    @contextmanager
    def loop(self, start: Int | int, stop: Int | int, step: int = 1) -> Iterator[Int]:
        """A loop that runs in the kernel. A Python ``for`` unrolls instead."""
        counter = Variable(self.integer(start))
        with self.while_() as proceed:
            index = counter.get()
            proceed(index < stop)
            yield index
            counter.set(index + step)

    @contextmanager
    def while_(self) -> Iterator[Any]:
        """Repeat the block. It is given a function that leaves the loop unless a test holds."""
        builder = self.builder
        top, done = builder.append_basic_block(), builder.append_basic_block()

        def proceed(test: Mask) -> None:
            onward = builder.append_basic_block()
            builder.cbranch(test.raw, onward, done)
            builder.position_at_end(onward)

        builder.branch(top)
        builder.position_at_end(top)
        yield proceed
        builder.branch(top)
        builder.position_at_end(done)

    @contextmanager
    def shared_loop(self, count: Int) -> Iterator[Int]:
        """This worker's share of ``range(count)``."""
        with self.loop(count * self.low >> SHARE_BITS, count * self.high >> SHARE_BITS) as index:
            yield index

    @contextmanager
    def when(self, test: Mask, rare: bool = False) -> Iterator[None]:
        builder = self.builder
        then, done = builder.append_basic_block(), builder.append_basic_block()
        branch = builder.cbranch(test.raw, then, done)
        if rare:
            branch.set_weights([1, 1000])
        builder.position_at_end(then)
        yield
        if not builder.block.is_terminated:
            builder.branch(done)
        builder.position_at_end(done)

    def call(self, callee: Code | Int, table: Int, *args: Int | int) -> Int:
        """Call a function of this module, or one compiled apart, by its address."""
        if isinstance(callee, Code):
            function = callee.function
        else:
            function = self.builder.inttoptr(callee.raw, SIGNATURE.as_pointer())
        padded = [*args, *[0] * (ARGUMENTS - len(args))]
        raw = [self.integer(arg).raw for arg in (table, *padded, self.low, self.high)]
        return Int(self.builder, self.builder.call(function, raw))

    def finish(self, result: Int | int = 0) -> Code:
        self.builder.ret(self.integer(result).raw)
        return self
