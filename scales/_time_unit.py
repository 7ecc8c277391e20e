"""The unit of a model's time, which its equations do not state."""

from collections.abc import Callable, Iterator
from functools import cache

import nested
from scales._cells import fitzhugh_nagumo, hodgkin_huxley, morris_lecar
from scales._integrate_and_fire import (
    CURRENTS,
    SYNAPSES,
    adaptive_exponential,
    izhikevich,
    leaky_integrate_and_fire,
    quadratic_integrate_and_fire,
)
from scales._masses import jansen_rit, wilson_cowan
from scales._neuron import neuron
from scales._population import population
from scales._regions import MILLISECONDS, SECOND, checked_second
from scales._theta import theta_mean_field, theta_neuron

# A membrane's or a synapse's time constant lies above this in milliseconds, and below in seconds.
SHORTEST_IN_MILLISECONDS = 1.0

Signature = tuple[object, ...]


def second_in(model: nested.Particle, given: float | None) -> float:
    """The length of a second: as given, as ``regions`` was told, or as the catalogue has it."""
    units = list(_kinds_of_unit(model))
    seconds = {float(unit.get(SECOND)) for unit in units if SECOND in unit.parameters}
    if given is not None:
        seconds.add(checked_second(given))
    if len(seconds) > 1:
        raise nested.NestedError(
            f"A second is given as both {min(seconds):g} and {max(seconds):g}. Pass the same "
            "second= to regions, whose default is 1000, and to with_bold, or leave it out here."
        )
    if seconds:
        return seconds.pop()
    verdicts = [check(unit) for unit in units if (check := _catalogue().get(_signature(unit)))]
    if verdicts and all(verdicts):
        return MILLISECONDS
    raise nested.NestedError(
        "Blood flow takes seconds to respond, and this model does not say what its unit of time "
        "is. Pass second=1 if it is in seconds, or second=1000 if it is in milliseconds."
    )


def _kinds_of_unit(model: nested.Particle) -> Iterator[nested.Particle]:
    kinds = {hash(part): part for part in model.parts.values()}  # copies of one kind hash alike
    if not kinds:
        yield model
    for part in kinds.values():
        yield from _kinds_of_unit(part)


def _signature(unit: nested.Particle) -> Signature:
    """What stays as it is when a unit is given other values or noise, or is saved."""
    parameters = frozenset(path for path in unit.parameters if path.split(".")[-1] != "noise")
    return unit.states, parameters, unit.blanket, unit.scale


@cache
def _catalogue() -> dict[Signature, Callable[[nested.Particle], bool]]:
    """For each unit, whether its time constant is still one in milliseconds."""

    def tau(unit: nested.Particle) -> bool:
        return bool(unit.get("tau") >= SHORTEST_IN_MILLISECONDS)

    def membrane(unit: nested.Particle) -> bool:
        return bool(unit.get("C") >= SHORTEST_IN_MILLISECONDS * unit.get("gL"))

    def synapse(unit: nested.Particle) -> bool:
        return bool(unit.get("a") <= 1 / SHORTEST_IN_MILLISECONDS)

    return {
        **{_signature(make()): tau for make in (neuron, population, wilson_cowan, fitzhugh_nagumo)},
        **{_signature(make()): membrane for make in (hodgkin_huxley, morris_lecar)},
        _signature(jansen_rit()): synapse,
        **{_signature(leaky_integrate_and_fire(kind)): tau for kind in SYNAPSES},
        **{_signature(adaptive_exponential(kind)): membrane for kind in SYNAPSES},
        # These have no time constant that could be changed.
        **{_signature(make()): lambda _: True for make in (theta_neuron, theta_mean_field)},
        **{_signature(izhikevich(synapse=kind)): lambda _: True for kind in SYNAPSES},
        **{_signature(quadratic_integrate_and_fire(0, kind)): lambda _: True for kind in CURRENTS},
    }
