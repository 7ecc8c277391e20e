import numpy as np
import pytest

from nested import simulate
from tests.model.samples import CELL, NUMBERED


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("cols[3].post.v", 7),
        ("cols[-1].pre.v", 6),
        ("cols[V1].post.v", 1),
        ('cols["9.46d"].pre.v', 2),
        ("cols['3'].pre.v", 4),
        (r'cols["a\"]b"].pre.v', 6),
        ("cols[1:2].pre.v", [2]),
        ("cols[::2].post.v", [1, 5]),
        ("cols.post.v", [1, 3, 5, 7]),
        ("cols[1].*.v", [2, 3]),
        ("*.*.v", list(range(8))),
    ],
)
def test_paths(path, expected):
    assert np.array(NUMBERED.get(path)).tolist() == expected
    assert simulate(NUMBERED, 0)[path][0].tolist() == expected


def test_every_state_answers_to_its_own_path():
    assert [NUMBERED.get(path) for path in NUMBERED.states] == list(range(8))


def test_repeats_of_repeats_put_the_outermost_index_slowest():
    grid = CELL.repeat(3).repeat(2).set({"v": np.arange(6)})
    assert grid.get("[1].v").tolist() == [3, 4, 5]
    assert grid.get("[:][2].v").tolist() == [2, 5]
    assert grid.states[4] == "[1][1].v"
