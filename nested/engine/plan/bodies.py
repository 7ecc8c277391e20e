"""What one group computes, and how a large group's work is cut into pieces."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count

import numpy as np
from attrs import frozen

from nested.engine.kernels.memory import CACHE_LINE
from nested.equations.expression import Expr, holding, leaf, leaves, spell, substitute, walk
from nested.equations.operations import JUMPING, OPERATIONS

# Compiling a function takes more than linear time, so a body with more operations is cut up.
LARGEST_WHOLE, LARGEST_PIECE = 500, 150
LIGHT, DRAWING = 16, 30  # operations; the second for a Poisson count
_MOVING = "state", "port", "signal", "noise", "force", "scratch", "start", "free"

Piece = list[tuple[Expr, Expr]]  # rows, as leaves, and the trees to store in them


@frozen(eq=False)
class Trigger:
    """How a group fires. With neither a ``threshold`` nor a ``rate``, its spikes are prescribed.

    The leaf ``free`` is 0 while a copy is refractory, and ``start`` is a state before the step.
    """

    threshold: Expr | None
    rate: Expr | None
    period: Expr | None
    resets: Mapping[int, Expr]
    gated: tuple[int, ...]  # the held states that jump; their jumps wait in scratch
    rising: tuple[int, ...]  # under error control, the states that rise to a reset
    regenerative: tuple[int, ...]  # those of them whose slopes are not linear in themselves
    stalled: tuple[int, ...]  # the rising states, and those that read them
    slow: Mapping[int, Expr]  # the others of those whose slopes along themselves are constant
    feeds_forward: bool  # whether some rise, and no two states feed each other
    rates: tuple[Expr, ...]  # if so, and the flows are polynomials, their Jacobian's eigenvalues
    can_spot: bool  # whether the step itself can tell which copies fire


@frozen(eq=False)
class Body:
    """All that shapes a group's code.

    The first ``state_signals`` signals depend on states alone, and are renewed with them. The rest
    have direct feedthrough: they need ports, time or noise.
    """

    lanes: int
    flows: tuple[Expr, ...]
    amplitudes: Mapping[int, Expr]
    signals: tuple[Expr, ...]
    state_signals: int
    reused: tuple[int, ...]  # the state signals that flows load, and do not work out again
    mapped: tuple[int, ...]  # the signals that are states of a map
    lagged: bool
    transient: frozenset[int]  # the lags that neither a later step nor a recording needs
    adaptive: bool
    trigger: Trigger | None = None

    def is_one_vector(self, dtype: str) -> bool:
        """Vectors are narrower than a cache line only where one holds every copy."""
        return self.lanes * np.dtype(dtype).itemsize < CACHE_LINE

    @property
    def has_feedthrough(self) -> bool:
        return self.state_signals < len(self.signals)

    @property
    def shifts_in_feedthrough(self) -> bool:
        """With no state signal to renew first, a map's step takes a single pass."""
        return self.lagged and not self.state_signals and not self.is_large

    @property
    def can_leap(self) -> bool:
        """Whether it is a map that needs nothing from outside, and is mostly loads and stores."""
        closed = self.shifts_in_feedthrough and not leaves(self.signals, "port", "noise")
        return closed and self.operations <= LIGHT

    def keeps_overflow(self, signals: Sequence[Expr]) -> bool:
        """Whether a map's state that is not finite stays so, as in sums and products of itself."""
        others = OPERATIONS.keys() - {"add", "sub", "mul", "fma", "neg"}
        return all(
            not leaves([signals[row]], *others)
            and leaf("signal", row)
            in (self.flows[n.value] for n in leaves([signals[row]], "state"))
            for row in self.mapped
        )

    @property
    def takes_steps(self) -> bool:
        return bool(self.flows) and not self.shifts_in_feedthrough

    @cached_property
    def forces(self) -> list[Expr]:
        """The noise on each noisy state, as a force that stays the same for a whole step."""
        amplitudes = enumerate(self.amplitudes.values())
        return [size * leaf("noise_scale") * leaf("noise", at) for at, size in amplitudes]

    @cached_property
    def changing_amplitudes(self) -> dict[int, Expr]:
        """The scheme holds these over a step, so error control looks at how far they move."""
        moving = holding(self.amplitudes.values(), lambda node: node.op in (*_MOVING, "time"))
        return {row: size for row, size in self.amplitudes.items() if size in moving}

    @property
    def angles(self) -> list[int]:
        """The rows of the states that are terms in the argument of a sine or a cosine."""
        turns = (node.args[0] for node in leaves([*self.flows, *self.signals], "sin", "cos"))
        terms = walk(turns, stop=lambda node: node.op not in ("add", "sub"))
        return [node.value for node in terms if node.op == "state"]

    @property
    def forgets_errors(self) -> bool:
        """Whether it is reset, and no smooth loop could add up its errors over many periods."""
        return bool(self.trigger and self.trigger.feeds_forward and not self.signals)

    @property
    def switches(self) -> bool:
        """Whether anything in it may jump as states or inputs move."""
        return bool(
            leaves(leaves([*self.flows, *self.signals], *JUMPING, "apply"), "state", "port")
        )

    @cached_property
    def partners(self) -> dict[int, int]:
        """For a state that is noisy, or whose slope reads one that is, the row of that one."""
        found = {}
        for row, flow in enumerate(self.flows if self.amplitudes else ()):
            read = (row, *(node.value for node in leaves([flow], "state")))
            found[row] = next((one for one in read if one in self.amplitudes), -1)
        return {row: partner for row, partner in found.items() if partner >= 0}

    @cached_property
    def integrals(self) -> dict[int, Expr]:
        """For a state that only adds up a noisy one, as a position does, its slope under the force.

        Euler's step misses that part, which would count as an error, and Heun's does not.
        """
        forces = {leaf("state", row): leaf("force", at) for at, row in enumerate(self.amplitudes)}
        found = {}
        for row, partner in self.partners.items():
            flow, read = self.flows[row], leaf("state", partner)
            scaled = (
                flow.op == "mul" and flow.args[1] is read and not leaves([flow.args[0]], *_MOVING)
            )
            if partner != row and (flow is read or scaled):
                found[row] = substitute([flow], forces)[0]
        return found

    @cached_property
    def operations(self) -> int:
        roots = *self.flows, *self.amplitudes.values(), *self.signals
        drawing = DRAWING if self.trigger and self.trigger.rate else 0
        return len(roots) + sum(bool(node.args) for node in walk(roots)) + drawing

    @property
    def is_large(self) -> bool:
        return self.operations > LARGEST_WHOLE

    @cached_property
    def passes(self) -> list[list[Piece]]:
        """For ``kernels.pieces``: the start of a step, the slopes, and the two kinds of signal.

        Scratch holds the slopes, the forces, and then whatever one piece leaves for another.
        """
        states, signals = len(self.flows), _into("signal", 0, self.signals)
        start, slopes = _into("scratch", states, self.forces), list(self.flows)
        for row, (force, _) in zip(self.amplitudes, start, strict=True):
            slopes[row] += force
        work = [start, _into("scratch", 0, slopes)]
        for stores, plane in zip(work, ("amplitude", "later_amplitude"), strict=True):
            stores += (
                (leaf(plane, r), size) for r, size in self.amplitudes.items() if self.adaptive
            )
        if self.lagged:  # the oldest values move first
            work = [_into("state", 0, self.flows)[::-1], []]
        work += [signals[: self.state_signals], signals[self.state_signals :]]
        return [_cut(stores, states + len(self.forces)) for stores in work]

    def scratch_rows(self, stages: int) -> int:
        """The gated jumps come after these."""
        if not self.is_large:
            return len(self.forces) * (stages > 1)
        rows = (row for pieces in self.passes for piece in pieces for row, _ in piece)
        return max((row.value + 1 for row in rows if row.op == "scratch"), default=0)

    @property
    def listing(self) -> str:
        labelled = {f"flow[{row}]": tree for row, tree in enumerate(self.flows)}
        labelled |= {f"amplitude[{row}]": tree for row, tree in self.amplitudes.items()}
        return spell(labelled | {f"signal[{row}]": tree for row, tree in enumerate(self.signals)})


