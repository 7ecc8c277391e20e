"""``unit`` and ``compose``: check the arguments, and make the particle."""

import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from nested._util.arrays import positive_number, real_number
from nested._util.errors import NestedError, suggestion
from nested.equations.equations import checked_name, noise_parameter, parse_equations
from nested.equations.firing import Firing
from nested.equations.jitted import JittedFunction
from nested.equations.synapses import Synapse
from nested.model.layout import Assembly, Blanket, Layout, Unit
from nested.model.links.link import Link, gains_given
from nested.model.links.through import expanded
from nested.model.particle import Particle, refuse_size, require_particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.validate import refuse_bad_firing, validated

_ROLES = ("sensory", "active", "external")
_valid: weakref.WeakValueDictionary[bytes, Any] = weakref.WeakValueDictionary()


def unit(
    equations: str,
    *,
    params: Mapping[str, float] | None = None,
    inputs: Paths = (),
    init: Mapping[str, float] | None = None,
    noise: Mapping[str, float | str] | None = None,
    spike: str | None = None,
    reset: str | None = None,
    refractory: float | str | None = None,
    functions: Mapping[str, Callable[..., float]] | None = None,
    blanket: Mapping[str, Paths] | Blanket | None = None,
    scale: str | None = None,
    dt: float | None = None,
    observer: bool = False,
) -> Particle:
    """Make a particle from equations.

    Args:
        equations: One to a line: ``dx/dt = ...`` or ``x[t] = ...`` for a state, and
            ``y = ...`` for a defined quantity.
        params: The parameters and their values.
        inputs: The names that links and stimuli may feed. One that nothing feeds is 0.
        init: Initial values of states, which are otherwise 0.
        noise: Each noisy state's amplitude, as a number or an expression (Itô).
        spike: The condition on which the unit fires, such as ``"v >= -50"``. It gains the
            variable ``spike``.
        reset: The statements to run when it fires, such as ``"v = c; u += d"``.
        refractory: How long it then cannot fire, and holds the states that ``reset`` sets with
            ``=``. A number becomes the parameter ``refractory``; text may read parameters.
        functions: Your own ``@numba.njit`` functions of numbers, by the names that the
            equations call them.
        blanket: The variables promised to be ``sensory``, ``active`` or ``external``.
        scale: A label for this level, such as ``"neuron"``.
        dt: A step at which the equations are integrated accurately.
        observer: Leave the unit out of blanket analysis, as for an electrode.

    >>> unit("dx/dt = -x/tau + I", params={"tau": 10}, inputs=["I"], scale="cell")
    cell (states x; inputs I)
    """
    require_text(equations, "The equations")
    params, init, noise = _dict(params, "params"), _dict(init, "init"), _dict(noise, "noise")
    if not isinstance(refractory, str | None):
        if "refractory" in params:
            raise NestedError("refractory is a parameter already. Pass refractory='refractory'.")
        params, refractory = {**params, "refractory": refractory}, "refractory"
    firing = _firing(spike, reset, refractory)
    amplitudes = tuple(sorted((s, a if isinstance(a, str) else None) for s, a in noise.items()))
    own = (
        JittedFunction.of(checked_name(name, "a function"), function)
        for name, function in sorted(_dict(functions, "functions").items())
    )
    parsed = parse_equations(
        equations,
        tuple(sorted(params)),
        path_list(inputs, "inputs"),
        amplitudes,
        *own,
        firing=firing,
    )
    if dt is not None:
        dt = positive_number(dt, "dt")
        if parsed.discrete and dt != 1:
            raise NestedError(f"In discrete time a step lasts 1, but dt is {dt}. Leave dt out.")

    values = np.zeros(len(parsed.slots))
    for name, value in params.items():
        if not isinstance(value, float | int) and np.iterable(value) and not isinstance(value, str):
            raise NestedError(
                f"The parameter {name!r} must be a single number. "
                "For one value per copy, use repeat(n).set({name: values})."
            )
        values[parsed.slots[name]] = real_number(value, f"The parameter {name!r}")
    for name, value in init.items():
        if name not in parsed.flows:
            raise NestedError(f"init: {name!r} is not a state; {suggestion(name, parsed.flows)}")
        values[parsed.slots[name]] = _finite(value, f"The initial value of {name!r}")
    for name, size in noise.items():
        if not isinstance(size, str):
            values[parsed.slots[noise_parameter(name)]] = _finite(size, f"The noise of {name!r}")
    layout = _shared(Unit(parsed, dt, **traits_of(scale, blanket, observer)))
    refuse_bad_firing(layout, values)
    return Particle(layout, values)


def _firing(spike: str | None, reset: str | None, refractory: str | None) -> Firing | None:
    if spike is not None:
        return Firing(require_text(spike, "spike"), require_text(reset or "", "reset"), refractory)
    if reset is not None or refractory is not None:
        raise NestedError("reset and refractory need a condition to fire on, as in spike='v > 1'.")
    return None


def require_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise NestedError(f"{what} must be one piece of text, got {text!r:.60}.")
    return text


