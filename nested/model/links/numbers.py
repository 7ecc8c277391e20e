"""The weights and delays of named links, by path. They belong to a model's structure."""

from contextlib import suppress
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.model.edit.rebuilding import EditMarked
from nested.model.edit.traversal import traverse
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout
from nested.model.links.ends import far_ends, whole_copies
from nested.model.links.parts import link_title
from nested.model.links.per_edge import as_matrix, feeding, is_per_edge
from nested.model.links.wires import Wire, wires
from nested.model.paths.naming import paths_of
from nested.model.paths.select import select


@frozen(eq=False)
class LinkNumbers:
    """The ``field`` of the ``links`` whose gains are marked, each with its assembly."""

    field: str
    marks: Array
    links: list[tuple[Assembly, Wire]]

    @staticmethod
    def at(layout: Layout, path: object) -> LinkNumbers | None:
        """``None`` unless the path is a link's name and then ``.weight`` or ``.delay``."""
        if not isinstance(path, str) or not path.endswith((".weight", ".delay")):
            return None
        (link, _, field), marks = path.rpartition("."), np.zeros(layout.size, np.uint8)
        with suppress(NestedError):
            marks[select(layout, f"{link}.gain").names] = 1
        links = [
            (part, wire)
            for part, bases in census(layout).items()
            if isinstance(part, Assembly)
            for wire in wires(part)
            if marks[bases + wire.gain].any()
        ]
        return LinkNumbers(field, marks, links) if links else None

    def read(self, path: str) -> Any:
        if (count := len({_identity(*link) for link in self.links})) > 1:
            raise NestedError(f"{path!r} matches {count} links. Read their part's links.")
        part, wire = self.links[0]
        if _has_link_parts(part) and is_per_edge(part, wire):
            return as_matrix(part, wire, self.field)
        return getattr(wire.link, self.field)

    def written(self, layout: Layout, value: Any) -> Layout:
        def edit(part: Layout, marks: Array, _: bool) -> dict[str, object]:
            if not isinstance(part, Assembly):
                return {}
            chosen = [wire for wire in wires(part) if marks[wire.gain]]
            changed = {self._holder(part, wire, value) for wire in chosen}
            links = (
                wire.link.changed(**{self.field: value}) if wire in changed else wire.link
                for wire in wires(part)
                if wire.link
            )
            return {"links": tuple(links)}

        return traverse(layout, EditMarked(self.marks, edit)).layout

    def _holder(self, part: Assembly, wire: Wire, value: Any) -> Wire:
        """The wire that takes the value. Through an equation, it must suit the user's own ends."""
        if not wire.link or not _has_link_parts(part):
            return wire
        if is_per_edge(part, wire):
            if self.field == "delay" and np.isscalar(value):
                return feeding(part, wire)
            raise NestedError(
                f"The link {wire.link.name!r} has a unit for each edge, since its equation does "
                "not separate. Only its gain, and one delay for all its edges, can be set. "
                f"Compose the model again with the new {self.field}."
            )
        if _is_term(part, wire) and (self.field == "weight" or not np.isscalar(value)):
            sources, targets = far_ends(part)
            ends = paths_of(part, sources[wire.sources]), paths_of(part, targets[wire.targets])
            link = wire.link.sharing(source=tuple(ends[0]), target=tuple(ends[1]))
            wires(evolve(part, links=(link.changed(**{self.field: value}),)))
        return wire


def _has_link_parts(part: Assembly) -> bool:
    return any(map(link_title, part.positions))


def _is_term(part: Assembly, wire: Wire) -> bool:
    return _has_link_parts(part) and bool((whole_copies(part, wire.targets) >= 0).all())


def _identity(part: Assembly, wire: Wire) -> object:
    """The links for the terms of one equation end in the same copies, and count as one."""
    if wire.link and _is_term(part, wire):
        return part, whole_copies(part, wire.targets).tobytes(), wire.link.weight_key
    return wire
