"""Rebuild the layouts that hold some marked addresses, and share the rest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.model.edit.replace import with_children
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.wires import wires
from nested.model.validate import validated

# Takes a unit or an assembly, the marks on its addresses, and whether no assembly holds it.
# Gives the fields to change.
Edit = Callable[[Layout, Array, bool], dict[str, object]]


def rebuilt(layout: Layout, marks: Array, edit: Edit, top: bool = True) -> Layout:
    offsets = layout.offsets
    touched = np.diff(np.r_[0, np.cumsum(marks > 0)][offsets])
    alike: dict[object, Layout] = {}
    changed = {}
    for at in np.flatnonzero(touched).tolist():
        child, own = layout.child(at), marks[offsets[at] : offsets[at + 1]]
        if (key := (child, own.tobytes())) not in alike:
            alike[key] = rebuilt(child, own, edit, top and isinstance(layout, Copies))
        changed[at] = alike[key]
    new = with_children(layout, changed) if changed else layout
    fields = {} if isinstance(layout, Copies) else edit(layout, marks, top)
    if isinstance(new, Assembly) and isinstance(added := fields.get("parts"), dict):
        fields["parts"] = {**new.parts, **added}
    new = validated(evolve(new, **fields))  # type: ignore[arg-type]
    if isinstance(layout, Assembly) and isinstance(new, Assembly):
        for before, after in zip(wires(layout), wires(new), strict=False):
            if before.shape != after.shape:
                raise NestedError(
                    f"That would change what the link or output {before.link or ''} matches, "
                    "since * stands for states alone. Name its variables."
                )
    return new
