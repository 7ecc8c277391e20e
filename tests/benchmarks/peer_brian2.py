"""Brian2 in cpp_standalone mode with its default compiler flags. Exact equations.

A warm run starts the compiled program again and reads its results back.
``build`` uses one group per population type, which is how Brian2 is meant to be used.
``build_objects_4`` gives each population of only 4 columns a group of its own.
"""

import atexit
import shutil
import tempfile
from functools import partial
from importlib.metadata import version
from typing import Any

import brian2 as b2
import numpy as np
import workloads as wl
from workloads import HH, JR, Array, Case, Run, Workload

NEURON = """
dv/dt = (bias + gNa*m*m*m*h*(ENa - v) + gK*n*n*n*n*(EK - v) + gL*(EL - v) {synapse})/ms : 1
dm/dt = (0.1*(v + 40)/(1 - exp(-(v + 40)/10))*(1 - m) - 4*exp(-(v + 65)/18)*m)/ms : 1
dh/dt = (0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10)))/ms : 1
dn/dt = (0.01*(v + 55)/(1 - exp(-(v + 55)/10))*(1 - n) - 0.125*exp(-(v + 65)/80)*n)/ms : 1
bias : 1 (constant)
"""
GATE = """
ds/dt = ((1 - s)/(1 + exp(-v/2)) - s/10)/ms : 1
g : 1
"""
POPULATION = """
dve/dt = xe/ms : 1
dxe/dt = (A*a*(drive + local + remote) - 2*a*xe - a*a*ve)/ms : 1
dvi/dt = zi/ms : 1
dzi/dt = (B*b*inhibition - 2*b*zi - b*b*vi)/ms : 1
v = ve - vi : 1
rate = vmax/(1 + exp(r*(v0 - v))) : 1
local : 1
remote : 1
inhibition : 1
"""


def start(w: Workload) -> None:
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.defaultclock.dt = w.dt * b2.ms


def summed(pre: Any, post: Any, source: str, target: str, i: Array, j: Array, w: Any) -> Any:
    model = f"w : 1 (constant)\n{target}_post = w*{source}_pre : 1 (summed)"
    synapses = b2.Synapses(pre, post, model, namespace=JR)
    synapses.connect(i=i.ravel(), j=j.ravel())
    synapses.w = np.ravel(w) if np.ndim(w) else w
    return synapses


def compiled(w: Workload, recorded: Any, others: list[Any]) -> Run:
    monitor = b2.StateMonitor(recorded, "v", record=np.arange(len(recorded)), dt=b2.ms)
    b2.Network(recorded, monitor, *others).run(w.duration * b2.ms, namespace={})
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    b2.device.build(directory=folder, run=False)

    def run() -> Array:
        b2.device.run(with_output=False)
        return np.asarray(monitor.v).T

    return run


def neurons(w: Workload, method: str) -> Run:
    start(w)
    gated = len(w.initial) == 5
    model = NEURON.format(synapse="+ g*(Esyn - v)") + GATE if gated else NEURON.format(synapse="")
    group = b2.NeuronGroup(w.nodes, model, method=method, namespace=HH)
    group.set_states(dict(zip("vmhns", w.initial, strict=False), bias=w.bias))
    if not w.sources.size:
        return compiled(w, group, [])
    return compiled(w, group, [summed(group, group, "s", "g", w.sources, w.targets, w.weights)])


def columns(count: int) -> list[Any]:
    """Three groups of ``count`` populations, pyramidal first, and their four projections."""
    pyramidal, excitatory, inhibitory = groups = [
        b2.NeuronGroup(count, POPULATION, method="euler", namespace=JR | {"drive": drive})
        for drive in (JR["p"], 0.0, 0.0)
    ]
    each = np.arange(count)
    return [
        *groups,
        summed(pyramidal, excitatory, "rate", "local", each, each, JR["C1"]),
        summed(pyramidal, inhibitory, "rate", "local", each, each, JR["C3"]),
        summed(excitatory, pyramidal, "rate", "local", each, each, JR["C2"]),
        summed(inhibitory, pyramidal, "rate", "inhibition", each, each, JR["C4"]),
    ]


def build(w: Workload) -> Run:
    start(w)
    pyramidal, *rest = columns(w.nodes)
    weights = w.gains[0] * w.weights
    remote = summed(pyramidal, pyramidal, "rate", "remote", w.sources, w.targets, weights)
    return compiled(w, pyramidal, [*rest, remote])


def build_objects(w: Workload) -> Run:
    """The columns are not linked to each other, so this is a lower bound."""
    start(w)
    first, *rest = [part for _ in range(w.nodes) for part in columns(1)]
    return compiled(w, first, rest)


CASES = {
    "sheet": Case(wl.sheet, partial(neurons, method="euler")),
    "sheet_uncoupled": Case(wl.sheet_uncoupled, partial(neurons, method="euler")),
    "cell": Case(wl.cell, partial(neurons, method="rk4")),
    "build": Case(wl.build, build),
    "build_objects_4": Case(partial(wl.build, 4), build_objects),
}

if __name__ == "__main__":
    wl.main("brian2", version("brian2"), CASES)
