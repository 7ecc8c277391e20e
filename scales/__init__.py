"""A catalogue of the systems in "Markov blankets in the brain" (Hipólito et al. 2021).

It has the standard spiking models too. Time is in milliseconds, and every model declares its
blanket.
"""

from scales._basal_ganglia import basal_ganglia, cortex_and_basal_ganglia
from scales._brain import brain, two_brains
from scales._brunel import brunel
from scales._cells import fitzhugh_nagumo, hodgkin_huxley, morris_lecar
from scales._column import column
from scales._gain import attention, dysconnection, gate
from scales._integrate_and_fire import (
    adaptive_exponential,
    izhikevich,
    leaky_integrate_and_fire,
    quadratic_integrate_and_fire,
)
from scales._loop import loop
from scales._masses import jansen_rit, wilson_cowan
from scales._network import hierarchy, network
from scales._neuron import neuron, neuron_pair
from scales._newton import newtonian
from scales._observers import balloon, sensor, with_bold, with_field_potentials, with_sensors
from scales._population import population
from scales._potjans_diesmann import potjans_diesmann
from scales._regions import regions
from scales._rigs import current_clamp, voltage_clamp
from scales._synapses import gap_junctions, synaptic_cell
from scales._theta import theta_mean_field, theta_neuron, theta_population

__all__ = [
    "adaptive_exponential",
    "attention",
    "balloon",
    "basal_ganglia",
    "brain",
    "brunel",
    "column",
    "cortex_and_basal_ganglia",
    "current_clamp",
    "dysconnection",
    "fitzhugh_nagumo",
    "gap_junctions",
    "gate",
    "hierarchy",
    "hodgkin_huxley",
    "izhikevich",
    "jansen_rit",
    "leaky_integrate_and_fire",
    "loop",
    "morris_lecar",
    "network",
    "neuron",
    "neuron_pair",
    "newtonian",
    "population",
    "potjans_diesmann",
    "quadratic_integrate_and_fire",
    "regions",
    "sensor",
    "synaptic_cell",
    "theta_mean_field",
    "theta_neuron",
    "theta_population",
    "two_brains",
    "voltage_clamp",
    "wilson_cowan",
    "with_bold",
    "with_field_potentials",
    "with_sensors",
]
