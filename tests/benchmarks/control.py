"""What error control costs: the default's time over that of ``method="heun"``, on one core.

python control.py [connectivity.zip ...]
"""

import sys
import time
from functools import partial

import numpy as np

import nested
import scales

STEPS = 20_000


def pulse(path, size):
    times = np.arange(STEPS) * 0.1 % 500
    return {path: size * ((times >= 20) & (times < 40))}


def catalogue():
    cell = scales.hodgkin_huxley()
    return {
        "neuron": (scales.neuron(), {"I": 1}),
        "neuron_pair, noisy": (scales.neuron_pair(noise=0.5), {}),
        "population": (scales.population(100, noise=0.1), {}),
        "column": (scales.column(), pulse("stimulus", 30)),
        "column of cells": (scales.column(32, noise=0.1), {}),
        "hierarchy(3)": (scales.hierarchy(3), pulse("cols[0].stimulus", 30)),
        "hierarchy(8), noisy": (scales.hierarchy(8, noise=0.1), {}),
        "hierarchy(100)": (scales.hierarchy(100), pulse("cols[0].stimulus", 30)),
        "brain": (scales.brain(), {}),
        "two_brains": (scales.two_brains(), {}),
        "cortex_and_basal_ganglia": (scales.cortex_and_basal_ganglia(noise=0.1), {}),
        "attention": (scales.attention(noise=0.1), {}),
        "hodgkin_huxley": (cell, {"I": 10}),
        "hodgkin_huxley, noisy": (scales.hodgkin_huxley(noise=1), {"I": 10}),
        "hodgkin_huxley, 200": (
            cell.repeat(200),
            {"I": np.tile(np.linspace(7, 16, 200), (STEPS, 1))},
        ),
        "synaptic_cell": (scales.synaptic_cell(cell), {"I": 10}),
        "voltage_clamp": (scales.voltage_clamp(cell, -20), {}),
        "current_clamp": (scales.current_clamp(cell, 10), {}),
        "fitzhugh_nagumo": (scales.fitzhugh_nagumo(), {"I": 0.5}),
        "morris_lecar": (scales.morris_lecar(), {"I": 100}),
        "jansen_rit, noisy": (scales.jansen_rit(noise=0.05), {}),
        "wilson_cowan": (scales.wilson_cowan(), {}),
        "theta_population": (scales.theta_population(), {}),
        "theta_mean_field": (scales.theta_mean_field(), {}),
        "newtonian": (scales.newtonian(8), {}),
        "regions": (scales.regions("ab", {("a", "b"): 0.4}, noise=0.01), {}),
        "balloon": (scales.balloon(), {"drive": 0.2}),
    }


def compare(name, run):
    """Turn and turn about, the best of eight."""
    times = []
    for method in ["heun", None] * 8:
        began = time.process_time()
        result = run(method=method, seed=0, threads=1)
        times.append(time.process_time() - began)
    heun, default = np.reshape(times, (-1, 2)).min(axis=0)
    divided = f"{result.division.steps:6,} steps divided" if hasattr(result, "division") else ""
    print(f"{name:28} {1e3 * heun:8.2f} ms {default / heun:5.2f} times  {divided}", flush=True)


def run_of(model, inputs):
    duration = STEPS * model.dt
    return partial(nested.simulate, model, duration, inputs=inputs, every=100 * model.dt)


if __name__ == "__main__":
    for name, (model, inputs) in catalogue().items():
        compare(name, run_of(model, inputs))
    for name, model, values in (
        ("hodgkin_huxley", scales.hodgkin_huxley(), {"I": np.linspace(0, 20, 256)}),
        ("wilson_cowan", scales.wilson_cowan(), {"P": np.linspace(0, 3, 256)}),
        ("jansen_rit", scales.jansen_rit(), {"p": np.linspace(0, 0.4, 256)}),
    ):
        timing = {"duration": STEPS * model.dt, "every": 100 * model.dt}
        compare(f"sweep of {name}", partial(nested.sweep, model, values, **timing))
    for file in sys.argv[1:]:
        network = scales.network(nested.read_connectome(file))
        compare(file.rpartition("/")[2], run_of(network, {}))
