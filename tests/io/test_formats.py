"""Compressed files, graphs, workbooks, and the arrays of MATLAB, SciPy and HDF5."""

import bz2
import gzip
import lzma

import h5py
import networkx as nx
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from nested import NestedError, read_connectome, read_recording
from nested.io.formats import suffixes as formats

NAMES = ("V1", "Área 9", "46")
MATRIX = np.array([[0, 1.5, 0], [0.25, 0, 3], [0, 0, 0]])  # a row for each source
STACK = np.arange(48.0).reshape(4, 4, 3)


def assert_is_the_example(found):
    assert (found.labels, found.weights.tolist()) == (NAMES, MATRIX.T.tolist())


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(tmp_path, monkeypatch, ending, module):
    file = tmp_path / f"sc.csv.{ending}"
    file.write_bytes(packed := module.compress(b"0,1.5,0\r\n0.25,0,3\r\n0,0,0\r\n"))
    (tmp_path / "sc_labels.txt").write_text("\n".join(NAMES), "utf-8")
    assert_is_the_example(read_connectome(file, rows="source"))
    assert_array_equal(read_recording(file, time="rows"), MATRIX)
    file.write_bytes(packed[:-9])
    with pytest.raises(NestedError, match="not a whole, readable"):
        read_connectome(file)
    file.write_bytes(packed)
    monkeypatch.setattr(formats, "MAX_UNPACKED", 5)
    with pytest.raises(NestedError, match="limit of 5 bytes"):
        read_connectome(file)


@pytest.mark.parametrize(
    ("name", "way_in"),
    [
        ("a.EDF", r"to_data_frame\(\)"),
        ("a_raw.fif.gz", r"to_data_frame\(\)"),
        ("a.nii.gz", "nilearn"),
        ("a.parquet", "read_parquet"),
        ("a.xls", "Save it as xlsx"),
        ("a.pkl", "pickle"),
        ("a.mtx", "mmread"),
    ],
)
def test_formats_that_are_not_read_are_named(tmp_path, name, way_in):
    (tmp_path / name).write_bytes(b"0 1\n1 0\n")
    for read in (read_connectome, read_recording):
        with pytest.raises(NestedError, match=way_in):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.graphml", "a.gml", "a.graphml.gz"])
def test_graphs(tmp_path, name):
    write, file = nx.write_gml if name == "a.gml" else nx.write_graphml, tmp_path / name
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([*NAMES, "alone"])
    graph.add_edge("V1", "46", weight=1.5, length=10.0)
    graph.add_edge("V1", "46", weight=0.25, length=30.0)
    graph.add_edge("Área 9", "V1", weight=3.0, length=5.0)
    graph.add_edge("46", "46", weight=2.0, length=1.0)
    for own in (graph, nx.MultiGraph(graph), nx.DiGraph(graph), nx.Graph(graph)):
        write(own, file)
        found = read_connectome(file)
        assert found.labels == (*NAMES, "alone")
        assert_array_equal(found.weights, nx.to_numpy_array(own).T)
        assert found.lengths[2, 0] == (20 if own.is_multigraph() else 30)


def test_attributes_of_a_graph_are_chosen_by_name(tmp_path):
    graph = nx.Graph([("n0", "n1", {"fibers": 7, "FA": 0.4})])
    nx.set_node_attributes(graph, {n: {"dn_name": f"lh.{n}", "dn_fsname": "x"} for n in graph})
    nx.write_graphml(graph, file := tmp_path / "a.graphml")
    with pytest.raises(NestedError, match="label_variable="):
        read_connectome(file)
    with pytest.raises(NestedError, match=r"'fibers', 'FA'.* variable="):
        read_connectome(file, label_variable="dn_name")
    found = read_connectome(file, label_variable="dn_name", variable="fibers")
    assert (found.labels, found.weights.tolist()) == (("lh.n0", "lh.n1"), [[0, 7], [7, 0]])


def test_gml_as_other_programs_write_it(tmp_path):
    (file := tmp_path / "a.gml").write_text(
        'Creator "igraph"\ngraph\n[\n directed 1\n node [ id 0 name "1e5" ]\n node [ id 1 ]\n'
        " edge [ source 0 target 1 value 2 ]\n edge [ source 0 target 1 value 3 ]\n"
        " edge [ source 1 target 0 value 1e-05 ]\n]\n"
    )
    found = read_connectome(file)
    assert (found.labels, found.weights.tolist()) == (("1e5", "1"), [[0, 1e-5], [5, 0]])


