import pytest
from numpy.testing import assert_allclose

import nested
import scales
from nested import Link, NestedError, compose, simulate, unit
from tests.model.samples import CELL, NET, NUMBERED


class TestReplace:
    other = unit("dv/dt = 0\ndw/dt = I\nrate = 10*v", inputs=["I"], init={"v": 5})

    def test_one_copy_keeps_its_links_and_all_other_values(self):
        changed = NUMBERED.replace("cols[1].pre", self.other)
        assert changed.get("cols.*.v").tolist() == [0, 1, 5, 3, 4, 5, 6, 7]
        assert simulate(changed, 0)["cols.post.I"][0].tolist() == [0, 50, 8, 12]
        assert changed.replace("cols[1].pre", NUMBERED.part("cols[1].pre")) == NUMBERED

    def test_all_copies_or_the_whole_repeat(self):
        assert NET.replace("cols", CELL).states[0] == "cols[V1].v"
        assert NET.replace("cols", CELL.repeat(2)).states == ("cols[0].v", "cols[1].v")
        assert NET.replace("cols.*", self.other).get("cols.*.v").tolist() == [5] * 8

    def test_a_mass_by_its_neurons(self):
        masses = scales.hierarchy(3)
        mixed = masses.replace("cols[1].sp", scales.population(20, tau=2))
        runs = [simulate(model, 60, inputs={"cols[0].stimulus": 30}) for model in (masses, mixed)]
        assert_allclose(runs[1]["cols.sp.v"], runs[0]["cols.sp.v"], rtol=1e-10, atol=1e-14)
        assert nested.check(mixed).verdict == "holds"

    def test_a_link_is_never_lost_quietly(self):
        model = compose({"a": CELL, "b": CELL.repeat(3)}, [Link("a.v", "b.I")])
        with pytest.raises(NestedError, match=r"lose a connection.*'b.I'"):
            model.replace("b[1]", unit("dv/dt = 0"))
