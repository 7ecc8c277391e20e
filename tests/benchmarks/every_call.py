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

    undelayed = model.set({"forward.delay": 0, "backward.delay": 0})
    ends = nested.partition(undelayed, "cols[0]")
    swept = nested.sweep(model, {"forward.gain": range(8)}, 50, summary=lambda own: own[first][-1])
    fitted = nested.fit(model, run.to_pandas(first)[:50], {first: (0, 1)})
    branch = nested.follow(undelayed, "cols[0].stimulus", 0, 1, steps=5)
    curve = nested.threshold_curve(model, "cols[0]")

    def plot(name, *arguments):
        return lambda: getattr(nested.plot, name)(*arguments, ax=Figure().subplots())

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
        "mix, scale_links": lambda: nested.scale_links(
            nested.mix(cells, "cols[1].sp.v", 0, 0.5, tau=1), "cols[1]", "cols[2]", 2
        ),
        "gains": lambda: nested.gains(cells, "column"),
        "set a delay": lambda: cells.set({"forward.delay": 3}),
        "simulate": lambda: nested.simulate(cells, 50, every=1),
        "sweep": lambda: nested.sweep(model, {"forward.gain": range(8)}, 50, every=1),
        "linearise, spectrum": lambda: nested.linearise(model).spectrum(first, np.arange(20) / 100),
        "jacobian": lambda: nested.jacobian(undelayed),
        "follow": lambda: nested.follow(undelayed, "cols[0].stimulus", 0, 1, steps=5),
        "check": lambda: nested.check(cells),
        "graph": lambda: nested.graph(cells, "population"),
        "partition": lambda: nested.partition(cells, "cols[1]"),
        "role_changes": lambda: str(nested.role_changes(cells)),
        "grade": lambda: nested.grade(model, wrong),
        "threshold_curve": lambda: nested.threshold_curve(model, "cols[0]"),
        "repair": lambda: nested.repair(model, wrong),
        "separate": lambda: nested.separate(model, "cols[0].ss", "cols[-1].ss"),
        "independence, data": lambda: nested.independence(table, *names[:2], names[2:]),
        "independences": lambda: nested.independences(
            table, [(names[0], f"{names[1]}[t-{lag}]") for lag in range(50)]
        ),
        "leak, model": lambda: nested.leak(undelayed, ends).instant,
        "mechanics": lambda: nested.mechanics(undelayed, ends).self_entropy,
        "history, data": lambda: nested.leak(table, sides).history,
        "coarse_grain": lambda: nested.coarse_grain(cells, "column").roles["cols[1]"],
        "regroup": lambda: nested.regroup(cells, "cols", lambda at: at % 3),
        "zoom_out, lumps": lambda: nested.zoom_out(cells, scale="population"),
        "zoom_out, balanced": lambda: nested.zoom_out(model, around="cols[0]"),
        "boundary": lambda: nested.boundary(cells, "cols[1]"),
        "zoom_in": lambda: nested.zoom_in(model, "cols[1]", steps),
        "discover": lambda: nested.discover(model),
        "renormalise": lambda: nested.renormalise(model, delays=False),
        "fit": lambda: nested.fit(model, run.to_pandas(first)[:50], {first: (0, 1)}),
        "compare": lambda: nested.compare({"full": fitted, "pruned": fitted.pruned()}),
        "cross_spectra": lambda: nested.cross_spectra(table, 200),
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
        "plot.coupling": plot("coupling", model, roles),
        "plot.graph": plot("graph", model, roles, "column"),
        "plot.thresholds": plot("thresholds", curve),
        "plot.traces": plot("traces", run, "cols[0]"),
        "plot.spectra": plot("spectra", run, "cols[0]"),
        "plot.sweep": plot("sweep", swept),
        "plot.zoom": plot("zoom", run, run, first),
        "plot.bifurcations": plot("bifurcations", branch, first),
        "plot.fit": plot("fit", fitted),
        "plot.phase_plane": plot("phase_plane", model, {first: (-1, 1), "cols[0].ss.v": (-1, 1)}),
        "nested run": command("run", "a.nested", "--duration=5", "--out=b.nc", "--overwrite"),
        "nested explore": command("explore", "a.nested"),
        "nested check": command("check", "a.nested"),
        "nested report": command("report", "a.nested"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for columns in (SIZES[0], *SIZES):  # the first round imports and compiles
            print(f"\n{columns} columns")
            for name, call in calls(columns, Path(folder)).items():
                start = time.perf_counter()
                try:
                    call()
                    note = ""
                except nested.NestedError as error:
                    note = f" refused: {error}"
                print(f"{name:22} {time.perf_counter() - start:8.3f}{note}", flush=True)
