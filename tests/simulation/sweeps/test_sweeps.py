import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import NestedError, simulate, sweep, unit
from nested.engine.codegen import routines
from nested.simulation import stepper
from nested.simulation.sweeps import batches
from tests.random_models import DT, random_model, stimulus
from tests.simulation.sweeps.samples import CELL, TAUS, last


@pytest.mark.parametrize("seed", range(16))
def test_each_point_equals_its_own_run_bit_for_bit(seed):
    model = random_model(np.random.default_rng(seed), 1, discrete=seed % 4 == 3, noisy=True)
    dt, state = 1 if model.discrete else DT, model.states[0]
    parameter = state.removesuffix("x") + "a"
    options = {
        "dt": dt,
        "method": ["euler", "heun", "rk4"][seed % 3],
        "inputs": {"I": stimulus},
        "every": 2 * dt,
    }
    grid = {parameter: [1, 1.5, 2], state: [-1, 1]}
    result = sweep(model, grid, 50 * dt, repeats=3, seed=seed, **options)
    assert len(set(result.seeds.ravel())) == 18
    everything = {path: result[path] for path in ("", "y")}
    for index in np.ndindex(result.shape):
        point = model.set(
            {path: values[at] for (path, values), at in zip(grid.items(), index, strict=False)}
        )
        run = simulate(point, 50 * dt, seed=result.seeds[index], **options)
        for path, values in everything.items():
            assert_array_equal(values[index], run[path])


def test_shapes():
    cells = CELL.repeat(5)
    assert sweep(cells, {"tau": [1, 2], "x": [0, 1, 2]}, 1)["x"].shape == (2, 3, 11, 5)
    assert sweep(cells, {"tau": np.ones((4, 5))}, 1, repeats=2, record="[0].y")["[0].y"].shape == (
        4,
        2,
        11,
    )
    assert sweep(cells, [{"tau": 1, "x": 2}] * 3, 1, every=0.5)["y"].shape == (3, 3, 5)
    assert sweep(cells, {}, 1, repeats=7)["x"].shape == (7, 11, 5)


def test_an_input_is_swept_as_a_steady_stimulus():
    quiet = CELL.set({"x.noise": 0})
    result = sweep(quiet, {"I": [1, 2, 3], "tau": [1, 2]}, 60, inputs={"I": lambda t: 10})
    assert_allclose(result["x"][..., -1], np.outer([11, 12, 13], [1, 2]))


def test_averages_and_single_precision():
    options = {"every": 1, "average": True, "record": ["y"], "dtype": "float32"}
    result = sweep(CELL, {"tau": TAUS}, 3, **options)
    assert_array_equal(
        result["y"][5],
        simulate(CELL.set({"tau": TAUS[5]}), 3, seed=result.seeds[5], **options)["y"],
    )


def test_seeds_follow_the_values_and_repeats_are_independent():
    few, more = (
        sweep(CELL, {"tau": taus}, 1, repeats=n, seed=5)
        for taus, n in (([2, 3], 1), ([1, 3, 2], 2))
    )
    assert_array_equal(few["x"][:, 0], more["x"][[2, 1], 0])
    ends = sweep(CELL, {"tau": [1, 1]}, 5, repeats=4000, seed=0, every=5)["x"][..., -1]
    assert ends.var() == pytest.approx(0.005, rel=0.05)
    assert abs(np.corrcoef(ends)[0, 1]) < 0.05


def test_summaries():
    whole = sweep(CELL, {"tau": TAUS}, 1, seed=0)
    assert_array_equal(
        sweep(CELL, {"tau": TAUS}, 1, seed=0, summary=last).summary, whole["x"][:, -1]
    )
    several = sweep(
        CELL,
        {"tau": TAUS},
        1,
        seed=0,
        summary=lambda run: {"y": run["y"][:3], "tau": run.model.get("tau")},
    )
    assert_array_equal(several.summary["y"], whole["y"][:, :3])
    assert_array_equal(several.summary["tau"], TAUS)
    with pytest.raises(NestedError, match="not kept"):
        several["x"]


@pytest.mark.parametrize("summary", [None, lambda run: run["n.x"][-1]])
def test_a_point_that_diverges_loses_no_other(summary):
    cells = unit("dx/dt = k*x**2 + I", params={"k": 0}, inputs=["I"], init={"x": 1}, dt=0.1).repeat(
        3
    )
    links = [nested.Link("n.x", "n.I", np.full((3, 3), -0.01), delay) for delay in (0, 0.3, 4)]
    model, ks = nested.compose({"n": cells}, links), [-1, 2, 0, 0.5, -2]
    with pytest.warns(UserWarning, match=r"2 of 5 runs failed.*'n.k': 2.0"):
        result = sweep(model, {"n.k": ks}, 5, summary=summary)
    assert result.failed.tolist() == [False, True, False, True, False]
    ends = result.summary if summary else result["n.x"][:, -1]
    for at, k in enumerate(ks):
        try:
            assert_array_equal(ends[at], simulate(model.set({"n.k": k}), 5)["n.x"][-1])
        except nested.DivergenceError as error:
            failure, so_far = result.failures[at,], error.run["n.x"]
            reported = failure.path, failure.time, np.isnan(ends[at]).all()
            expected = error.path, error.time, True
        else:
            continue
        assert reported == expected
        if not summary:
            assert_array_equal(result["n.x"][at, : len(so_far)], so_far)


