"""``clamp`` and ``mix``: put another source in a variable's place, wholly or in part."""

from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, positive_number, real_number, refuse_entries
from nested._util.errors import NestedError
from nested.equations.expression import ONE, Expr, leaf, number
from nested.equations.parse import parse_expression
from nested.model.build import unit
from nested.model.edit.attach import attach
from nested.model.edit.editing import Draft, edited, scaled_links, unused
from nested.model.flatten import functions_of, link_edges
from nested.model.layout import Assembly, Layout, copies_of
from nested.model.links.link import Link
from nested.model.particle import Particle, checked_values, require_particle
from nested.model.paths.kinds import INPUT, OUTPUT, PARAMETER, SPIKES, kinds, variables
from nested.model.paths.naming import paths_of


def clamp(model: Particle, path: str, source: Any = None) -> Particle:
    """Hold the variables at a path to a source. A clamped state is no longer a state.

    Args:
        model: Any particle.
        path: States, defined quantities, inputs or outputs.
        source: A number, or one for each match, kept in a new parameter such as ``v_clamp``. Or
            an expression of ``t`` and the unit's names, as text. Or the path of another
            variable. If left out, ``v_clamp`` is an input, for any stimulus to drive.

    >>> import nested, scales
    >>> held = clamp(scales.fitzhugh_nagumo(), "v", "1 if t > 1 else 0")
    >>> held.states, nested.simulate(held, 2, every=2)["v"]
    (('w',), array([0., 1.]))
    """
    return _intervene(require_particle(model, "The model"), path, source, _Change("clamp", 1.0))


def mix(
    model: Particle, path: str, source: Any, share: float, *, tau: float | None = None
) -> Particle:
    """Take a share of the variables at a path from another source, given as for ``clamp``.

    The right side ``f`` of an equation becomes ``(1 - share)*f + share*source``, and its noise
    stays. In continuous time a state is drawn to the source instead, with the time constant
    ``tau``: ``dx/dt = (1 - share)*f + share*(source - x)/tau``. A variable ``x`` gains
    ``x_source`` and the parameter ``x_share``. For an input, its links are scaled by ``1 - share``.

    >>> import nested, scales
    >>> round(nested.linearise(mix(scales.loop(), "s", -1, share=0.2)).mean("eta"), 6)
    0.24
    """
    if not 0 <= (share := real_number(share, "share")) <= 1:
        raise NestedError(f"share must be from 0 to 1, got {share}.")
    change = _Change("source", share, None if tau is None else positive_number(tau, "tau"))
    return _intervene(require_particle(model, "The model"), path, source, change)


@frozen
class _Change:
    """The new variable is an expression if there is one, or else an input or a parameter."""

    suffix: str
    share: float
    tau: float | None = None
    expression: Expr | None = None
    is_input: bool = False

    def __call__(self, part: Layout, marks: Array, top: bool) -> dict[str, object]:
        if isinstance(part, Assembly):
            return self._of_assembly(part, marks, top)
        draft = Draft(part.own)
        names = [n for n, at in part.slots.items() if marks[at] and (top or n not in draft.inputs)]
        for name in names:
            source = self._added(draft, unused(f"{name}_{self.suffix}", part.slots))
            if self.suffix == "clamp":
                draft.flows.pop(name, None), draft.noise.pop(name, None)
                draft.inputs = [other for other in draft.inputs if other != name]
                draft.definitions[name] = source
            else:
                self._blend(draft, name, source, unused(f"{name}_share", part.slots))
        return {"equations": draft.finished()} if names else {}

    def _added(self, draft: Draft, name: str) -> Expr:
        if self.expression is not None:
            draft.definitions[name] = self.expression
        else:
            (draft.inputs if self.is_input else draft.params).append(name)
        return leaf("name", name)

    def _blend(self, draft: Draft, name: str, source: Expr, share_name: str) -> None:
        if name in draft.inputs:
            raise NestedError(f"No link feeds the input {name!r}, so there is nothing to mix with.")
        if name in draft.flows and not draft.discrete:
            if self.tau is None:
                raise NestedError(
                    f"{name!r} is a state in continuous time, so it needs a time constant with "
                    "which to follow the source. Pass tau=..., or mix into an input."
                )
            source = (source - leaf("name", name)) / number(self.tau)
        draft.params.append(share_name)
        trees = draft.flows if name in draft.flows else draft.definitions
        share = leaf("name", share_name)
        trees[name] = (ONE - share) * trees[name] + share * source

    def _of_assembly(self, part: Assembly, marks: Array, top: bool) -> dict[str, object]:
        """An input is the sum of its links, so its source is a stateless part with a link."""
        ports = (marks > 0) & (kinds(part) & INPUT > 0)
        links = scaled_links(part, np.ones(part.size, bool), ports, 1 - self.share)
        if not top or not ports.any():
            return {"links": links}
        name = unused(self.suffix, {*part.parts, *part.slots, *(link.name or "" for link in links)})
        template = unit("signal = 0").layout
        draft = Draft(template.own)
        draft.definitions["signal"] = self._added(draft, f"signal_{self.suffix}")
        signal = evolve(template, equations=draft.finished())  # type: ignore[call-arg]
        targets = paths_of(part, np.flatnonzero(ports))
        link = Link(f"{name}.signal", targets, self.share, pairwise=True)
        return {"links": (*links, link), "parts": {name: copies_of(signal, len(targets))}}


