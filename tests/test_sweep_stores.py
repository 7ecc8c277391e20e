"""A store must never hand back points that another call would not give."""

import importlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nested
from nested import NestedError, sweep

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
    with pytest.warns(UserWarning, match="diverged"):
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
