"""Group a connectome into networks, see which have a blanket, and sweep the coupling.

    python connectome_blankets.py strucMatrix_ctx_schaefer_400.csv

The file is one of the ENIGMA Toolbox's, with its file of labels beside it.
"""

import sys

import numpy as np
from matplotlib import pyplot

import nested
import scales

connectome = nested.read_connectome(sys.argv[1], log=True)
parcels = scales.network(connectome)
model = nested.regroup(parcels, "cols", lambda label: label.split("_")[2], scale="system")

for system in nested.graph(model, "system"):
    exact = nested.partition(model, system, "column")
    curve = nested.threshold_curve(model, system, scale="column")
    leak = max(shares[15] for shares in curve.leak.values())
    print(
        f"{system:18} {len(exact.external):3} parcels lie outside its blanket; with a quarter of "
        f"the edges {curve.sizes['external'][15]:3} do, and it leaks {leak:.0%}"
    )


def far_response(run):
    return abs(run["cols[DorsAttn].sp.v"]).max()


quiet = model.set({"cols.*.w.noise": 0})
flash = {"cols[Vis].stimulus": lambda t: 30 * (t < 20)}
gains = {"tracts.gain": np.linspace(0, 4, 9)}
swept = nested.sweep(quiet, gains, 200, every=1, inputs=flash, summary=far_response)
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
nested.plot.thresholds(nested.threshold_curve(connectome, "*_Vis_*"), ax=left)
nested.plot.sweep(swept, label="peak response of attention parcels (mV)", ax=right)
figure.savefig("connectome_blankets.png", dpi=80)
