"""A model's dependency graph at any scale."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nested.blankets.nodes import ModelNodes
from nested.model.particle import Particle, require_particle

if TYPE_CHECKING:
    import networkx as nx


def graph(model: Particle, scale: str = "state") -> nx.DiGraph[str]:
    """Who influences whom, as a ``networkx.DiGraph`` whose nodes are paths.

    At the scale ``"state"`` the nodes are states, and inputs and defined quantities are looked
    through. At any other, they are the outermost particles with that label, and the largest
    particles that contain none. Observers and self-edges are left out.

    >>> import scales
    >>> sorted(graph(scales.neuron_pair(), "neuron").edges)
    [('post', 'pre'), ('pre', 'post')]
    """
    import networkx as nx

    nodes = ModelNodes(require_particle(model, "The model"), scale)
    wiring, names = nodes.wiring, nodes.names
    result: nx.DiGraph[str] = nx.DiGraph(scale=scale)
    result.add_nodes_from(names)
    for sources, reached in wiring.children.search(
        nodes.owner[nodes.states], nodes.states, lambda _, variables: ~wiring.is_node[variables]
    ):
        edges = zip(sources.tolist(), nodes.owner[reached].tolist(), strict=True)
        result.add_edges_from((names[a], names[b]) for a, b in dict.fromkeys(edges) if a != b)
    return result
