"""Every public result passes between processes."""

import pickle
import subprocess
import sys
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest

import nested
import scales

MODEL = scales.hierarchy(3, noise=0.3, delay=0)
FIRST = "cols[0].sp.v"
WRONG = nested.Partition("cols[0]", external="cols[1:]")


def results():
    """Each result, and an expression that reads it."""
    stimulus = {"cols[0].stimulus": lambda t: np.sin(t)}
    run = nested.simulate(MODEL, 200, inputs=stimulus, seed=0)
    table, roles = run.to_pandas("cols.sp.v")[::5], nested.partition(MODEL, "cols[0]")
    a, b, c = table
    ring = nx.cycle_graph(5)
    connectome = nested.Connectome(list("abcde"), nx.to_numpy_array(ring))
    gains = {"forward.gain": [1, 2]}
    fitted = nested.fit(MODEL, table[[a]][:40], {"forward.gain": (1, 0.1)}, inputs=stimulus)
    return [
        (run, f"it.resume(1)[{FIRST!r}]"),
        (nested.zoom_in(MODEL, "cols[1]", run), "it['cols[1].sp.v'][-1]"),
        (nested.sweep(MODEL, gains, 5, inputs=stimulus), f"it[{FIRST!r}]"),
        (nested.sweep(MODEL, gains, 5, summary=lambda own: own[FIRST][-1]), "it.summary"),
        (nested.linearise(MODEL), f"it.spectrum({FIRST!r}, [0.01]), it.stable"),
        (nested.follow(MODEL, "cols[0].stimulus", 0, 1, steps=3), f"it[{FIRST!r}]"),
        (nested.check(MODEL, WRONG), "it.violations[0].links"),
        (nested.check(MODEL, WRONG).violations[0], "it.links"),
        (nested.check(ring, nested.Partition(0, external=[1, 2, 3, 4])), "it.violations"),
        (nested.check(connectome, nested.Partition("a", external=[*"bcde"])), "it.violations"),
        (nested.grade(MODEL, WRONG), "it.breaches"),
        (nested.repair(MODEL, WRONG), "it.partition"),
        (nested.separate(MODEL, "cols[0].ss", "cols[2].ss"), "it"),
        (nested.threshold_curve(connectome, "a"), "it.sizes"),
        (nested.role_changes(MODEL), "it"),
        (nested.gains(MODEL, "column"), "it"),
        (nested.leak(MODEL, roles), "it.instant"),
        (nested.mechanics(MODEL, roles), "round(it.self_entropy, 9)"),
        (nested.independences(table, [(a, b, c), (a, c)]), "it[1]"),
        (nested.coarse_grain(MODEL, "column"), "it.roles['cols[1]'], it.own_roles['cols[1]']"),
        (nested.zoom_out(scales.population(8)), "it.lumps"),
        (nested.zoom_out(MODEL, around="cols[0]", tolerance=0.2), "it.model"),
        (nested.discover(MODEL), "it"),
        (nested.renormalise(MODEL), "it"),
        (fitted, "it.mean, it.prediction, it.reduced({'forward.gain': (1, 0)})"),
        (nested.cross_spectra(table, 20), "it"),
        (nested.estimate(table), "it.edges"),
        (nested.explore(MODEL, run=run), "len(it.html)"),
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_result_reads_the_same_in_another_process():
    made = results()
    fresh = pickle.dumps(made)
    wanted = [repr((it, eval(reading, {"it": it}))) for it, reading in made]
    for it, _ in made:  # whatever a result keeps once it has been read must pickle too
        for name in dir(it):
            with suppress(nested.NestedError):
                getattr(it, name, None)
    script = """if True:
        import pickle, sys
        lists = map(pickle.loads, pickle.load(sys.stdin.buffer))
        found = [[repr((it, eval(reading))) for it, reading in own] for own in lists]
        pickle.dump(found, sys.stdout.buffer)
    """
    sent = pickle.dumps([fresh, pickle.dumps(made)])  # before they were read, and after
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    assert pickle.loads(done.stdout) == [wanted, wanted]
