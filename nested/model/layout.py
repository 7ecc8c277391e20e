"""The structure of a particle, apart from its values.

Every variable, parameter and gain of a model has an *address*: its place in a depth-first
listing. A particle's own names come first, then its parts, each in one unbroken range. So a
path is resolved by adding offsets, and all of a model's values are one flat array.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from itertools import accumulate
from typing import Any

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array, grouped
from nested.equations.equations import Equations
from nested.model.links.link import Link
from nested.model.paths.grammar import label_index

MEAN_GAIN = "#mean"


@frozen
class Blanket:
    """A particle's promise: paths inside it, by role. Its other states are internal."""

    sensory: tuple[str, ...] = ()
    active: tuple[str, ...] = ()
    external: tuple[str, ...] = ()


@frozen(eq=False, kw_only=True)
class Layout:
    """What units, assemblies and copies have in common. Equal layouts have equal keys.

    ``origins`` marks a group that ``regroup`` made, whose name is no part of any noise stream. In
    a group of copies, it holds the label or the position that each had before.
    """

    scale: str | None = None
    blanket: Blanket | None = None
    observer: bool = False
    origins: tuple[int | str, ...] | None = None

    @cached_property
    def memo(self) -> dict[object, Any]:
        """Whatever has been derived from this layout. It lives and dies with it."""
        return {}

    @cached_property
    def key(self) -> bytes:
        # Stores name a model by this key, so a field that is seldom used counts only if it is set.
        seldom = (self.origins,) * (self.origins is not None)
        content = (
            type(self).__name__,
            self.scale,
            self.blanket,
            self.observer,
            self._content(),
            *seldom,
        )
        return hashlib.sha256(repr(content).encode()).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def _content(self) -> object:
        raise NotImplementedError

    @property
    def own(self) -> Equations:
        """The variables and parameters that belong to no part."""
        return _NOTHING

    @property
    def slots(self) -> Mapping[str, int]:
        """The offset of each of the particle's own names."""
        return self.own.slots

    @property
    def positions(self) -> Mapping[Layout, Array]:
        """Each distinct child, and the positions at which it stands."""
        return {}

    @property
    def offsets(self) -> Array:
        """Where each child starts, and lastly where the particle ends."""
        return np.array([len(self.slots)])

    def child(self, position: int) -> Layout:
        raise NotImplementedError

    def child_name(self, position: int) -> str:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return len(self.slots)

    @cached_property
    def height(self) -> int:
        return 1 + max((child.height for child in self.positions), default=0)

    @cached_property
    def discrete(self) -> bool | None:
        """``None`` for a particle with no states or lags, which suits either kind of time."""
        kinds = (self.own.discrete, *(child.discrete for child in self.positions))
        return next((kind for kind in kinds if kind is not None), None)


_NOTHING = Equations()


@frozen(eq=False)
class Unit(Layout):
    equations: Equations
    dt: float | None = None

    def _content(self) -> object:
        firing = self.equations.firing
        return self.equations.source, self.dt, *[firing] * bool(firing)

    @property
    def own(self) -> Equations:
        return self.equations


@frozen(eq=False)
class Assembly(Layout):
    parts: Mapping[str, Layout]
    links: tuple[Link, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: Mapping[str, tuple[str, ...]] = field(factory=dict)
    closed_form: tuple[Layout, tuple[float, ...]] | None = None  # a particle's layout and values

    def _content(self) -> object:
        parts = [(name, part.key) for name, part in self.parts.items()]
        coarse = (self.closed_form[0].key, self.closed_form[1]) if self.closed_form else ()
        return parts, [link.key for link in self.links], self.inputs, self.outputs, *coarse

    @cached_property
    def gains(self) -> tuple[str, ...]:
        """The name of each link's gain. No path can spell that of an unnamed link."""
        return tuple(
            f"{link.name}.gain" if link.name else f"#{at}" for at, link in enumerate(self.links)
        )

    @cached_property
    def own(self) -> Equations:
        """An output is an input too: one that its mean alone may feed."""
        others = (path for link in self.links if link.synapse for path in link.parameters)
        gains = dict.fromkeys((*self.gains, *others, *([MEAN_GAIN] if self.outputs else [])))
        return Equations(inputs=(*self.inputs, *self.outputs), params=tuple(gains))

    @cached_property
    def starts(self) -> dict[str, int]:
        sizes = (part.size for part in self.parts.values())
        return dict(zip(self.parts, accumulate(sizes, initial=len(self.slots)), strict=False))

    @cached_property
    def size(self) -> int:
        return len(self.slots) + sum(part.size for part in self.parts.values())

    @cached_property
    def offsets(self) -> Array:
        return np.array([*self.starts.values(), self.size])

    @cached_property
    def positions(self) -> Mapping[Layout, Array]:
        found: dict[Layout, list[int]] = {}
        for position, part in enumerate(self.parts.values()):
            found.setdefault(part, []).append(position)
        return {part: np.array(at) for part, at in found.items()}

    @cached_property
    def _names(self) -> list[str]:
        return list(self.parts)

    def child(self, position: int) -> Layout:
        return self.parts[self._names[position]]

    def child_name(self, position: int) -> str:
        return self._names[position]


@frozen(eq=False)
class Copies(Layout):
    """A repeat. Copy ``i`` is ``variants[which[i]]``; only ``replace`` makes more than one.

    Where ``zoom_out`` has merged copies, ``lumps`` gives the one that stands for each old one.
    """

    variants: tuple[Layout, ...]
    which: Array
    labels: tuple[str, ...] | None = None
    lumps: tuple[int, ...] | None = None

    def _content(self) -> object:
        which = hashlib.sha256(self.which.astype(np.int64).data).digest()
        content = [variant.key for variant in self.variants], which, self.labels
        return content if self.lumps is None else (*content, self.lumps)

    @property
    def count(self) -> int:
        return len(self.which)

    @cached_property
    def offsets(self) -> Array:
        sizes = np.array([variant.size for variant in self.variants])
        return np.asarray(np.r_[0, np.cumsum(sizes[self.which])])

    @cached_property
    def size(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def positions(self) -> Mapping[Layout, Array]:
        return {self.child(at[0]): at for at in grouped(self.which)}

    @cached_property
    def label_positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def child(self, position: int) -> Layout:
        return self.variants[int(self.which[position])]

    def child_name(self, position: int) -> str:
        return label_index(self.labels[position]) if self.labels else f"[{position}]"

    def subset(self, positions: Array) -> Copies:
        """The copies at some positions, with their labels and none of the repeat's own traits."""
        used, which = np.unique(self.which[positions], return_inverse=True)
        labels = self.labels and tuple(self.labels[at] for at in positions)
        return Copies(tuple(self.variants[at] for at in used), which.astype(np.int32), labels)


def copies_of(layout: Layout, count: int, labels: tuple[str, ...] | None = None) -> Copies:
    return Copies((layout,), np.zeros(count, np.int32), labels)


def per_layout[L: Layout, T](function: Callable[[L], T]) -> Callable[[L], T]:
    """Work something out once for each layout."""

    @wraps(function)
    def remembered(layout: L) -> T:
        if function not in layout.memo:
            layout.memo[function] = function(layout)
        result: T = layout.memo[function]
        return result

    return remembered
