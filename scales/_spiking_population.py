"""Cells that each hear their own Poisson afferents, behind one input and one output."""

import nested


def spiking_population(
    cells: nested.Particle,
    onto: str,
    *,
    background: float | None,
    weight: float,
    spikes_per_drive: float = 1.0,
    current_per_drive: float = 0.0,
) -> nested.Particle:
    """A population with the input ``drive`` and the output ``rate``, both in spikes per ms.

    Args:
        cells: A repeat of cells.
        onto: The state that spikes make jump.
        background: The spikes per ms that each cell hears, or ``None`` to have no afferents.
        weight: The jump for each of those.
        spikes_per_drive: What a unit of ``drive`` adds to the background.
        current_per_drive: What it adds to each cell's ``I``.
    """
    parts, links = {"cells": cells}, []
    if background is not None:
        parts["background"] = nested.poisson(background).repeat(len(cells.get("v")))
        links += [
            nested.Link("drive", "background.drive", spikes_per_drive),
            nested.Link(
                "background.spike", f"cells.{onto}", weight, name="afferents", pairwise=True
            ),
        ]
    if current_per_drive:
        links.append(nested.Link("drive", "cells.I", current_per_drive))
    return nested.compose(
        parts,
        links,
        inputs=["drive"],
        outputs={"rate": "cells.spike"},
        blanket={
            "sensory": ["drive", f"cells.{onto}"],
            "active": [] if onto == "v" else ["cells.v"],
        },
        scale="population",
    )
