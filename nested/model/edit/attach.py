"""``attach``: add parts and links to a model, and leave its paths and its noise as they are."""

from collections.abc import Iterable, Mapping

import numpy as np
from attrs import evolve

from nested.model.build import checked_links, compose, refuse_clashes
from nested.model.edit.editing import edited
from nested.model.layout import Assembly
from nested.model.links.link import Link, gains_given
from nested.model.links.through import expanded
from nested.model.particle import Particle, require_particle


def attach(
    model: Particle, parts: Mapping[str, Particle], links: Iterable[Link] | Link = ()
) -> Particle:
    """Add parts, such as observers, and links at the top of a composite. Either may be empty.

    A unit or a repeat has no place for parts. It becomes the part ``model``, with the same noise.

    >>> import nested, scales
    >>> probe = nested.unit("dx/dt = v - x", inputs=["v"], observer=True)
    >>> attach(scales.neuron_pair(), {"probe": probe}, nested.Link("pre.v", "probe.v")).states
    ('pre.v', 'pre.w', 'post.v', 'post.w', 'probe.x')
    """
    layout, links = require_particle(model, "The model").layout, checked_links(links)
    added = np.zeros(0) if isinstance(parts, Mapping) and not parts else compose(parts).values
    if not isinstance(layout, Assembly):
        inner = Particle(evolve(layout, origins=layout.origins or ()), model.values)
        return attach(compose({"model": inner}), parts, links)
    every_link = (*layout.links, *links)
    names = dict.fromkeys(link.name for link in every_link if link.name)
    taken = {"a part": layout.parts, "a variable": layout.own.inputs}
    refuse_clashes({**taken, "a new part": parts, "a link": names})
    every_part = {**layout.parts, **{name: part.layout for name, part in parts.items()}}
    full = expanded(evolve(layout, parts=every_part, links=every_link))
    added = np.r_[added, np.zeros(full.size - full.offsets[len(every_part)])]

    def edit(*_: object) -> dict[str, object]:
        return {"parts": full.parts, "links": full.links}

    whole, _ = edited(model, np.zeros(layout.size, np.uint8), edit)
    values = np.r_[whole.values[: whole.layout.size - len(added)], added]
    return Particle(whole.layout, values).set(gains_given((*model.links, *links)))
