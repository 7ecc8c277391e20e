"""neurolib's built-in models (numba).

connectome, sweep: the same drift, but Ornstein-Uhlenbeck noise on both states.
cortex: neurolib has no Jansen-Rit model, so Wilson-Cowan (2 states, 2 sigmoids, Euler)
stands in. Its coupling loop visits all node pairs, however sparse the weights are.
"""

from importlib.metadata import version

import numpy as np
import workloads as wl
from neurolib.models.fhn import FHNModel
from neurolib.models.wc import WCModel
from workloads import FHN, Array, Case, Run, Workload


def fitzhugh_nagumo(w: Workload) -> Run:
    model = FHNModel(Cmat=w.weights, Dmat=w.lags * w.dt, seed=0)
    model.params.update(
        dt=w.dt, duration=w.duration, sampling_dt=1.0, signalV=1.0, coupling="additive",
        alpha=1 / 3, beta=0.0, gamma=1.0, delta=-FHN["a"], epsilon=FHN["b"], tau=FHN["tau"],
        x_ext=np.full(w.nodes, FHN["I"]), sigma_ou=w.sigma / 10,
        xs_init=w.initial[0][:, None], ys_init=w.initial[1][:, None],
    )  # fmt: skip

    def one(gain: float) -> Array:
        model.params["K_gl"] = gain
        model.run()
        return model.x.T.copy()

    return lambda: np.stack([one(gain) for gain in w.gains], axis=-1).squeeze()


def wilson_cowan(w: Workload) -> Run:
    model = WCModel(Cmat=w.dense(w.weights), Dmat=w.dense(w.lags) * w.dt, seed=0)
    model.params.update(
        dt=w.dt, duration=w.duration, sampling_dt=1.0, signalV=1.0, sigma_ou=w.sigma
    )

    def run() -> Array:
        model.run()
        return model.exc.T

    return run


CASES = {
    "connectome": Case(wl.connectome, fitzhugh_nagumo),
    "sweep": Case(wl.sweep, fitzhugh_nagumo, fraction=0.25),
    "cortex": Case(wl.cortex, wilson_cowan, fraction=0.1),
}

if __name__ == "__main__":
    wl.main("neurolib", version("neurolib"), CASES)
