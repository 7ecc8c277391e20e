import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scales
from nested import NestedError, simulate, unit
from nested.simulation import stepper

MODEL = scales.hierarchy(11, noise=1)
PATHS = ["cols.sp.v", "cols[2].sp.rate", "cols.forward"]


@pytest.mark.parametrize("buffer", [1, 100, 2**17])
def test_averages_are_the_means_of_the_steps(buffer, monkeypatch):
    whole, once = (
        simulate(MODEL, 20.3, record=PATHS, seed=0, **o)
        for o in ({}, {"every": 2, "average": True})
    )
    monkeypatch.setattr(stepper, "BUFFERED_VALUES", buffer)
    means = simulate(MODEL, 20.3, record=PATHS, every=2, average=True, seed=0)
    for path in PATHS:
        periods = np.split(whole[path], range(1, 202, 20))
        assert_allclose(means[path], [period.mean(axis=0) for period in periods], atol=1e-15)
        assert_array_equal(means[path], once[path])


def test_a_function_of_means_is_not_offered_as_a_mean():
    with pytest.raises(NestedError, match="was not recorded"):
        simulate(MODEL, 2, every=1, average=True)["cols.sp.rate"]


@pytest.mark.parametrize("options", [{}, {"average": True}, {"dtype": "float32"}])
def test_a_streamed_run_equals_one_in_memory(tmp_path, options):
    options = {"record": PATHS, "every": 0.3, "seed": 0, **options}
    held, streamed = (
        simulate(MODEL, 50, **options),
        simulate(MODEL, 50, file=tmp_path / "a.npy", **options),
    )
    stored = np.load(tmp_path / "a.npy")
    assert_array_equal(stored["t"], held.time)
    for path in PATHS:
        assert_array_equal(streamed[path], held[path])
        assert_array_equal(stored[path].reshape(held[path].shape), held[path])
    assert_array_equal(
        streamed.resume(5, file=tmp_path / "b.npy")[PATHS[0]], held.resume(5)[PATHS[0]]
    )


def test_a_file_is_never_overwritten(tmp_path):
    run = simulate(MODEL, 1, file=tmp_path / "a.npy")
    with pytest.raises(NestedError, match="never overwrites"):
        simulate(MODEL, 1, file=tmp_path / "a.npy")
    assert_array_equal(np.load(tmp_path / "a.npy")["states"], run[""])


def test_an_interrupted_run_leaves_a_readable_file(tmp_path):
    def stimulus(t):
        if t > 500:
            raise KeyboardInterrupt
        return 1

    with pytest.raises(KeyboardInterrupt):
        simulate(
            unit("dθ/dt = I", inputs=["I"]),
            1000,
            dt=1,
            inputs={"I": stimulus},
            record="θ",
            file=tmp_path / "a.npy",
        )
    stored = np.load(tmp_path / "a.npy")
    assert len(stored) > 50
    assert_array_equal(stored["θ"][:, 0], stored["t"])


def test_memory_stays_flat(tmp_path):
    peaks = []
    for duration in (1000, 1000, 10_000):
        tracemalloc.start()
        simulate(MODEL, duration, file=tmp_path / f"{len(peaks)}.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1] < (tmp_path / "2.npy").stat().st_size / 10
