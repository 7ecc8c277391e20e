"""Models whose time constants and couplings are moved up to a hundredfold while their step stays,
and how far a default run of each is from SciPy's solution."""

import numpy as np
from scipy.integrate import solve_ivp

import nested
import scales
from nested import Link

PERIODS = 5

# The builder, its steady stimuli, a duration, its time constants, and its couplings.
CATALOGUE = {
    "neuron": (scales.neuron, {"I": 1}, 50, ["tau"], []),
    "neuron_pair": (scales.neuron_pair, {"pre.I": 1}, 80, ["*.tau"], ["forward.gain"]),
    "column": (scales.column, {"stimulus": 1}, 150, ["*.tau"], []),
    "hierarchy": (
        lambda: scales.hierarchy(3, delay=0),
        {"cols[0].stimulus": 2},
        200,
        ["cols.*.tau"],
        ["forward.gain", "backward.gain"],
    ),
    "hodgkin_huxley": (scales.hodgkin_huxley, {"I": 10}, 75, ["C"], ["gNa", "gK"]),
    "fitzhugh_nagumo": (scales.fitzhugh_nagumo, {"I": 0.5}, 200, ["tau"], ["b"]),
    "morris_lecar": (scales.morris_lecar, {"I": 100}, 450, ["C", "phi"], ["gK"]),
    "wilson_cowan": (scales.wilson_cowan, {}, 200, ["tau"], ["wee", "wei", "wie"]),
    "jansen_rit": (scales.jansen_rit, {}, 500, ["a", "b"], ["C"]),
    "theta_neuron": (scales.theta_neuron, {}, 35, ["eta"], []),
    "theta_mean_field": (scales.theta_mean_field, {}, 30, ["width"], ["coupling"]),
    "theta_population": (lambda: scales.theta_population(20), {}, 10, [], ["recurrent.gain"]),
    "voltage_clamp": (
        lambda: scales.voltage_clamp(scales.hodgkin_huxley(), -20),
        {},
        5,
        ["rig.tau", "cell.C"],
        ["rig.gain"],
    ),
    "synaptic_cell": (
        lambda: scales.synaptic_cell(scales.hodgkin_huxley()),
        {"I": 10},
        50,
        ["synapses.tau"],
        ["synapses.rise"],
    ),
    "springs": (
        lambda: scales.newtonian(4),
        {},
        15,
        ["bodies.m"],
        ["pairs.k"],
    ),
    "balloon": (scales.balloon, {"drive": 0.2}, 40_000, ["transit", "second"], ["feedback"]),
}

# Each is written for x = size * (what it stands for) + offset, and sends y.
KINDS = [
    "dx/dt = (size*tanh(I + 0.3) - (x - offset))/tau\ny = (x - offset)/size",
    "dx/dt = z/tau\ndz/dt = (size*I - (x - offset) - z/5)/tau\ny = (x - offset)/size",
    "dx/dt = size*((1 - y*y - z*z)*y - 2*z + I)/tau\ndz/dt = ((1 - y*y - z*z)*z + 2*y)/tau\n"
    "y = (x - offset)/size",
    "dx/dt = size*(y - y**3/3 - z + 0.5 + I)/tau\ndz/dt = (y + 0.7 - 0.8*z)/12/tau\n"
    "y = (x - offset)/size",
    "dx/dt = size*(y - y**3 + I/100)/tau\ny = (x - offset)/size",
    "dx/dt = size*(1.5 + tanh(I) - y)/tau\ny = sin((x - offset)/size)",
    "dx/dt = size*((I > 0.1) + max(I, 0) - y)/tau\ny = (x - offset)/size",
]


def factor(rng, size=None):
    return 100 ** rng.uniform(-1, 1, size)


def from_catalogue(name, rng=None):
    """A model, its stimuli and a duration. Without ``rng`` nothing is moved."""
    build, inputs, duration, times, couplings = CATALOGUE[name]
    model = build()
    for paths in (times, couplings) if rng else ():
        if paths and rng.random() < 0.7:
            path = rng.choice(paths).item()
            model = model.set({path: np.asarray(model.get(path)) * factor(rng)})
    return model, inputs, duration


def at_random(rng):
    """Two repeats in any units, from rest or not, with a matrix each way."""
    parts, count, speed = {}, int(rng.integers(1, 5)), factor(rng)
    for name in "pq":
        size = 10.0 ** rng.choice([0, 0, -9, -3, 3])
        offset = size * rng.choice([0, 0, -65])
        params = {"tau": 1, "size": size, "offset": offset}
        copies = nested.unit(rng.choice(KINDS).item(), params=params, inputs=["I"], dt=0.1).repeat(
            count
        )
        start = offset + size * rng.normal(size=count) * rng.choice([0, 1e-3, 1])
        parts[name] = copies.set({"tau": 2 * speed * 3 ** rng.uniform(-1, 1, count), "x": start})
    weights = rng.normal(size=(2, count, count)) / count * factor(rng, (2, 1, 1)) ** rng.integers(2)
    links = [Link("p.y", "q.I", weights[0]), Link("q.y", "p.I", weights[1])]
    return nested.compose(parts, links), {"p.I": 0.3}, max(1, round(40 * speed))


def solution(model, inputs, duration):
    """The times of the steps over several periods, and the states there."""
    times = np.arange(several_periods(model, inputs, duration) + 1) * model.dt
    (flow, start), span = nested.flow_function(model, inputs=inputs), times[[0, -1]]
    sizes = np.abs(solve_ivp(flow, span, start, "LSODA", rtol=1e-4, atol=1e-14).y).max(axis=1)
    floor = 1e-11 * np.minimum(sizes, 1) + 1e-22
    found = solve_ivp(flow, span, start, "LSODA", times, rtol=1e-10, atol=floor)
    assert found.success, found.message
    return times, found.y.T


def several_periods(model, inputs, duration):
    """The duration in steps, cut where the first state has turned back and forth often enough."""
    flow, start = nested.flow_function(model, inputs=inputs)
    path = solve_ivp(flow, (0, duration), start, "LSODA", rtol=1e-6, atol=1e-16)
    for values in path.y:
        swings = np.sign(np.diff(values))
        turns = np.flatnonzero(swings[1:] != swings[:-1]) + 1
        turns = turns[np.abs(np.diff(values[np.r_[0, turns]])) > 0.05 * np.ptp(values)]
        if len(turns) > 2 * PERIODS:
            duration = min(duration, path.t[turns[2 * PERIODS]])
    return max(2, round(duration / model.dt))


def off_by(found, wanted):
    """At worst, as a share of each state's range. States that only round are left out."""
    ranges = np.ptp(wanted, axis=0) + 1e-9 * np.abs(wanted).max(axis=0) + 1e-11 * np.ptp(wanted)
    return (np.abs(found - wanted).max(axis=0) / ranges).max()


def default_error(model, inputs, duration):
    times, wanted = solution(model, inputs, duration)
    return off_by(nested.simulate(model, times[-1], inputs=inputs)[""], wanted)
