"""Did a change in activity come from a connection inside a column, or from one between two?"""

import math

import numpy as np
import pandas as pd

import nested
import scales

MODEL = scales.hierarchy(2)
CHANNELS = ["cols[0].sp.v", "cols[1].sp.v"]
HYPOTHESES = {"inside": "cols[0].sp_to_sp.gain", "between": "forward.gain"}
STIMULUS = {"cols[0].stimulus": 32 * np.exp(-((np.arange(3000) / 10 - 60) ** 2) / (2 * 16**2))}
PRIORS = dict.fromkeys(HYPOTHESES.values(), nested.LogNormal(1, 0.25))


def recordings(truth, seed):
    """Both conditions, with noise at 5% of each channel's peak."""
    rng, found = np.random.default_rng(seed), []
    for model in (MODEL, MODEL.set({HYPOTHESES[truth]: 1.5})):
        run = nested.simulate(model, 300, every=3, inputs=STIMULUS)
        found.append(pd.DataFrame({path: run[path] for path in CHANNELS}, run.time))
    peaks = pd.concat(found).abs().max().to_numpy()
    return [table + rng.normal(0, 0.05 * peaks, table.shape) for table in found]


def fitted(hypothesis, before, after):
    effects = {HYPOTHESES[hypothesis]: nested.LogNormal(1, math.log(2))}
    data = {"before": before, "after": nested.Condition(after, effects)}
    return nested.fit(MODEL, data, PRIORS, inputs=STIMULUS)


if __name__ == "__main__":
    for truth in HYPOTHESES:
        data = recordings(truth, seed=0)
        fits = {hypothesis: fitted(hypothesis, *data) for hypothesis in HYPOTHESES}
        print(f"The change was {truth}.", nested.compare(fits), fits[truth], "", sep="\n")
