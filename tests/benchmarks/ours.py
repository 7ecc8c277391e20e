"""The workloads, written as equations and run through the public API.

python ours.py CASE
"""

import numpy as np
import workloads as wl
from workloads import FHN, HH, JR, Case

import nested
from nested import Link, compose, unit

FITZHUGH_NAGUMO = """
dv/dt = v - v**3/3 - w + I + c
dw/dt = (v + a - b*w) / tau
"""

JANSEN_RIT = """
dy0/dt = y3
dy1/dt = y4
dy2/dt = y5
dy3/dt = A*a*rate - 2*a*y3 - a**2*y0
dy4/dt = A*a*(p + C2*vmax/(1 + exp(r*(v0 - C1*y0))) + c) - 2*a*y4 - a**2*y1
dy5/dt = B*b*C4*vmax/(1 + exp(r*(v0 - C3*y0))) - 2*b*y5 - b**2*y2
v = y1 - y2
rate = vmax / (1 + exp(r*(v0 - v)))
"""

POPULATION = """
dy/dt = z
dz/dt = H*k*(bias + rate + c) - 2*k*z - k**2*y
rate = C*vmax / (1 + exp(r*(v0 - u)))
"""

HODGKIN_HUXLEY = """
dv/dt = bias + gNa*m**3*h*(ENa - v) + gK*n**4*(EK - v) + gL*(EL - v) + g*(Esyn - v)
dm/dt = 0.1*(v + 40)/(1 - exp(-(v + 40)/10))*(1 - m) - 4*exp(-(v + 65)/18)*m
dh/dt = 0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10))
dn/dt = 0.01*(v + 55)/(1 - exp(-(v + 55)/10))*(1 - n) - 0.125*exp(-(v + 65)/80)*n
"""
GATE = "ds/dt = (1 - s)/(1 + exp(-v/2)) - s/10"


def matrix(w, values):
    import scipy.sparse  # only the sparse workloads pay for this at start-up

    return scipy.sparse.coo_array(
        (values.ravel(), (w.targets.ravel(), w.sources.ravel())), (w.nodes,) * 2
    )


def network(w, node, states, source, target):
    """The node repeated, started and wired as the workload says."""
    if w.sources.shape[1] == w.nodes:
        weights, delays = w.dense(w.weights), w.dense(w.lags) * w.dt
    else:
        weights, delays = matrix(w, w.weights), matrix(w, w.lags * w.dt) if w.lags.any() else 0
    link = Link(f"nodes.{source}", f"nodes.{target}", weights, delays, name="coupling")
    start = {f"nodes.{state}": values for state, values in zip(states, w.initial, strict=True)}
    return compose({"nodes": node}, [link]).set(start | {"coupling.gain": w.gains[0]})


def runner(w, model, method, path):
    def run():
        options = {"dt": w.dt, "method": method, "every": 1, "seed": 0}
        return nested.simulate(model, w.duration, record=[path], **options)[path][1:]

    return run


def connectome_model(w):
    node = unit(FITZHUGH_NAGUMO, params=FHN, inputs=["c"], noise={"v": w.sigma})
    return network(w, node.repeat(w.nodes), "vw", "v", "c")


def connectome(w):
    return runner(w, connectome_model(w), "euler", "nodes.v")


def sweep(w):
    model = connectome_model(w)
    options = {"dt": w.dt, "method": "euler", "record": ["nodes.v"], "every": 1, "seed": 0}

    def run():
        result = nested.sweep(model, {"coupling.gain": w.gains}, w.duration, **options)
        return np.moveaxis(result["nodes.v"][:, 1:], 0, -1)

    return run


def cortex(w):
    node = unit(JANSEN_RIT, params=JR, inputs=["c"], noise={"y4": w.sigma})
    model = network(w, node.repeat(w.nodes), [f"y{i}" for i in range(6)], "rate", "c")
    return runner(w, model, "heun", "nodes.v")


def population(height, speed, contacts, drive=0.0, **options):
    shared = {name: JR[name] for name in ("vmax", "r", "v0")}
    params = shared | {"H": JR[height], "k": JR[speed], "C": contacts, "bias": drive}
    return unit(POPULATION, params=params, inputs=["u", "c"], **options)


def three_populations(sigma=None):
    """Jansen and Rit's column. Each population turns a potential into a rate, and filters it."""
    parts = {
        "pyr": population("A", "a", 1.0),
        "exc": population("A", "a", JR["C2"], JR["p"], noise={"z": sigma} if sigma else None),
        "inh": population("B", "b", JR["C4"]),
    }
    links = [
        Link("pyr.y", "exc.u", JR["C1"]),
        Link("pyr.y", "inh.u", JR["C3"]),
        Link("exc.y", "pyr.u"),
        Link("inh.y", "pyr.u", -1),
        Link("c", "exc.c"),
    ]
    return compose(parts, links, inputs=["c"], outputs={"v": "pyr.u", "rate": "pyr.rate"})


def cortex_nested(w):
    """The cortex five levels deep: population, column, area, hemisphere and brain."""
    area = compose({"cols": three_populations(w.sigma).repeat(w.nodes // 2)})
    hemispheres = compose({"area": area}).repeat(2)
    states = [f"area.cols.{part}.{state}" for state in "yz" for part in ("pyr", "exc", "inh")]
    model = network(w, hemispheres, states, "area.cols.rate", "area.cols.c")
    return runner(w, model, "heun", "nodes.area.cols.v")


def build(w):
    """Columns made one by one from their equations, and a link for each edge between them."""
    columns = {f"c{i}": three_populations() for i in range(w.nodes)}
    edges = zip(w.sources.flat, w.targets.flat, w.gains[0] * w.weights.ravel(), strict=True)
    links = [Link(f"c{j}.rate", f"c{i}.c", weight) for j, i, weight in edges]
    model = compose(columns, links)
    return lambda: nested.simulate(model, w.duration, dt=w.dt, method="euler", every=1)[""][1:]


def sheet(w):
    node = unit(HODGKIN_HUXLEY + GATE, params=HH | {"bias": 0}, inputs=["g"])
    model = network(w, node.repeat(w.nodes), "vmhns", "s", "g").set({"nodes.bias": w.bias})
    return runner(w, model, "euler", "nodes.v")


def cell(w):
    start = dict(zip("vmhn", w.initial[:, 0], strict=True))
    model = unit(HODGKIN_HUXLEY, params=HH | {"bias": w.bias[0]}, inputs=["g"], init=start)
    run = runner(w, model, "rk4", "v")
    return lambda: run()[:, np.newaxis]


CASES = {
    "connectome": Case(wl.connectome, connectome),
    "sweep": Case(wl.sweep, sweep),
    "build": Case(wl.build, build),
    "large_sheet": Case(wl.large_sheet, sheet),
    "cortex": Case(wl.cortex, cortex),
    "cortex_nested": Case(wl.cortex, cortex_nested),
    "sheet": Case(wl.sheet, sheet),
    "cell": Case(wl.cell, cell),
}

if __name__ == "__main__":
    wl.main("nested", nested.__version__, CASES)