def _intervene(model: Particle, path: str, source: Any, change: _Change) -> Particle:
    layout = model.layout
    matched = variables(layout, path).names
    addresses, match_of = _behind_outputs(layout, matched)
    if not len(addresses) or len(set((kinds(layout)[addresses] & INPUT).tolist())) > 1:
        raise NestedError(f"{path!r} must match inputs alone, or other variables alone.")
    if (kinds(layout)[addresses] & SPIKES).any():
        raise NestedError(
            f"{path!r} stands for spikes, which cannot be held to a source. Replace the cells "
            "with nested.spike_times or nested.poisson, or cut their links."
        )
    if callable(source) or isinstance(source, Particle):
        raise NestedError(
            "A model holds equations and numbers only. Write the source as text, such as "
            "'sin(t)'; or compose it with the model and give its path; or pass None, and drive "
            f"the new input, such as v_{change.suffix}, with simulate(inputs=...)."
        )
    feeding, values = None, np.zeros(())
    if isinstance(source, str):
        feeding, expression = _read(layout, source, len(matched))
        change = evolve(change, expression=expression)
    elif source is not None:
        values = checked_values(layout, path, matched, source)
        refuse_entries(np.isinf(values), "The source is infinite", "Give a finite number.")

    marks = np.zeros(layout.size, np.uint8)
    marks[addresses] = 1
    new, fresh = edited(
        model, marks, evolve(change, is_input=source is None or feeding is not None)
    )
    stems = np.array(
        [name.rstrip("0123456789") for name in paths_of(new.layout, fresh, folded=True)]
    )
    added, shares = (fresh[np.char.endswith(stems, f"_{end}")] for end in (change.suffix, "share"))
    settings = new.values.copy()
    settings[shares] = change.share
    if kinds(new.layout)[added[0]] & PARAMETER:
        settings[added] = np.broadcast_to(values, len(matched))[match_of]
    new = Particle(new.layout, settings)
    if feeding is None:
        return new
    sources = paths_of(layout, np.broadcast_to(feeding, len(matched))[match_of])
    link = Link(sources, paths_of(new.layout, added), pairwise=True)
    return attach(new, {}, link)


def _behind_outputs(layout: Layout, matched: Array) -> tuple[Array, Array]:
    """An output stands for what it is the mean of. Gives addresses, and the match behind each."""
    flags, match_of = kinds(layout), np.full(layout.size, -1)
    match_of[matched] = np.arange(len(matched))
    while (outputs := (match_of >= 0) & (flags & OUTPUT > 0)).any():
        edges = link_edges(layout)
        edges = edges[outputs[edges.target]]
        inherited = match_of[edges.target]
        match_of[outputs] = -1
        match_of[edges.source] = inherited
    return np.flatnonzero(match_of >= 0), match_of[match_of >= 0]


def _read(layout: Layout, text: str, count: int) -> tuple[Array | None, Expr | None]:
    """The variables that some text names, or else the expression that it spells."""
    try:
        found = variables(layout, text).names if isinstance(layout, Assembly) else None
    except NestedError as as_path:
        try:
            return None, parse_expression(text, "The source", functions_of(layout))
        except NestedError as error:
            raise NestedError(f"{error} Nor is it a path. {as_path}") from None
    if found is None:
        return None, parse_expression(text, "The source", functions_of(layout))
    if len(found) not in (1, count):
        raise NestedError(
            f"The source {text!r} matches {len(found)} variables. Name one, or one for each of "
            f"the {count} that change."
        )
    return found, None
