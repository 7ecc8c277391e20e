"""Where a model's noise is, and the model without it."""

from typing import Any

import numpy as np

from nested._util.arrays import Array, shifted
from nested.equations.equations import noise_parameter
from nested.equations.expression import leaf
from nested.model.edit.editing import Draft, edited
from nested.model.flatten import census
from nested.model.layout import Layout, Unit
from nested.model.particle import Particle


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
