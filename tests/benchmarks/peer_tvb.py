"""The Virtual Brain: the standard simulator, and its numba templates (``*_numba``).

The standard simulator has both models exactly. It keeps its history in float32 and draws
noise for every state. The numba templates store float32 and need the drift as strings,
which TVB's own two models lack, so the strings are supplied here. They can couple only
through a state variable, so ``cortex_numba`` sends y0 linearly in place of S(y1 - y2).
"""

from importlib.metadata import version
from typing import Any

import numpy as np
import workloads as wl
from tvb.datatypes.connectivity import Connectivity
from tvb.simulator import coupling, integrators, models, monitors, noise
from tvb.simulator.backend.nb import NbBackend
from tvb.simulator.simulator import Simulator
from workloads import FHN, JR, Array, Case, Run, Workload


def arrays(**values: float) -> dict[str, Array]:
    return {name: np.array([value], float) for name, value in values.items()}


def simulator(w: Workload, model: Any, link: Any, scheme: Any, noisy: int) -> Simulator:
    network = Connectivity(
        weights=w.dense(w.weights),
        tract_lengths=w.dense(w.lags) * w.dt,
        speed=np.array([1.0]),
        centres=np.zeros((w.nodes, 3)),
        region_labels=np.arange(w.nodes).astype("U128"),
    )
    nsig = np.zeros(len(w.initial))
    nsig[noisy] = w.sigma**2 / 2
    return Simulator(
        connectivity=network,
        model=model,
        coupling=link,
        conduction_speed=1.0,
        integrator=scheme(dt=w.dt, noise=noise.Additive(nsig=nsig)),
        monitors=[monitors.SubSample(period=1.0)],
        initial_conditions=np.tile(w.initial[None, :, :, None], (w.lags.max() + 1, 1, 1, 1)),
        simulation_length=float(w.duration),
    ).configure()


def fitzhugh_nagumo(w: Workload) -> Run:
    rate = 1 / FHN["tau"]
    values = arrays(
        d=1, tau=1, alpha=-1, f=1 / 3, e=0, g=1, gamma=1, I=FHN["I"],
        a=FHN["a"] * rate, b=rate, c=0, beta=FHN["b"] * rate,
    )  # fmt: skip
    model = models.Generic2dOscillator(**values)
    sim = simulator(w, model, coupling.Linear(), integrators.EulerStochastic, 0)

    def one(gain: float) -> Array:
        sim.coupling.a = np.array([gain])
        return sim.run()[0][1][:, 0, :, 0]

    return lambda: np.stack([one(gain) for gain in w.gains], axis=-1).squeeze()


class SparseSigmoid(coupling.SparseCoupling):
    """TVB's SigmoidalJansenRit visits all node pairs. This visits only the edges."""

    def pre(self, x_i: Array, x_j: Array) -> Array:
        rate = self.scale / (1 + np.exp(JR["r"] * (JR["v0"] - x_j[0] + x_j[1])))
        return np.broadcast_to(rate, x_j.shape)


def jansen_rit(w: Workload) -> Run:
    model = models.JansenRit(variables_of_interest=("y1", "y2"), **arrays(v0=JR["v0"], mu=JR["p"]))
    link = SparseSigmoid()
    link.scale = w.gains[0] * JR["vmax"]
    sim = simulator(w, model, link, integrators.HeunStochastic, 4)

    def run() -> Array:
        y = sim.run()[0][1]
        return y[:, 0, :, 0] - y[:, 1, :, 0]

    return run


def templated(w: Workload, drift: dict[str, str], scheme: Any, noisy: int) -> Any:
    """Compile a model given as strings. Returns a function from G to all states."""

    class Model(models.Model):
        state_variables = variables_of_interest = tuple(drift)
        state_variable_range = {name: np.array([-1.0, 1.0]) for name in drift}  # noqa: RUF012
        state_variable_dfuns = drift
        coupling_terms = ("c",)
        parameter_names = ("G",)
        G = np.zeros(w.nodes)  # per node, so that a new value needs no recompilation
        _nvar = len(drift)
        cvar = np.array([0], np.int32)

        def dfun(self, *args: Any) -> Array:
            raise NotImplementedError

    sim = simulator(w, Model(), coupling.Linear(**arrays(a=1)), scheme, noisy)
    content = {"sim": sim, "np": np, "debug_nojit": False}
    loop = NbBackend().build_py_func('<%include file="nb-sim.py.mako"/>', content, name="loop")
    weights = sim.connectivity.weights.astype(np.float32)
    lags = sim.connectivity.idelays.astype(np.uint32)
    horizon, steps = sim.connectivity.horizon, w.samples * w.stride
    nsig, rng = sim.integrator.noise.nsig.ravel(), np.random.default_rng(0)

    def states(gain: float) -> Array:
        y = np.zeros((len(drift), w.nodes, horizon + steps), np.float32)
        rng.standard_normal(dtype=np.float32, out=y[noisy])  # the loop reads its noise from y
        y[:, :, :horizon] = w.initial[:, :, None]
        loop(horizon, steps, y, weights, np.full((w.nodes, 1), gain, np.float32), nsig, lags)
        return y[:, :, horizon + w.stride - 1 :: w.stride].transpose(0, 2, 1).copy()

    return states


def fitzhugh_nagumo_numba(w: Workload) -> Run:
    drift = {
        "v": "v - v*v*v/3 - u + {I} + G*c".format(**FHN),
        "u": "(v + {a} - {b}*u) / {tau}".format(**FHN),
    }
    states = templated(w, drift, integrators.EulerStochastic, 0)
    return lambda: np.stack([states(gain)[0] for gain in w.gains], axis=-1).squeeze()


def jansen_rit_numba(w: Workload) -> Run:
    def rate(v: str) -> str:
        return "{vmax} / (1 + exp({r} * ({v0} - (" + v + "))))"

    drift = {
        "y0": "y3",
        "y1": "y4",
        "y2": "y5",
        "y3": "{A}*{a}*" + rate("y1 - y2") + " - 2*{a}*y3 - {a}*{a}*y0",
        "y4": "{A}*{a}*({p} + G*c + {C2}*" + rate("{C1}*y0") + ") - 2*{a}*y4 - {a}*{a}*y1",
        "y5": "{B}*{b}*{C4}*" + rate("{C3}*y0") + " - 2*{b}*y5 - {b}*{b}*y2",
    }
    drift = {name: text.format(**JR) for name, text in drift.items()}
    states = templated(w, drift, integrators.HeunStochastic, 4)
    return lambda: np.subtract(*states(w.gains[0] * JR["a"] / JR["A"])[1:3])


CASES = {
    "connectome": Case(wl.connectome, fitzhugh_nagumo, fraction=0.1),
    "sweep": Case(wl.sweep, fitzhugh_nagumo, fraction=1 / 64),
    "cortex": Case(wl.cortex, jansen_rit, fraction=0.1),
    "connectome_numba": Case(wl.connectome, fitzhugh_nagumo_numba, "float32"),
    "sweep_numba": Case(wl.sweep, fitzhugh_nagumo_numba, "float32", fraction=0.25),
    "cortex_numba": Case(wl.cortex, jansen_rit_numba, "float32", fraction=0.1),
}

if __name__ == "__main__":
    wl.main("tvb", version("tvb-library"), CASES)
