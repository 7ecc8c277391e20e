"""Find a cycle among edges held in arrays."""

import numpy as np

from nested._util.arrays import Array


def find_cycle(sources: Array, targets: Array) -> list[int]:
    """The nodes of one cycle, in the direction of its edges and with the first one twice."""
    nodes, compact = np.unique(np.r_[sources, targets], return_inverse=True)
    sources, targets = np.split(compact, 2)
    while len(sources):
        fed = np.zeros(len(nodes), bool)
        fed[targets] = True
        live = fed[sources]
        if live.all():
            return [int(nodes[node]) for node in _walk_back(sources, targets)]
        sources, targets = sources[live], targets[live]
    return []


def _walk_back(sources: Array, targets: Array) -> list[int]:
    """Every node here has a parent, so following parents must come round."""
    parent = dict(zip(targets.tolist(), sources.tolist(), strict=True))
    seen: dict[int, int] = {}
    node = int(sources[0])
    while node not in seen:
        seen[node] = len(seen)
        node = parent[node]
    return [node, *list(seen)[seen[node] :][::-1]]
