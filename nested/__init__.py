"""Multiscale brain models: write units as equations, nest them, run them, check their blankets."""

import importlib
from typing import TYPE_CHECKING

from nested.blankets.checks import check
from nested.blankets.partitions import Partition, partition
from nested.blankets.reports import Report
from nested.engine.run import DivergenceError, Run, simulate
from nested.engine.sweeps.result import Sweep
from nested.engine.sweeps.sweep import sweep
from nested.model.attach import attach
from nested.model.build import compose, unit
from nested.model.clamps import clamp, mix
from nested.model.connectome import Connectome
from nested.model.cuts import cut, scale_links
from nested.model.errors import NestedError
from nested.model.gains import gains
from nested.model.link import Link
from nested.model.particle import Particle

__version__ = "0.1.0"

# These modules import SciPy, which takes longer than a whole small run.
_ON_FIRST_USE = {
    "blankets.changes": ("role_changes",),
    "blankets.dependence.questions": ("independence", "independences", "leak"),
    "blankets.grades": ("grade",),
    "blankets.graphs": ("graph",),
    "blankets.mechanics": ("mechanics",),
    "blankets.repairs": ("repair", "separate"),
    "blankets.thresholds": ("threshold_curve",),
    "inference.estimates": ("estimate",),
    "inference.fits": ("Fit", "compare", "fit"),
    "inference.priors": ("LogNormal", "Normal"),
    "inference.problems": ("Condition",),
    "inference.spectra": ("CrossSpectra", "cross_spectra"),
    "io.connectomes": ("read_connectome",),
    "io.recordings": ("read_recording",),
    "io.storage": ("load", "save"),
    "linear.continuation": ("follow",),
    "linear.linearisation": ("Linearisation", "jacobian", "linearise"),
    "view.explorer": ("explore",),
    "zoom.coarse": ("coarse_grain",),
    "zoom.discovery": ("discover",),
    "zoom.groups": ("regroup",),
    "zoom.inward": ("boundary", "zoom_in"),
    "zoom.outward": ("zoom_out",),
    "zoom.renormalisation": ("renormalise",),
}

if TYPE_CHECKING:
    from nested.blankets.changes import role_changes
    from nested.blankets.dependence.questions import independence, independences, leak
    from nested.blankets.grades import grade
    from nested.blankets.graphs import graph
    from nested.blankets.mechanics import mechanics
    from nested.blankets.repairs import repair, separate
    from nested.blankets.thresholds import threshold_curve
    from nested.inference.estimates import estimate
    from nested.inference.fits import Fit, compare, fit
    from nested.inference.priors import LogNormal, Normal
    from nested.inference.problems import Condition
    from nested.inference.spectra import CrossSpectra, cross_spectra
    from nested.io.connectomes import read_connectome
    from nested.io.recordings import read_recording
    from nested.io.storage import load, save
    from nested.linear.continuation import follow
    from nested.linear.linearisation import Linearisation, jacobian, linearise
    from nested.view.explorer import explore
    from nested.zoom.coarse import coarse_grain
    from nested.zoom.discovery import discover
    from nested.zoom.groups import regroup
    from nested.zoom.inward import boundary, zoom_in
    from nested.zoom.outward import zoom_out
    from nested.zoom.renormalisation import renormalise
else:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module("nested.view.plot")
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
    "cross_spectra",
    "cut",
    "discover",
    "estimate",
    "explore",
    "fit",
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
    "read_connectome",
    "read_recording",
    "regroup",
    "renormalise",
    "repair",
    "role_changes",
    "save",
    "scale_links",
    "separate",
    "simulate",
    "sweep",
    "threshold_curve",
    "unit",
    "zoom_in",
    "zoom_out",
]
