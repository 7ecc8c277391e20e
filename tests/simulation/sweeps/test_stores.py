"""A store must never hand back points that another call would not give."""

import functools
import importlib
import json
import shutil
import signal
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial, update_wrapper
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import NestedError, sweep
from tests.simulation.sweeps.samples import CELL, TAUS, last

DECAY = nested.unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.1)
BURST = nested.unit("dx/dt = a*x*x; seed = x > 2", params={"a": 1}, init={"x": 1}, dt=0.1)


def swept(**options):
    return sweep(DECAY, {"tau": [1, 2]}, 1, **options)


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda n: {"skip": n}, lambda settings: settings["skip"]),
        (lambda n: types.SimpleNamespace(skip=n), lambda settings: settings.skip),
        (lambda n: pd.DataFrame({"skip": [n]}), lambda settings: settings["skip"].iloc[0]),
        (lambda n: DECAY.set({"tau": n}), lambda settings: int(settings.get("tau"))),
    ],
)
def test_data_that_a_summary_reads_are_part_of_it(tmp_path, make, read):
    def summary(run):
        out = {}
        out["mean"] = run["x"][read(settings) :].mean()
        return out

    settings = make(1)
    first = swept(summary=summary, store=tmp_path).summary["mean"]
    settings = make(1)
    assert_array_equal(swept(summary=summary, store=tmp_path).summary["mean"], first)
    settings = make(8)
    with pytest.raises(NestedError, match="in its summary"):
        swept(summary=summary, store=tmp_path)


def test_an_edited_helper_is_noticed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "measures.py").write_text("def peak(x): return x.max()")
    measures = importlib.import_module("measures")

    def summary(run):
        return measures.peak(run["x"])

    swept(summary=summary, store=tmp_path / "store")
    (tmp_path / "measures.py").write_text("def peak(x): return x[1:].max()")
    importlib.reload(measures)
    with pytest.raises(NestedError, match="in its summary"):
        swept(summary=summary, store=tmp_path / "store")


def test_a_call_that_stored_nothing_does_not_bind_the_store(tmp_path):
    with pytest.raises(NestedError, match="no 'y'") as caught:
        swept(summary=lambda run: run["y"].max(), store=tmp_path)
    assert "{'tau': 1.0}" in caught.value.__notes__[0]
    assert_array_equal(swept(summary=lambda run: run["x"].max(), store=tmp_path).summary, [1, 1])


def test_overlapping_paths_are_refused():
    with pytest.raises(NestedError, match="undo the other"):
        sweep(DECAY.repeat(2), {"[0].tau": [5, 6], "tau": [1]}, 1)


def test_what_follows_from_a_diverged_state_is_nan():
    with pytest.warns(UserWarning, match="stopped being finite"):
        result = sweep(BURST, {"a": [0, 5]}, 5)
    assert_array_equal(result["seed"][:, -1], [0, np.nan])
    assert_array_equal(result.to_xarray("seed"), result["seed"])


def test_a_masked_summary_is_nan():
    result = swept(summary=lambda run: np.ma.masked_less(run["x"][[0, -1]], 0.5))
    assert_array_equal(np.isnan(result.summary), [[False, True], [False, False]])


def test_a_cancelled_queue_ends_the_sweep():
    def summary(run):
        queued.wait(0.3)
        pool.shutdown(wait=False, cancel_futures=True)
        return 0

    pool, queued = ThreadPoolExecutor(1), threading.Event()
    with pytest.raises(NestedError, match="shut down"):
        sweep(DECAY, {"tau": np.arange(1, 17)}, 1, summary=summary, executor=pool)


def calling(function):
    return lambda run: function(run["x"])


def scaled_by_class(factor):
    namespace = {"__name__": "measures"}
    exec(f"class Scaled:\n def __init__(self): self.by = {factor}", namespace)
    return lambda values: namespace["Scaled"]().by * values


class Scaling:
    def __init__(self, function, factor):
        update_wrapper(self, function)
        self.factor = factor

    @cached_property
    def squared(self):
        return self.factor**2

    def __call__(self, values):
        return self.squared * self.__wrapped__(values)


def as_floats(function):
    return lambda values: function(values).astype(float)


def added_to(baseline):
    return lambda values: baseline.add(values[-1]).iloc[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.vectorize(lambda value: value > n / 4),
        lambda n: (np.add.reduce, np.maximum.reduce)[n - 1],
        lambda n: (np.linalg.norm, scipy.linalg.norm)[n - 1],
        lambda n: np.full(11, n).dot,
        lambda n: np.ma.masked_array(np.ones(11), np.arange(11) < n).dot,
        lambda n: added_to(pd.Series([n])),
        scaled_by_class,
        lambda n: Scaling(np.cumsum, n),
        lambda n: as_floats(np.frompyfunc(lambda value: n * value, 1, 1)),
        lambda n: scipy.stats.norm(n).pdf,
    ],
)
def test_a_function_is_known_by_more_than_its_name(tmp_path, make):
    for function in (first := make(1), first, make(1)):
        scipy.stats.norm.rvs()
        swept(summary=calling(function), store=tmp_path)
    with pytest.raises(NestedError, match="in its summary"):
        swept(summary=calling(make(2)), store=tmp_path)


