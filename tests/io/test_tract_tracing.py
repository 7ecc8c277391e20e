"""Rectangular matrices, and lists with a row for each injection."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nested import NestedError, read_connectome

RECTANGLE = ",V1,V2\nV1,0,1\nV2,2,0\nV4,3,1\nMT,2,1\n"
INJECTIONS = (
    "1\tM1\tV2\tV1\t0.7\t86\tKnown\n"
    "1\tM1\t46\tV1\t0.3\t37\tNFP\n"
    "2\tM2\tV2\tV1\t0.5\t40\tKnown\n"
    "3\tM2\tV1\tV2\t0.9\t12\tKnown\n"
)
HEADER = "CASE\tMONKEY\tSOURCE\tTARGET\tFLNe\tNEURONS\tSTATUS\n"
AVERAGED = [[0, 0.9, 0], [0.6, 0, 0.3], [0, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def saved_and_read(text, **how):
        (tmp_path / "table.csv").write_text(text)
        return read_connectome(tmp_path / "table.csv", **how)

    return saved_and_read


@pytest.mark.parametrize("regions", [3, 4])
def test_a_rectangular_matrix_is_placed_by_its_labels(read, regions):
    labels = ["V1", "V2", "V4", "MT"][:regions]
    table = pd.DataFrame([[1, 0], [0, 2], [1, 3], [1, 2]][:regions], labels, ["V2", "V1"])
    expected = table.reindex(columns=labels, fill_value=0).T.to_numpy().tolist()
    for found in (
        read(table.to_csv(), rows="source"),
        read(table.T.to_csv(), rows="target"),
        read(table.to_csv(index_label="source")),
        read(table.to_csv(index_label="area", sep="\t"), rows="source"),
        read(table.to_csv(index_label=False, sep=" "), rows="source"),
    ):
        assert (list(found.labels), found.weights.tolist()) == (labels, expected)


def test_rows_and_columns_may_be_different_regions(read):
    text = ",LGN,Pul\nV1,5,1\nV2,0,2\nV4,0,3\n"
    with pytest.raises(NestedError, match=r"'LGN', 'Pul'.*layout='matrix'"):
        read(text, rows="target")
    found = read(text, rows="target", layout="matrix")
    assert found.labels == ("V1", "V2", "V4", "LGN", "Pul")
    assert found.weights[:3, 3:].tolist() == [[5, 1], [0, 2], [0, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECTANGLE.partition("\n")[2], "ends="),
        ("V1,V2\n0,1\n2,0\n3,1\n2,1\n", "ends="),
        (",1,2\n1,0,1\n2,2,0\n3,3,1\n4,2,1\n", "layout="),
        (RECTANGLE + "Total,7,3\n", "total, which is no region"),
        ("0,1,0\n1,0,1\n0,1,0\n1,1,0\n0,0,1\n", "ends="),
        (INJECTIONS, r"ends=, from .*'column 3', 'V2'"),
        ("M1,V2,V1,0.7\nM1,V4,V1,0.3\nM2,V2,V1,0.5\n", "ends="),
        ("0,a,b\n1,b,c\n2,c,a\n3,a,c\n4,b,a\n", "ends="),
        ("one,other\na,b\nb,c\nc,a\n", "header="),
        ("0,1,2\na,b,1.5\nb,c,2\nc,a,3\nb,a,1\n", "header="),
    ],
)
def test_no_other_table_is_taken_for_a_list_whose_ends_come_first(read, text, message):
    with pytest.raises(NestedError, match=message):
        read(text, rows="source")


@pytest.mark.parametrize(
    ("text", "how"),
    [
        (INJECTIONS, {"ends": ("column 3", "column 4"), "variable": "column 5"}),
        (HEADER + INJECTIONS, {"variable": "FLNe"}),
        ("# " + HEADER + INJECTIONS, {"variable": "FLNe"}),
    ],
)
def test_injections_are_averaged(read, text, how):
    with pytest.raises(NestedError, match=r"both join 'V2' and 'V1'. Give repeats="):
        read(text, **how)
    found = read(text, repeats="mean", **how)
    assert found.labels == ("V2", "V1", "46")
    assert_allclose(found.weights, AVERAGED)
    assert_allclose(read(text, repeats="sum", **how).weights[1, 0], 1.2)


def test_counts_from_several_animals_are_not_added_unasked(read):
    text = "case,monkey,source,target,count\n1,M1,V2,V1,700\n2,M2,V2,V1,500\n2,M2,V4,V1,20\n"
    with pytest.raises(NestedError, match="repeats="):
        read(text)
    assert read(text, repeats="mean").weights[1, 0] == 600


def test_a_wide_matrix_of_counts_is_no_list(read):
    with pytest.raises(NestedError, match="variable="):
        read("0,1,2,3,4,5,6,7\n1,0,2,3,4,5,6,7\n2,1,0,3,4,5,6,7\n", rows="source")


def test_areas_that_are_numbers_do_not_make_a_list_a_matrix(read):
    found = read("V1,V2,2\nV2,V1,1\n2,V2,3\nV1,46,4\n2,46,5\n", rows="source")
    assert (found.labels, found.weights[3].tolist()) == (("V1", "V2", "2", "46"), [4, 0, 5, 0])


def test_synapses_add_up_and_lengths_are_averaged(read):
    found = read("pre,post,neuropil,syn_count,length\na,b,AL,2,10\na,b,LH,3,30\n")
    assert (found.weights[1, 0], found.lengths[1, 0]) == (5, 20)
    assert read("source,target,weight\na,b,0.5\na,b,0.25\n").weights[1, 0] == 0.75


def test_labels_in_another_order_go_by_name(read):
    found = read("source,target,weight,length\nb,a,2,7\na,c,3,9\n", labels=["a", "b", "c"])
    assert found.weights.tolist() == [[0, 2, 0], [0, 0, 0], [3, 0, 0]]
    assert (found.labels, found.lengths[0, 1]) == (("a", "b", "c"), 7)
