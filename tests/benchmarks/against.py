"""Time this checkout beside another, such as a release, turn and turn about on one core.

python against.py OTHER_CHECKOUT [part of a name ...]
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
PROCESSES, ROUNDS = 4, 4  # where a process's arrays happen to lie moves its times by a tenth


def cases():
    import ours
    import untuned

    import nested
    import scales

    def workload(case):
        return case.prepare(case.workload())

    def after_set():
        model = scales.hierarchy(2)
        return lambda: [nested.simulate(model.set({"forward.gain": 2}), 100) for _ in range(50)]

    def catalogue(build, duration):
        return partial(nested.simulate, build(), duration, every=duration, seed=0)

    found = {name: partial(workload, case) for name, case in ours.CASES.items()}
    for name, (build, sizes) in untuned.CASES.items():
        found |= {f"{name}, {size[0]}": lambda b=build, s=size: b(*s)[0] for size in sizes}
    return found | {
        "set, then run": after_set,
        "a column": partial(catalogue, scales.column, 100_000),
        "three columns": partial(catalogue, partial(scales.hierarchy, 3, noise=0.1), 50_000),
        "brain": partial(catalogue, scales.brain, 1000),
    }


def serve():
    """For each name that arrives, run that case once and answer with its time."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    builders, ready = cases(), {}
    print("|".join(builders), flush=True)
    for name in map(str.strip, sys.stdin):
        if name not in ready:
            ready = {name: builders[name]()}
        began = time.process_time()
        ready[name]()
        print(time.process_time() - began, flush=True)


def best_times(other, wanted):
    """In one pair of processes."""
    servers = [
        subprocess.Popen(
            [sys.executable, "-c", "import against; against.serve()"],
            cwd=HERE,
            env=os.environ | {"PYTHONPATH": str(root), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for root in (HERE.parents[1], Path(other).resolve())
    ]

    def timed(server, name):
        print(name, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    names, _ = (server.stdout.readline().strip().split("|") for server in servers)
    found = {
        name: np.min([[timed(server, name) for server in servers] for _ in range(ROUNDS)], axis=0)
        for name in names
        if not wanted or any(part in name for part in wanted)
    }
    for server in servers:
        server.communicate()
    return found


def compare(other, wanted):
    trials = [best_times(other, wanted) for _ in range(PROCESSES)]
    for name in trials[0]:
        here, there = np.min([trial[name] for trial in trials], axis=0)
        print(f"{name:22} {1e3 * here:8.1f} ms {1e3 * there:8.1f} ms {here / there - 1:+5.0%}")


if __name__ == "__main__":
    compare(sys.argv[1], sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
