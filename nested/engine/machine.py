"""A plan bound to values: the memory of one run, and the calls that move it on."""

from __future__ import annotations

import numpy as np

from nested._util.arrays import Array, find
from nested.engine import driver, noise
from nested.engine.arguments import ChunkArgs, ConstantArgs, GroupArgs, KernelArgs, LevelArgs
from nested.engine.codegen.tables import Table, aligned_zeros, round_up
from nested.engine.plan.delays import set_past
from nested.engine.plan.dense import dense_routine
from nested.engine.plan.gather import gather_routine
from nested.engine.plan.plan import Plan
from nested.engine.plan.storage import PORT, REGIONS, Placed
from nested.engine.team import team_table, together

NEVER = np.iinfo(np.int64).max


class Machine:
    """``values`` holds the values of each point in turn, and ``seeds`` a seed for each."""

    def __init__(
        self,
        plan: Plan,
        values: Array,
        seeds: Array,
        origin: int,
        stimulus: Table,
        record: Table,
        workers: int,
    ) -> None:
        storage, dtype = plan.storage, plan.numerics.dtype
        self.plan, self.values, self.workers = plan, values, workers
        self.origin = self.step = origin
        self.memory = aligned_zeros(storage.extent, dtype)
        self.regions = {region: self.memory[storage.origins[region] :] for region in REGIONS}
        self.delays = plan.delays.bound(values, dtype) if plan.delays else None
        self._failed_at = np.array([NEVER])
        self._routine = plan.program.compiled()
        self._groups = [self._group(placed) for placed in storage.placed]
        if plan.program.linked:  # whichever of these the present weights need
            gather_routine(dtype), dense_routine(dtype)
        levels = [
            LevelArgs(Table(*(one.bound(values, dtype) for one in sums)), len(sums), relays)
            for sums, relays in zip(plan.exchange.sums, plan.exchange.relays, strict=True)
        ]
        self._table = Table(
            KernelArgs(
                groups=Table(*self._groups),
                scheme=plan.numerics.scheme.table(plan.numerics.dt),
                memory=self.memory,
                signals=self.regions["signal"],
                signal_width=storage.widths["signal"],
                ports=self.regions["port"],
                port_width=storage.widths["port"],
                origin=origin,
                failed_at=self._failed_at,
                staged=bool(levels),
                clears=any(plan.exchange.sums) or plan.program.stimulated,
                left_limits=bool(self.delays and self.delays.left_shift),
                levels=Table(*levels),
                level_count=len(levels),
                delays=Table(self.delays) if self.delays else None,
                noise=self._noise(seeds) if plan.program.noisy else None,
                stimulus_moves=stimulus,
                record_moves=record,
                team=team_table(workers),
            )
        )

    def _group(self, placed: Placed) -> GroupArgs:
        group, dtype = placed.group, self.memory.dtype
        lanes = group.body.lanes
        padded = round_up(placed.count, lanes)
        constants = []
        for index in range(len(group.constants)):
            values = group.constant(index, self.values)
            uniform = (values == values[0]).all()
            row = aligned_zeros(lanes if uniform else padded, dtype)
            with np.errstate(over="ignore"):
                row[:] = values[0]
                if not uniform:
                    row[: placed.count] = values
            constants.append(ConstantArgs(row, 0 if uniform else -1))
        watch = aligned_zeros(padded, dtype)
        watch[: placed.count] = 1
        blocks = {region: self.regions[region][placed.starts[region] :] for region in REGIONS}
        return GroupArgs(
            padded // lanes, placed.stride, constants=Table(*constants), watch=watch, **blocks
        )

    def _noise(self, seeds: Array) -> Table:
        plan, storage = self.plan, self.plan.storage
        keys = np.zeros(storage.used["noise"], np.uint64)
        keys[plan.noise_slots] = noise.stream_keys(seeds[plan.noise_points], plan.noise_paths)
        return noise.noise_table(keys, self.regions["noise"], storage.widths["noise"])

    def call(self, task: int, chunk: ChunkArgs) -> None:
        table, self._failed_at[0] = Table(chunk), NEVER
        self.step = together(
            self.workers,
            lambda worker: self._routine(
                self._table.address, task, table.address, worker=worker, workers=self.workers
            ),
        )

    @property
    def failed(self) -> bool:
        return bool(self._failed_at[0] != NEVER)

    def start(self, chunk: ChunkArgs) -> None:
        """Set up time 0, and a past in which every variable had its value at time 0.

        A variable may read the past of others, so this goes round until nothing changes. It
        ends because every loop has a state in it.
        """
        storage = self.plan.storage
        keys, slots = storage.contents("state")
        lagged = keys >= PORT * storage.size
        self.memory[slots[~lagged]] = self.values[keys[~lagged]]
        lag_sources = storage.slots("signal", keys[lagged] % storage.size)
        signals, left = np.split(self.regions["signal"][: 2 * storage.widths["signal"]], 2)
        self.call(driver.CARRY, chunk)
        while True:
            left[:] = signals
            if self.delays and self.plan.delays:
                set_past(self.delays, self.regions["signal"][self.plan.delays.slots, None])
            if lagged.any():
                self.memory[slots[lagged]] = signals[lag_sources]
                self.call(driver.CARRY, chunk)
            self.call(driver.RECALL, chunk)
            self.call(driver.FEED, chunk)
            if not (self.delays or lagged.any()) or np.array_equal(left, signals, equal_nan=True):
                return

    def not_finite(self) -> Array:
        """The addresses of the states that are not finite."""
        keys, slots = self.plan.storage.basis
        keys = keys[~np.isfinite(self.memory[slots])]
        return np.sort(keys[keys < self.plan.storage.size])

    def stop_watching(self, points: Array) -> None:
        """Let these points of a sweep run on, whatever becomes of their states."""
        for placed, args in zip(self.plan.storage.placed, self._groups, strict=True):
            owners = placed.group.bundle.bases[:, 0] // self.plan.model_size
            args.watch[: placed.count][find(points, owners) >= 0] = 0
