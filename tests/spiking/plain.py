"""Seeded random networks, and a plain loop that runs them. The loop uses nothing of the library."""

import math
from collections import defaultdict

import numpy as np
import scipy.sparse

import nested

DT = 0.1
TAU_S, TAU_U, TAU_X, TAU_PAIR = 3.0, 30.0, 40.0, 12.0
STATES = ("v", "s", "u")

PAIR = nested.synapse(
    "dx/dt = -x/tau; dy/dt = -y/tau",
    params={"tau": TAU_PAIR},
    on_pre="w = max(w - 0.05*y, 0); x += 1",
    on_post="w = min(w + 0.06*x, 2); y += 1",
)
# Its state follows the weight and the target, so no two edges can share it.
DEPRESSING = nested.synapse(
    f"dx/dt = (1 - x)/{TAU_X}",
    init={"x": 1},
    on_pre="used = x*min(abs(w), 0.9); jump = used*(2 - post.u); x -= used",
    on_post="x = (x + 1)/2",
)
SYNAPSES = {"plain": None, "pair": PAIR, "depressing": DEPRESSING}


def cell():
    return nested.unit(
        f"dv/dt = (bias - v + s - u)/tau; ds/dt = -s/{TAU_S}; du/dt = (v/5 - u)/{TAU_U}",
        params={"bias": 0, "tau": 10},
        spike="v >= 1",
        reset="v = v/10; u += 0.05",
        refractory=2,
        dt=DT,
    )


class Network:
    def __init__(self, seed, count=None, duration=60):
        rng = np.random.default_rng(seed)
        self.count = count = count or int(rng.choice([1, 2, 3, 7, 20, 45]))
        self.steps, self.duration = round(duration / DT), duration
        self.values = {
            "v": rng.uniform(0, 1, count),
            "bias": rng.uniform(0.9, 2.5, count),
            "tau": rng.uniform(4, 12, count),
            "refractory": rng.integers(0, 30, count) * DT,
        }
        self.stamps, self.senders = rng.integers(0, self.steps, 40), rng.integers(0, 3, 40)
        self.links = []
        for at in range(rng.integers(1, 5)):
            source = rng.choice(["cells", "cells", "trains"])
            shape = count, count if source == "cells" else 3
            weight = rng.normal(0.1, 0.3, shape) * (rng.random(shape) < min(0.6, 8 / count))
            lags = rng.integers(0, 40, shape if rng.random() < 0.6 else ())
            kind, gain = rng.choice(list(SYNAPSES)), rng.choice([1, 0.7])
            onto = rng.choice(STATES[:2])
            self.links.append(
                (f"k{at}", source, onto, weight, lags, kind, gain, rng.random() < 0.5)
            )

    def model(self):
        parts = {
            "cells": cell().repeat(self.count).set(self.values),
            "trains": nested.spike_times(self.stamps * DT, self.senders, 3),
        }
        links = [
            nested.Link(
                f"{source}.spike",
                f"cells.{onto}",
                scipy.sparse.csr_array(weight) if sparse else weight,
                lags * DT,
                name,
                gain=gain,
                through=SYNAPSES[kind],
            )
            for name, source, onto, weight, lags, kind, gain, sparse in self.links
        ]
        return nested.compose(parts, links)

    def slopes(self, y, free):
        v, s, u = y
        drive = (self.values["bias"] - v + s - u) / self.values["tau"]
        return np.array([drive * free, -s / TAU_S, (v / 5 - u) / TAU_U])

    def edges(self):
        for name, source, onto, weight, lags, kind, gain, _ in self.links:
            for i, j in np.argwhere(weight):
                lag = max(1, np.broadcast_to(lags, weight.shape)[i, j])
                own = {"name": name, "kind": kind, "gain": gain, "onto": STATES.index(onto)}
                own |= {"i": i, "j": j, "source": (source, j), "lag": lag, "w": weight[i, j]}
                yield own | {"x": float(kind == "depressing"), "y": 0.0}

    def run(self, method):
        """The spikes as pairs of a stamp and a cell, the last states, and the edges."""
        y, free_at = np.zeros((3, self.count)), np.zeros(self.count)
        y[0], edges, fired, spikes = self.values["v"], list(self.edges()), defaultdict(int), []
        for stamp, sender in zip(self.stamps, self.senders, strict=True):
            fired[stamp, "trains", sender] += 1
        for step in range(self.steps):
            free, stamp = free_at <= step, step + 1
            slope = self.slopes(y, free)
            if method == "heun":
                slope = (slope + self.slopes(y + DT * slope, free)) / 2
            y = y + DT * slope
            for edge in edges:
                relax(edge)
                for _ in range(fired.get((stamp - edge["lag"], *edge["source"]), 0)):
                    jump = edge["gain"] * arrive(edge, y[2, edge["i"]])
                    y[edge["onto"], edge["i"]] += jump * (edge["onto"] or free[edge["i"]])
            for i in np.flatnonzero((y[0] >= 1) & free):
                y[0, i], y[2, i] = y[0, i] / 10, y[2, i] + 0.05
                free_at[i] = stamp + round(self.values["refractory"][i] / DT)
                fired[stamp, "cells", i] = 1
                spikes.append((stamp, i))
                for edge in edges:
                    if edge["i"] == i:
                        learn(edge)
        return spikes, y, edges


def relax(edge):
    if edge["kind"] == "pair":
        edge["x"] *= math.exp(-DT / TAU_PAIR)
        edge["y"] *= math.exp(-DT / TAU_PAIR)
    elif edge["kind"] == "depressing":
        edge["x"] = 1 - (1 - edge["x"]) * math.exp(-DT / TAU_X)


def arrive(edge, u):
    jump = edge["w"]
    if edge["kind"] == "pair":
        edge["w"] = max(edge["w"] - 0.05 * edge["y"], 0)
        edge["x"] += 1
    elif edge["kind"] == "depressing":
        used = edge["x"] * min(abs(edge["w"]), 0.9)
        jump, edge["x"] = used * (2 - u), edge["x"] - used
    return jump


def learn(edge):
    if edge["kind"] == "pair":
        edge["w"] = min(edge["w"] + 0.06 * edge["x"], 2)
        edge["y"] += 1
    elif edge["kind"] == "depressing":
        edge["x"] = (edge["x"] + 1) / 2


def stamped(run, path="cells"):
    times, cells = run.spikes(path)
    return list(zip(np.rint(times / run.dt).astype(int).tolist(), cells.tolist(), strict=True))
