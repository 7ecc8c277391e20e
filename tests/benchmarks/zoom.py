"""What zooming costs and gains: ``python zoom.py [connectivity_998.zip]``, on one core."""

import math
import os
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[2]))

import nested
import scales
from tests.zoom.test_discovery import lattice, linear_model
from tests.zoom.test_zoom_out import misfit, pulse, sheet


def timed(work, repeats=1):
    seconds = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds = min(seconds, time.perf_counter() - start)
    return seconds, result


def compared(name, full, stimulus, read, size, duration, **options):
    """The evoked response is a run with the pulse less one without, both with the same noise."""
    reducing, zoom = timed(lambda: nested.zoom_out(full, **options))

    def run(model, inputs, length=300):
        return nested.simulate(model, length, inputs=inputs, record=[read], seed=0, threads=1)[read]

    found, wanted = (run(m, {stimulus: pulse(size)}) - run(m, {}) for m in (zoom.model, full))
    small, large = (timed(lambda m=m: run(m, {}, duration), 4)[0] for m in (zoom.model, full))
    print(f"{name}: {zoom}")
    print(
        f"  {len(full.states):,} to {len(zoom.model.states):,} states in {reducing:.1f} s; evoked "
        f"response off by {misfit(found, wanted):.3%}; run {large:.3f} to {small:.4f} s, "
        f"{large / small:.1f} times",
        flush=True,
    )


def zooming_in():
    for columns in (100, 1000):
        model = scales.hierarchy(columns, neurons=8, noise=0.5)
        record = nested.boundary(model, "cols[50]")
        whole, run = timed(lambda m=model, r=record: nested.simulate(m, 1000, record=r, threads=1))
        inside, _ = timed(lambda m=model, run=run: nested.zoom_in(m, "cols[50]", run), 2)
        print(f"zoom_in, one of {columns} columns: {inside:.3f} s; the whole run {whole:.2f} s")


def discovery():
    for side in (16, 32, 100, 317):
        jacobian = lattice(side)
        seconds, found = timed(lambda j=jacobian: nested.discover(j), 2)
        print(f"discover: {found} in {seconds:.3f} s")
    for side in (32, 100):
        seconds, levels = timed(lambda side=side: nested.renormalise(linear_model(lattice(side))))
        print(f"renormalise, {side**2:,} states, {seconds:.2f} s", *levels, sep="\n  ")


if __name__ == "__main__":
    compared("sheet", sheet(), "a", "w", 1e-3, 5000)
    column = "visual.cols[1]"
    ends = f"{column}.stimulus", f"{column}.sp.v"
    for method in (None, "balanced"):
        compared("brain", scales.brain(), *ends, 30, 5000, around=column, method=method)
    zooming_in()
    discovery()
    for file in sys.argv[1:]:
        network, region = scales.network(file), "regions[rPCAL]"
        ends = f"{region}.cols.stimulus", f"{region}.cols.sp.v"
        for tolerance in (0.05, 0.01):
            compared("998 nodes", network, *ends, 30, 2000, around=region, tolerance=tolerance)
