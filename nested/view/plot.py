"""``nested.plot``: each function draws on the axes ``ax``, or on new ones, and returns them."""

from nested.view.motion_plots import bifurcations, fit, phase_plane, spectra, sweep, traces, zoom
from nested.view.spike_plots import raster, rates
from nested.view.wiring_plots import coupling, graph, thresholds

__all__ = [
    "bifurcations",
    "coupling",
    "fit",
    "graph",
    "phase_plane",
    "raster",
    "rates",
    "spectra",
    "sweep",
    "thresholds",
    "traces",
    "zoom",
]
