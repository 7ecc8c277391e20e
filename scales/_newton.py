"""Newtonian particles (Eq. 4), in any consistent units."""

from typing import Any

import numpy as np

import nested
from scales._arguments import count, shaped

AXES = "xyz"

BODY = """
dx/dt = px/m; dy/dt = py/m; dz/dt = pz/m
dpx/dt = Fx; dpy/dt = Fy; dpz/dt = Fz
mass = m
kinetic = (px**2 + py**2 + pz**2) / (2*m)
"""

# x, y and z lead from a pair's first body to its second, and F is the force on the first.
PAIR = "Fx = pull*x; Fy = pull*y; Fz = pull*z; r2 = x**2 + y**2 + z**2\n"
LAWS = {
    "spring": (
        "pull = k*(1 - length/sqrt(r2)); potential = k*(sqrt(r2) - length)**2/2",
        {"k": 1.0, "length": 1.0},
    ),
    "gravity": (
        "pull = -potential/(r2 + softening**2); potential = -G*m1*m2/sqrt(r2 + softening**2)",
        {"G": 1.0, "softening": 0.1},
    ),
}


def newtonian(
    n: int = 2,
    force: str = "spring",
    *,
    masses: Any = 1.0,
    positions: Any = None,
    momenta: Any = 0.0,
) -> nested.Particle:
    """``n`` point ``bodies`` in three dimensions, every two joined by a spring or by gravity.

    A body's position ``x, y, z`` is active and its momentum ``px, py, pz`` internal. It senses
    the others' positions, through the force ``Fx, Fy, Fz`` that the stateless ``pairs`` work out.
    The energy is the sum of ``bodies.kinetic`` and ``pairs.potential``.

    ``positions`` and ``momenta`` have a row for each body. By default, the bodies start at rest
    and spread over the unit sphere. The blanket of the whole is that of ``bodies[0]``.
    """
    if not isinstance(force, str) or force not in LAWS:
        raise nested.NestedError(f"force must be 'spring' or 'gravity', got {force!r:.60}.")
    shape = count(n, "n", 5000), 3
    places = _on_sphere(n) if positions is None else positions
    start = np.hstack([shaped(places, shape, "positions"), shaped(momenta, shape, "momenta")])
    position, momentum, forces = ([f"{kind}{axis}" for axis in AXES] for kind in ("", "p", "F"))
    if not (shaped(masses, (n,), "masses") > 0).all():
        raise nested.NestedError("masses must be positive.")
    body = nested.unit(
        BODY,
        params={"m": 1},
        inputs=forces,
        blanket={"sensory": forces, "active": position},
        scale="body",
        dt=0.001,
    )
    bodies = body.repeat(n).set(
        {"m": masses} | dict(zip(position + momentum, start.T, strict=True))
    )
    parts, links = {"bodies": bodies}, []
    blanket = {"active": [f"bodies[0].{axis}" for axis in position]}
    if n > 1:
        law, params = LAWS[force]
        pair = nested.unit(PAIR + law, params=params, inputs=[*AXES, "m1", "m2"])
        parts["pairs"], links = pair.repeat(n * (n - 1) // 2), _links(n, force == "gravity")
        blanket["sensory"] = [f"bodies[1:].{axis}" for axis in position]
        blanket["external"] = [f"bodies[1:].{axis}" for axis in momentum]
    return nested.compose(parts, links, blanket=blanket, scale="system")


def _on_sphere(n: int) -> Any:
    """A Fibonacci lattice."""
    height, angle = 1 - (2 * np.arange(n) + 1) / n, np.pi * (3 - np.sqrt(5)) * np.arange(n)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def _links(n: int, weighs: bool) -> list[nested.Link]:
    import scipy.sparse

    first, second = (scipy.sparse.eye_array(n).tocsr()[at] for at in np.triu_indices(n, 1))
    links = [nested.Link(f"bodies.{a}", f"pairs.{a}", second - first) for a in AXES]
    links += [nested.Link(f"pairs.F{a}", f"bodies.F{a}", (first - second).T) for a in AXES]
    masses = [("pairs.m1", first), ("pairs.m2", second)] * weighs
    return links + [nested.Link("bodies.mass", *end) for end in masses]