def test_a_helper_that_the_summary_imports_is_noticed(tmp_path, monkeypatch):
    (folder := tmp_path / "my-packages").mkdir()
    monkeypatch.syspath_prepend(folder)

    def summary(run):
        from late_measures import peak

        return peak(run["x"])

    (folder / "late_measures.py").write_text("def peak(x): return x.max()")
    swept(summary=summary, store=tmp_path / "store")
    (folder / "late_measures.py").write_text("def peak(x): return x[1:].max()")
    importlib.reload(importlib.import_module("late_measures"))
    with pytest.raises(NestedError, match="in its summary"):
        swept(summary=summary, store=tmp_path / "store")


@pytest.mark.parametrize("ending", [ValueError, KeyboardInterrupt])
def test_summaries_that_were_finished_are_stored(tmp_path, ending):
    calls = []

    def summary(run):
        calls.append(run.model.get("tau"))
        if len(calls) == 5:
            if ending is ValueError:
                raise ValueError
            time.sleep(0.2)  # until the sweep has handed out its work
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.5)
        return run["x"][-1]

    call = partial(sweep, DECAY, {"tau": np.arange(1, 9)}, 1, summary=summary, threads=1)
    with pytest.raises(ending):
        call(store=tmp_path)
    assert len(calls) == 5
    assert_array_equal(call(store=tmp_path).summary, call().summary)
    assert calls[5] == (5 if ending is ValueError else 6)


def test_a_stored_sweep_comes_in_several_batches(tmp_path):
    sweep(DECAY, {"tau": np.arange(1, 129)}, 1, store=tmp_path, threads=1)
    assert len(list(tmp_path.glob("points-*"))) == 8


def test_a_batch_that_has_lost_its_recording_is_run_again(tmp_path):
    expected = swept(store=tmp_path)["x"]
    [file] = tmp_path.glob("points-*")
    with np.load(file) as stored:
        rest = {name: stored[name] for name in stored if name != "recording"}
    np.savez(file, **rest)
    assert_array_equal(swept(store=tmp_path)["x"], expected)
    assert len(list(tmp_path.glob("points-*"))) == 2


def scaled_by_entry(settings):
    def summary(run):
        settings["last"] = run["x"][-1]
        return settings["scale"] * run["x"][-1]

    return summary


def scaled_by_default(settings):
    return lambda run: settings.setdefault("scale", 1) * run["x"][-1]


def scaled_and_counted(settings):
    def summary(run):
        settings["calls"] = settings.get("calls", 0) + 1
        return settings["scale"] * run["x"][-1]

    return summary


def scaled_by_attribute(settings):
    holder = types.SimpleNamespace(settings=settings)

    def summary(run):
        holder.last = run.seed
        return holder.settings["scale"] * run["x"][-1]

    return summary


def scaled_through_a_helper(settings):
    def count(where):
        where["calls"] = where.get("calls", 0) + 1

    return lambda run: count(settings) or settings["scale"] * run["x"][-1]


def scaled_and_rebound(settings):
    def summary(run):
        nonlocal settings
        settings = settings or {"scale": 1}
        return settings["scale"] * run["x"][-1]

    return summary


@pytest.mark.parametrize(
    "make",
    [
        scaled_by_entry,
        scaled_by_default,
        scaled_and_counted,
        scaled_by_attribute,
        scaled_and_rebound,
        scaled_through_a_helper,
    ],
)
def test_an_object_that_a_summary_reads_and_writes_is_part_of_it(tmp_path, make):
    summary = make(settings := {"scale": 1})
    first = swept(summary=summary, store=tmp_path).summary
    batches = set(tmp_path.glob("points-*"))
    for same in (summary, make({"scale": 1})):  # in this process, and as in a new one
        assert_array_equal(swept(summary=same, store=tmp_path).summary, first)
    assert set(tmp_path.glob("points-*")) == batches
    settings["scale"] = 2
    for changed in (summary, make({"scale": 2})):
        with pytest.raises(NestedError, match="in its summary"):
            swept(summary=changed, store=tmp_path)


