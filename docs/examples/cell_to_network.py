"""Write a cell, build a network of it, break a blanket by accident, find the link, and mend it."""

from matplotlib import pyplot

import nested
from nested import Link

cell = nested.unit(
    """
    dv/dt = (I - v - adaptation) / tau
    dadaptation/dt = (rate - adaptation) / 60
    rate = sigmoid(4*(v - 1))
    """,
    params={"tau": 10},
    inputs=["I"],
    noise={"v": 0.02},
    blanket={"sensory": ["I"], "active": ["v"]},
    scale="neuron",
    dt=0.5,
)
population = nested.compose(
    {"cells": cell.repeat(20)},
    [Link("I", "cells.I")],
    inputs=["I"],
    outputs={"rate": "cells.rate"},
    blanket={"sensory": ["I"], "active": ["cells.v"]},
    scale="population",
)
column = nested.compose(
    {"upper": population, "lower": population},
    [Link("drive", "upper.I"), Link("upper.rate", "lower.I", 2), Link("lower.rate", "upper.I", -1)],
    inputs=["drive"],
    blanket={"sensory": ["drive"], "active": ["lower"]},
    scale="column",
)
onward = Link("cols[:-1].lower.rate", "cols[1:].drive", 3, delay=5, pairwise=True, name="onward")
back = Link("cols[2].upper.rate", "cols[0].drive", -1, delay=5, name="back")
network = nested.compose({"cols": column.repeat(3)}, [onward, back], scale="network")

report = nested.check(network)
print(report)
print("The link to blame:", report.violations[0].links[0])

# The way back should have left by the column's active population.
back = Link("cols[2].lower.rate", "cols[0].drive", -1, delay=5, name="back")
mended = nested.compose(network.parts, [onward, back], scale="network")
print(nested.check(mended))

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
promise = nested.Partition(
    "cols[2].upper", "cols[2].lower", "cols[1].lower", ["cols[0]", "cols[1].upper"]
)
nested.plot.graph(network, promise, "population", ax=left).set_title("Broken")
run = nested.simulate(mended, 400, inputs={"cols[0].drive": lambda t: 2 * (t > 50)}, seed=0)
nested.plot.traces(run, "cols.lower.rate", ax=right).set_title("Mended")
figure.savefig("cell_to_network.png", dpi=80)
