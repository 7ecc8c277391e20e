"""A catalogue of the systems in "Markov blankets in the brain" (Hipólito et al. 2021).

Time is in milliseconds, and every model declares its blanket.
"""

from scales._brain import brain
from scales._column import column
from scales._network import hierarchy, network
from scales._neuron import neuron, neuron_pair
from scales._population import population

__all__ = ["brain", "column", "hierarchy", "network", "neuron", "neuron_pair", "population"]
