"""Multiscale brain models: write units as equations, nest them, run them, check their blankets."""

from nested.blankets.checks import check
from nested.blankets.graphs import graph
from nested.blankets.partitions import Partition, partition
from nested.blankets.reports import Report, Violation
from nested.engine.run import DivergenceError, Run, simulate
from nested.engine.sweeps.result import Sweep
from nested.engine.sweeps.sweep import sweep
from nested.io.connectome import Connectome, read_connectome
from nested.model.build import compose, unit
from nested.model.errors import NestedError
from nested.model.link import Link
from nested.model.particle import Particle

__version__ = "0.1.0"

__all__ = [
    "Connectome",
    "DivergenceError",
    "Link",
    "NestedError",
    "Particle",
    "Partition",
    "Report",
    "Run",
    "Sweep",
    "Violation",
    "check",
    "compose",
    "graph",
    "partition",
    "read_connectome",
    "simulate",
    "sweep",
    "unit",
]
