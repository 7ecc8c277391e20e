import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import Link, NestedError, clamp, compose, cut, mix, scale_links, simulate, unit

LEAKY = unit("dx/dt = -x + I; y = 2*x", inputs=["I"], noise={"x": 0.1}, init={"x": 1}, dt=0.01)
RING = np.roll(np.eye(3), 1, axis=0) + 2 * np.roll(np.eye(3), -1, axis=0)


def ring(weight=RING, **options):
    return compose({"n": LEAKY.repeat(3)}, Link("n.x", "n.I", weight, 0.5, name="w", **options))


def test_a_clamp_holds_one_copy_and_leaves_the_rest():
    model = compose({"n": LEAKY.repeat(3), "out": LEAKY}, Link("n[1].y", "out.I"))
    held = pickle.loads(pickle.dumps(clamp(model, "n[1].x", 3)))
    before, after = (simulate(m, 20, seed=0) for m in (model, held))
    assert_array_equal(after["n[::2].x"], before["n[::2].x"])
    assert (after["out.I"] == 6).all()
    assert held.states == ("n[0].x", "n[2].x", "out.x")
    assert simulate(held.set({"n[1].x_clamp": 4}), 0)["out.I"] == 8
    assert before.resume(1, model=held)["out.x"][0] == before["out.x"][-1]


@pytest.mark.parametrize("path", ["n.x", "n.y", "n.I"])
def test_each_kind_of_source_for_each_kind_of_variable(path):
    model = compose({"n": LEAKY.repeat(3), "clock": unit("now = t")}, Link("n.x", "n.I", RING))
    time = np.arange(3.0)[:, None]
    for source, expected in (
        (2, 2),
        ([1, 2, 3], [1, 2, 3]),
        ("t**2", time**2),
        ("clock.now", time),
    ):
        found = simulate(clamp(model, path, source), 2, every=1)[path]
        assert_allclose(found, np.broadcast_to(expected, (3, 3)), atol=1e-12)
    driven = "clamp.signal_clamp" if path == "n.I" else f"{path}_clamp"
    run = simulate(clamp(model, path), 2, every=1, inputs={driven: np.cos})
    assert_allclose(run[path][:, 0], np.cos(run.time))


def test_an_output_is_clamped_through_its_cells():
    held = clamp(clamp(scales.hierarchy(2, neurons=3), "cols.sp.v", 9), "cols.sp.v", [1, 2])
    assert_array_equal(simulate(held, 1)["cols.sp.cells.v"][-1], [1, 1, 1, 2, 2, 2])
    assert nested.check(held).verdict == "holds"


def test_inputs_at_the_top():
    assert simulate(clamp(LEAKY, "I", 5), 1)["I"][-1] == 5
    columns = clamp(scales.column().repeat(3), "[1:].forward", [4, 5])
    assert_array_equal(simulate(columns, 1)["forward"][-1], [0, 4, 5])


def test_mixing():
    model = ring().set({"n.x.noise": 0})
    assert_allclose(simulate(mix(model, "n.y", 10, 0.25), 0)["n.y"], 4)
    assert_allclose(simulate(mix(model, "n[0].I", 11, 0.25), 0)["n.I"], [[5, 3, 3]])
    assert_allclose(nested.linearise(mix(LEAKY, "x", 6, 0.5, tau=2))["x"], 2)
    unmixed = mix(model, "n.x", "n[0].y", 0.5, tau=1).set({"n.x_share": 0})
    assert_allclose(simulate(unmixed, 3)["n.x"], simulate(model, 3)["n.x"])


def test_the_three_entry_points_of_the_loop():
    loop = scales.loop()
    assert_allclose(nested.linearise(clamp(loop, "eta", 2))["mu"], 6)
    assert_allclose(nested.linearise(mix(loop, "s", -1, 0.2))["eta"], 0.24)
    assert_allclose(nested.linearise(clamp(loop, "a", 1))["eta"], -10)
    assert set(nested.graph(cut(loop, "a", "eta")).edges) == {
        ("eta", "s"),
        ("s", "mu"),
        ("mu", "a"),
    }
    assert (
        nested.linearise(scale_links(loop, "a", "eta", 0.5)).jacobians[1].toarray()[0, 3] == -0.25
    )
    assert nested.check(mix(loop, "mu", "eta", 0.1)).verdict == "broken"


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_one_entry_of_a_matrix_is_scaled(form):
    expected = RING.copy()
    expected[1, 0] *= 3
    model = ring(form(RING)).set({"w.gain": 0.1})
    found = simulate(scale_links(model, "n[0]", "n[1]", 3), 3, seed=0)
    assert_allclose(found[""], simulate(ring(expected).set({"w.gain": 0.1}), 3, seed=0)[""])


def test_cuts_reach_into_one_copy_and_one_pair():
    model = scales.hierarchy(3)
    edges = set(nested.graph(model, "population").edges)
    for source, target, gone in (
        ("cols[1].ss", "cols[1].sp", {("cols[1].ss", "cols[1].sp")}),
        ("cols[0]", "cols[1:]", {("cols[0].sp", "cols[1].ss"), ("cols[0].sp", "cols[1].dp")}),
    ):
        assert set(nested.graph(cut(model, source, target), "population").edges) == edges - gone


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: clamp(LEAKY, "x", np.sin), "equations and numbers only"),
        (lambda: clamp(LEAKY, "x", "2*z"), "unknown name 'z'"),
        (lambda: clamp(LEAKY, "x", "y"), "has no state in it"),
        (lambda: clamp(ring(), "n.x", "n.yy"), "did you mean 'y'"),
        (lambda: clamp(ring(), "n.x", "n[:2].y"), "matches 2 variables"),
        (lambda: clamp(ring(), "n.x", [1, 2]), "has 3 matches"),
        (lambda: clamp(ring(), "w.gain", 1), "is a parameter"),
        (lambda: mix(LEAKY, "x", 1, 0.5), "needs a time constant"),
        (lambda: mix(LEAKY, "y", 1, 1.5), "from 0 to 1"),
        (lambda: cut(scales.hierarchy(3), "cols[0]", "cols[2]"), "No link runs"),
        (
            lambda: cut(scales.hierarchy(2), "cols[0].sp", "cols[1].ss"),
            r"through 'cols\[1\].forward'",
        ),
    ],
)
def test_bad_interventions_are_refused(change, message):
    with pytest.raises(NestedError, match=message):
        change()


@pytest.mark.parametrize("neurons", [None, 3])
def test_a_population_cut_from_itself_keeps_its_inputs(neurons):
    column = scales.column(neurons)
    changed = cut(column, "sp", "sp"), column.set({"sp_to_sp.gain": 0})
    assert_allclose(*(simulate(model, 20, inputs={"stimulus": 9})[""] for model in changed))


@pytest.mark.parametrize(("model", "path"), [(LEAKY, "x"), (scales.loop(), "a")])
def test_a_clamp_can_be_lifted(model, path):
    released = simulate(clamp(model, path, "3*t"), 2, seed=0).resume(1, model=model)
    assert_allclose(released[path][0], 6)
    assert released[path][-1] < 6
