"""Refuse what would not fit in the memory that this process may still take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nested._util.errors import NestedError

SURELY_FITS = 2**27
BYTES_PER_LISTED_NUMBER = 48
MEMBERSHIPS, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of Linux's control groups: the limit, the use, and the use that can be dropped.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "cache"),
}


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse ``size`` bytes now, before the operating system ends the process over them.

    Args:
        size: The bytes that you are about to take, as when drawing a large network.
        what: The subject of the error's message, such as ``"A network of 10,000 cells"``.
        advice: The sentence that ends it.

    Raises:
        NestedError: If less is free, on the machine or under a limit on this process.
    """
    if size >= SURELY_FITS and size > (free := max(0, min(_allowances(size)))):
        raise NestedError(
            f"{what} needs {size / 2**30:.3g} GiB of memory, and {free / 2**30:.3g} GiB is free. "
            + advice
        )


def require_room_to_list(items: object, what: str) -> None:
    """A range takes no memory until it is listed."""
    if isinstance(items, range):
        count = (items.stop - items.start) / items.step  # len fails on the longest
        require_memory(BYTES_PER_LISTED_NUMBER * count, what, "Give a shorter range.")


def _allowances(wanted: float) -> Iterator[int]:
    """The bytes left under each limit: the machine's, ulimit's, and a container's or a job's."""
    import psutil

    yield psutil.virtual_memory().available
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
        with suppress(OSError):
            yield from _left_in_control_groups(wanted)


def _left_in_control_groups(wanted: float) -> Iterator[int]:
    for line in MEMBERSHIPS.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, usage, cache = _GROUP_FILES[controller]
        for group in (Path(name), *Path(name).parents):
            folder = CONTROL_GROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # the group is out of sight, or has no limit
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                if left < wanted:  # the list of uses is slow to read
                    uses = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield left + int(uses.get(f"total_{cache}", uses.get(cache, 0)))
