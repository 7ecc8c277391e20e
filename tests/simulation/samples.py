"""Small models that several tests share."""

import numpy as np

from nested import Link, compose, unit

CELL = unit(
    "dv/dt = I - v/tau\nrate = 2*v", params={"tau": 2}, inputs=["I"], noise={"v": 0.1}, dt=0.1
)
LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
PAIR = compose({"a": LEAKY, "b": LEAKY}, Link("a.x", "b.I", delay=1, name="k"))


def ring(count, weights=None, delay=0.5):
    weights = np.roll(np.eye(count), 1, 0) / 9 if weights is None else weights
    return compose({"n": CELL.repeat(count)}, [Link("n.rate", "n.I", weights, delay, name="ring")])