def test_graphml_defaults_count_and_a_second_graph_is_not_dropped(tmp_path):
    key = '<key id="w" for="edge" attr.name="weight" attr.type="double"><default>4</default></key>'
    graph = '<graph edgedefault="directed"><edge source="a" target="b"/></graph>'
    (file := tmp_path / "a.graphml").write_text(f"<graphml>{key}{graph}</graphml>")
    assert read_connectome(file).weights.tolist() == [[0, 0], [4, 0]]
    file.write_text(f"<graphml>{key}{graph}{graph}</graphml>")
    with pytest.raises(NestedError, match="several graphs"):
        read_connectome(file)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_npz(tmp_path, layout):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_array(MATRIX).asformat(layout))
    assert_is_the_example(read_connectome(tmp_path / "a.npz", rows="source", labels=NAMES))


def test_a_sparse_matrix_with_faulty_indices_is_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**9], "indptr": [0, 1, 1], "shape": [2, 2]}
    np.savez(tmp_path / "a.npz", format=b"csr", **parts)
    with pytest.raises(NestedError, match="not a whole, readable"):
        read_connectome(tmp_path / "a.npz")


def save_as_matlab_73(file, variables):
    """An HDF5 file after MATLAB's header, with axes reversed and cells held by reference."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                put(node, field, inner)
        elif scipy.sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"] = value.data
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
        elif isinstance(value, str):
            node, kind = (
                group.create_dataset(name, data=[[ord(c)] for c in value], dtype="u2"),
                "char",
            )
        elif isinstance(value, tuple):
            cells = [put(held, str(len(held)), cell).ref for cell in value]
            node, kind = group.create_dataset(name, data=[cells], dtype=h5py.ref_dtype), "cell"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(file, "w", userblock_size=512) as root:
        held = root.create_group("#refs#")
        for name, value in variables.items():
            put(root, name, value)
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_as_matlab_7(file, variables):
    def cells(value):
        if isinstance(value, dict):
            return {name: cells(inner) for name, inner in value.items()}
        return np.fromiter(value, object) if isinstance(value, tuple) else value

    scipy.io.savemat(file, cells(variables))


@pytest.fixture(params=[save_as_matlab_7, save_as_matlab_73])
def mat(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save


def test_matlab_matrices_and_cells_of_labels(mat):
    for weights in (MATRIX, scipy.sparse.csc_array(MATRIX)):
        file = mat(study={"sc": weights, "len": 2 * MATRIX, "rois": NAMES}, tr=2.0, note="x")
        assert_is_the_example(found := read_connectome(file, rows="source"))
        assert_array_equal(found.lengths, 2 * MATRIX.T)


def test_matlab_trials_come_with_their_own_times(mat):
    trials, times = (STACK[0].T, STACK[1].T), (np.arange(4.0), 10 + np.arange(4.0))
    file = mat(data={"trial": trials, "time": times, "label": NAMES})
    with pytest.raises(NestedError, match=r"'data.trial\[0\]', 'data.trial\[1\]'.*variable="):
        read_recording(file)
    found = read_recording(file, variable="data.trial[1]")
    assert (tuple(found), found.index.tolist()) == (NAMES, [10, 11, 12, 13])
    assert_array_equal(found, STACK[1])


def test_one_of_a_stack_is_picked(mat):
    file = mat(SC=STACK, dist=np.ones((4, 4)))
    with pytest.raises(NestedError, match=r"stack.*variable='SC\[:, :, 0\]'"):
        read_connectome(file)
    found = read_connectome(file, variable="SC[:, :, 2]", rows="target")
    assert_array_equal(found.weights, STACK[:, :, 2])
    assert_array_equal(found.lengths, np.ones((4, 4)))
    with pytest.raises(NestedError, match="Count from 0"):
        read_connectome(file, variable="SC[:, :, 3]")
    file = mat(SC=np.ones((4, 4)), lengths=STACK.T)
    with pytest.raises(NestedError, match=r"length_variable='lengths\[0, :, :\]'"):
        read_connectome(file)
    assert_array_equal(read_connectome(file, length_variable="lengths[1]").lengths, STACK.T[1])


@pytest.mark.parametrize(
    "data", [np.ones((4, 6)), np.ones(6), (np.eye(4), np.eye(4)), np.eye(4)[:, :, None] * [1, 2]]
)
def test_the_lengths_are_never_taken_for_the_weights(mat, data):
    with pytest.raises(NestedError, match=r"'SC.* variable="):
        read_connectome(mat(SC=data, dist=np.ones((4, 4))))


@pytest.mark.parametrize(
    "data",
    [np.ones((6, 4)), np.ones((10, 6)), np.array([[1, 2, 0.5], [2, 3, 1], [3, 4, 2], [1, 4, 3]])],
)
def test_a_square_side_table_is_not_taken_for_the_weights(mat, data):
    file = mat(data=data, side=np.eye(4))
    with pytest.raises(NestedError, match=r"'side', 'data'.* variable="):
        read_connectome(file)
    with pytest.raises(NestedError, match="length_variable="):
        read_connectome(file, variable="side", lengths=file)


def test_what_describes_the_regions_needs_no_argument(mat):
    places = STACK[0] + 0.5
    file = mat(sc=np.eye(4), a=places, b=places.T, coords=STACK[0], volume=np.ones((4, 1)), n=4.0)
    assert_array_equal(read_connectome(file).weights, np.eye(4))
    assert read_recording(mat(bold=np.ones((9, 4)), volume=np.ones(4)), time="rows").shape == (9, 4)


@pytest.mark.parametrize("data", [np.ones((5, 20, 2)), np.ones(100), np.ones(5), np.ones(4)])
def test_a_side_table_is_never_taken_for_the_recording(mat, data):
    with pytest.raises(NestedError, match=r"'bold'.* variable="):
        read_recording(mat(bold=data, coordinates=np.ones((5, 3))), time="rows")


def test_one_of_several_lists_of_labels_is_chosen(mat):
    file = mat(sc=MATRIX, areas=NAMES, lobes=("a", "b", "b"))
    with pytest.raises(NestedError, match="label_variable="):
        read_connectome(file, rows="source")
    assert_is_the_example(read_connectome(file, rows="source", label_variable="areas"))


def test_a_matlab_object_is_not_left_out_in_silence(tmp_path):
    save_as_matlab_73(file := tmp_path / "a.mat", {"sc": np.eye(2), "labels": np.ones(6)})
    with h5py.File(file, "r+") as root:
        root["labels"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
    with pytest.warns(UserWarning, match="'labels' is left out.*cellstr"):
        assert read_connectome(file).labels == ("0", "1")


def test_plain_hdf5_keeps_its_axes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["subject/sc"], root["subject/names"] = MATRIX, list(NAMES)
    assert_is_the_example(read_connectome(tmp_path / "a.h5", rows="source"))


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_error_cells_in_a_workbook(tmp_path):
    found = read_recording(workbook(tmp_path, s=[["a", "b"], ["#N/A", 1.5], [2.5, 3]]))
    assert_array_equal(found, [[np.nan, 1.5], [2.5, 3]])
    with pytest.raises(NestedError, match="line 1 has '#DIV/0!'"):
        read_connectome(workbook(tmp_path, s=[["#DIV/0!", 1.5], [1.5, 0]]))


def test_a_sheet_and_a_column_are_both_chosen(tmp_path):
    edges = [["pre", "post", "n"], ["a", "b", 4]]
    assert read_connectome(workbook(tmp_path, s=edges), variable="n").weights[1, 0] == 4
    file = workbook(tmp_path, edges=edges, sc=[[0, 2.5], [2.5, 0]], mm=[[0, 9.5], [9.5, 0]])
    with pytest.raises(NestedError, match=r"'edges', 'sc', 'mm'. Name it with sheet="):
        read_connectome(file, variable="n")
    assert read_connectome(file, sheet="edges", variable="n").weights[1, 0] == 4
    found = read_connectome(file, variable="sc", lengths=file, length_variable="mm")
    assert (found.weights[0, 1], found.lengths[0, 1]) == (2.5, 9.5)


def test_formulas_without_values_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, "=A2*2"], [2.5, 3]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(NestedError, match="B2, have no values"):
        read_recording(tmp_path / "a.xlsx")
