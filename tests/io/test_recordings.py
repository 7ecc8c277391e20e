"""Time series, as people save them."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

import nested
from nested import NestedError, read_recording
from tests.io.samples import written


def test_an_array_of_times_becomes_the_index(tmp_path):
    values, times = np.arange(15.0).reshape(3, 5), 2.0 * np.arange(5)
    scipy.io.savemat(tmp_path / "a.mat", {"data": values, "time": times})
    np.savez(tmp_path / "a.npz", t=times, signal=values[0])
    for name, expected in (("a.mat", values.T), ("a.npz", values[:1].T)):
        found = read_recording(tmp_path / name)
        assert (found.index.tolist(), found.values.tolist()) == (times.tolist(), expected.tolist())


def test_times_need_not_come_first(tmp_path):
    found = read_recording(written(tmp_path, "a,t,time\n1.5,3.5,0\n2.5,1.5,2\n0.5,2.5,4\n"))
    assert (list(found), found.index.tolist()) == (["a", "t"], [0, 2, 4])
    with pytest.raises(NestedError, match="line 2 has '#DIV/0!'"):
        read_recording(written(tmp_path, "time,a\n#DIV/0!,1.5\n2,2.5\n4,0.5\n"))


def test_a_lone_row_of_samples_may_have_an_empty_one_after_it(tmp_path):
    assert read_recording(written(tmp_path, "1.5,2.5,0.5\n,,\n"))[0].tolist() == [1.5, 2.5, 0.5]


@pytest.mark.parametrize(
    ("text", "message", "answer", "values"),
    [
        ("1.5,2\n3,4\n", "time=", {"time": "columns"}, [[1.5, 3], [2, 4]]),
        ("7,9\n0.5,1\n", "header=", {"header": True, "time": "rows"}, [[0.5, 1]]),
        ("a;b\n1,250;2\n", "decimal=", {"decimal": "."}, [[1250, 2]]),
        ("a,b\n1,2\n,\n3,4\n", "empty_rows=", {"empty_rows": "skip"}, [[1, 2], [3, 4]]),
        ("a,b\n1,2\n,\n3,4\n", "line 4", {"empty_rows": "missing"}, [[1, 2], [np.nan] * 2, [3, 4]]),
    ],
)
def test_an_ambiguous_recording_names_the_argument_that_settles_it(
    saved, text, message, answer, values
):
    with pytest.raises(nested.NestedError, match=message):
        nested.read_recording(saved(text))
    np.testing.assert_array_equal(nested.read_recording(saved(text), **answer), values)


def test_a_time_column_is_the_index_and_numpy_headers_are_names(saved):
    found = nested.read_recording(saved("# Time (s),a,b\n0.5,1,2\n1,3,4\n"))
    assert (found.index.tolist(), found.columns.tolist()) == ([0.5, 1], ["a", "b"])


def test_real_recordings(real_data):
    bold = nested.read_recording(real_data / "neurolib/gw_NAP_001/BOLD_rsfMRI.mat", time="columns")
    assert bold.shape == (355, 94)
    for pattern, separator in (
        ("roi*/nitime/*.csv", ","),
        ("roi*/*/*.tsv", "\t"),
        ("feed*/*/sim*", "\t"),
    ):
        for file in real_data.glob(pattern):
            expected = pd.read_csv(
                file,
                sep=separator,
            ).astype(float)
            pd.testing.assert_frame_equal(nested.read_recording(file), expected, rtol=1e-12)


def test_times_along_the_first_row_are_kept(saved):
    found = nested.read_recording(saved(",0.0,0.5,1.0\nV1,1,2,3\nV2,4,5,6\n"))
    assert (found.index.tolist(), found["V2"].tolist()) == ([0, 0.5, 1], [4, 5, 6])
