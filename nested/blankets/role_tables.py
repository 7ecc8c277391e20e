"""Find the edges that break a table of roles, for all instances of a particle at once.

The state graph is never built: through a population's mean, it is quadratic in the number of
cells. A first search asks only which forbidden nodes each instance reaches, which is linear.
Pairs are then worked out for those alone.
"""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, find, joined, shifted
from nested.blankets.graph.wiring import NO_LINK, Adjacency, Wiring, pair, unpair
from nested.blankets.roles import ACTIVE, EXTERNAL, INTERNAL, SENSORY

THROUGH = 4  # the role of a variable that is looked through
VARIABLES_AT_ONCE = 2**16
OFFENDERS_AT_ONCE = 256
UNSHIELDED = "no state stands between an internal state and the outside"
EXPOSED = "an internal state shows through an active quantity"

Found = tuple[Array, Array, Array]  # the instance, source and target of each forbidden edge


@frozen
class _Rule:
    """No edge may run from a near role to a far one or, if not ``forward``, the other way."""

    near: tuple[int, ...]
    far: tuple[int, ...]
    forward: bool


_RULES = (
    _Rule((INTERNAL,), (SENSORY, EXTERNAL), forward=True),
    _Rule((INTERNAL, ACTIVE), (EXTERNAL,), forward=False),
)


@frozen(eq=False)
class RoleTable:
    """The roles that a blanket claims, for one instance. Instances start at ``bases``."""

    wiring: Wiring
    roles: Array
    bases: Array

    def role(self, instances: Array, variables: Array) -> Array:
        local = variables - self.bases[instances]
        inside = (local >= 0) & (local < len(self.roles))
        outside = np.where(self.wiring.is_node[variables], EXTERNAL, THROUGH)
        return np.where(inside, self.roles[local * inside], outside)

    def breaches(self) -> Iterator[tuple[Array, Iterator[Found]]]:
        """Batches of broken instances, each with a lazy listing of its forbidden edges."""
        batch = max(1, VARIABLES_AT_ONCE // max(1, len(self.roles)))
        # The first goes alone, since a caller may need no more once one is broken.
        bounds = np.unique([0, *range(1, len(self.bases), batch), len(self.bases)])
        for (first, stop), rule in product(pairwise(bounds), _RULES):
            instances = np.arange(first, stop)
            offsets = np.flatnonzero(np.isin(self.roles, rule.near))
            searchers = np.repeat(instances, len(offsets))
            starts = shifted(self.bases[instances], offsets)
            outward = self.wiring.children if rule.forward else self.wiring.parents
            route, stops = self._explore(outward, searchers, starts)
            owners, offenders = unpair(stops[np.isin(self.role(*unpair(stops)), rule.far)])
            yield owners, self._edges(rule, route, owners, offenders)

    def _edges(self, rule: _Rule, route: Array, owners: Array, offenders: Array) -> Iterator[Found]:
        """Search back from the offenders, along the route by which they were reached."""
        inward = self.wiring.parents if rule.forward else self.wiring.children
        for first in range(0, len(owners), OFFENDERS_AT_ONCE):
            batch = np.arange(first, min(first + OFFENDERS_AT_ONCE, len(owners)))
            found = inward.search(
                batch, offenders[batch], lambda at, v: find(route, pair(owners[at], v)) >= 0
            )
            at, ends = unpair(distinct(joined(pair(*stop) for stop in found)))
            wanted = np.isin(self.role(owners[at], ends), rule.near)
            near, far = ends[wanted], offenders[at[wanted]]
            yield (
                (owners[at[wanted]], near, far) if rule.forward else (owners[at[wanted]], far, near)
            )

    def is_vacuous(self) -> bool:
        """Whether no state stands between the internal states and the outside.

        That is so if the blanket has only inputs and defined quantities, which pass on what they
        are given, or if every internal state shows through an active one of those.
        """
        is_state, listed = self._is_state, np.isin(self.roles, (SENSORY, ACTIVE))
        if listed.any() and not is_state[listed].any():
            return True
        return 0 < self.exposed() == int((is_state & (self.roles == INTERNAL)).sum())

    def exposed(self) -> int:
        """The number of internal states that show through an active quantity with no state."""
        windows = self.bases[0] + np.flatnonzero(~self._is_state & (self.roles == ACTIVE))
        shown = self.neighbours(windows, False, (INTERNAL,)) if len(windows) else windows
        return int(self.wiring.is_node[shown].sum())

    @property
    def _is_state(self) -> Array:
        return self.wiring.is_node[self.bases[0] :][: len(self.roles)]

    def links_between(self, instance: int, sources: Array, targets: Array) -> list[int]:
        """The gain addresses of the links on any direct route between two sets of nodes."""
        wiring = self.wiring
        downstream, _ = self._explore(wiring.children, np.full(len(sources), instance), sources)
        upstream, _ = self._explore(wiring.parents, np.full(len(targets), instance), targets)
        _, between = unpair(np.intersect1d(downstream, upstream))
        edges = wiring.edges_into(np.r_[between, targets])
        links = wiring.links[edges[np.isin(wiring.sources[edges], np.r_[between, sources])]]
        return list(distinct(links[links != NO_LINK]).tolist())

    def neighbours(self, nodes: Array, forward: bool, roles: tuple[int, ...]) -> Array:
        """The children, or the parents, that have one of these roles for the first instance."""
        direction = self.wiring.children if forward else self.wiring.parents
        instances, found = unpair(self._explore(direction, np.zeros(len(nodes), int), nodes)[1])
        return np.asarray(found[np.isin(self.role(instances, found), roles)])

    def _explore(
        self, direction: Adjacency, instances: Array, starts: Array
    ) -> tuple[Array, Array]:
        """The pairs of an instance and a variable that searches pass through, and stop at."""
        passed = []

        def transparent(which: Array, variables: Array) -> Array:
            through = self.role(which, variables) == THROUGH
            passed.append(pair(which[through], variables[through]))
            return np.asarray(through)

        stops = [pair(*stop) for stop in direction.search(instances, starts, transparent)]
        return distinct(joined(passed)), distinct(joined(stops))
