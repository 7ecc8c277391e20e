"""A cell to sweep, and a summary."""

import numpy as np

from nested import unit

CELL = unit(
    "dx/dt = I - x/tau\ny = x*tau", params={"tau": 1}, inputs=["I"], noise={"x": 0.1}, dt=0.1
)
TAUS = np.linspace(1, 2, 12)


def last(run):
    return run["x"][-1]
