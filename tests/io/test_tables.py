"""Matrices, and what all tables have in common, as people save them."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import nested
from nested import read_connectome
from tests.io.samples import written

NAMES = ["V1", "Área 9", "46"]
MATRIX = np.array([[0, 1.5, 0], [0.25, 0, 3], [0, 0, 0]])  # a row for each source
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
EDGES = pd.DataFrame(
    [[NAMES[a], NAMES[b], MATRIX[a, b]] for a, b in np.argwhere(MATRIX)],
    columns=["Source", "Target", "Weight"],
)
SERIES = pd.DataFrame([[1.5, -2, 3], [4, np.nan, 6.25], [7, 8, 9], [1, 1, 1]], columns=NAMES)

STYLES = [
    lambda frame, **how: frame.to_csv(**how),
    lambda frame, **how: frame.to_csv(sep="\t", na_rep="n/a", lineterminator="\r\n", **how),
    lambda frame, **how: "\ufeffsep=;\n" + frame.to_csv(sep=";", decimal=",", **how),
    lambda frame, **how: frame.to_csv(decimal=",", quoting=1, **how),
    lambda frame, **how: frame.to_csv(sep=" ", quoting=2, **how),
    lambda frame, **how: f"Study 1,,\n\n# note\n{frame.to_csv(**how)}\n,,\nEnd of export\n",
    lambda frame, **how: frame.to_csv(**how).replace(",", "  , ").replace("\n", ",\n\n"),
]


def assert_is_the_example(found, labels=NAMES):
    assert (list(found.labels), found.weights.tolist()) == (labels, MATRIX.T.tolist())


@pytest.mark.parametrize("style", STYLES)
def test_ways_of_saving_text(saved, style):
    for how in ({}, {"index": False}, {"header": False}):
        assert_is_the_example(nested.read_connectome(saved(style(FRAME, **how)), rows="source"))
    assert_is_the_example(nested.read_connectome(saved(style(EDGES, index=False))))
    assert_is_the_example(nested.read_connectome(saved(style(EDGES.iloc[:, ::-1]))))
    for how in ({}, {"index": False}):
        found = nested.read_recording(saved(style(SERIES, **how)))
        pd.testing.assert_frame_equal(found.reset_index(drop=True), SERIES)
    found = nested.read_recording(saved(style(SERIES.T)))
    pd.testing.assert_frame_equal(found, SERIES)


def test_spreadsheets_and_arrays(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    stored = {
        "sc": scipy.sparse.csc_array(MATRIX),
        "len": 2 * MATRIX,
        "names": np.array(NAMES, object),
    }
    scipy.io.savemat(tmp_path / "b.mat", {"study": stored})
    np.savez(tmp_path / "c.npz", weights=MATRIX, labels=NAMES)
    for name in ("a.xlsx", "c.npz", "b.mat"):
        assert_is_the_example(found := nested.read_connectome(tmp_path / name, rows="source"))
    assert found.lengths.tolist() == (2 * MATRIX.T).tolist()
    SERIES.to_excel(tmp_path / "d.xlsx", index=False)
    scipy.io.savemat(tmp_path / "e.mat", {"tc": SERIES.to_numpy().T, "rois": NAMES, "tr": 2})
    for name in ("d.xlsx", "e.mat"):
        pd.testing.assert_frame_equal(nested.read_recording(tmp_path / name), SERIES)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sc_labels.txt", "V1\nÁrea 9\n46\n"),
        ("labels.tsv", "An atlas\n\nindex\tname\n1\tV1\n2\tA\u0301rea\u00a09\n3\t46\n"),
        ("labels.csv", "V1, Área 9,46"),
        ("scLabels.tsv", "index\tname\n1\tV1\n2\tÁrea 9\n3\t46\n"),
    ],
)
def test_labels_beside_a_matrix(saved, tmp_path, name, text):
    np.save(tmp_path / "sc_matrix.npy", MATRIX.T)
    assert_is_the_example(
        nested.read_connectome(tmp_path / "sc_matrix.npy", rows="target"), list("012")
    )
    saved(text, name)
    assert_is_the_example(nested.read_connectome(tmp_path / "sc_matrix.npy", rows="target"))


def test_labels_settle_order_and_a_corner_settles_direction(saved):
    file = saved(FRAME.iloc[:, ::-1].to_csv(index_label="from/to"))
    lengths = saved((FRAME.iloc[::-1, ::-1].T * 2).to_csv(index_label="target"), "mm.csv")
    assert_is_the_example(found := nested.read_connectome(file, lengths=lengths))
    assert found.lengths.tolist() == (2 * MATRIX.T).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n2,0\n", "which way its edges run. Give rows="),
        ("a b 1\nb c 2\n", "which way its edges run"),
        ("0,1.5,2,1\n0.5,0,1,1\n2.5,1,0,1.5\n", "neither a square matrix nor a list"),
        ("0,1,2\n1,0\n2,1,0\n", "line 2 has 2 cells"),
        ("0,1,2\n1,0,n/a\n2,1,0\n", "line 2 has no number in column 3"),
        ("0,1,2\n1,0,x\n2,1,0\n", "line 2 has 'x'"),
        ("0,1,2\n#DIV/0!,0,1\n2,1,0\n", "line 2 has '#DIV/0!'"),
        ("0;1,500\n1,500;0\n", "decimals or thousands. Give decimal="),
        (",a,b\na,0,1\nc,1,0\n", "labels of the rows and columns differ, in 'b', 'c'"),
        ("from,to,fa,md\na,b,1,2\n", "may be in 'fa', 'md'. Name their column with variable="),
        ("from,to,weight\na,b,3\nb,c,5\nc,a,#DIV/0!\n", "line 4 has '#DIV/0!'"),
        ("a b {'weight': 3}\nb c {'weight': 5}\n", "holds dicts"),
        ("0 1 0.5\n1 2 0.7\n2 0 0.2\n", "Give layout="),
        ("from,to,weight\na,,1\n", "line 2 lacks one end"),
        ("\n\n", "no data"),
    ],
)
def test_connectomes_that_are_faulty_or_ambiguous(saved, text, message):
    with pytest.raises(nested.NestedError, match=f"data.csv: .*{message}"):
        nested.read_connectome(saved(text))


def test_arrays_are_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    (tmp_path / "b.mat").write_bytes(b"MATLAB")
    for name in ("a.npy", "b.mat"):
        with pytest.raises(nested.NestedError, match="not a whole, readable file of plain arrays"):
            nested.read_recording(tmp_path / name)


def test_real_connectomes(real_data):
    folder = real_data / "neurolib" / "gw_NAP_001"
    found = nested.read_connectome(
        folder / "DTI_CM.mat", lengths=folder / "DTI_LEN.mat", rows="target"
    )
    assert np.array_equal(found.weights, scipy.io.loadmat(folder / "DTI_CM.mat")["sc"])
    assert np.array_equal(found.lengths, scipy.io.loadmat(folder / "DTI_LEN.mat")["len"])
    file = real_data / "schaefer_enigma" / "strucMatrix_ctx_schaefer_100.csv"
    found = nested.read_connectome(file)
    assert np.array_equal(found.weights, np.loadtxt(file, delimiter=","))
    assert found.labels[0] == "7Networks_LH_Vis_1"
    assert (
        len(nested.read_connectome(real_data / "celegans" / "herm_full_edgelist.csv").labels) == 448
    )
    file = real_data / "celegans" / "aconnectome_white_1986_whole.csv"
    rows, found = pd.read_csv(file, sep="\t"), nested.read_connectome(file, kinds="chemical")
    assert found.weights.sum() == rows.synapses[rows.type == "chemical"].sum()


@pytest.mark.parametrize(
    ("text", "labels", "weights"),
    [
        (",1.5,2\n1.5,,3\n2,3,\n", "012", [[0, 1.5, 2], [1.5, 0, 3], [2, 3, 0]]),
        (",node1,node2,weight\n0,a,b,2\n1,b,a,3\n", "ab", [[0, 3], [2, 0]]),
        ("bodyId_pre,bodyId_post,weight\n7,9,2\n", "79", [[0, 0], [2, 0]]),
        ("1,2\n2,3\n3,1\n", "123", [[0, 0, 1], [1, 0, 0], [0, 1, 0]]),
        (
            "PRE,POST,X\n0,1,0\n2,0,0\n0,0,0\n",
            ["PRE", "POST", "X"],
            [[0, 2, 0], [1, 0, 0], [0, 0, 0]],
        ),
    ],
)
def test_tables_that_look_like_something_else(saved, text, labels, weights):
    found = nested.read_connectome(saved(text), rows="source")
    assert (found.labels, found.weights.tolist()) == (tuple(labels), weights)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1.5,,2\n3,,4\n", [[1.5, np.nan, 2], [3, np.nan, 4]]),
        ('x\n""\n1.5\n""\n3\n""\n', [[np.nan], [1.5], [np.nan], [3], [np.nan]]),
        ("time,a,b\n09:00,1,2\n09:01,3,4\n09:02,,\n", [[1, 2], [3, 4], [np.nan] * 2]),
    ],
)
def test_nothing_missing_is_dropped(saved, text, values):
    found = nested.read_recording(saved(text), time="rows", empty_rows="missing")
    np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize("slip", ["#DIV/0!", "#WERT!", "Err:502", "x"])
def test_a_slip_in_the_first_cell_is_no_label(saved, slip):
    file = saved(f"{slip},1.5,2.5\n1.5,0,3.5\n2.5,3.5,0\n")
    with pytest.raises(nested.NestedError, match=f"line 1 has '{slip}'"):
        nested.read_connectome(file)
    with pytest.raises(nested.NestedError, match="line 1 h"):
        nested.read_recording(file, time="rows")


def test_a_comment_that_fits_the_columns_is_not_taken_for_their_names(saved):
    numbers = "0 1.5 2\n1.5 0 3\n2 3 0\n"
    file = saved("# regions by time\n" + numbers)
    for read in (nested.read_recording, nested.read_connectome):
        with pytest.raises(nested.NestedError, match=r"line 1 may be a comment.*header="):
            read(file)
    assert list(nested.read_recording(file, time="columns")) == [0, 1, 2]
    assert list(nested.read_recording(file, time="rows", header=False)) == [0, 1, 2]
    assert nested.read_connectome(file, header=False).labels == ("0", "1", "2")
    file = saved("# V1 V2 MT\n" + numbers)
    assert list(nested.read_recording(file, header=True)) == ["V1", "V2", "MT"]
    assert nested.read_connectome(file, header=True).labels == ("V1", "V2", "MT")


@pytest.mark.parametrize("cell", ["########", "#Error", "#GETTING_DATA", "#ДЕЛ/0!", "#1.5"])
@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n{},3\n4,5\n", "{} 3\n1.5 2\n4 5\n", "a\n1\n{}\n4\n", "a,b\n1,2\n4,5\n{},\n"]
)
def test_a_sample_does_not_vanish_as_a_comment(saved, text, cell):
    file = saved(text.format(cell))
    with pytest.raises(nested.NestedError, match=f"has '{cell}'.*comments="):
        nested.read_recording(file, time="rows")
    assert len(nested.read_recording(file, time="rows", comments=True)) == 2


def test_a_first_sample_that_is_too_wide_to_show_is_no_comment(saved):
    with pytest.raises(nested.NestedError, match="line 1 has '####'"):
        nested.read_recording(saved("####,####\n1.5,2\n4,5\n"), time="rows")


def test_an_edge_does_not_vanish_as_a_comment(saved):
    file = saved("source,target,weight\nA,B,1\n#12,B,2\n# C,B,2\nB,A,3\n")
    with pytest.raises(nested.NestedError, match=r"line 3 .*comments="):
        read_connectome(file)
    assert read_connectome(file, comments=False).labels == ("A", "B", "#12")
    assert read_connectome(file, comments=True).labels == ("A", "B")


@pytest.mark.parametrize("between", ["# TR = 2 s\n", "\n"])
@pytest.mark.parametrize("header", [None, True])
def test_a_header_in_a_comment_need_not_touch_the_table(saved, between, header):
    file = saved(f"# time,V1,V2\n{between}0,2.5,3.5\n2,2.1,3.1\n")
    found = nested.read_recording(file, header=header)
    assert (list(found), found.index.tolist()) == (["V1", "V2"], [0, 2])
    file = saved(f"# target,source\n{between}a,b\nb,c\n")
    assert read_connectome(file, header=header).labels == ("b", "a", "c")


@pytest.mark.parametrize("above", ["# time V1\n# s mV\n", "# Left V1 Right V1\n"])
def test_one_comment_must_fit_for_a_header(saved, above):
    with pytest.raises(nested.NestedError, match="of its # lines have a name for each"):
        nested.read_recording(saved(above + "0.5 2.5\n1 2.1\n"), header=True)


@pytest.mark.parametrize("separator", "\t ,")
def test_names_may_start_with_a_hash(saved, separator):
    found = nested.read_recording(saved("Site\n#1,#2,#3\n1.5,2,3\n4,5,6\n".replace(",", separator)))
    assert (list(found), found.shape) == (["#1", "#2", "#3"], (2, 3))
    found = nested.read_connectome(saved(",#1,#2\n#1,0,1.5\n#2,1.5,0\n".replace(",", separator)))
    assert (found.labels, found.weights[0, 1]) == (("#1", "#2"), 1.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name\nV1\nV2\n", "2 labels"),
        ("1,V1\n2,\n3,MT\n", "label 2 is empty"),
        ("left,V1\nleft,V2\nright,V1\n", "label_variable="),
    ],
)
def test_faulty_files_of_labels(saved, text, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.read_connectome(saved("0,1,1\n1,0,1\n1,1,0\n"), labels=saved(text, "names.csv"))


def test_the_labels_of_rows_and_columns_may_differ_in_case(tmp_path):
    found = read_connectome(written(tmp_path, "source,mt,v1\nV1,2.5,0\nMT,0,0\n"))
    assert (found.labels, found.weights.tolist()) == (("V1", "MT"), [[0, 0], [2.5, 0]])
