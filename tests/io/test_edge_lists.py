"""Tables with a row for each edge."""

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

import nested
from nested import NestedError, read_connectome
from tests.io.samples import written

WEIGHTS = np.array([[0, 1.0], [1, 0]])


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


def test_the_type_of_a_cell_is_no_end_of_an_edge(tmp_path):
    with pytest.raises(NestedError, match="no column of sources"):
        read_connectome(written(tmp_path, "pre_type,post,weight\nexc,A,1\ninh,B,2\n"))


def test_gap_junctions_run_both_ways_however_they_are_listed(saved):
    once = "pre,post,type,synapses\na,b,chemical,1\na,b,chemical,2\na,b,electrical,4\n"
    for text in (once, once + "b,a,electrical,4\n"):
        assert nested.read_connectome(saved(text)).weights.tolist() == [[0, 4], [7, 0]]
    assert nested.read_connectome(saved(once), kinds="chemical").weights.tolist() == [
        [0, 0],
        [3, 0],
    ]


def test_bare_edge_lists_and_logarithms(saved):
    found = nested.read_connectome(saved("10 2 -1\n2 7 0.5\n"), rows="both", log=True)
    assert found.labels == ("2", "7", "10")
    assert found.weights[0].tolist() == found.weights[:, 0].tolist() == [0, np.exp(0.5), np.exp(-1)]


def test_a_comment_heads_a_list_only_if_it_names_its_columns(saved):
    edges = "a b 1\nb c 2\n"
    found = nested.read_connectome(saved("# target source weight\n" + edges), labels=list("abc"))
    assert found.weights.tolist() == [[0, 1, 0], [0, 0, 2], [0, 0, 0]]
    found = nested.read_connectome(saved("# my few edges\n" + edges), rows="source")
    assert found.weights[1, 0] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,1\nb,c,2\nc,a\n", "line 4 has 2 cells"),
        ('source,target,weight\na,b,1\nb,c,2\n"c,a,3\nc,b,4\n', "line 4 opens a quotation"),
        ("source,target,weight,weight\na,b,1,2\n", "weight"),
        ("source,target,weight\na,b,1\n#N/A,b,2\n", "line 3 lacks one end"),
    ],
)
def test_no_edge_is_dropped(saved, text, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.read_connectome(saved(text))
