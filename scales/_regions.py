"""The bilinear and non-linear neural models of fMRI, with one state for each region."""

from collections.abc import Mapping, Sequence

import nested
from scales._arguments import finite

MILLISECONDS = 1000.0  # in a second
SECOND = "one_second"  # the parameter by which a region states its unit of time


def checked_second(second: object) -> float:
    if (length := finite(second, "second")) <= 0:
        raise nested.NestedError(
            f"second is the length of one in the model's time, such as 1 or 1000. Got {second!r}."
        )
    return length


def regions(
    names: Sequence[str],
    connections: Mapping[tuple[str, str], float],
    modulations: Mapping[tuple[str, str, str], float] | None = None,
    *,
    decay: float = 0.5,
    noise: float = 0.0,
    second: float = MILLISECONDS,
) -> nested.Particle:
    """Regions with the activity ``z``: ``dz/dt = (A + sum(u B) + sum(z D)) z + C u``.

    ``connections[source, target]`` is an entry of A or, if the source is no region, of C, and the
    source is then an input. ``modulations[by, source, target]`` is an entry of B for an input, or
    of D for a region. Each is the gain, per second, of a link named like ``V1_to_V5`` or
    ``motion_on_V1_to_V5``. Every region also has ``decay``, per second. ``second`` is the length
    of one in the model's time, which by default is in milliseconds.
    """
    if not isinstance(connections, Mapping) or len(set(names)) < len(names):
        raise nested.NestedError(
            "regions takes distinct names, and a dict {(source, target): gain}."
        )
    per_second = 1 / checked_second(second)
    region = nested.unit(
        f"dz/dt = drive - decay*z/{SECOND}",
        params={"decay": decay, SECOND: second},
        inputs=["drive"],
        noise={"z": noise} if finite(noise, "noise") else None,
        blanket={"sensory": ["drive"], "active": ["z"]},
        scale="region",
        dt=second / 20,
    )
    gate = nested.unit("out = signal*control", inputs=["signal", "control"])
    parts, inputs, links, gains = dict.fromkeys(names, region), dict[str, None](), [], {}

    def read(name: str) -> str:
        if name not in names:
            inputs[name] = None
        return f"{name}.z" if name in names else name

    for key, gain in (*connections.items(), *(modulations or {}).items()):
        if not isinstance(key, tuple) or len(key) not in (2, 3) or key[-1] not in names:
            raise nested.NestedError(f"{key!r} must be a tuple of names that ends in a region.")
        *by, source, target = key
        name, start = "_on_".join([*by, f"{source}_to_{target}"]), read(source)
        for control in by:
            parts[f"{name}_gate"] = gate
            links.append(nested.Link(start, f"{name}_gate.signal"))
            links.append(nested.Link(read(control), f"{name}_gate.control"))
            start = f"{name}_gate.out"
        links.append(nested.Link(start, f"{target}.drive", per_second, name=name))
        gains[f"{name}.gain"] = gain
    return nested.compose(parts, links, inputs=inputs, scale="network").set(gains)
