"""A model's generated code, to read or to compile."""

from __future__ import annotations

from functools import cached_property
from itertools import chain

from attrs import frozen

from nested.engine.codegen import routines
from nested.engine.codegen.firing import FiringPrinter
from nested.engine.codegen.printer import StepPrinter
from nested.engine.plan.groups import Group
from nested.engine.schemes import Numerics


@frozen
class StepFunctions:
    """The source of each of one group's functions. ``pieces`` has a list for each pass."""

    advance: str | None
    refresh: str | None
    feed_through: str | None
    fire: str | None
    pieces: list[list[str]]

    @property
    def all(self) -> list[str]:
        whole = self.advance, self.refresh, self.feed_through, self.fire
        return list(filter(None, [*whole, *chain(*self.pieces)]))


@frozen(eq=False)
class Kernel:
    """The step functions of each kind of unit. ``kernels.driver`` has the loop that calls them."""

    _groups: list[Group]
    _numerics: Numerics
    _staged: bool

    @cached_property
    def functions(self) -> list[StepFunctions]:
        found = []
        for body in (group.body for group in self._groups):
            settings = self._numerics, self._staged
            printer = (
                FiringPrinter(body, body.trigger, *settings)
                if body.trigger
                else StepPrinter(body, *settings)
            )
            passes = body.passes if body.is_large else []
            found.append(
                StepFunctions(
                    printer.advance() if body.takes_steps else None,
                    printer.refresh() if body.state_signals else None,
                    printer.feed_through() if body.has_feedthrough else None,
                    printer.fire(),
                    [list(map(printer.piece, pieces)) for pieces in passes],
                )
            )
        return found

    @cached_property
    def leap(self) -> str | None:
        """For a model that is one light map and nothing else."""
        if len(self._groups) != 1 or not (body := self._groups[0].body).can_leap:
            return None
        return StepPrinter(body, self._numerics, self._staged).leap()

    @property
    def listing(self) -> str:
        """The operations of each kind of unit, after optimisation."""
        listed = (f"# {group.body.lanes} lanes\n{group.body.listing}" for group in self._groups)
        return "\n\n".join([self._heading, *listed])

    @property
    def source(self) -> str:
        """The Python that Numba compiles."""
        texts = [self._heading]
        for at, (group, own) in enumerate(zip(self._groups, self.functions, strict=True)):
            texts += [f"# Kind {at}" + f", with number = {group.numbers}" * bool(group.numbers)]
            texts += [text for text in own.all if text.startswith("@")]
        return "\n\n".join(texts)

    @property
    def assembly(self) -> str:
        """The step functions as instructions for this CPU."""
        texts = dict.fromkeys(text for own in self.functions for text in own.all)
        return "\n".join(routines.assembly(text, self._numerics.dtype) for text in texts)

    @property
    def _heading(self) -> str:
        return f"# {self._numerics.scheme.name} {self._numerics.dtype} kernel"
