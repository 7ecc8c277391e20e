"""The threads that share a run."""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from nested.engine.kernels.memory import CACHE_LINE, aligned_zeros
from nested.engine.kernels.records import SHARE_BITS, TeamRecord


def usable_cores(limit: int | None) -> int:
    pinned = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if pinned else os.cpu_count() or 1
    return min(cores, limit or cores)


def team_of(workers: int) -> list[TeamRecord]:
    arrivals = aligned_zeros(CACHE_LINE // 8, np.int64)
    bounds = [(worker << SHARE_BITS) // workers for worker in range(workers + 1)]
    return [TeamRecord(workers, *share, arrivals, _give_way()) for share in pairwise(bounds)]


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
