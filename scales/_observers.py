"""What instruments see: field potentials, EEG and MEG, and BOLD."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import nested
from scales._arguments import finite
from scales._regions import MILLISECONDS, checked_second
from scales._time_unit import second_in

Paths = str | Sequence[str]
_LABEL = re.compile(r'\[([^\W\d]\w*|"(?:[^"\\]|\\.)*")\]')

STOPPED_FLOW = (
    "The blood flow has stopped, because its drive fell too far. The Balloon model needs a steady "
    "drive above about -0.28, at the default feedback of 0.32. Lower the weight= of with_bold, or "
    "drive it by activity that is 0 at rest."
)
# SPM's form of the Balloon model, in the logarithms of inflow, volume and deoxyhaemoglobin.
# As in SPM, nothing holds the inflow above 0, where the model ends. The comment on it is what a
# run's error then says.
BALLOON = f"""
ds/dt = (neural - decay*s - feedback*(f - 1)) / second
dlog_f/dt = s/f / second  # diverges: {STOPPED_FLOW}
dlog_v/dt = (f - outflow) / (transit*v) / second
dlog_q/dt = (f*(1 - (1 - extraction)**(1/f))/extraction - outflow*q/v) / (transit*q) / second
f = exp(log_f)
v = exp(log_v)
q = exp(log_q)
outflow = exp(log_v/stiffness)
oxygen = extraction*echo*(4.3*offset*(1 - q) + ratio*slope*(1 - q/v))
signal = volume * (oxygen + (1 - ratio)*(1 - v))
"""
BALLOON_VALUES = {
    "decay": 0.64, "feedback": 0.32, "transit": 2.0, "stiffness": 0.32, "extraction": 0.4,
    "volume": 4.0, "offset": 40.3, "slope": 25.0, "echo": 0.04, "ratio": 1.0,
}  # fmt: skip


def balloon(*, power: bool = False, second: float = MILLISECONDS) -> nested.Particle:
    """The Balloon model, from the input ``drive`` to the BOLD ``signal`` in percent, at 1.5 T.

    Its parameters are per second, and ``second`` is the length of one in the model's time. With
    ``power``, blood flow follows the square of the drive.
    """
    equations = BALLOON + ("neural = drive**2" if power else "neural = drive")
    params = BALLOON_VALUES | {"second": checked_second(second)}
    return nested.unit(equations, params=params, inputs=["drive"], dt=second / 20, observer=True)


def sensor() -> nested.Particle:
    """An electrode or a magnetometer: ``signal = gain*field + offset``."""
    params = {"gain": 1, "offset": 0}
    return nested.unit(
        "signal = gain*field + offset", params=params, inputs=["field"], observer=True
    )


def _sites(model: nested.Particle, paths: Paths, labels: Iterable[object] | None) -> Any:
    """The labels that the matches have, unless others are given; or else their number."""
    matches = [own for path in _listed(model, paths) for own in model.paths(path)]
    found = [_LABEL.findall(path) for path in matches]
    own = [json.loads(one[-1]) if one[-1][0] == '"' else one[-1] for one in found if one]
    if labels is None:
        return own if len(set(own)) == len(matches) else len(matches)
    if (given := list(map(str, labels))) != own and sorted(given) == sorted(own):
        raise nested.NestedError(
            "labels has the model's own labels in another order. Leave it out."
        )
    return given


def _listed(model: nested.Particle, paths: Paths) -> Sequence[str]:
    if not isinstance(model, nested.Particle) or not isinstance(paths, str | Sequence):
        raise nested.NestedError("An observer needs a model, and a path or a list of paths.")
    return [paths] if isinstance(paths, str) else paths


def _inside(model: nested.Particle, paths: Paths) -> list[str]:
    """``attach`` gives a model with no named parts a name, and a ``*`` would match the observer."""
    found = [
        own
        for path in _listed(model, paths)
        for own in (model.paths(path) if "*" in path else [path])
    ]
    if any(not name.startswith("[") for name in model.parts):
        return found
    return [f"model{'' if own.startswith('[') else '.'}{own}" for own in found]


def with_bold(
    model: nested.Particle,
    activity: Paths | None = None,
    afferent: Paths | None = None,
    *,
    weight: float = 1.0,
    power: bool = False,
    second: float | None = None,
    labels: Iterable[object] | None = None,
    name: str = "bold",
) -> nested.Particle:
    """The model with a ``balloon`` for each region, read as ``bold.signal``.

    Each path matches one variable in each region: its local ``activity``, such as
    ``"cols.sp.rate"``, or its ``afferent`` input, such as ``"cols.forward"``. The links are
    ``bold_activity`` and ``bold_afferent``, so their gains can be fitted or compared.

    ``second`` is the length of a second in the model's time: 1 for a model in seconds, and 1000
    for one in milliseconds. It may be left out for ``regions``, and for a model with parts from
    the catalogue whose time constants are 1 or more.
    """
    paths = {kind: path for kind, path in (("activity", activity), ("afferent", afferent)) if path}
    if not paths:
        raise nested.NestedError("BOLD needs a drive. Give the path of activity, afferent or both.")
    sites = _sites(model, next(iter(paths.values())), labels)
    vessels = balloon(power=power, second=second_in(model, second))
    links = [
        nested.Link(
            _inside(model, path), f"{name}.drive", weight, name=f"{name}_{kind}", pairwise=True
        )
        for kind, path in paths.items()
    ]
    return nested.attach(model, {name: vessels.repeat(sites)}, links)


def with_field_potentials(
    model: nested.Particle,
    sources: Paths | Mapping[str, float],
    *,
    labels: Iterable[object] | None = None,
    name: str = "lfp",
) -> nested.Particle:
    """The model with a ``sensor`` for each site, read as ``lfp.signal``.

    ``sources`` is a path with a match at each site, or several with their weights, such as
    ``{"cols.sp.v": 0.8, "cols.dp.v": 0.2}``.
    """
    weights: list[tuple[Paths, float]] = (
        list(sources.items()) if isinstance(sources, Mapping) else [(sources, 1)]
    )
    if not weights:
        raise nested.NestedError("A field potential needs at least one source.")
    links = [
        nested.Link(
            _inside(model, path), f"{name}.field", finite(weight, "A weight"), pairwise=True
        )
        for path, weight in weights
    ]
    return nested.attach(
        model, {name: sensor().repeat(_sites(model, weights[0][0], labels))}, links
    )


def with_sensors(
    model: nested.Particle,
    sources: Paths,
    lead_field: Any,
    *,
    labels: Iterable[object] | None = None,
    name: str = "eeg",
) -> nested.Particle:
    """The model with EEG or MEG, read as ``eeg.signal``. The lead field is ``[sensor, source]``.

    A data frame's index labels the sensors.
    """
    link = nested.Link(_inside(model, sources), f"{name}.field", lead_field)
    if np.ndim(link.weight) != 2:
        raise nested.NestedError(f"The lead field must be a matrix, not {np.shape(link.weight)}.")
    if labels is None and hasattr(lead_field, "columns"):
        labels = lead_field.index
    sensors = sensor().repeat(link.weight.shape[0] if labels is None else labels)
    return nested.attach(model, {name: sensors}, link)
