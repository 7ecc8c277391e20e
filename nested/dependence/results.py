"""What a question about independence gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array, positive_number
from nested._util.errors import NestedError
from nested._util.pickling import reduce_with_functions

CLAIMS = ("instant", "history")


@frozen(repr=False)
class Independence:
    """How much two groups of variables say about each other, given a third.

    Attributes:
        information: In nats, or for a history in nats per unit of time. From data, it is less
            its ``bias``, and never below 0.
        method: ``"exact"`` or ``"linearised"`` from a model; ``"linear"`` or ``"nonlinear"``
            from data.
        interval: The 95% confidence interval of the information.
        correlation: The partial correlation, if each group is one variable.
        p_value: From data with enough effective samples, for no dependence at all.
        effective_samples: How many independent samples would give the same precision.
    """

    information: float
    method: str
    interval: tuple[float, float]
    correlation: float | None = None
    p_value: float | None = None
    bias: float = 0.0
    samples: int | None = None
    effective_samples: float | None = None
    notes: tuple[str, ...] = ()
    unit: str = "nats"

    def under(self, tolerance: float) -> bool | None:
        """Whether the information is under a tolerance, or ``None`` if the data cannot tell."""
        low, high = self.interval
        tolerance = positive_number(tolerance, "tolerance")
        return True if high < tolerance else False if low >= tolerance else None

    def __repr__(self) -> str:
        words = [f"{self.information:.3g} {self.unit}"]
        if self.samples is not None:
            words[0] += " (95% interval {:.3g} to {:.3g})".format(*self.interval)
        if self.correlation is not None:
            words.append(f"correlation {self.correlation:z.4f}")
        if self.samples is not None:
            words.append("no p-value" if self.p_value is None else f"p = {self.p_value:.2g}")
        words.append(self.method if self.samples is None else f"{self.method} test")
        return "\n  ".join([", ".join(words), *self.notes])


@frozen(eq=False, repr=False)
class Independences(Sequence[Independence]):
    """An ``Independence`` for each test, and their figures as arrays, with NaN for ``None``."""

    information: Array
    correlation: Array
    p_value: Array
    _item: Callable[[int], Independence]

    __reduce__ = reduce_with_functions

    def __len__(self) -> int:
        return len(self.information)

    def __getitem__(self, at: Any) -> Any:
        """One result, or a list for a slice, a mask or several positions."""
        chosen = np.arange(len(self))[at].tolist()
        return list(map(self._item, chosen)) if isinstance(chosen, list) else self._item(chosen)

    def __repr__(self) -> str:
        return f"<{len(self):,} tests of independence>"

    @staticmethod
    def of(results: list[Independence]) -> Independences:
        rows = [(one.information, one.correlation, one.p_value) for one in results]
        information, correlation, p_value = np.array(rows, float).reshape(-1, 3).T
        return Independences(information, correlation, p_value, results.__getitem__)


@frozen(eq=False, repr=False)
class Leak:
    """What internal and external states say about each other, past the blanket.

    ``instant`` conditions on the blanket's present value, and ``history`` on its whole path.
    Each is worked out when first read.
    """

    _instant: Callable[[], Independence] = field()
    _history: Callable[[], Independence] = field()

    @cached_property
    def instant(self) -> Independence:
        return self._instant()

    @cached_property
    def history(self) -> Independence:
        return self._history()

    def __reduce__(self) -> tuple[Any, ...]:
        """The results go to another process, and the recordings do not."""
        return Leak, tuple(partial(_replayed, self._outcome(claim)) for claim in CLAIMS)

    def _outcome(self, claim: str) -> Independence | NestedError:
        try:
            return cast(Independence, getattr(self, claim))
        except NestedError as error:
            return error

    def __repr__(self) -> str:
        return "\n".join(f"{claim}: {self._outcome(claim)}" for claim in CLAIMS)


def _replayed(outcome: Independence | NestedError) -> Independence:
    if isinstance(outcome, NestedError):
        raise outcome
    return outcome
