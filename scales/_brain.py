"""The paper's Fig. 5: a Markov blanket of networks."""

import nested
from scales._network import hierarchy

# Lower and higher network. The paper states the visual-attention link and the mediating role of
# the default mode network; the rest of this wiring is inferred from its caption.
PATHWAYS = (
    ("visual", "dorsal_attention"),
    ("visual", "ventral_attention"),
    ("dorsal_attention", "default_mode"),
    ("ventral_attention", "default_mode"),
    ("default_mode", "sensorimotor"),
)


def brain(
    columns: int = 4, neurons: int | None = 32, *, delay: float = 16.0, noise: float = 0.5
) -> nested.Particle:
    """Five networks, each a hierarchy of columns, of populations, of neurons.

    ``visual`` is internal, ``dorsal_attention`` and ``ventral_attention`` are active,
    ``default_mode`` is sensory and ``sensorimotor`` is external. Links between networks take
    ``delay`` ms, and are named like ``visual_to_dorsal_attention``.
    """
    chain = hierarchy(columns, neurons=neurons, noise=noise)
    links = []
    for lower, higher in PATHWAYS:
        top, bottom = f"{lower}.cols[-1]", f"{higher}.cols[0]"
        links += [
            nested.Link(
                f"{top}.sp.rate", f"{bottom}.forward", delay=delay, name=f"{lower}_to_{higher}"
            ),
            nested.Link(
                f"{bottom}.dp.rate", f"{top}.backward", delay=delay, name=f"{higher}_to_{lower}"
            ),
        ]
    return nested.compose(
        {name: chain for pathway in PATHWAYS for name in pathway},
        links,
        blanket={
            "active": ["dorsal_attention", "ventral_attention"],
            "sensory": ["default_mode"],
            "external": ["sensorimotor"],
        },
        scale="brain",
    )
