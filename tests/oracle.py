"""A slow simulator, one variable at a time in NumPy, for checking the engine.

It takes the model's parsed trees and flat edges, and nothing from the engine: no grouping,
rewriting, levels or history buffers. Paths and links have hand-computed tests of their own.
"""

from collections import defaultdict
from functools import cache

import numpy as np

from nested._util.hashing import mix
from nested.equations.evaluation import evaluate
from nested.model.flatten import census, link_edges
from nested.model.paths.kinds import variables
from nested.model.paths.naming import paths_of
from nested.model.paths.streams import path_identities

TABLEAUS = {
    "euler": ([0], [1]),
    "heun": ([0, 1], [1 / 2, 1 / 2]),
    "rk4": ([0, 0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]),
}


def normal(key, step):
    counter = mix(np.array([step // 2 + 1], np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    bits = int(mix(key + counter)[0])
    radius = np.sqrt(-2 * np.log(((bits >> 24) + 0.5) / 2**40))
    angle = (bits % 2**24 + 0.5) / 2**24 * 2 * np.pi - np.pi
    return radius * (np.cos(angle) if step % 2 else np.sin(angle))


class Oracle:
    def __init__(self, model, dt=1.0, inputs=None, seed=0):
        self.model, self.dt = model, dt
        self.homes = {
            int(base) + offset: (part.own, int(base), name)
            for part, bases in census(model.layout).items()
            for base in bases
            for name, offset in part.slots.items()
            if name not in part.own.params
        }
        self.states = [a for a, (own, _, name) in self.homes.items() if name in own.flows]
        self.edges, self.stimuli = defaultdict(list), defaultdict(list)
        edges = link_edges(model.layout)
        for at in range(len(edges)):
            weight = edges.weight[at] * model.values[edges.gain[at]]
            self.edges[edges.target[at]].append(
                (edges.source[at], weight, round(edges.delay[at] / dt))
            )
        for path, function in (inputs or {}).items():
            for address in variables(model.layout, path).names:
                self.stimuli[address].append(function)
        word = mix(np.array([seed + 0x9E3779B97F4A7C15], np.uint64))
        self.keys = mix(path_identities(model.layout) ^ word)
        self.trajectory = [{address: model.values[address] for address in self.states}]
        self.on_grid = cache(self.on_grid)

    def tree(self, tree, address, read, time):
        own, base, _ = self.homes[address]

        def leaf(node):
            if node.op == "time":
                return time
            name, lag = node.value if node.op == "lag" else (node.value, 0)
            at = base + own.slots[name]
            if name in own.params:
                return self.model.values[at]
            return self.on_grid(at, max(0, round(time) - lag), 1) if lag else read(at)

        return float(evaluate([tree], leaf)[0])

    def stateless(self, address, read, step, node, side):
        """A variable at ``step + node``, read just after that time or just before it."""
        own, _, name = self.homes[address]
        time = (step + node) * self.dt * (1 + side * 1e-15 * (not self.model.discrete))
        if name in own.definitions:
            return self.tree(own.definitions[name], address, read, time)
        total = sum(function(time) for function in self.stimuli[address])
        for source, weight, lag in self.edges[address]:
            if not lag:
                total += weight * read(source)
            elif node == 0:
                total += weight * self.past(source, step - lag, side)
            else:
                start, end = self.past(source, step - lag, 1), self.past(source, step + 1 - lag, -1)
                total += weight * ((1 - node) * start + node * end)
        return total

    def past(self, address, step, side):
        return self.on_grid(address, max(step, 0), side if step > 0 else 1)

    def on_grid(self, address, step, side):
        own, _, name = self.homes[address]

        def read(other):
            return self.on_grid(other, step, side)

        if name not in own.flows:
            return self.stateless(address, read, step, 0, side)
        if not (self.model.discrete and step):
            return self.trajectory[step][address]
        return self.tree(own.flows[name], address, read, step) + self.kick(address, step)

    def kick(self, address, step):
        own, _, name = self.homes[address]
        if name not in own.noise:
            return 0.0
        size = self.tree(
            own.noise[name], address, lambda a: self.on_grid(a, step, 1), step * self.dt
        )
        return size * np.sqrt(self.dt) * normal(self.keys[address], step)

    def slopes(self, point, step, node):
        side = {0: 1, 1: -1}.get(node, 0)

        @cache
        def read(address):
            return (
                point[address]
                if address in point
                else self.stateless(address, read, step, node, side)
            )

        time = (step + node) * self.dt * (1 + side * 1e-15)
        return {
            a: self.tree(self.homes[a][0].flows[self.homes[a][2]], a, read, time) for a in point
        }

    def advance(self, step, method):
        start, slopes = self.trajectory[step], []
        kicks = {address: self.kick(address, step) for address in start}
        nodes, weights = TABLEAUS[method]
        for node in nodes:
            point = {
                a: y + node * (self.dt * slopes[-1][a] + kicks[a]) if node else y
                for a, y in start.items()
            }
            slopes.append(self.slopes(point, step, node))
        self.trajectory.append(
            {
                a: y
                + kicks[a]
                + self.dt * sum(w * k[a] for w, k in zip(weights, slopes, strict=True))
                for a, y in start.items()
            }
        )

    def run(self, steps, method="heun"):
        """Every variable at every step, by path."""
        rows = []
        for step in range(steps + 1):
            rows.append([self.on_grid(address, step, 1) for address in self.homes])
            if step < steps and not self.model.discrete:
                self.advance(step, method)
        return dict(
            zip(paths_of(self.model.layout, list(self.homes)), np.array(rows).T, strict=True)
        )
