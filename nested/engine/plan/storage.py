"""Where each value of a model lives in the kernel's one array of memory.

Each group has a block of rows in each region, with one entry in a row for each copy.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, joined
from nested.engine.kernels.memory import CACHE_LINE, round_up
from nested.engine.kernels.records import KEPT_CARRY, LATER_AMPLITUDE, PADDING, SHARE_BITS, TOTAL
from nested.engine.plan.fusion import Bundle, Site, pooled
from nested.engine.plan.groups import Group, make_group
from nested.engine.schemes import Numerics

REGIONS = ("state", "signal", "port", "noise", "scratch")

# A stored value's key is ``tag * size + address``. The value k steps ago has the tag PORT + k.
VALUE, PORT = 0, 1


@frozen(eq=False)
class PlacedGroup:
    """A group, and where its block starts within each region."""

    group: Group
    stride: int
    starts: dict[str, int]

    @property
    def count(self) -> int:
        return self.group.bundle.count

    def share(self, bound: int) -> int:
        """The copy at which a worker's share starts or stops."""
        lanes = self.group.body.lanes
        return (-(-self.count // lanes) * bound >> SHARE_BITS) * lanes

    def slots(self, region: str, row: int) -> Array:
        start = self.starts[region] + row * self.stride
        return np.arange(start, start + self.count)

    def rows(self, region: str) -> list[tuple[Site, int] | None]:
        """The site and the tag of each row."""
        group = self.group
        if region == "state":
            return [(site, PORT + lag if lag else VALUE) for site, lag in group.states]
        if region == "port":
            return [(site, PORT) for site in group.ports]
        sites = group.signals if region == "signal" else group.noises
        return [(site, VALUE) if site else None for site in sites]


@frozen(eq=False)
class StateSlots:
    """For each slot of a plane: its state's address, and that state's ``Body.partners`` as a slot.

    Padding, and a state with no partner, have -1, which as an index is a slot of padding.
    """

    addresses: Array
    partners: Array
    is_integral: Array
    is_angle: Array
    forgets_errors: Array


class Storage:
    """``fed`` and ``read`` are the addresses at which stimuli and links end and start.

    Spikes move the states at ``jumping``.
    """

    def __init__(
        self,
        bundles: list[Bundle],
        size: int,
        fed: Array,
        read: Array,
        jumping: Array,
        numerics: Numerics,
    ) -> None:
        self.size, self.numerics = size, numerics
        stages, dtype = numerics.scheme.stages, numerics.dtype
        marks = np.zeros((2, size), bool)
        marks[0, fed] = marks[1, read] = True
        bundles = pooled(bundles, marks[0], marks[1], dtype)
        self.sites: list[tuple[int, Site]] = []
        self.site_of, self.copy_of = np.zeros(size, np.int32), np.zeros(size, np.int32)
        for at, bundle in enumerate(bundles):
            for site in bundle.sites:
                addresses = bundle.addresses(site)
                self.site_of[addresses] = len(self.sites)
                self.copy_of[addresses] = np.arange(bundle.count)
                self.sites.append((at, site))

        self.placed: list[PlacedGroup] = []
        ends = dict.fromkeys(REGIONS, 0)
        ports, signals, self.jumping = map(self._sites_by_group, (fed, read, jumping))
        line = CACHE_LINE // np.dtype(dtype).itemsize
        for at, bundle in enumerate(bundles):
            lanes = _lanes(bundle.count, line)
            if numerics.adaptive and bundle.units[0].firing:  # it would run out of registers
                lanes = min(lanes, line)
            ends_here = ports.get(at, ()), signals.get(at, ()), self.jumping.get(at, ())
            group = make_group(bundle, *ends_here, lanes, numerics)
            if len(bundles) == 1 and lanes > line and group.body.can_leap:  # one long chain
                group = evolve(group, body=evolve(group.body, lanes=(lanes := 2 * lanes)))
            stride = round_up(bundle.count, lanes)
            stride += line * (stride % 512 == 0)  # or every row would fall in the same cache set
            starts = {region: round_up(end, min(lanes, line)) for region, end in ends.items()}
            self.placed.append(PlacedGroup(group, stride, starts))
            rows = [len(own) for own in (group.states, group.signals, group.ports, group.noises)]
            gated = group.body.trigger.gated if group.body.trigger else ()
            rows.append(group.body.scratch_rows(stages) + len(gated))
            ends = {r: starts[r] + n * stride for r, n in zip(REGIONS, rows, strict=True)}

        self.used = ends
        self.widths = {region: round_up(end, PADDING) + PADDING for region, end in ends.items()}
        # Signals have a second copy for their values just before a jump, ports one for each
        # stage, and noise one for each of a pair of steps and for a part of a step.
        planes = (
            LATER_AMPLITUDE if numerics.adaptive else KEPT_CARRY if numerics.compensated else TOTAL
        )
        copies = {"state": planes + 1, "signal": 2, "port": stages, "noise": 2 + numerics.adaptive}
        extents = [self.widths[region] * copies.get(region, 1) for region in REGIONS]
        self.origins = dict(zip(REGIONS, np.cumsum([0, *extents]).tolist(), strict=False))
        self.extent = sum(extents)

    def _sites_by_group(self, addresses: Array) -> dict[int, list[Site]]:
        found: dict[int, list[Site]] = {}
        for index in np.flatnonzero(np.bincount(self.site_of[addresses])):
            group, site = self.sites[index]
            found.setdefault(group, []).append(site)
        return found

    def slots(self, region: str, addresses: Array) -> Array:
        """The slots of signals or ports within their region."""
        return np.asarray(
            self._row_starts[region][self.site_of[addresses]] + self.copy_of[addresses]
        )

    @cached_property
    def _row_starts(self) -> dict[str, Array]:
        index = {site: at for at, site in enumerate(self.sites)}
        tables = {region: np.zeros(len(index), np.int32) for region in ("signal", "port")}
        for region, table in tables.items():
            for at, placed in enumerate(self.placed):
                for row, held in enumerate(placed.rows(region)):
                    if held:
                        table[index[at, held[0]]] = placed.starts[region] + row * placed.stride
        return tables

    @property
    def spiking_signals(self) -> Array:
        """The slots of the signals in groups whose states jump or are reset."""
        return joined(
            placed.slots("signal", row)
            for at, placed in enumerate(self.placed)
            if at in self.jumping or placed.group.body.trigger
            for row in range(len(placed.group.signals))
        )

    def state_row(self, group: int, site: Site, for_jumps: bool = False) -> int:
        """Where a state's row starts in the whole memory, or the row that its jumps go to."""
        placed, region = self.placed[group], "state"
        body, row = placed.group.body, placed.group.states.index((site, 0))
        if for_jumps and body.trigger and row in body.trigger.gated:
            row = body.scratch_rows(self.numerics.scheme.stages) + body.trigger.gated.index(row)
            region = "scratch"
        return int(self.origins[region] + placed.starts[region] + row * placed.stride)

    def contents(self, region: str, essential: bool = False) -> tuple[Array, Array]:
        """The key of each value in a region, and its slot in the whole memory."""
        rows = []
        for placed in self.placed:
            body, mapped = placed.group.body, set(placed.group.body.mapped)
            for row, held in enumerate(placed.rows(region)):
                spare = {"state": row in body.transient, "signal": row not in mapped}
                if held and not (essential and spare.get(region)):
                    keys = held[1] * self.size + placed.group.bundle.addresses(held[0])
                    rows.append((keys, self.origins[region] + placed.slots(region, row)))
        return _paired(rows)

    @cached_property
    def state_slots(self) -> StateSlots:
        width, (keys, slots) = self.widths["state"], self.contents("state")
        found = StateSlots(
            np.full(width, -1), np.full(width, -1, np.int32), *np.zeros((3, width), bool)
        )
        found.addresses[slots - self.origins["state"]] = keys
        for placed in self.placed:
            body = placed.group.body
            for row in range(len(body.flows) * body.forgets_errors):
                found.forgets_errors[placed.slots("state", row)] = True
            for row in body.angles:
                found.is_angle[placed.slots("state", row)] = True
            for row, partner in body.partners.items():
                found.partners[placed.slots("state", row)] = placed.slots("state", partner)
                found.is_integral[placed.slots("state", row)] = row in body.integrals
        return found

    def flow_slots(self) -> Array:
        """Those of the derivatives under the scheme ``FLOW``, in the order of the state rows."""
        slots: list[Array] = []
        for placed in self.placed:
            last = len(placed.group.signals)
            slots += (
                placed.slots("signal", row) for row in range(last - len(placed.group.states), last)
            )
        return np.asarray(joined(slots) + self.origins["signal"])

    @cached_property
    def basis(self) -> tuple[Array, Array]:
        """The keys and slots of the values from which every variable can be worked out."""
        return _paired([self.contents(region, True) for region in ("state", "signal", "port")])

    @cached_property
    def resumable(self) -> tuple[Array, Array]:
        """The keys and slots of the values that one step of a map hands to the next."""
        return _paired(
            [self.contents("state", True), self.contents("signal"), self.contents("port")]
        )


def _paired(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    return joined(keys for keys, _ in parts), joined(slots for _, slots in parts)


def _lanes(count: int, line: int) -> int:
    """Two cache lines at a time hide the latency of long chains such as ``exp``."""
    return 2 * line if count >= 4 * line else min(line, 1 << (count - 1).bit_length())
