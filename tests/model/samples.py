"""A cell, a pair of cells, and a repeat of pairs with awkward labels."""

import numpy as np

from nested import Link, compose, unit

CELL = unit("dv/dt = I - v/tau\nrate = 2*v", params={"tau": 2}, inputs=["I"], dt=0.1, scale="cell")
PAIR = compose({"pre": CELL, "post": CELL}, [Link("pre.rate", "post.I", name="synapse")])
NET = compose({"cols": PAIR.repeat(["V1", "9.46d", "3", 'a"]b'])})
NUMBERED = NET.set({"cols.*.v": np.arange(8)})
