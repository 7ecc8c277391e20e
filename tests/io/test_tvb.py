import bz2
import zipfile

import h5py
import numpy as np
import pytest

import nested
from nested.io.formats import suffixes as formats

CLEAN = {
    "weights.txt": "0 2\n0.5 0\n",
    "tract_lengths.txt": "0 30\n70 0\n",
    "centres.txt": "rA1 1 2 3\nArea 9 é -1.5 2e1 .3\n",
}


@pytest.fixture
def read(tmp_path):
    def zipped(members, **how):
        with zipfile.ZipFile(tmp_path / "brain.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return nested.read_connectome(tmp_path / "brain.zip", **how)

    return zipped


@pytest.mark.parametrize(
    "save",
    [
        lambda name, text: (name, text),
        lambda name, text: (f"folder/{name}.bz2", bz2.compress(text.encode())),
        lambda name, text: (name.upper().replace("CENTRES", "centers"), text.replace(" 2", "\t2")),
        lambda name, text: (name, "\ufeff# exported\r\n" + text.replace("\n", "  \r\n\r\n")),
        lambda name, text: (name, text.replace("\n", "\r")),
    ],
)
def test_ways_of_saving_give_one_result(read, save):
    members = dict(save(*member) for member in CLEAN.items()) | {"__MACOSX/._weights.txt": "\0"}
    found = read(members)
    assert found.labels == ("rA1", "Area 9 é")
    assert (found.weights.tolist(), found.lengths.tolist()) == (
        [[0, 2], [0.5, 0]],
        [[0, 30], [70, 0]],
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights.txt": None}, "no weights.txt"),
        ({"weights.txt": "0 2\n0,5 0\n"}, "weights.txt is not a table.*0,5"),
        ({"weights.txt": "0 2\n1\n"}, "weights.txt is not a table"),
        ({"weights.txt": "0 nan\n1 0\n"}, r"NaN at \[0, 1\]"),
        ({"weights.txt": ""}, "weights have shape"),
        ({"tract_lengths.txt": "0 -1\n1 0\n"}, "negative"),
        ({"centres.txt": "a 1 2 3\n"}, r"\(2, 2\), but 1 labels"),
        ({"centres.txt": "1 2 3\n4 5 6\n"}, "line 1 of centres.txt"),
        ({"centres.txt": "é 1 2 3".encode("latin-1")}, "not UTF-8"),
        ({"other/weights.txt": "1"}, "any of .*other/weights.txt.*variable="),
        ({"weights.txt": None, "weights.txt.bz2": "not bzip2"}, "not a whole, readable zip"),
    ],
)
def test_bad_members_are_named(read, change, message):
    with pytest.raises(nested.NestedError, match=message):
        read({name: text for name, text in (CLEAN | change).items() if text is not None})


@pytest.mark.parametrize(
    "names",
    [
        ("weights.txt", "tract.txt", "centres.txt"),
        ("QL/QL_Weight.txt", "QL/QL_tracts.txt", "QL/QL_centers.txt"),
        ("tract_weights.dat", "distances.txt", "weighted_zip/centres_mm.txt"),
    ],
)
def test_members_are_found_by_parts_of_their_names(read, names):
    found = read(dict(zip(names, CLEAN.values(), strict=True)) | {"area.txt": "1\n2\n"})
    assert found.weights.tolist() == [[0, 2], [0.5, 0]]
    assert found.lengths.tolist() == [[0, 30], [70, 0]]


def test_one_of_several_members_can_be_chosen(read):
    members = CLEAN | {"tract_lengths.txt": "0 1\n1 0", "log_weights.txt": "0 7\n7 0"}
    assert read(members).weights.max() == 2
    assert read(members, variable="log_weights.txt").weights.max() == 7
    members = {f"{who}/{name}": text for who in "ab" for name, text in CLEAN.items()}
    found = read(members | {"b/tract_lengths.txt": "0 9\n9 0"}, variable="b/weights.txt")
    assert found.lengths.max() == 9


