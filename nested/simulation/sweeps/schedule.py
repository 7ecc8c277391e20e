"""Hand a sweep's points to threads or to an executor, and gather what comes back."""

import pickle
import queue
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from attrs import evolve

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.engine.kernels.memory import round_up
from nested.engine.machine import compile_plan
from nested.engine.team import usable_cores
from nested.simulation.sweeps.batches import PointResults, SweepJob, TaskResult, run_task
from nested.simulation.sweeps.fingerprints import jitted_stimuli
from nested.simulation.sweeps.points import Points
from nested.simulation.sweeps.regrouping import NARROWEST

MAX_TASKS = 1024
ASSUMED_WORKERS = 32  # an executor does not say how many it has
STORED_ROUNDS = 8  # batches for each worker, so that a sweep that is cut short has stored some


def run_points(
    job: SweepJob,
    points: Points,
    seeds: Array,
    todo: Array,
    executor: Any,
    keep: Callable[[PointResults], None],
    stored: bool,
) -> None:
    """Run the points with the indices ``todo``, calling ``keep`` in this thread."""
    cores = usable_cores(job.settings.threads)
    workers = cores if executor is None else ASSUMED_WORKERS
    share = -(-len(todo) // (workers * (STORED_ROUNDS if stored else 1)))
    width = min(job.most_side_by_side(), len(todo), max(NARROWEST, share))
    batches = -(-len(todo) // width)
    width = -(-len(todo) // batches)
    threads = max(1, cores // batches) if executor is None else job.settings.threads or 1
    job = evolve(job, settings=evolve(job.settings, threads=threads, progress=False))
    length = round_up(-(-len(todo) // MAX_TASKS), width)

    task: Callable[..., TaskResult] = run_task
    if executor is None:  # here, where Ctrl-C is heard
        compile_plan(job.plan(width))
    elif (stimuli := jitted_stimuli(job)) == jitted_stimuli(job):  # random ones never agree
        task = partial(_run_with_same_stimuli, stimuli)

    pending: set[futures.Future[TaskResult]] = set()
    stop = threading.Event()
    with ExitStack() as stack:
        if executor is None:
            pool = stack.enter_context(futures.ThreadPoolExecutor(cores))
        else:
            pool = _checked(executor, job)
        stack.callback(stop.set)
        stack.callback(lambda: [future.cancel() for future in pending])
        for at in (todo[first : first + length] for first in range(0, len(todo), length)):
            local = stop if executor is None else None
            pending.add(pool.submit(task, job, points.chosen(at), seeds[at], width, local))
        try:
            _gather(pending, keep)
        except KeyboardInterrupt:
            if executor is None and stored:  # the threads hand in what they have finished
                stop.set()
                with suppress(Exception):
                    _gather(pending, keep)
            raise


def _run_with_same_stimuli(stimuli: str, job: SweepJob, *arguments: Any) -> TaskResult:
    if jitted_stimuli(job) != stimuli:
        raise NestedError(
            "A jitted stimulus gives other values in the executor's workers than here. If a value "
            "that it reads has changed since it was compiled, define it again."
        )
    return run_task(job, *arguments)


def _gather(pending: set[futures.Future[TaskResult]], keep: Callable[[PointResults], None]) -> None:
    """After an error nothing new starts, but whatever is under way is still kept."""
    first_error = None
    ended: queue.SimpleQueue[futures.Future[TaskResult]] = queue.SimpleQueue()
    for future in list(pending):  # as_completed is not told when an executor cancels its queue
        future.add_done_callback(ended.put)
    while pending:
        pending.discard(future := ended.get())
        error = futures.CancelledError() if future.cancelled() else future.exception()
        if error is None:
            for outcome in future.result().outcomes:
                keep(outcome)
            error = future.result().error
        if error:
            first_error = first_error or error
            for waiting in pending:
                waiting.cancel()
    if type(first_error).__name__.endswith("CancelledError"):  # Dask has classes of its own
        raise NestedError(
            "The executor was shut down or cancelled the sweep. With store=, the finished points "
            "are kept."
        ) from first_error
    if first_error:
        raise first_error


def _checked(executor: Any, job: SweepJob) -> Any:
    if hasattr(executor, "get_executor") and not isinstance(executor, type):  # a Dask client
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit") or isinstance(executor, type):
        raise NestedError(
            f"executor must be a Dask client or a concurrent.futures executor, "
            f"got {executor!r:.60}."
        )
    if type(executor).__name__ == "ProcessPoolExecutor":
        try:
            pickle.dumps(job)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise NestedError(
                f"A process pool cannot be sent the summary or a stimulus ({error}). "
                "Let it read only objects that can be pickled."
            ) from error
    return executor
