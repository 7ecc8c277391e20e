"""What an attempt at reducing a part gives, and what ``zoom_out`` returns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested.model.arrays import Array, shifted
from nested.model.editing import Draft, edited
from nested.model.equations import noise_parameter
from nested.model.errors import NestedError
from nested.model.expression import leaf
from nested.model.flatten import census
from nested.model.kinds import state_addresses
from nested.model.layout import Layout, Unit
from nested.model.particle import Particle
from nested.model.tree import counted
from nested.zoom.surgery import Surgery

LINES_SHOWN = 12


@frozen(eq=False)
class Attempt:
    surgery: Surgery
    states: int
    error: float
    amplitude: float


class Unsuitable(NestedError):
    """A method does not apply to a part."""


@frozen
class Reduction:
    """What became of one part.

    Attributes:
        method: The one used, or ``"kept"`` if none met the tolerance; ``note`` then says why.
        error: The worst in its outputs, as a share of their peak.
        levels: The steady value of each input, about which the error was measured.
        amplitude: The largest signals about those levels at which the error was seen to hold.
    """

    method: str
    states: int
    full_states: int
    error: float
    levels: Mapping[str, float]
    amplitude: float
    note: str = ""

    def __str__(self) -> str:
        if self.method == "kept":
            return f"kept in full, since {self.note}"
        holds = (
            "any input"
            if math.isinf(self.amplitude)
            else f"inputs within ±{self.amplitude:.2g} of their levels"
        )
        sizes = f"{self.full_states:,} to {counted(self.states, 'state')}"
        return f"{self.method}, {sizes}, error {self.error:.2%} for {holds}"


@frozen(eq=False, repr=False)
class Zoom:
    """``model`` is the whole, with its parts reduced. ``parts`` has a ``Reduction`` for each."""

    model: Particle
    parts: Mapping[str, Reduction]

    @property
    def error(self) -> float:
        return max(part.error for part in self.parts.values())

    @property
    def states(self) -> int:
        """Of the parts, now."""
        return sum(part.states for part in self.parts.values())

    def __repr__(self) -> str:
        names = {
            str(part): name or "the model" for name, part in reversed(list(self.parts.items()))
        }
        counts = Counter(map(str, self.parts.values()))
        lines = [
            f"{names[text]}{f' and {n - 1:,} more' if n > 1 else ''}: {text}"
            for text, n in counts.items()
        ]
        return "\n".join(lines[:LINES_SHOWN] + ["..."] * (len(lines) > LINES_SHOWN))


def count_states(model: Particle) -> int:
    return len(state_addresses(model.layout))


def noise_addresses(layout: Layout) -> tuple[Array, bool]:
    """Those of the amplitudes that are numbers, and whether any is an expression instead."""
    found, written = [np.zeros(0, int)], False
    for part, bases in census(layout).items():
        for state, size in part.own.noise.items():
            if size is leaf("name", noise_parameter(state)):
                found.append(shifted(bases, part.slots[noise_parameter(state)]))
            else:
                written = True
    return np.concatenate(found), written


def is_noisy(model: Particle) -> bool:
    numbers, written = noise_addresses(model.layout)
    return written or bool(model.values[numbers].any())


def silenced(model: Particle) -> Particle:
    numbers, written = noise_addresses(model.layout)
    values = model.values.copy()
    values[numbers] = 0
    quiet = Particle(model.layout, values)

    def edit(part: Layout, *_: Any) -> dict[str, object]:
        if not isinstance(part, Unit):
            return {}
        draft = Draft(part.own)
        draft.noise = {}
        return {"equations": draft.finished()}

    return edited(quiet, np.ones(model.layout.size, np.uint8), edit)[0] if written else quiet