def of_time_alone(roots: Iterable[Expr]) -> set[Expr]:
    """Time soon outgrows float32, so these are always worked out in float64."""
    roots = list(roots)
    timed = holding(roots, lambda node: node.op == "time")
    return timed and timed - holding(roots, lambda node: node.op in _MOVING)


def _into(region: str, first: int, trees: Iterable[Expr]) -> Piece:
    return [(leaf(region, row), tree) for row, tree in enumerate(trees, first)]


def _cut(stores: Piece, first_spare: int) -> list[Piece]:
    """Runs of operations in their order. A value that a later piece needs goes through scratch."""
    timed, spare = of_time_alone(tree for _, tree in stores), count(first_spare)
    pieces: list[Piece] = [[]]
    home: dict[Expr, int] = {}
    spilled: list[dict[Expr, Expr]] = [{}]  # for each piece, what it loads
    rows: dict[Expr, Expr] = {}
    size = 0

    def place(needed: Iterable[Expr]) -> None:
        nonlocal size
        if (size := size + 1) > LARGEST_PIECE:
            pieces.append([])
            spilled.append({})
            size = 0
        for node in needed:
            if node in home and home[node] < len(pieces) - 1:
                if node not in rows:
                    rows[node] = leaf("scratch", next(spare))
                    pieces[home[node]].append((rows[node], node))
                spilled[-1][node] = rows[node]

    for row, tree in stores:
        for node in walk([tree], stop=lambda node: node in home or node in timed):
            if node.args and node not in home and node not in timed:
                place(node.args)
                home[node] = len(pieces) - 1
        place([tree])
        pieces[-1].append((row, tree))
    return [
        list(zip(dict(piece), substitute(dict(piece).values(), loads), strict=True))
        for piece, loads in zip(pieces, spilled, strict=True)
        if piece
    ]