class TestStore:
    def test_a_second_call_does_only_the_rest(self, tmp_path, one_by_one):
        calls = []

        def flaky(run):
            calls.append(run.seed)
            if len(calls) == 6:
                raise OSError("lost")
            return last(run)

        with pytest.raises(OSError, match="lost"):
            sweep(CELL, {"tau": TAUS}, 1, summary=flaky, store=tmp_path, threads=1)
        result = sweep(CELL, {"tau": TAUS}, 1, summary=flaky, store=tmp_path)
        assert len(calls) == 13
        assert_array_equal(
            result.summary, sweep(CELL, {"tau": TAUS}, 1, summary=last, seed=result.seed).summary
        )
        sweep(CELL, {"tau": [5, *TAUS[:4]]}, 1, summary=flaky, store=tmp_path)
        assert len(calls) == 14

    def test_a_damaged_batch_is_done_again(self, tmp_path, one_by_one):
        before = sweep(CELL, {"tau": TAUS}, 1, store=tmp_path)
        for file, size in zip(tmp_path.glob("*.npz"), (0, 10, 700), strict=False):
            file.write_bytes(file.read_bytes()[:size])
        assert_array_equal(sweep(CELL, {"tau": TAUS}, 1, store=tmp_path)["y"], before["y"])

    @pytest.mark.parametrize(
        "change",
        [
            {"model": CELL.set({"x": 1})},
            {"duration": 2},
            {"seed": 2},
            {"method": "rk4"},
            {"inputs": {"I": lambda t: 2 * t}},
            {"summary": last},
        ],
    )
    def test_another_sweep_is_refused(self, tmp_path, change):
        call = {
            "model": CELL,
            "values": {"tau": [1]},
            "duration": 1,
            "seed": 1,
            "inputs": {"I": lambda t: t},
        }
        sweep(**call, store=tmp_path)
        with pytest.raises(NestedError, match=f"differs from this one in its {next(iter(change))}"):
            sweep(**call | change, store=tmp_path)

    def test_a_changed_summary_is_noticed(self, tmp_path):
        def reading(band):
            return lambda run: run["x"][band[0]]

        def at(run, row):
            return run["x"][row]

        pairs = [
            (lambda run: run["x"].min(), lambda run: run["x"].max()),
            (lambda run: run["x"][1] + 1, lambda run: run["x"][1] - 1),
            (reading([1]), reading([2])),
            (functools.partial(at, row=1), functools.partial(at, row=2)),
        ]
        for folder, (first, second) in enumerate(pairs):
            sweep(CELL, {"tau": [1]}, 1, summary=first, store=tmp_path / str(folder))
            with pytest.raises(NestedError, match="in its summary"):
                sweep(CELL, {"tau": [1]}, 1, summary=second, store=tmp_path / str(folder))

    def test_a_store_of_format_1_goes_on_as_it_began(self, tmp_path):
        store = shutil.copytree(Path(__file__).parents[2] / "data" / "store_1", tmp_path / "store")
        call = functools.partial(
            sweep, stored_model(), {"link.gain": [0.5, 3]}, 1, inputs={"a.I": 1}, seed=7
        )
        assert_allclose(call(store=store)["b.y"], call(method="heun")["b.y"], rtol=1e-12)
        call(store=tmp_path / "new", method="heun")
        with pytest.raises(NestedError, match="in its method"):
            call(store=tmp_path / "new")

    def test_format_2_still_opens(self, tmp_path, monkeypatch):
        store = shutil.copytree(Path(__file__).parents[2] / "data" / "store_2", tmp_path / "store")
        call = functools.partial(
            sweep, stored_model(), {"link.gain": [0.5, 2]}, 1, inputs={"a.I": 1}, seed=7
        )
        fresh = call()
        monkeypatch.delattr("nested.engine.machine.compile_plan")
        assert_allclose(call(store=store)["b.y"], fresh["b.y"], atol=1e-3)
        with pytest.raises(NestedError, match="in its tolerance"):
            call(store=store, tolerance=0.1)

    def test_format_1_still_opens(self, tmp_path, monkeypatch):
        store = shutil.copytree(Path(__file__).parents[2] / "data" / "store_1", tmp_path / "store")
        call = functools.partial(
            sweep, stored_model(), {"link.gain": [0.5, 2]}, 1, inputs={"a.I": 1}, seed=7
        )
        fresh = call(method="heun")
        monkeypatch.delattr("nested.engine.machine.compile_plan")
        assert_allclose(call(store=store)["b.y"], fresh["b.y"], rtol=1e-12)
        manifest = json.loads((store / "sweep.json").read_text())
        (store / "sweep.json").write_text(json.dumps(manifest | {"version": 9}))
        with pytest.raises(NestedError, match="newer version"):
            call(store=store)


def stored_model():
    link = nested.Link("a.x", "b.I", [1, 2], 0.2, name="link")
    return nested.compose(
        {"a": CELL, "b": CELL.repeat(["l", "r"])}, [link], blanket={"active": "b"}
    )
