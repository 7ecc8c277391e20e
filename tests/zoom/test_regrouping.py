import numpy as np

import nested
import scales
from tests.zoom.samples import noisy_network


def assert_same_run(first, first_path, second, second_path):
    found, wanted = (
        nested.simulate(m, 30, seed=1)[p] for m, p in ((first, first_path), (second, second_path))
    )
    np.testing.assert_allclose(found, wanted, atol=1e-13)
    assert wanted.std() > 1e-4


def test_regrouping_keeps_dynamics_noise_and_blankets():
    model = noisy_network().set({"tracts.gain": 1.5, "cols.ss.tau": np.linspace(2, 3, 9)})
    grouped = nested.regroup(model, "cols", lambda label: label[0], "system")
    assert_same_run(grouped, "cols[B][B_4].dp.v", model, "cols[B_4].dp.v")
    assert list(nested.graph(grouped, "system")) == ["cols[A]", "cols[B]", "cols[C]"]
    assert str(nested.check(grouped)) == str(nested.check(model))
    again = nested.regroup(grouped, "cols", {"A": "x", "B": "y", "C": "x"}, "half")
    assert_same_run(again, "cols[x][C][C_5].dp.v", model, "cols[C_5].dp.v")


def test_regrouping_unlabelled_copies_and_named_parts():
    model = scales.brain(3, neurons=2)
    inner = nested.regroup(model, "visual.cols", ["end", "middle", "end"])
    outer = nested.regroup(inner, "", lambda name: name.rpartition("_")[2] + "s", "pair")
    assert_same_run(outer, "visuals.visual.cols[end][1].sp.v", model, "visual.cols[2].sp.v")
    assert nested.check(outer).verdict == "holds"
