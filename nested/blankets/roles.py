"""The four roles of a Markov blanket, and the three rules that derive them from a graph.

The paper is Hipólito et al. 2021, *Markov blankets in the brain*. Its Eq. 2 forbids an edge from
an external node to an internal or active one, and from an internal node to a sensory or external
one. Each rule starts from internal and external nodes, and moves some into the blanket until no
such edge is left. They differ in the side from which they take them.
"""

from collections.abc import Callable

import numpy as np

from nested._util.arrays import Array

ROLES = ("internal", "active", "sensory", "external")
INTERNAL, ACTIVE, SENSORY, EXTERNAL = range(4)
WITH_PARENT, WITH_CHILD = False, True

# The rules' one question to a graph. ``find(roles, (INTERNAL,), WITH_CHILD, (EXTERNAL,))`` gives
# an index of the internal nodes that have an external child.
Find = Callable[[Array, tuple[int, ...], bool, tuple[int, ...]], Array]


def blanket_outside(roles: Array, find: Find) -> Array:
    """The blanket lies around the internal nodes (Hipólito et al. 2021, Section 1 and Fig. 2).

    Their children are active. The other parents of internal and active nodes are sensory. The
    paper calls a child's other parents active, but that breaks Eq. 2 if the outside feeds one.
    """
    roles = roles.copy()
    roles[find(roles, (EXTERNAL,), WITH_PARENT, (INTERNAL,))] = ACTIVE
    roles[find(roles, (EXTERNAL,), WITH_CHILD, (INTERNAL, ACTIVE))] = SENSORY
    return roles


def blanket_across(roles: Array, find: Find) -> Array:
    """The blanket lies across a particle's edge (Hipólito et al. 2021, Figs. 3 and 4).

    Its nodes with a child outside are active, and its parents outside are sensory. So neighbours'
    blankets overlap: one's active node is the other's sensory one.
    """
    roles = roles.copy()
    roles[find(roles, (INTERNAL,), WITH_CHILD, (EXTERNAL,))] = ACTIVE
    roles[find(roles, (EXTERNAL,), WITH_CHILD, (INTERNAL, ACTIVE))] = SENSORY
    return roles


def blanket_inside(roles: Array, find: Find) -> Array:
    """The blanket lies inside a particle (the particular states of Hipólito et al. 2021, Fig. 2).

    Its nodes with a parent outside are sensory. The others with a child that is outside or
    sensory are active. So particles can tile a system. Some nodes may be in the blanket already.
    """
    roles = roles.copy()
    roles[find(roles, (INTERNAL, ACTIVE), WITH_PARENT, (EXTERNAL,))] = SENSORY
    roles[find(roles, (INTERNAL,), WITH_CHILD, (SENSORY, EXTERNAL))] = ACTIVE
    return roles


def no_blanket(inside: Array) -> Array:
    """The roles to start from: marked nodes are internal, and the rest external."""
    return np.where(inside, INTERNAL, EXTERNAL)


def finder(neighbours: Callable[[Array, bool], Array]) -> Find:
    """``neighbours(marked, backward)`` marks the children, or the parents, of marked nodes."""
    return lambda roles, own, with_child, theirs: (
        np.isin(roles, own) & neighbours(np.isin(roles, theirs), with_child)
    )
