"""Several threads inside one kernel. Each takes a fixed share of every loop."""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    atomic_increment,
    atomic_load,
    call,
    constant_record,
)
from nested.engine.kernels.records import SHARE_BITS, TeamRecord

SPINS = 2000

alone = constant_record(TeamRecord(workers=1, low=0, high=1 << SHARE_BITS, arrivals=0, give_way=0))


@njit
def share_ends(team: TeamRecord, count: int) -> tuple[int, int]:
    return count * team.low >> SHARE_BITS, count * team.high >> SHARE_BITS


@njit
def share(team: TeamRecord, count: int) -> range:
    first, stop = share_ends(team, count)
    return range(first, stop)


@njit
def wait(team: TeamRecord) -> None:
    """A barrier: it returns once every worker has called it."""
    if team.workers > 1:
        goal = (atomic_increment(team.arrivals) // team.workers + 1) * team.workers
        spins = 0
        while atomic_load(team.arrivals) < goal:
            spins += 1
            if spins > SPINS:
                call(team.give_way)
