"""Seconds for each public call, on chains of 4, 40 and 400 columns: ``python every_call.py``."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from matplotlib.figure import Figure

import nested
import scales

SIZES = 4, 40, 400


def calls(columns, folder):
    model, cells = (scales.hierarchy(columns, neurons=n, noise=0.3) for n in (None, 16))
    run, first = nested.simulate(model, 500, every=1, seed=0), "cols[0].sp.v"
    steps = nested.simulate(model, 50, record=nested.boundary(model, "cols[1]"))
    roles = nested.partition(model, "cols[0]", "column")
    wrong = nested.Partition("cols[0]", external="cols[1:]")
    table = nested.simulate(model.part("cols[0]").repeat(5), 250 * columns, every=5).to_pandas(
        "sp.v"
    )
    names, weights = list(table), np.random.default_rng(0).random((2 * columns,) * 2)
    sides = nested.Partition(names[0], names[1], names[2], names[3:])
    table.to_csv(folder / "a.csv")
    np.savetxt(folder / "b.csv", weights, delimiter=",")

    def command(*words):
        return lambda: subprocess.run(
            [sys.executable, "-m", "nested", *words], cwd=folder, capture_output=True, check=True
        )

    return {
        "build": lambda: scales.hierarchy(
            columns, neurons=16, delay=np.random.default_rng().random()
        ),
        "replace": lambda: cells.replace("cols[1].sp", scales.population()),
        "attach": lambda: scales.with_bold(cells, "cols.sp.rate"),
        "clamp, cut": lambda: nested.cut(
            nested.clamp(cells, "cols[1].sp.v", 0), "cols[1]", "cols[2]"
        ),
        "simulate": lambda: nested.simulate(cells, 50, every=1),
        "sweep": lambda: nested.sweep(model, {"forward.gain": range(8)}, 50, every=1),
        "linearise, spectrum": lambda: nested.linearise(model).spectrum(first, np.arange(20) / 100),
        "check": lambda: nested.check(cells),
        "graph": lambda: nested.graph(cells, "population"),
        "partition": lambda: nested.partition(cells, "cols[1]"),
        "role_changes": lambda: str(nested.role_changes(cells)),
        "grade": lambda: nested.grade(model, wrong),
        "threshold_curve": lambda: nested.threshold_curve(model, "cols[0]"),
        "repair": lambda: nested.repair(model, wrong),
        "separate": lambda: nested.separate(model, "cols[0].ss", "cols[-1].ss"),
        "independence, data": lambda: nested.independence(table, *names[:2], names[2:]),
        "history, data": lambda: nested.leak(table, sides).history,
        "coarse_grain": lambda: nested.coarse_grain(cells, "column").roles["cols[1]"],
        "regroup": lambda: nested.regroup(cells, "cols", lambda at: at % 3),
        "zoom_out, lumps": lambda: nested.zoom_out(cells, scale="population"),
        "zoom_out, balanced": lambda: nested.zoom_out(model, around="cols[0]"),
        "zoom_in": lambda: nested.zoom_in(model, "cols[1]", steps),
        "discover": lambda: nested.discover(model),
        "renormalise": lambda: nested.renormalise(model, delays=False),
        "fit": lambda: nested.fit(model, run.to_pandas(first)[:50], {first: (0, 1)}),
        "estimate": lambda: nested.estimate(table),
        "read_recording": lambda: nested.read_recording(folder / "a.csv"),
        "read_connectome": lambda: nested.read_connectome(folder / "b.csv", rows="source"),
        "save, load a model": lambda: (
            nested.save(cells, folder / "a.nested"),
            nested.load(folder / "a.nested"),
        ),
        "save, load a run": lambda: (
            nested.save(run, folder / "a.nc"),
            nested.load(folder / "a.nc"),
        ),
        "explore": lambda: nested.explore(model, folder / "a.html", run),
        "plot.coupling": lambda: nested.plot.coupling(model, roles, ax=Figure().subplots()),
        "nested check": command("check", "a.nested"),
        "nested report": command("report", "a.nested"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for columns in (SIZES[0], *SIZES):  # the first round imports and compiles
            print(f"\n{columns} columns")
            for name, call in calls(columns, Path(folder)).items():
                start = time.perf_counter()
                call()
                print(f"{name:22} {time.perf_counter() - start:8.3f}", flush=True)
