"""A progress bar that appears only once work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 2.0


@contextmanager
def progress_bar(total: int, unit: str, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the amount done. By default, logs and pipes get no bar."""
    began, bar = time.monotonic(), None

    def report(done: int) -> None:
        nonlocal bar
        if bar is None and (wanted or (wanted is None and _watched(began))):
            from tqdm import tqdm

            bar = tqdm(
                total=total, initial=done, unit=unit, unit_scale=total > 999, leave=bool(wanted)
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def _watched(began: float) -> bool:
    if time.monotonic() - began < PATIENCE or sys.stderr is None:
        return False
    return sys.stderr.isatty() or "ipykernel" in sys.modules
