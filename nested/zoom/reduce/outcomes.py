"""What an attempt at reducing a part gives, and what ``zoom_out`` returns."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from attrs import frozen

from nested._util.errors import NestedError
from nested._util.text import counted
from nested.model.particle import Particle
from nested.model.paths.kinds import state_addresses
from nested.zoom.restructuring import Restructuring

LINES_SHOWN = 12


@frozen(eq=False)
class Attempt:
    plan: Restructuring
    states: int
    error: float
    amplitude: float
    duration: float = math.inf
    note: str = ""


class Unsuitable(NestedError):
    """A method does not apply to a part."""


@frozen
class Reduction:
    """What became of one part.

    Attributes:
        method: The one used, or ``"kept"`` if none met the tolerance; ``note`` then says why.
        error: The worst in its outputs, as a share of their peak.
        levels: The steady value of each input, about which the error was measured.
        amplitude: The largest signals about those levels at which it was within the tolerance.
        duration: For how long that was seen, where the two may drift apart later.
    """

    method: str
    states: int
    full_states: int
    error: float
    levels: Mapping[str, float]
    amplitude: float
    duration: float = math.inf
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
        holds += f", until time {self.duration:g}" if math.isfinite(self.duration) else ""
        note = self.note and f"; {self.note}"
        return f"{self.method}, {sizes}, error {self.error:.2%} for {holds}{note}"


@frozen(eq=False, repr=False)
class Zoom:
    """``model`` is the whole, with its parts reduced. ``parts`` has a ``Reduction`` for each."""

    model: Particle
    parts: Mapping[str, Reduction]
    _lumps: Callable[[], dict[str, str]]

    @property
    def lumps(self) -> dict[str, str]:
        """For each state that went into a lump, the state that stands for it."""
        return self._lumps()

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
