"""The traversal that every change to a layout goes through."""

import numpy as np
import pytest

import nested
from nested import Link
from nested.model.edit.rebuilding import EditMarked
from nested.model.edit.traversal import GONE, destinations, traverse
from nested.model.layout import Assembly, Unit
from nested.model.paths.naming import paths_of
from nested.model.paths.select import select
from tests.random_models import random_model

CELL = nested.unit("dx/dt = I - x", inputs=["I"])


def marked(model, path):
    marks = np.zeros(model.layout.size, np.uint8)
    marks[select(model.layout, path).names] = 1
    return marks


def test_equal_children_are_rewritten_once_and_the_untouched_are_shared():
    pair = nested.compose({"a": CELL, "b": CELL})
    model = nested.compose({"pairs": pair.repeat(1000), "other": pair})
    seen = []

    def edit(part, *_):
        seen.append(part)
        return {"scale": "seen"}

    new = traverse(model.layout, EditMarked(marked(model, "pairs.a.x"), edit)).layout
    assert seen == [CELL.layout, pair.layout, model.layout]
    assert new.parts["other"] is pair.layout
    assert new.parts["pairs"].child(999).parts["a"].scale == "seen"
    assert new.parts["pairs"].child(999).parts["b"] is CELL.layout


@pytest.mark.parametrize("seed", range(10))
def test_each_address_comes_from_the_one_with_its_path(seed):
    rng = np.random.default_rng(seed)
    old = random_model(rng, depth=3).layout

    def edit(part, *_):
        return {"inputs": ("extra", *part.inputs)} if isinstance(part, Assembly) else {}

    new = traverse(old, EditMarked(rng.random(old.size) < 0.1, edit))
    kept = np.flatnonzero(new.origin != GONE)
    assert paths_of(new.layout, kept) == paths_of(old, np.arange(old.size))
    assert np.array_equal(new.origin[kept], np.arange(old.size))
    assert np.array_equal(destinations(new.origin, old.size), [*kept, GONE])


def test_a_particle_is_validated_again_when_a_child_changes():
    model = nested.compose({"a": CELL, "b": CELL}, [Link("a.x", "b.I")])

    def edit(part, *_):
        return {"observer": True} if isinstance(part, Unit) else {}

    with pytest.raises(nested.NestedError, match="belongs to an observer"):
        traverse(model.layout, EditMarked(marked(model, "a.x"), edit))


def test_a_new_part_may_have_the_name_of_one_in_a_group():
    model = nested.mix(nested.compose({"a": CELL, "b": CELL}), "a.I", 1.0, 0.5)
    model = nested.mix(nested.regroup(model, "", ["g"] * 3), "g.b.I", 2.0, 0.5)
    assert model.get("g.source[0].signal_source") == 1.0
    assert model.get("source[0].signal_source") == 2.0
