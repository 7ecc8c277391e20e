"""Files in which several columns or arrays are named alike."""

import numpy as np
import openpyxl
import pytest
import scipy.io
from numpy.testing import assert_allclose

from nested import NestedError, read_connectome, read_recording

WEIGHTS = np.array([[0, 1.0], [1, 0]])


def written(folder, text):
    (folder / "edges.csv").write_text(text)
    return folder / "edges.csv"


@pytest.mark.parametrize(
    "text",
    [
        "pre_type,post_type,pre,post,weight\ngap,inh,A,B,2\ninh,exc,B,C,3\n",
        "source_side,source,target_side,target,weight\nL,A,R,B,2\nR,B,L,C,3\n",
    ],
)
def test_a_bare_name_comes_before_a_longer_one(tmp_path, text):
    found = read_connectome(written(tmp_path, text))
    assert found.labels == ("A", "B", "C")
    assert found.weights.tolist() == [[0, 0, 0], [2, 0, 0], [0, 3, 0]]


def test_ends_that_are_named_alike_must_be_chosen(tmp_path):
    text = "pre_voxel_id,pre_root_id,post_voxel_id,post_root_id,count\n7,1,8,2,5\n9,1,6,2,1\n"
    with pytest.raises(NestedError, match="ends="):
        read_connectome(written(tmp_path, text))
    found = read_connectome(written(tmp_path, text), ends=("pre_root_id", "post_root_id"))
    assert (found.labels, found.weights.tolist()) == (("1", "2"), [[0, 0], [6, 0]])


def test_lengths_that_are_named_alike_must_be_chosen(tmp_path):
    listed = written(tmp_path, "source,target,weight,log_distance,length\nA,B,1,3.4,30\n")
    scipy.io.savemat(
        mat := tmp_path / "a.mat", {"W": WEIGHTS, "dist": WEIGHTS, "length": 30 * WEIGHTS}
    )
    for file in (listed, mat):
        with pytest.raises(NestedError, match="length_variable="):
            read_connectome(file)
        assert read_connectome(file, length_variable="length").lengths.max() == 30
        assert read_connectome(file, length_variable="").lengths is None
    assert read_connectome(listed, lengths=mat, length_variable="length").lengths.max() == 30


@pytest.mark.parametrize("name", ["fiberLength", "tractLengths", "DTI_LEN", "distmtx", "lens"])
def test_lengths_are_found_under_their_usual_names(tmp_path, name):
    arrays = {"W": WEIGHTS, "distribution": WEIGHTS, name: 30 * WEIGHTS}
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    assert read_connectome(tmp_path / "a.mat", variable="W").lengths.max() == 30


def test_logarithms_are_undone_before_rows_add_up(tmp_path):
    file = written(tmp_path, "source,target,weight\nA,B,1\nA,B,1\nB,A,0\n")
    assert_allclose(read_connectome(file, log=True).weights, [[0, 1], [2 * np.e, 0]])


def test_an_array_of_times_becomes_the_index(tmp_path):
    values, times = np.arange(15.0).reshape(3, 5), 2.0 * np.arange(5)
    scipy.io.savemat(tmp_path / "a.mat", {"data": values, "time": times})
    np.savez(tmp_path / "a.npz", t=times, signal=values[0])
    for name, expected in (("a.mat", values.T), ("a.npz", values[:1].T)):
        found = read_recording(tmp_path / name)
        assert (found.index.tolist(), found.values.tolist()) == (times.tolist(), expected.tolist())


def test_formulas_without_values_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, "=A2*2"], [2.5, 3]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(NestedError, match="B2, have no values"):
        read_recording(tmp_path / "a.xlsx")


def test_times_need_not_come_first(tmp_path):
    found = read_recording(written(tmp_path, "a,t,time\n1.5,3.5,0\n2.5,1.5,2\n0.5,2.5,4\n"))
    assert (list(found), found.index.tolist()) == (["a", "t"], [0, 2, 4])
    with pytest.raises(NestedError, match="line 2 has '#DIV/0!'"):
        read_recording(written(tmp_path, "time,a\n#DIV/0!,1.5\n2,2.5\n4,0.5\n"))


def test_the_type_of_a_cell_is_no_end_of_an_edge(tmp_path):
    with pytest.raises(NestedError, match="no column of sources"):
        read_connectome(written(tmp_path, "pre_type,post,weight\nexc,A,1\ninh,B,2\n"))


def test_the_labels_of_rows_and_columns_may_differ_in_case(tmp_path):
    found = read_connectome(written(tmp_path, "source,mt,v1\nV1,2.5,0\nMT,0,0\n"))
    assert (found.labels, found.weights.tolist()) == (("V1", "MT"), [[0, 0], [2.5, 0]])


def test_a_lone_row_of_samples_may_have_an_empty_one_after_it(tmp_path):
    assert read_recording(written(tmp_path, "1.5,2.5,0.5\n,,\n"))[0].tolist() == [1.5, 2.5, 0.5]