def synapse(
    equations: str = "",
    *,
    params: Mapping[str, float] | None = None,
    init: Mapping[str, float] | None = None,
    on_pre: str = "",
    on_post: str = "",
) -> Synapse:
    """States for each edge of a link from spikes, to pass as its ``through``.

    Args:
        equations: How each state relaxes between spikes, such as ``dx/dt = (1 - x)/tau``. Each is
            linear in its own state, and reads parameters besides.
        params: The parameters and their values. A named link has them as ``name.tau`` and so on.
        init: Initial values of states, which are otherwise 0. The weight ``w`` is a state too.
        on_pre: The statements to run when a spike arrives. The target gets ``jump``, by default
            the weight before them, times the link's gain. ``post.NAME`` is a state of the target.
        on_post: The statements to run when the target fires.

    >>> synapse("dx/dt = (1 - x)/800", init={"x": 1}, on_pre="jump = w*x/2; x /= 2").states
    ('w', 'x')
    """
    numbers = (
        tuple((name, _finite(value, f"{what}[{name!r}]")) for name, value in sorted(own.items()))
        for what, own in (("params", _dict(params, "params")), ("init", _dict(init, "init")))
    )
    texts = require_text(on_pre, "on_pre"), require_text(on_post, "on_post")
    return Synapse(require_text(equations, "The equations"), next(numbers), next(numbers), *texts)


def compose(
    parts: Mapping[str, Particle],
    links: Iterable[Link] | Link = (),
    *,
    inputs: Paths = (),
    outputs: Mapping[str, Paths] | None = None,
    blanket: Mapping[str, Paths] | Blanket | None = None,
    scale: str | None = None,
    observer: bool = False,
    closed_form: Particle | None = None,
) -> Particle:
    """Join particles into a larger one.

    Args:
        parts: The particles, by name.
        links: The links among them, and from the composite's own inputs.
        inputs: The composite's own inputs, which its links pass inward.
        outputs: Its own outputs, each the mean of what a path matches.
        blanket: The paths promised to be ``sensory``, ``active`` or ``external``.
        scale: A label for this level, such as ``"column"``.
        observer: Leave the composite out of blanket analysis.
        closed_form: A smaller particle with the same inputs and outputs, for ``zoom_out`` to try.

    >>> cell = unit("dx/dt = -x + I", inputs=["I"])
    >>> compose({"a": cell, "b": cell}, [Link("a.x", "b.I")], scale="pair")
    pair (2 states; 1 link)
    `- a, b: unit (states x; inputs I)
    """
    if not isinstance(parts, Mapping) or not parts:
        raise NestedError("compose needs a dict of at least one part, such as {'cell': cell}.")
    layouts = {
        checked_name(name, "a part"): require_particle(part, f"The part {name!r}").layout
        for name, part in parts.items()
    }
    links = checked_links(links)
    inputs = path_list(inputs, "inputs")
    means = {
        name: path_list(p, f"Output {name!r}") for name, p in _dict(outputs, "outputs").items()
    }
    named_links = dict.fromkeys(link.name for link in links if link.name)
    refuse_clashes(
        {"a part": layouts, "an input": inputs, "an output": means, "a link": named_links}
    )

    coarse = None
    if closed_form is not None:
        coarse = (
            require_particle(closed_form, "closed_form").layout,
            tuple(closed_form.values.tolist()),
        )
    layout = Assembly(layouts, links, inputs, means, coarse, **traits_of(scale, blanket, observer))
    refuse_size(layout.size)
    layout = _shared(expanded(layout))
    gains = gains_given(links)
    own = [0.0] * len(layout.own.inputs) + [gains.get(name, 1.0) for name in layout.own.params]
    generated = np.zeros(layout.size - layout.offsets[len(parts)])
    return Particle(layout, np.concatenate([own, *(p.values for p in parts.values()), generated]))


def checked_links(links: Iterable[Link] | Link) -> tuple[Link, ...]:
    listed = tuple(links) if isinstance(links, Iterable) else (links,)
    for link in listed:
        if not isinstance(link, Link):
            raise NestedError(f"links must hold Link(source, target) objects, got {link!r:.60}.")
    return listed


def _shared[L: Layout](layout: L) -> L:
    """Reuse an equal layout that is still alive, so that one made in a loop is checked once."""
    known: L | None = _valid.get(layout.key)
    if known is None:
        known = _valid[layout.key] = validated(layout)
    return known


def _dict(given: Mapping[str, Any] | None, what: str) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise NestedError(f"{what} must be a dict with names as its keys, got {given!r:.60}.")
    return given


def _finite(value: object, what: str) -> float:
    if math.isinf(number := real_number(value, what)):
        raise NestedError(f"{what} is infinite. Give a finite number.")
    return number


def traits_of(
    scale: str | None, blanket: Mapping[str, Paths] | Blanket | None, observer: bool
) -> dict[str, Any]:
    if scale is not None and (not isinstance(scale, str) or scale in ("", "state")):
        raise NestedError(f"scale must be a label other than 'state', got {scale!r:.60}.")
    if blanket is not None and not isinstance(blanket, Blanket):
        for role in _dict(blanket, "blanket"):
            if role not in _ROLES:
                raise NestedError(
                    f"blanket: {role!r} is not a role to list. List 'sensory', 'active' and "
                    "perhaps 'external' paths; the other states are internal."
                )
        blanket = Blanket(
            **{role: path_list(p, f"blanket[{role!r}]") for role, p in blanket.items()}
        )
    return {"scale": scale, "blanket": blanket, "observer": bool(observer)}


def refuse_clashes(names: Mapping[str, Iterable[str]]) -> None:
    seen: dict[str, str] = {}
    for role, listed in names.items():
        for name in listed:
            if checked_name(name, role) in seen:
                raise NestedError(f"{name!r} names both {seen[name]} and {role}. Rename one.")
            seen[name] = role