def test_xarray():
    cells = CELL.repeat(["a", "b"])
    result = sweep(cells, {"tau": [1, 2, 4], "x": [0, 1]}, 1, repeats=2)
    labelled = result.to_xarray("y")
    assert labelled.dims == ("tau", "x", "repeat", "time", "y_match")
    assert_array_equal(labelled.sel(tau=4, x=1, y_match="[b].y"), result["[b].y"][2, 1])
    assert result.to_xarray()["x"].dims[1] == "x_swept"
    listed = sweep(cells, [{"tau": [1, 2]}, {"tau": [3, 4]}], 1, summary=last).to_xarray()
    assert listed["summary"].dims == ("point", "summary_0")
    assert listed["tau_values"].values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"tua": [1]}, {}, "did you mean 'tau'"),
        ({"y": [1]}, {}, "is a defined quantity"),
        ({"tau": 1}, {}, r"shape \(\)"),
        ({"tau": []}, {}, r"shape \(0,\)"),
        ({"tau": [1, np.nan]}, {}, r"NaN at \[1\]"),
        ([{"tau": 1}, {"x": 1}], {}, "same paths"),
        ([1, 2], {}, "a grid"),
        ({"tau": [1]}, {"summary": lambda run: run}, "Return a number"),
        (
            {"tau": [1, 2]},
            {"summary": lambda run: np.ones(int(run.model.get("tau")))},
            "shape changed",
        ),
        ({"tau": [1]}, {"executor": 4}, "executor must be"),
        ({"tau": np.ones(10**5), "x": np.ones(10**6)}, {}, "GiB"),
    ],
)
def test_bad_input(values, options, message):
    with pytest.raises(NestedError, match=message):
        sweep(CELL, values, 1, **options)


def network_end(seed):
    return simulate(scales.hierarchy(50, noise=1), 20, seed=seed)["cols.sp.v"][-1]


class TestConcurrency:
    def test_threads_and_batches_change_nothing(self, monkeypatch):
        expected = sweep(CELL, {"tau": TAUS}, 1, seed=0, threads=1)["x"]
        monkeypatch.setattr(batches, "BATCH_POINTS", 5)
        assert_array_equal(sweep(CELL, {"tau": TAUS}, 1, seed=0)["x"], expected)
        with ThreadPoolExecutor(3) as pool:
            assert_array_equal(sweep(CELL, {"tau": TAUS}, 1, seed=0, executor=pool)["x"], expected)

    def test_calls_from_several_threads(self, monkeypatch):
        expected = [network_end(seed) for seed in range(8)]
        monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
        monkeypatch.setattr(routines, "_loaded", {})
        with ThreadPoolExecutor(4) as pool:
            assert_array_equal(list(pool.map(network_end, range(8))), expected)

    @pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
    @pytest.mark.parametrize(
        "start", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
    )
    def test_other_processes(self, start, monkeypatch):
        monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
        expected = network_end(1), sweep(CELL, {"tau": TAUS}, 1, seed=0, summary=last).summary
        with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
            assert_array_equal(pool.submit(network_end, 1).result(), expected[0])
            assert_array_equal(
                sweep(CELL, {"tau": TAUS}, 1, seed=0, summary=last, executor=pool).summary,
                expected[1],
            )
            found = sweep(CELL, {"tau": TAUS}, 1, seed=0, summary=lambda r: last(r), executor=pool)
            assert_array_equal(found.summary, expected[1])
            lock = threading.Lock()
            with pytest.raises(NestedError, match="objects that can be pickled"):
                sweep(CELL, {"tau": TAUS}, 1, summary=lambda _: lock.locked(), executor=pool)

    @pytest.mark.skipif(os.name != "posix", reason="needs Unix signals")
    def test_ctrl_c_stops_the_threads(self):
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        try:
            with pytest.raises(KeyboardInterrupt):
                sweep(CELL, {"tau": TAUS}, 1e11, every=1e11)
        finally:
            signal.signal(signal.SIGINT, previous)

    @pytest.mark.skipif(os.name != "posix", reason="needs Unix signals")
    def test_a_dask_cluster_that_loses_a_worker(self, tmp_path, one_by_one):
        distributed = pytest.importorskip("distributed")
        victim, store = tmp_path / "victim", tmp_path / "store"

        def summary(run):
            time.sleep(0.05)
            if run.model.get("tau") == TAUS[6] and not victim.exists():
                victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return {"x": run["x"][-1], "process": os.getpid()}

        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
            result = sweep(
                CELL, {"tau": TAUS}, 1, seed=0, summary=summary, executor=client, store=store
            )
        assert result.summary["process"][6] not in (int(victim.read_text()), os.getpid())
        assert_array_equal(
            result.summary["x"], sweep(CELL, {"tau": TAUS}, 1, seed=0, summary=last).summary
        )
        again = sweep(CELL, {"tau": TAUS}, 1, summary=summary, store=store)
        assert_array_equal(again.summary["process"], result.summary["process"])
