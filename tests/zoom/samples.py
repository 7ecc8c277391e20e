"""Models that several tests of zooming share."""

import numpy as np

import nested
import scales
from nested import Link, compose, unit

LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)


def noisy_network(size=9):
    rng = np.random.default_rng(0)
    labels = [f"{'ABC'[at % 3]}_{at}" for at in range(size)]
    return scales.network(
        nested.Connectome(labels, rng.random((size, size)), rng.uniform(0, 30, (size, size)))
    )


def pooled(cells):
    group = compose({"c": cells}, Link("I", "c.I"), inputs=["I"], outputs={"mean": "c.y"})
    return compose({"p": group, "out": LEAKY}, Link("p.mean", "out.I"))
