"""The order in which undelayed values pass from group to group within one stage.

Level k gathers the ports whose sources are all ready, then works out the signals that read them.
The levels are data, so a deeper chain needs no more code.
"""

import numpy as np

from nested._util.arrays import Array, distinct, joined
from nested.engine.kernels.records import FIRST, LAST
from nested.engine.plan.dense import Dense, merged
from nested.engine.plan.gather import Gather
from nested.engine.plan.storage import Storage
from nested.equations.expression import leaves
from nested.model.links.wires import Edges


class Exchange:
    """Plans edges that run from the slots of signals to those of ports."""

    def __init__(self, storage: Storage, direct: Edges, dense: list[Dense]) -> None:
        self._passing = np.zeros(storage.widths["signal"], bool)
        self._timed = self._passing.copy()
        ports, signals = [], []
        for placed in storage.placed:
            body = placed.group.body
            for row in range(body.state_signals, len(body.signals)):
                own = placed.slots("signal", row)
                self._passing[own] = True
                self._timed[own] = bool(leaves([body.signals[row]], "time"))
                for port in leaves([body.signals[row]], "port"):
                    ports.append(placed.slots("port", port.value))
                    signals.append(own)
        self._read, self._reader = joined(ports), joined(signals)

        self._after_dense = np.zeros(storage.widths["port"], np.int32)
        start = self._passing.astype(np.int32) - 1
        port_level, signal_level = self._spread(direct, self._after_dense, start, climb=1)
        # A dense link's sources follow no dense link, so their levels are already final.
        waits = [int(signal_level[block.sources].max()) + 1 for block in dense]
        for block, wait in zip(dense, waits, strict=True):
            np.maximum.at(self._after_dense, block.targets, wait)
        if any(waits):
            port_level = np.maximum(port_level, self._after_dense)
            port_level, signal_level = self._spread(direct, port_level, signal_level, climb=1)
        summed = len(direct) or dense
        count = int(max(port_level.max() if summed else -1, signal_level.max())) + 1
        zero, spare = storage.widths["signal"] - 1, storage.widths["port"] - 1
        edge_level = port_level[direct.target]
        by_level: list[list[Dense]] = [[] for _ in range(count)]
        for block, wait in zip(dense, waits, strict=True):
            by_level[wait].append(block)
        self.sums: list[list[Dense | Gather]] = [[*merged(own)] for own in by_level]
        for level, sums in enumerate(self.sums):
            if len(edges := direct[edge_level == level]):
                sums.append(Gather(edges, zero, spare))
        # Each level's groups, and whether it is their FIRST or LAST pass.
        self.feedthrough: list[list[tuple[int, int]]] = [[] for _ in range(count)]
        for at, placed in enumerate(storage.placed):
            start_slot = placed.starts["signal"]
            own = signal_level[start_slot : start_slot + len(placed.group.signals) * placed.stride]
            levels = distinct(own[own >= 0]).tolist()
            for level in levels:
                turn = FIRST * (level == levels[0]) | LAST * (level == levels[-1])
                self.feedthrough[level].append((at, turn))

    def _spread(
        self, edges: Edges, ports: Array, signals: Array, climb: int
    ) -> tuple[Array, Array]:
        """Raise each port and signal to the highest mark upstream, plus ``climb`` for each edge."""
        edges = edges[self._passing[edges.source]]
        while True:
            np.maximum.at(signals, self._reader, ports[self._read])
            raised = ports.copy()
            np.maximum.at(raised, edges.target, signals[edges.source] + climb)
            if np.array_equal(raised, ports):
                return ports, signals
            ports = raised

    def may_jump(self, edges: Edges, stimulated: Array, jumping: Array) -> Array:
        """Which signals follow a stimulus, time or ``jumping`` ones, with no state in between."""
        ports, signals = self._after_dense.copy(), self._timed.astype(np.int32)
        ports[stimulated] = signals[jumping] = 1
        ports[edges.target[signals[edges.source] > self._passing[edges.source]]] = 1
        return self._spread(edges, ports, signals, climb=0)[1] > 0
