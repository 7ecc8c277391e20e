"""Change the fields of the units and assemblies that hold some marked addresses."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.model.edit.traversal import Rewritten, marked_children
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.wires import wires
from nested.model.validate import validated

# Takes a unit or an assembly, the marks on its addresses, and whether no assembly holds it.
# Gives the fields to change. Any "parts" are added to those that it has.
Edit = Callable[[Layout, Array, bool], dict[str, Any]]


@frozen(eq=False)
class EditMarked:
    """A rewrite that applies ``edit`` to the whole, and to each particle with a mark in it."""

    marks: Array
    edit: Edit
    top: bool = True

    @property
    def key(self) -> Hashable:
        return self.marks.tobytes(), self.top

    def children(self, layout: Layout) -> Iterator[tuple[list[int], EditMarked]]:
        top = self.top and isinstance(layout, Copies)
        for at, start, stop in marked_children(layout, self.marks):
            yield [at], EditMarked(self.marks[start:stop], self.edit, top)

    def apply(self, old: Layout, new: Rewritten) -> Rewritten:
        if isinstance(old, Copies):
            return new
        fields = self.edit(old, self.marks, self.top)
        if isinstance(old, Assembly) and isinstance(new.layout, Assembly):
            fields["parts"] = {**new.layout.parts, **fields.get("parts", {})}
            _refuse_changed_matches(old, assembly := validated(evolve(new.layout, **fields)))
            return new.with_layout(assembly)
        return new.with_layout(evolve(old, **fields))


def _refuse_changed_matches(old: Assembly, new: Assembly) -> None:
    for before, after in zip(wires(old), wires(new), strict=False):
        if before.shape != after.shape:
            raise NestedError(
                f"That would change what the link or output {before.link or ''} matches, "
                "since * stands for states alone. Name its variables."
            )
