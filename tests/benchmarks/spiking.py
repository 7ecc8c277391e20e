"""The spiking workloads beside Brian2, in one run.

    python tests/benchmarks/spiking.py PEER_PYTHON [WORKLOAD ...]

Each runs in a process of its own on one core, ours with an empty kernel cache. A run's time is the
best of three. The total covers building, compiling, one run and reading it; for it, each side's
imports are timed too. Then ours runs with error control, and on two cores.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import spiking_ours
import spiking_workloads

HERE = Path(__file__).parent


def measured(python, script, name):
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NESTED_CACHE": cache}, "check": True, "cwd": HERE}
        pinned = ["taskset", "-c", "0", python]
        start = time.perf_counter()
        subprocess.run([*pinned, "-c", f"import {script}"], **options)
        importing = time.perf_counter() - start
        output = subprocess.run([*pinned, f"{script}.py", name], stdout=subprocess.PIPE, **options)
    found = json.loads(output.stdout.splitlines()[-1])
    return found["loop_cpu_s"], found["total_wall_s"] + importing, found["spikes"]


def best(workload, model, **options):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        spiking_ours.run(workload, model, **options).spikes("cells")
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    columns = "Workload", "Run", "Brian2", "Lead", "Total", "Brian2", "Lead", "Default", "Two cores"
    print("| " + " | ".join(columns) + " | Spikes |\n|" + "---|" * 10)
    for name in sys.argv[2:] or spiking_workloads.WORKLOADS:
        ours = measured(sys.executable, "spiking_ours", name)
        peer = measured(sys.argv[1], "spiking_brian2", name)
        workload = spiking_workloads.WORKLOADS[name]()
        model = spiking_ours.build(workload)
        figures = [x for at in (0, 1) for x in (ours[at], peer[at], peer[at] / ours[at])]
        figures.append(best(workload, model, method=None, threads=1))
        figures.append(best(workload, model, threads=1) / best(workload, model, threads=2))
        shown = " | ".join(f"{figure:.3g}" for figure in figures)
        print(f"| `{name}` | {shown} | {ours[2]:,}, {peer[2]:,} |", flush=True)


if __name__ == "__main__":
    main()