@pytest.mark.parametrize(
    ("centres", "labels"),
    [
        ("rA1 1 2 3 0.5\nrA2 4 5 6 7\n", ("rA1", "rA2")),
        ("rA1 1 2 3 1 left\nArea 9 4 5 6 0 right\n", ("rA1", "Area 9")),
        ("ROI 1 1.5 2.5 3.5\nROI 2 4 5 6\n", ("ROI 1", "ROI 2")),
        ("L 1 1.5 2.5 3.5 1\nL 2 4.5 5.5 6.5 0\n", ("L 1", "L 2")),
        ("rA1 1.5 2.5 3.5 1\nrA1 4 5.5 6.5 2\n", ("rA1", "rA1")),
        ("10,1,2,3,4\n46,4,5,6,7\n", ("10", "46")),
        ("rA1 1 2 3\nrA1 4 5 6\n", ("rA1", "rA1")),
    ],
)
def test_further_columns_of_the_centres_stay_out_of_the_labels(read, centres, labels):
    assert read(CLEAN | {"centres.txt": centres}).labels == labels


@pytest.mark.parametrize("labels", [("Area 4", "Area 6", "Thal 1"), ("L 1", "L 2", "R 1")])
def test_every_label_may_end_in_a_number(read, labels):
    centres = "".join(f"{label} 1.5 2.5 3.5\n" for label in labels)
    assert read({"weights.txt": "0 1 1\n1 0 1\n1 1 0", "centres.txt": centres}).labels == labels


@pytest.mark.parametrize(
    "centres",
    [
        "ROI 1 1 2 3\nROI 2 4 5 6\n",
        "Area 4 1.5 2.5 3.5\nThal 1 4.5 5.5 6.5\n",
        "rA1 1.5 2.5 3.5 1\nrA2 4.5 5.5 6.5\n",
    ],
)
def test_a_number_that_may_be_a_coordinate_or_part_of_a_label_is_refused(read, centres):
    with pytest.raises(nested.NestedError, match="labels="):
        read(CLEAN | {"centres.txt": centres})
    assert read(CLEAN | {"centres.txt": centres}, labels=["a", "b"]).labels == ("a", "b")


def test_its_h5_files_have_a_row_for_each_target(tmp_path):
    weights = np.triu(np.ones((3, 3)))
    with h5py.File(tmp_path / "Connectivity.h5", "w") as file:
        file["weights"], file["tract_lengths"] = weights, 20 * weights
        file["centres"] = file["orientations"] = np.eye(3)  # square too, with three regions
        file["region_labels"] = np.array([b"lA1", b"lA2", b"rV1"])
    found = nested.read_connectome(tmp_path / "Connectivity.h5")
    assert found.labels == ("lA1", "lA2", "rV1")
    assert (found.weights.tolist(), found.lengths.tolist()) == (
        weights.tolist(),
        (20 * weights).tolist(),
    )


def test_bad_files(read, tmp_path, monkeypatch):
    with pytest.raises(nested.NestedError, match="No such file"):
        nested.read_connectome(tmp_path / "absent.zip")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    with pytest.raises(nested.NestedError, match="not a whole, readable zip"):
        nested.read_connectome(tmp_path / "cut.zip")
    monkeypatch.setattr(formats, "MAX_UNPACKED", 5)
    with pytest.raises(nested.NestedError, match="limit of 5 bytes"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("name", "regions", "labels", "edges", "first"),
    [
        ("paupau", 4, 4, 9, "lA1"),
        ("connectivity_68", 68, 68, 1244, "r_lateralorbitofrontal"),
        ("connectivity_76", 76, 76, 1560, "rA1"),
        ("connectivity_192", 192, 192, 3532, "lAD"),
        ("connectivity_998", 998, 66, 35730, "rLOF"),
    ],
)
def test_real_files(tvb_folder, name, regions, labels, edges, first):
    found = nested.read_connectome(tvb_folder / f"{name}.zip")
    assert found.weights.shape == found.lengths.shape == (regions, regions)
    assert (len(set(found.labels)), np.count_nonzero(found.weights), found.labels[0]) == (
        labels,
        edges,
        first,
    )
