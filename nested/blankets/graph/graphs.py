"""A model's dependency graph at any scale."""

import networkx as nx
import numpy as np

from nested.blankets.graph.nodes import nodes_of
from nested.blankets.graph.weights import Weighted
from nested.model.connectome import Connectome
from nested.model.particle import Particle, require_particle


def graph(model: Particle | Connectome, scale: str = "state") -> nx.DiGraph[str]:
    """Who influences whom, as a ``networkx.DiGraph`` whose nodes are paths.

    At the scale ``"state"`` the nodes are states, and inputs and defined quantities are looked
    through. At any other, they are the outermost particles with that label, and the largest
    particles that contain none. Observers and self-edges are left out. Each edge has a ``weight``.

    >>> import scales
    >>> sorted(graph(scales.neuron_pair(), "neuron").edges)
    [('post', 'pre'), ('pre', 'post')]
    """
    source = model if isinstance(model, Connectome) else require_particle(model, "The model")
    weighted = Weighted(nodes_of(source, scale))
    result: nx.DiGraph[str] = nx.DiGraph(scale=scale)
    result.add_nodes_from(weighted.names)
    result.add_weighted_edges_from(weighted.edges(np.argsort(weighted.sources, kind="stable")))
    return result
