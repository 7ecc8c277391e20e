"""The weights and delays of named links, by path. They belong to a model's structure."""

from contextlib import suppress
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.model.edit.rebuilding import EditMarked
from nested.model.edit.traversal import traverse
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout
from nested.model.links.link import Link
from nested.model.paths.select import select


@frozen(eq=False)
class LinkNumbers:
    """The ``field`` of the ``links`` whose gains are marked."""

    field: str
    marks: Array
    links: list[Link]

    @staticmethod
    def at(layout: Layout, path: object) -> LinkNumbers | None:
        """``None`` unless the path is a link's name and then ``.weight`` or ``.delay``."""
        if not isinstance(path, str) or not path.endswith((".weight", ".delay")):
            return None
        (link, _, field), marks = path.rpartition("."), np.zeros(layout.size, np.uint8)
        with suppress(NestedError):
            marks[select(layout, f"{link}.gain").names] = 1
        links = [
            link
            for part, bases in census(layout).items()
            if isinstance(part, Assembly)
            for link, gain in zip(part.links, part.gains, strict=True)
            if marks[bases + part.slots[gain]].any()
        ]
        return LinkNumbers(field, marks, links) if links else None

    def read(self, path: str) -> Any:
        if len(self.links) > 1:
            raise NestedError(f"{path!r} matches {len(self.links)} links. Read their part's links.")
        return getattr(self.links[0], self.field)

    def written(self, layout: Layout, value: Any) -> Layout:
        def edit(part: Layout, marks: Array, _: bool) -> dict[str, object]:
            if not isinstance(part, Assembly):
                return {}
            links = (
                link.changed(**{self.field: value}) if marks[part.slots[gain]] else link
                for link, gain in zip(part.links, part.gains, strict=True)
            )
            return {"links": tuple(links)}

        return traverse(layout, EditMarked(self.marks, edit)).layout
