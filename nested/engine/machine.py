"""A plan bound to values: the memory of one run, and the calls that move it on."""

from itertools import chain
from typing import Any

import numpy as np
from attrs import asdict, evolve

from nested._util.arrays import Array, find
from nested.engine.codegen.kernel import StepFunctions
from nested.engine.codegen.routines import c_function, routine
from nested.engine.control import Control
from nested.engine.kernels.control.ledger import DIVERGED, RUNAWAY, RUNNING, SET_ASIDE
from nested.engine.kernels.memory import Records, address_of, aligned_zeros, round_up
from nested.engine.kernels.records import (
    FEED,
    NEVER,
    RECALL,
    REFRESH,
    RUN,
    ConstantRecord,
    GroupRecord,
    LevelRecord,
    MachineRecord,
    PiecesRecord,
    TeamRecord,
    Traffic,
)
from nested.engine.plan.delays import EARLIER
from nested.engine.plan.plan import Plan
from nested.engine.plan.storage import PORT, REGIONS, PlacedGroup
from nested.engine.spiking.queues import LONGEST_CALL
from nested.engine.spiking.spikes import Spikes
from nested.engine.team import team_of, together

SHORTEST_LEAP = 16  # steps between samples


def compile_plan(plan: Plan) -> None:
    """All but its dense products, which depend on the weights and the workers."""
    needed = {
        "driver.drive": True,
        "driver.divide": plan.numerics.adaptive,
        "control.trials.judge": plan.numerics.adaptive,
        "links.sparse_product": plan.sparse_edges
        or (plan.linked and not (plan.matrix_bytes or plan.spiking)),
        "delays.renew": plan.delays,
        "noise.draw": plan.streams.count,
    }
    needed |= dict.fromkeys(plan.spiking.functions if plan.spiking else (), True)
    for function in chain(*(own.all for own in plan.kernel.functions), filter(needed.get, needed)):
        routine(function, plan.numerics.dtype)


