"""The spiking workloads, through the public API."""

import time

import numpy as np
import scipy.sparse

import nested

try:
    from . import spiking_workloads as wl
except ImportError:
    import spiking_workloads as wl

EQUATIONS = {
    "conductance": """
        dv/dt = (e_leak - v + ge*(e_exc - v) + gi*(e_inh - v) + bias)/tau_m
        dge/dt = -ge/tau_exc
        dgi/dt = -gi/tau_inh""",
    "current": "dv/dt = (e_leak - v + syn + bias)/tau_m; dsyn/dt = -syn/tau_syn",
    "delta": "dv/dt = (e_leak - v + bias)/tau_m",
}


def stdp(rule):
    return nested.synapse(
        "dx/dt = -x/tau; dy/dt = -y/tau",
        params=rule,
        on_pre="w = max(w - a_minus*w_max*y, 0); x += 1",
        on_post="w = min(w + a_plus*w_max*x, w_max); y += 1",
    )


def links_of(edges, source, shape, **options):
    """A matrix has one edge for each pair, so a pair's further edges go in further links."""
    pairs = edges.targets.astype(np.int64) * shape[1] + edges.sources
    layer = np.zeros(len(pairs), int)
    if np.ndim(edges.lags):
        order = np.argsort(pairs, kind="stable")
        layer[order] = np.arange(len(pairs)) - np.searchsorted(pairs[order], pairs[order])
    for at in range(layer.max() + 1):
        own = layer == at if layer.any() else slice(None)

        def matrix(values, own=own):
            values = np.broadcast_to(values, len(pairs))[own]
            return scipy.sparse.csr_array((values, (edges.targets[own], edges.sources[own])), shape)

        delay = matrix(edges.lags * wl.DT) if np.ndim(edges.lags) else edges.lags * wl.DT
        yield nested.Link(source, f"cells.{edges.onto}", matrix(edges.weights), delay, **options)


def build(w):
    params = {name: value for name, value in w.cell.items() if name != "t_ref"} | {"bias": 0}
    cell = nested.unit(
        EQUATIONS[w.kind],
        params=params,
        spike="v >= v_th",
        reset="v = v_reset",
        refractory=w.cell["t_ref"] or None,
        dt=wl.DT,
    )
    parts = {"cells": cell.repeat(w.cells).set({"v": w.v, "bias": w.bias})}
    source, shape, links = "cells.spike", (w.cells, w.cells), []
    if w.trains:
        times = (w.trains.steps + 1) * wl.DT
        parts["trains"] = nested.spike_times(times, w.trains.senders, w.trains.count)
        source, shape = "trains.spike", (w.cells, w.trains.count)
    if w.poisson:
        parts["drive"] = nested.poisson(w.poisson[0] / 1000).repeat(w.cells)
        links.append(nested.Link("drive.spike", "cells.v", w.poisson[1], pairwise=True))
    for edges in w.edges:
        options = {"name": "plastic", "through": stdp(w.rule)} if edges.plastic else {}
        links += links_of(edges, source, shape, **options)
    return nested.compose(parts, links)


def run(w, model, **options):
    options = {"method": "euler" if w.kind == "conductance" else "exponential"} | options
    return nested.simulate(model, w.duration, record=["cells.spike"], seed=0, **options)


def simulate(w):
    """Unlike a peer's loop, the time includes setting up the run and reading its spikes."""
    model = build(w)

    def timed():
        start = time.process_time()
        result = run(w, model, threads=1)
        spikes = result.spikes("cells")
        return time.process_time() - start, result, spikes

    seconds, result, (times, cells) = timed()
    weights = result.weights("plastic").data if w.rule else None
    steps = np.rint(times / wl.DT).astype(int) - 1
    return wl.Result(seconds, steps, cells, weights, lambda: timed()[0])


if __name__ == "__main__":
    wl.main("nested", nested.__version__, simulate)
