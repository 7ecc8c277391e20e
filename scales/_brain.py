"""The paper's Fig. 5, a Markov blanket of networks, and one level above it."""

import nested
from scales._network import default_noise, hierarchy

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
    columns: int = 4,
    neurons: int | None = 32,
    *,
    delay: float = 16.0,
    cell: nested.Particle | None = None,
    noise: float | None = None,
) -> nested.Particle:
    """Five networks, each a hierarchy of columns, of populations, of neurons.

    ``visual`` is internal, ``dorsal_attention`` and ``ventral_attention`` are active,
    ``default_mode`` is sensory and ``sensorimotor`` is external. Links between networks take
    ``delay`` ms, and are named like ``visual_to_dorsal_attention``.
    """
    chain = hierarchy(columns, neurons=neurons, cell=cell, noise=default_noise(noise, cell))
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


def two_brains(
    one: nested.Particle | None = None, *, coupling: float = 1.0, delay: float = 100.0
) -> nested.Particle:
    """Two copies of a brain, ``first`` and ``second``, that meet through their blankets alone.

    The top of each active attention network reaches the bottom of the other's sensory
    ``default_mode`` network after ``delay`` ms, by the links ``first_to_second`` and
    ``second_to_first``. The blanket is declared from the side of ``first``.
    """
    one = brain() if one is None else one
    attention = ("dorsal_attention", "ventral_attention")
    links = [
        nested.Link(
            [f"{sender}.{network}.cols[-1].sp.rate" for network in attention],
            f"{receiver}.default_mode.cols[0].forward",
            coupling,
            delay,
            name=f"{sender}_to_{receiver}",
        )
        for sender, receiver in (("first", "second"), ("second", "first"))
    ]
    return nested.compose(
        {"first": one, "second": one},
        links,
        blanket={
            "active": [f"first.{network}" for network in attention],
            "sensory": ["first.default_mode"],
            "external": ["first.sensorimotor", "second"],
        },
        scale="dyad",
    )
