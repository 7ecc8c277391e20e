"""Every kind of model meets every kind of use. Each works, or is refused for a listed reason."""

import pickle
from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure

import nested
import scales
from nested import Link

LABELS = ["9.46d", "</script> é", "0", 'a"]b', "V1", "x y"]


def ring(text, delay=0, labels=6, dt=0.5):
    cell = nested.unit(text, params={"a": 0.5}, inputs=["I"], noise={"x": 0.1}, scale="cell", dt=dt)
    link = Link("c.x", "c.I", 0.3 * np.roll(np.eye(6), 1, axis=0), delay, name="w")
    return nested.compose({"c": cell.repeat(labels).set({"a": np.linspace(0.4, 0.6, 6)})}, [link])


FLOW = "dx/dt = tanh(I) - a*x"
MODELS = {
    "delays": lambda: ring(FLOW, 2),
    "discrete": lambda: ring("x[t] = a*x[t-1] + I[t-1]", 1, dt=1),
    "labels": lambda: ring(FLOW, labels=LABELS),
    "regrouped": lambda: nested.regroup(ring(FLOW, labels=LABELS), "c", LABELS[:2] * 3),
    "observed": lambda: scales.with_bold(ring(FLOW), "c.x", second=5).set({"bold.second": 5}),
    "clamped": lambda: nested.clamp(ring(FLOW), "c[3].x", 0.2),
    "balanced": lambda: nested.zoom_out(scales.hierarchy(4, noise=0.1), around="cols[0]").model,
    "lumped": lambda: (
        nested.zoom_out(scales.hierarchy(2, neurons=5, noise=0.1), scale="column").model
    ),
    "estimated": lambda: nested.estimate(nested.simulate(ring(FLOW, labels=LABELS), 5000, seed=0)),
}


def first_part(model):
    return model.states[0].rpartition(".")[0]


def run_of(model, steps=400, **options):
    return nested.simulate(model, steps * model.dt, seed=0, **options)


def roles_of(model):
    return nested.Partition(
        model.states[0],
        external=model.states[2],
        sensory=[s for s in nested.graph(model) if s not in model.states[0:3:2]],
    )


def sweeps(model, _):
    path = model.states[0]
    result = nested.sweep(model, {path: [0, 1]}, 20 * model.dt)
    assert np.array_equal(
        result[path][1],
        nested.simulate(model.set({path: 1}), 20 * model.dt, seed=int(result.seeds[1]))[path],
    )


def files(model, folder):
    nested.save(run := run_of(model), folder / "a.nc")
    assert np.array_equal(
        nested.load(folder / "a.nc").resume(model.dt)[""], run.resume(model.dt)[""]
    )
    assert pickle.loads(pickle.dumps(model)) == model


def fits(model, _):
    path = model.states[0]
    found = nested.fit(model, run_of(model.set({path: 3}), 40).to_pandas(path), {path: (1, 2)})
    assert found.mean[path] == pytest.approx(3, abs=0.6)


def leaks(model, _):
    exact = nested.leak(model, roles_of(model)).instant.information
    low, high = nested.leak(run_of(model, 20_000), roles_of(model)).instant.interval
    assert low / 2 - 0.01 <= exact <= 2 * high + 0.01


def mends(model, _):
    assert nested.check(model, nested.repair(model, roles_of(model)).partition).verdict != "broken"
    assert (
        nested.grade(model, roles_of(model)).verdict == nested.check(model, roles_of(model)).verdict
    )
    assert str(nested.role_changes(model)).startswith("roles changed")


def zooms_in(model, _):
    run, path = run_of(model, method="euler"), model.states[0]
    assert nested.zoom_in(model, first_part(model), run)[path] == pytest.approx(
        run[path], abs=1e-12
    )


def zooms_out(model, _):
    small = nested.zoom_out(model, around=first_part(model), tolerance=0.3).model
    assert len(small.states) < len(model.states)


def discovers(model, _):
    assert set().union(*nested.discover(model).particles) == set(nested.graph(model))
    delays = model.discrete
    assert len(nested.renormalise(model, modes=2, delays=delays)[-1].particles) == 1


def estimates(model, _):
    assert len(nested.estimate(run_of(model, 3000)).states) == len(nested.graph(model))


def views(model, folder):
    assert nested.explore(model, folder / "a.html", run_of(model)).file.stat().st_size > 10_000
    assert nested.plot.graph(model, roles_of(model), ax=Figure().subplots()).lines
    assert "<math" in model._repr_html_() or "<table" in model._repr_html_()


USES = [sweeps, files, fits, leaks, mends, zooms_in, zooms_out, discovers, estimates, views]
REFUSED = {
    ("discrete", discovers): "no single matrix is its Jacobian",
    ("observed", zooms_out): "the best error is",
}


@cache
def made(name):
    return MODELS[name]()


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", MODELS)
def test_pairs(name, use, tmp_path):
    if (name, use) in REFUSED:
        with pytest.raises(nested.NestedError, match=REFUSED[name, use]):
            use(made(name), tmp_path)
    else:
        use(made(name), tmp_path)
