"""Multiscale brain models: write units as equations, nest them, run them, check their blankets."""

import importlib
from typing import TYPE_CHECKING

from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.blankets.checks import check
from nested.blankets.partitions import Partition, partition
from nested.blankets.reports import Report
from nested.model.build import compose, synapse, unit
from nested.model.connectome import Connectome
from nested.model.edit.attach import attach
from nested.model.edit.clamps import clamp, mix
from nested.model.edit.cuts import cut, scale_links
from nested.model.links.gains import gains
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.model.sources import poisson, spike_times
from nested.simulation.functions import flow_function, step_function
from nested.simulation.run import DivergenceError, Division, Run, simulate
from nested.simulation.sweeps.result import Sweep
from nested.simulation.sweeps.sweep import sweep

__version__ = "0.1.0"

# These modules import SciPy, which takes longer than a whole small run.
_ON_FIRST_USE = {
    "blankets.changes": ("role_changes",),
    "dependence.questions": ("independence", "independences", "leak"),
    "blankets.repair.grades": ("grade",),
    "blankets.graph.graphs": ("graph",),
    "dependence.mechanics": ("mechanics",),
    "blankets.repair.repairs": ("repair", "separate"),
    "blankets.repair.thresholds": ("threshold_curve",),
    "inference.estimation.estimates": ("estimate",),
    "inference.fitting.fits": ("Fit", "compare", "fit"),
    "inference.fitting.priors": ("LogNormal", "Normal"),
    "inference.fitting.problems": ("Condition",),
    "inference.fitting.spectra": ("CrossSpectra", "cross_spectra"),
    "io.connectomes.reading": ("read_connectome",),
    "io.recordings": ("read_recording",),
    "io.saved.storage": ("load", "save"),
    "linear.continuation": ("follow",),
    "linear.linearisation": ("Linearisation", "jacobian", "linearise"),
    "view.explorer": ("explore",),
    "zoom.coarse": ("coarse_grain",),
    "zoom.discover.discovery": ("discover",),
    "zoom.groups": ("regroup",),
    "zoom.inward": ("boundary", "zoom_in"),
    "zoom.outward": ("zoom_out",),
    "zoom.discover.renormalisation": ("renormalise",),
}
_MODULES = {"connect": "model.connect", "plot": "view.plot"}

if TYPE_CHECKING:
    from nested.blankets.changes import role_changes
    from nested.blankets.graph.graphs import graph
    from nested.blankets.repair.grades import grade
    from nested.blankets.repair.repairs import repair, separate
    from nested.blankets.repair.thresholds import threshold_curve
    from nested.dependence.mechanics import mechanics
    from nested.dependence.questions import independence, independences, leak
    from nested.inference.estimation.estimates import estimate
    from nested.inference.fitting.fits import Fit, compare, fit
    from nested.inference.fitting.priors import LogNormal, Normal
    from nested.inference.fitting.problems import Condition
    from nested.inference.fitting.spectra import CrossSpectra, cross_spectra
    from nested.io.connectomes.reading import read_connectome
    from nested.io.recordings import read_recording
    from nested.io.saved.storage import load, save
    from nested.linear.continuation import follow
    from nested.linear.linearisation import Linearisation, jacobian, linearise
    from nested.model import connect
    from nested.view.explorer import explore
    from nested.zoom.coarse import coarse_grain
    from nested.zoom.discover.discovery import discover
    from nested.zoom.discover.renormalisation import renormalise
    from nested.zoom.groups import regroup
    from nested.zoom.inward import boundary, zoom_in
    from nested.zoom.outward import zoom_out
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"nested.{_MODULES[name]}")
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                return getattr(importlib.import_module(f"nested.{module}"), name)
        raise AttributeError(f"module 'nested' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "Condition",
    "Connectome",
    "CrossSpectra",
    "DivergenceError",
    "Division",
    "Fit",
    "Linearisation",
    "Link",
    "LogNormal",
    "NestedError",
    "Normal",
    "Particle",
    "Partition",
    "Report",
    "Run",
    "Sweep",
    "attach",
    "boundary",
    "check",
    "clamp",
    "coarse_grain",
    "compare",
    "compose",
    "connect",
    "cross_spectra",
    "cut",
    "discover",
    "estimate",
    "explore",
    "fit",
    "flow_function",
    "follow",
    "gains",
    "grade",
    "graph",
    "independence",
    "independences",
    "jacobian",
    "leak",
    "linearise",
    "load",
    "mechanics",
    "mix",
    "partition",
    "plot",
    "poisson",
    "read_connectome",
    "read_recording",
    "regroup",
    "renormalise",
    "repair",
    "require_memory",
    "role_changes",
    "save",
    "scale_links",
    "separate",
    "simulate",
    "spike_times",
    "step_function",
    "sweep",
    "synapse",
    "threshold_curve",
    "unit",
    "zoom_in",
    "zoom_out",
]
