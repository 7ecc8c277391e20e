"""The unit of a model's time, which its equations do not state."""

from functools import cache

import nested
from scales._cells import fitzhugh_nagumo, hodgkin_huxley, morris_lecar
from scales._masses import jansen_rit, wilson_cowan
from scales._neuron import neuron
from scales._population import population
from scales._regions import MILLISECONDS
from scales._theta import theta_mean_field, theta_neuron

LONGEST_STEP_IN_SECONDS = 2.0  # blood flow cannot be followed with a longer one


def second_in(model: nested.Particle) -> float:
    """The length of a second, for a model that can only be in milliseconds."""
    if (model.dt or 0) > LONGEST_STEP_IN_SECONDS or _has_catalogued_part(model):
        return MILLISECONDS
    raise nested.NestedError(
        "Blood flow takes seconds to respond, and this model does not say what its unit of time "
        "is. Pass second=1 if it is in seconds, or second=1000 if it is in milliseconds."
    )


def _has_catalogued_part(model: nested.Particle) -> bool:
    kinds = {hash(part): part for part in model.parts.values()}  # copies of one kind hash alike
    if not kinds:
        return _signature(model) in _catalogued()
    return any(map(_has_catalogued_part, kinds.values()))


def _signature(unit: nested.Particle) -> tuple[object, ...]:
    """What stays as it is when a unit is given other values or noise, or is saved."""
    parameters = frozenset(path for path in unit.parameters if path.split(".")[-1] != "noise")
    return unit.states, parameters, unit.blanket, unit.scale


@cache
def _catalogued() -> list[tuple[object, ...]]:
    cells = neuron, hodgkin_huxley, fitzhugh_nagumo, morris_lecar, theta_neuron
    masses = population, jansen_rit, wilson_cowan, theta_mean_field
    return [_signature(make()) for make in (*cells, *masses)]
