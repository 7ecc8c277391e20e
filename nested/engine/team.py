"""Several threads inside one kernel. Each takes a fixed share of every loop."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from llvmlite import ir

from nested.engine.arguments import TeamArgs
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.tables import CACHE_LINE, Reader, Table, aligned_zeros
from nested.engine.codegen.values import I32, I64, Int

SPINS = 2000


def usable_cores(limit: int | None) -> int:
    pinned = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if pinned else os.cpu_count() or 1
    return min(cores, limit or cores)


def team_table(workers: int) -> Table:
    return Table(TeamArgs(workers, aligned_zeros(CACHE_LINE // 8, np.int64), _give_way()))


@cache
def _give_way() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def together(workers: int, work: Callable[[int], int]) -> int:
    """Run ``work(worker)`` for every worker at once, and return the first one's result.

    The calling thread only waits, so Ctrl-C cannot strand the others at a barrier.
    """
    if workers == 1:
        return work(0)
    with ThreadPoolExecutor(1) as outer:
        return outer.submit(_lead, workers, work).result()


def _lead(workers: int, work: Callable[[int], int]) -> int:
    with ThreadPoolExecutor(workers - 1) as pool:
        others = pool.map(work, range(1, workers))
        return [work(0), *others][0]


def emit_barrier(code: Code) -> Code:
    """``barrier(team)`` returns once every worker has called it."""
    team, builder = Reader(code, TeamArgs, code.table), code.builder
    arrivals = builder.bitcast(team.array("arrivals", I64).raw, I64.as_pointer())
    ticket = Int(builder, builder.atomic_rmw("add", arrivals, I64(1), "acq_rel"))
    goal, spins = (ticket // team["workers"] + 1) * team["workers"], Variable(code.integer(0))
    with code.while_() as proceed:
        proceed(Int(builder, builder.load_atomic(arrivals, "acquire", 8, typ=I64)) < goal)
        spins.set(spins.get() + 1)
        with code.when(spins.get() > SPINS):
            signature = ir.FunctionType(I32, []).as_pointer()
            builder.call(builder.inttoptr(team["give_way"].raw, signature), [])
    return code.finish()
