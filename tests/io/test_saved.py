"""Saving and loading, and stored samples of each format."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import nested
import scales
from nested._util.files import replacing
from nested.io.saved import models
from tests.random_models import DT, random_model
from tests.spiking.plain import Network, stamped

SAMPLES = Path(__file__).parents[1] / "data" / "format_1"
AWKWARD = ["</script><b>", 'é "x" & y/z']


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(obj):
        file = tmp_path / ("a.nested" if isinstance(obj, nested.Particle) else "a.nc")
        nested.save(obj, file)
        return nested.load(file)

    return saved_and_loaded


def labelled():
    weights = pd.DataFrame([[0, 1], [2, 0]], AWKWARD, AWKWARD)
    link = nested.Link("cols.sp.rate", "cols.forward", weights, [[0, 1.5], [3, 0]], name="tracts")
    return nested.compose({"cols": scales.column(noise=1).repeat(AWKWARD)}, [link])


@pytest.mark.parametrize("seed", range(12))
def test_random_models_and_their_runs(again, seed):
    model = random_model(np.random.default_rng(seed), discrete=seed % 3 == 0, noisy=True)
    assert again(model) == model
    dt = model.dt or DT / 5
    run = nested.simulate(model, 40 * dt, dt=dt, seed=2**70 + seed)
    loaded = again(run)
    assert (loaded.model, loaded.seed, repr(loaded)) == (model, run.seed, repr(run))
    for first, second in ((run, loaded), (run.resume(5), loaded.resume(5))):
        assert np.array_equal(first[""], second[""])


@pytest.mark.parametrize(
    "make",
    [
        labelled,
        lambda: nested.zoom_out(scales.hierarchy(6, noise=0.1), around="cols[0]").model,
        lambda: nested.zoom_out(scales.column(8)).model,
        lambda: nested.regroup(scales.hierarchy(3), "cols", [1, 0, 1]),
        lambda: scales.with_bold(scales.theta_population(5), "rate"),
        lambda: nested.clamp(scales.hodgkin_huxley(), "v", "sin(t)"),
    ],
)
def test_special_models(again, make):
    model = make()
    assert again(model) == model


def test_an_estimate_keeps_its_edges(again):
    run = nested.simulate(
        nested.unit("da/dt = -a; db/dt = a - b", noise={"a": 1, "b": 1}), 500, dt=0.1, seed=0
    )
    model = nested.estimate(run)
    pd.testing.assert_frame_equal(again(model).edges, model.edges)


@pytest.mark.parametrize(
    "options",
    [
        {"record": ['cols["</script><b>"].sp.v', "cols.ii.rate", "cols.ii"], "every": 0.7},
        {"average": True, "every": 1, "dtype": "float32"},
        {"inputs": {"cols.stimulus": 2}, "method": "rk4"},
    ],
)
def test_runs_keep_their_settings(again, tmp_path, options):
    run = nested.simulate(labelled(), 5, **options).resume(10)
    loaded = again(run)
    pd.testing.assert_frame_equal(
        loaded.resume(5).to_pandas(), run.resume(5).to_pandas(), check_exact=True
    )
    assert np.array_equal(loaded["cols.ii.v"], run["cols.ii.v"])
    with xr.open_dataset(tmp_path / "a.nc") as opened:
        xr.testing.assert_equal(opened, run.to_xarray())
        assert opened.attrs["library"] == nested.__version__


def test_a_function_must_be_given_again(again):
    inputs = {"cols.stimulus": np.sin}
    run = nested.simulate(labelled(), 5, inputs=inputs)
    assert np.array_equal(again(run)["cols.ss.I"], run["cols.ss.I"])
    with pytest.raises(nested.NestedError, match="was a function"):
        again(run).resume(1)
    assert np.array_equal(again(run).resume(1, inputs=inputs)[""], run.resume(1)[""])


@pytest.mark.parametrize("summary", [None, lambda run: {"peak": run["cols.sp.v"].max(axis=0)}])
@pytest.mark.parametrize(
    "values", [{"tracts.gain": [1, 2], "cols.stimulus": [[0, 1], [2, 3]]}, [{"tracts.gain": 3}]]
)
def test_sweeps(again, summary, values):
    result = nested.sweep(labelled(), values, 3, repeats=2, summary=summary)
    xr.testing.assert_identical(again(result).to_xarray(), result.to_xarray())
    if summary is None:
        assert np.array_equal(again(result)["cols.ss.I"], result["cols.ss.I"])


def sample_run(duration=10, **options):
    inputs = {"cols.stimulus": 1}
    return nested.simulate(labelled(), duration, every=1, seed=7, inputs=inputs, **options)


def sample_sweep(**options):
    return nested.sweep(labelled(), {"tracts.gain": [1, 2]}, 5, every=1, seed=7, **options)


def sample_model():
    parts = {
        "theta": scales.theta_population(3),
        "grouped": nested.regroup(labelled(), "cols", ["a", "b"]),
    }
    return nested.compose(parts | {"pair": scales.neuron_pair(noise=0.5)})


def test_files_of_format_1_still_open():
    model, run, sweep = (
        nested.load(SAMPLES / name) for name in ("model.nested", "run.nc", "sweep.nc")
    )
    found, wanted = (nested.simulate(own, 5, seed=0)[""] for own in (model, sample_model()))
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    np.testing.assert_allclose(run.resume(5)[""], sample_run(15, method="heun")[""][10:], atol=1e-9)
    np.testing.assert_allclose(
        sweep["cols.sp.rate"], sample_sweep(method="heun")["cols.sp.rate"], atol=1e-9
    )
    assert (run.method, run.resume(5).method, sweep.method) == ("heun",) * 3


def test_files_of_format_2_still_open():
    run, sweep = (nested.load(SAMPLES.with_name("format_2") / n) for n in ("run.nc", "sweep.nc"))
    assert (run.method, run.tolerance, run.division.steps > 0) == ("adaptive", 1e-4, True)
    wanted = sample_run(15, tolerance=1e-4)[""][10:]
    np.testing.assert_allclose(run.resume(5)[""], wanted, atol=1e-4)
    np.testing.assert_allclose(sweep["cols.sp.rate"], sample_sweep()["cols.sp.rate"], atol=1e-4)


def test_a_file_with_spikes_in_flight_and_synapses_still_opens():
    run = nested.load(SAMPLES.with_name("format_2") / "spiking.nc")
    network = Network(16)
    spikes, _, _ = network.run("euler")
    assert run.model == network.model()
    assert stamped(run) + stamped(run.resume(30)) == spikes


def test_labels_stay_text_in_graphml(tmp_path):
    graph = nested.graph(labelled(), "column")
    nested.save(graph, tmp_path / "a.graphml")
    assert nx.utils.edges_equal(
        nx.read_graphml(tmp_path / "a.graphml").edges(data=True), graph.edges(data=True)
    )


def test_an_interrupted_write_leaves_the_old_file(again, tmp_path, monkeypatch):
    again(scales.neuron())

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(models.json, "dumps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nested.save(scales.column(), tmp_path / "a.nested")
    assert (nested.load(tmp_path / "a.nested"), len(list(tmp_path.iterdir()))) == (
        scales.neuron(),
        1,
    )


@pytest.mark.parametrize("name", ["model.nested", "run.nc"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.99])
def test_truncated_files(tmp_path, name, share):
    whole = (SAMPLES / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: 4 + int(share * len(whole))])
    with pytest.raises(nested.NestedError, match="cut short or damaged"):
        nested.load(tmp_path / name)


@pytest.mark.parametrize("make", [scales.neuron, sample_run])
def test_files_from_a_newer_version(again, tmp_path, monkeypatch, make):
    monkeypatch.setattr(models, "VERSIONS", dict.fromkeys(models.VERSIONS, 9))
    file = "a.nested" if make is scales.neuron else "a.nc"
    again(make())
    monkeypatch.undo()
    with pytest.raises(nested.NestedError, match=r"format 9.*Upgrade"):
        nested.load(tmp_path / file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda record: record["particles"][0].update(equations="dv/dt = __import__('os')"),
            "In dv/dt",
        ),
        (lambda record: record["particles"][-1]["parts"].update({"a b": 0}), "cannot name a part"),
        (lambda record: record["particles"].pop(), "damaged"),
    ],
)
def test_a_files_content_is_checked(tmp_path, change, message):
    with (
        zipfile.ZipFile(SAMPLES / "model.nested") as old,
        zipfile.ZipFile(tmp_path / "a.nested", "w") as new,
    ):
        change(record := json.loads(old.read("model.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(record) if name == "model.json" else old.read(name))
    with pytest.raises(nested.NestedError, match=message):
        nested.load(tmp_path / "a.nested")


def test_states_may_have_any_name(again):
    names = ["nested", "time", "time_", "x", "x_match"]
    run = nested.simulate(
        nested.unit("\n".join(f"d{n}/dt = {at}" for at, n in enumerate(names))).repeat(2), 1, dt=1
    )
    assert (len(run.to_xarray()), again(run)[""].tolist()) == (5, run[""].tolist())


def in_a_process(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it has no resource limits")
def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path):
    code, output = in_a_process(
        """if True:
        import pathlib, resource, nested, scales
        model = scales.hierarchy(3)
        results = {
            "run.nc": nested.simulate(model, 1000),
            "sweep.nc": nested.sweep(model, {"forward.gain": [1, 2]}, 100),
            "model.nested": model,
            "graph.graphml": nested.graph(model),
        }
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        for name, result in results.items():
            pathlib.Path(name).write_text("old")
            for room in (200_000, 500) if name.endswith("nc") else (500,):
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
                try:
                    nested.save(result, name)
                except nested.NestedError as error:
                    print(error, pathlib.Path(name).read_text())
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            nested.save(result, name)
        """,
        tmp_path,
    )
    assert (code, output.count("File too large. old")) == (0, 6), output
    assert len(list(tmp_path.iterdir())) == 4
    assert nested.load(tmp_path / "run.nc").time[-1] == 1000


def test_the_draft_of_a_killed_save_goes_with_the_next_save(tmp_path):
    killed = (
        "import os, nested, scales; os.fsync = os._exit; nested.save(scales.neuron(), 'a.nested')"
    )
    in_a_process(killed, tmp_path)
    assert [file.suffix for file in tmp_path.iterdir()] == [".part"]
    (tmp_path / ".download.part").touch()
    with replacing(tmp_path / "under way") as stream:
        nested.save(scales.neuron(), tmp_path / "b.nested")
        stream.write(b"whole")
    assert {file.name for file in tmp_path.iterdir()} == {".download.part", "b.nested", "under way"}