class Machine:
    """``values`` holds the values of each point in turn, and ``seeds`` a seed for each."""

    def __init__(
        self, plan: Plan, values: Array, seeds: Array, origin: int, traffic: Traffic, workers: int
    ) -> None:
        compile_plan(plan)
        storage, dtype = plan.storage, plan.numerics.dtype
        self.plan, self.values = plan, values
        self.origin = self.step = origin
        self.memory = aligned_zeros(plan.extent, dtype)
        self.regions = {region: self.memory[storage.origins[region] :] for region in REGIONS}
        self.planes = self.memory[: storage.origins["signal"]].reshape(-1, storage.widths["state"])
        adaptive = plan.numerics.adaptive
        self.control = (
            Control(plan, values, self.planes, traffic.stimulus_width) if adaptive else None
        )
        self.driver = c_function(routine("driver.drive", dtype), "iiiiifii")
        leaps = workers == 1 and traffic.period >= SHORTEST_LEAP and not plan.linked
        self._leap = plan.kernel.leap if leaps and not len(plan.stimulated_ports) else None
        self._failed_at = np.array([NEVER])
        self._groups = list(map(self._group, storage.placed, plan.kernel.functions, strict=True))
        self._sums = [
            Records(*(one.bound(values, dtype, workers) for one in own))
            for own in plan.exchange.sums
        ]
        stimulated, teams = bool(len(plan.stimulated_ports)), team_of(workers)
        self.spikes = plan.spiking and Spikes(plan, plan.spiking, values, seeds, teams, origin)
        pulsed = bool(plan.spiking and len(plan.spiking.pulsed_ports))
        shared = asdict(traffic, recurse=False) | {
            "failed_at": self._failed_at,
            "origin": origin,
            "stages": plan.numerics.scheme.stages,
            "scheme": plan.numerics.stages,
            "adaptive": adaptive,
            "control": Records(*([self.control.record] if self.control else [])),
            "staged": bool(self._sums),
            "states": storage.origins["state"],
            "plane": storage.widths["state"],
            "signals": storage.origins["signal"],
            "signal_width": storage.widths["signal"],
            "ports": storage.origins["port"],
            "port_width": storage.widths["port"],
            "sum_scratch": plan.sum_scratch,
            "feeds": bool(self._sums or plan.delays or stimulated or pulsed),
            "clears_ports": any(plan.exchange.sums) or bool(stimulated and plan.delays) or pulsed,
            "linked": plan.linked,
            "level_count": len(self._sums),
            "delayed": bool(plan.delays),
            "delays": Records(*([plan.delays.bound(values, dtype)] if plan.delays else [])),
            "keeps_left_limits": bool(plan.delays and plan.delays.left_shift),
            "noisy": bool(plan.streams.count),
            "noise": plan.streams.bound(seeds, dtype),
            "stimulated": stimulated,
            "spiking": bool(self.spikes),
        }
        self.workers = [self._worker(at, team, shared) for at, team in enumerate(teams)]

    def _group(self, placed: PlacedGroup, functions: StepFunctions) -> GroupRecord:
        group, dtype, storage = placed.group, self.plan.numerics.dtype, self.plan.storage
        padded = round_up(placed.count, group.body.lanes)
        watched = aligned_zeros(padded, dtype)
        watched[: placed.count] = 1

        def address(function: str | None) -> int:
            return routine(function, dtype) if function else 0

        addresses = (np.array(list(map(address, own)), np.int64) for own in functions.pieces)
        return GroupRecord(
            advance=address(functions.advance),
            refresh=address(functions.refresh),
            feed_through=address(functions.feed_through),
            pieces=Records(*(PiecesRecord(own, len(own)) for own in addresses)),
            states=0 if group.body.lagged else len(group.states),
            stages=self.plan.numerics.scheme.stages,
            functions=np.array(
                [function.callback.address for function in group.functions], np.int64
            ),
            first=0,
            stop=padded,
            stride=placed.stride,
            port_width=storage.widths["port"],
            plane=storage.widths["state"],
            scheme=self.plan.numerics.stages,
            **self._constants(placed, padded),
            numbers=np.array(group.numbers, float),
            watched=watched,
            **{region: storage.origins[region] + placed.starts[region] for region in REGIONS},
        )

    def _constants(self, placed: PlacedGroup, padded: int) -> dict[str, Any]:
        group, dtype = placed.group, self.plan.numerics.dtype
        packed = group.body.is_one_vector(dtype)
        table, apart = np.empty((len(group.constants) * packed, padded), dtype), []
        with np.errstate(over="ignore"):
            for row, values in enumerate(group.all_constants(self.values)):
                varies = packed or (values != values[0]).any()
                length = padded if varies else group.body.lanes
                held = table[row] if packed else aligned_zeros(length, dtype)
                held[:] = values[0]
                held[: placed.count * varies] = values[: placed.count * varies]
                apart += [] if packed else [ConstantRecord(held, -int(varies))]
        return {"constants": table, "constant_rows": Records(*apart)}

    def _worker(
        self, worker: int, team: TeamRecord, shared: dict[str, Any]
    ) -> Records[MachineRecord]:
        """It is told only of the groups in which it has copies."""
        moving, others, own = list[GroupRecord](), list[GroupRecord](), {}
        for at, group in enumerate(self._groups):
            placed = self.plan.storage.placed[at]
            first, stop = placed.share(team.low), placed.share(team.high)
            if first < stop:
                own[at] = group if team.workers == 1 else evolve(group, first=first, stop=stop)
                if (
                    self.spikes
                    and at in self.spikes.queues
                    and (queue := self.spikes.queues[at][worker])
                ):
                    own[at] = evolve(own[at], queue=queue.record)
                (moving if placed.group.body.takes_steps else others).append(own[at])
        levels = []
        for sums, listed in zip(self._sums, self.plan.exchange.feedthrough, strict=True):
            mine = Records(*(evolve(own[at], turn=turn) for at, turn in listed if at in own))
            levels.append(LevelRecord(sums, len(sums), mine, len(mine), bool(listed)))
        return Records(
            MachineRecord(
                team=team,
                groups=Records(*moving, *others),
                group_count=len(moving) + len(others),
                moving_count=len(moving),
                levels=Records(*levels),
                spikes=Records(*([self.spikes.record(worker, own)] if self.spikes else [])),
                **shared,
            )
        )

    def call(self, task: int, stop: int, stimuli: Array, samples: Array) -> None:
        """From the present step."""
        self._failed_at[0] = NEVER
        if self.control:
            self.control.begin_call()
        if self.spikes and task == RUN:
            self.spikes.make_room(self.step)
            stop = min(stop, self.step + LONGEST_CALL)
        if self._leap and task == RUN:
            names, dtype = ("leaps.run", "driver.drive", self._leap), self.plan.numerics.dtype
            run, *others = (routine(name, dtype) for name in names)
            places = self.workers[0].address, address_of(self.memory), *others
            self.step = c_function(run, "iiiiiii")(*places, self.step, stop, address_of(samples))
            return
        arrays = map(address_of, (stimuli, samples))
        args = address_of(self.memory), task, self.step, stop, float(self.step), *arrays
        self.step = together(
            len(self.workers), lambda at: self.driver(self.workers[at].address, *args)
        )

    def prepare(self, task: int, stimuli: Array) -> None:
        """A task that takes no step."""
        self.call(task, self.step, stimuli, self.memory)

    def start(self, stimuli: Array) -> None:
        """Set up time 0, and a past in which every variable had its value at time 0.

        A variable may read the past of others, so this goes round until nothing changes. It
        ends because every loop has a state in it.
        """
        storage, delays = self.plan.storage, self.plan.delays
        keys, slots = storage.contents("state")
        lagged = keys >= PORT * storage.size
        self.memory[slots[~lagged]] = self.values[keys[~lagged]]
        lag_sources = storage.slots("signal", keys[lagged] % storage.size)
        signals, left = np.split(self.regions["signal"][: 2 * storage.widths["signal"]], 2)
        self.prepare(REFRESH, stimuli)
        while True:
            left[:] = signals
            if delays:
                delays.set_past(self.memory, self.regions["signal"][delays.slots, None])
            if lagged.any():
                self.memory[slots[lagged]] = signals[lag_sources]
                self.prepare(REFRESH, stimuli)
            self.prepare(RECALL, stimuli)
            self.prepare(FEED, stimuli)
            if not (delays or lagged.any()) or np.array_equal(left, signals, equal_nan=True):
                break
        if delays:
            delays.sums(self.memory)[-EARLIER:] = delays.sums(self.memory)[0]
        if self.spikes:  # only now, since a spike at time 0 is no part of the past
            self.spikes.start(self.memory, 0, {})
            self.prepare(FEED, stimuli)

    def failures(self) -> tuple[Array, Array]:
        """The addresses of the states that failed, if the last call was cut short, and how."""
        keys, slots = self.plan.storage.basis
        if self._failed_at[0] == NEVER:
            return keys[:0], keys[:0]
        found, reasons = self._not_followed(keys, slots)
        overflowed = self.spikes.overflowed() if self.spikes else keys[:0]
        return np.r_[found, overflowed], np.r_[reasons, np.full(len(overflowed), RUNAWAY)]

    def _not_followed(self, keys: Array, slots: Array) -> tuple[Array, Array]:
        if self.control:
            outcomes = self.control.by_point["outcome"]
            failed = (outcomes != RUNNING) & (outcomes != SET_ASIDE)
            return self.control.causes()[failed], outcomes[failed]
        keys = keys[~np.isfinite(self.memory[slots])]
        keys = np.sort(keys[keys < self.plan.storage.size])
        return keys, np.full(len(keys), DIVERGED)

    def stop_watching(self, points: Array) -> None:
        """Let these points of a sweep run on, whatever becomes of their states."""
        if self.control:
            self.control.set_aside(points)
        for placed, group in zip(self.plan.storage.placed, self._groups, strict=True):
            owners = placed.group.bundle.bases[:, 0] // self.plan.model_size
            group.watched[: placed.count][find(points, owners) >= 0] = 0
