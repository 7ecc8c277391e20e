"""The one type that every unit, composite and repeat has."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array, read_only, real_array, refuse_entries, whole_number
from nested._util.errors import NestedError, suggestion
from nested._util.memory import require_memory
from nested.model.display import html_of
from nested.model.edit.replace import replaced
from nested.model.flatten import census, declared_dt
from nested.model.layout import Assembly, Blanket, Layout, copies_of
from nested.model.links.link import Link
from nested.model.links.numbers import LinkNumbers
from nested.model.paths.grammar import ordered
from nested.model.paths.kinds import PARAMETER, STATE, kinds, named, state_addresses, variables
from nested.model.paths.naming import paths_of, refuse_relabelled
from nested.model.paths.select import select
from nested.model.tree import tree
from nested.model.validate import validated

MAX_ADDRESSES = 2**31 - 1


@frozen(eq=False, repr=False)
class Particle:
    """A model at any scale. Make one with ``unit`` or ``compose``; every change returns a copy."""

    layout: Layout
    values: Array = field(converter=read_only)

    @property
    def scale(self) -> str | None:
        return self.layout.scale

    @property
    def scales(self) -> tuple[str, ...]:
        """The scale labels in the model, the outermost first."""
        return tuple(dict.fromkeys(part.scale for part in census(self.layout) if part.scale))

    @property
    def blanket(self) -> Blanket | None:
        return self.layout.blanket

    @property
    def observer(self) -> bool:
        return self.layout.observer

    @property
    def discrete(self) -> bool:
        return bool(self.layout.discrete)

    @property
    def dt(self) -> float | None:
        """The default step: the smallest that a unit declares, or 1 in discrete time."""
        return 1.0 if self.discrete else declared_dt(self.layout)

    @property
    def states(self) -> tuple[str, ...]:
        """The path of every state."""
        return tuple(paths_of(self.layout, state_addresses(self.layout)))

    @property
    def parameters(self) -> tuple[str, ...]:
        """A path for each kind of parameter or gain, which matches all its copies."""
        addresses = np.flatnonzero(kinds(self.layout) & PARAMETER)
        paths = dict.fromkeys(paths_of(self.layout, addresses, folded=True))
        return tuple(path for path in paths if "#" not in path)

    def paths(self, path: str) -> list[str]:
        """The path of each variable that a path matches. A particle stands for its states."""
        return paths_of(self.layout, variables(self.layout, path).names)

    @property
    def links(self) -> tuple[Link, ...]:
        """The links at this level, each named one with the values that it has now."""
        layout = self.layout
        if not isinstance(layout, Assembly):
            return ()
        return tuple(
            link.with_values(*(float(self.values[layout.slots[path]]) for path in link.parameters))
            if link.name
            else link
            for link in layout.links
        )

    @property
    def parts(self) -> dict[str, Particle]:
        """The particles one level down, by path."""
        return {
            self.layout.child_name(at): self._inner(self.layout.child(at), start)
            for at, start in enumerate(self.layout.offsets[:-1].tolist())
        }

    def part(self, path: str) -> Particle:
        """The one particle at a path, with the values that it has here."""
        match select(self.layout, path).particles:
            case [(layout, bases)] if np.size(bases) == 1:
                return self._inner(layout, int(np.ravel(bases)[0]))
        raise NestedError(f"{path!r} is not a single particle. Index each repeat, as in cols[0].")

    def _inner(self, layout: Layout, start: int) -> Particle:
        return Particle(layout, self.values[start : start + layout.size])

    def repeat(self, copies: int | Iterable[object]) -> Particle:
        """Make a number of copies, or one for each label. Copies cost arrays, not objects."""
        labels = None
        if np.iterable(copies) and not isinstance(copies, str):
            labels = checked_labels(ordered(copies, "repeat: the list of labels"))
        count = len(labels) if labels else whole_number(copies, "repeat: the number of copies")
        refuse_size(count * self.layout.size, count)
        return Particle(
            validated(copies_of(self.layout, count, labels)), np.tile(self.values, count)
        )

    def get(self, path: str) -> Any:
        """Read what ``set`` changes: a number, or an array if the path is plural."""
        if numbers := LinkNumbers.at(self.layout, path):
            return numbers.read(path)
        values = self.values[settable(self.layout, path)]
        return values if select(self.layout, path).plural else float(values[0])

    def set(self, values: Mapping[str, Any]) -> Particle:
        """Change parameters and initial values, each to one number or to one for each match.

        A named link's ``weight`` and ``delay`` take what ``Link`` takes.
        """
        if not isinstance(values, Mapping):
            raise NestedError(f"set takes a dict such as {{'tau': 10}}, got {values!r:.60}.")
        layout, changed = self.layout, self.values.copy()
        for path, value in values.items():
            if numbers := LinkNumbers.at(layout, path):
                layout = numbers.written(layout, value)
            else:
                addresses = settable(layout, path)
                changed[addresses] = checked_values(layout, path, addresses, value)
        return Particle(layout, changed)

    def replace(self, path: str, particle: Particle) -> Particle:
        """Swap each part that the path matches, keeping the links to it.

        If the path ends at a repeat, every copy is swapped, unless the new particle is a
        repeat too; then it takes the place of the whole.
        """
        new = require_particle(particle, "replace: the new part")
        return Particle(*replaced(self.layout, self.values, path, new.layout, new.values))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Particle)
            and self.layout == other.layout
            and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash(self.layout)

    def __reduce__(self) -> tuple[type[Particle], tuple[Layout, Array]]:
        return Particle, (self.layout, self.values)

    def __repr__(self) -> str:
        return tree(self.layout)

    def _repr_html_(self) -> str:
        return html_of(self.layout)


def require_particle(value: object, what: str) -> Particle:
    if not isinstance(value, Particle):
        hint = " It is a function: call it first." if callable(value) else ""
        raise NestedError(f"{what} must be a Particle, got {type(value).__name__}.{hint}")
    return value


def require_scale(model: Particle, scale: str) -> None:
    if scale != "state" and scale not in model.scales:
        known = ("state", *model.scales)
        raise NestedError(f"The model has no scale {scale!r:.60}; {suggestion(scale, known)}")


def refuse_size(addresses: int, copies: int = 0) -> None:
    if addresses > MAX_ADDRESSES:
        raise NestedError(
            f"The model would have {addresses:,} variables and parameters; "
            f"the limit is {MAX_ADDRESSES:,}."
        )
    require_memory(9 * addresses + 32 * copies, "The model", "Use fewer copies.")


def settable(layout: Layout, path: str) -> Array:
    rule = "only parameters and the initial values of states hold a value."
    select(layout, path)
    return named(layout, path, STATE | PARAMETER, rule)


def checked_values(layout: Layout, path: str, addresses: Array, value: object) -> Array:
    array = real_array(value, f"The value for {path!r}")
    if array.shape not in ((), addresses.shape):
        raise NestedError(
            f"{path!r} has {len(addresses)} matches, but its value has shape {array.shape}. "
            f"Give one number, or an array of shape {addresses.shape}."
        )
    refuse_relabelled(layout, addresses, value, f"The value for {path!r}")
    if np.isinf(array).any():
        infinite = np.isinf(array) & (kinds(layout)[addresses] & STATE > 0)
        refuse_entries(infinite, f"The initial value of {path!r} is infinite", "Give a finite one.")
    return array


def checked_labels(given: Iterable[object]) -> tuple[str, ...]:
    labels = tuple(map(str, given))
    if not labels:
        raise NestedError("repeat: the list of labels is empty. Give at least one.")
    label, uses = Counter(labels).most_common(1)[0]
    if uses > 1:
        raise NestedError(f"repeat: the label {label!r} appears {uses} times. Make each unique.")
    return labels
