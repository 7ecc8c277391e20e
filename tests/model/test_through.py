"""Links with equations, against a loop in NumPy that works out every edge."""

import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import nested
from nested import Link, NestedError, compose, unit
from nested.blankets.graph.wiring import full_links
from nested.model.links.wires import Wire

COUNT, DT, STEPS = 5, 0.05, 20
RNG = np.random.default_rng(0)
WEIGHTS = RNG.uniform(0.2, 1, (COUNT, COUNT)) * (RNG.random((COUNT, COUNT)) < 0.6)
WEIGHTS[1, 0], WEIGHTS[0, 1] = 0.7, 0
LAGS, START = RNG.integers(0, 5, (COUNT, COUNT)), RNG.uniform(-2, 2, COUNT)
CELL = unit(
    "dv/dt = -a*v + I; r = 2*v; fast = v + I",
    params={"a": 1},
    inputs=["I"],
    blanket={"sensory": ["I"], "active": ["v"]},
    scale="cell",
)
CELLS = CELL.repeat(COUNT).set({"v": START})
KURAMOTO, PER_EDGE, IN_W = "w*sin(pre - post.v)", "w*tanh(pre - post.v)", "tanh(w*pre - post.r)"
each_form = pytest.mark.parametrize("text", [KURAMOTO, PER_EDGE, IN_W])
euler = partial(nested.simulate, duration=STEPS * DT, dt=DT, method="euler")


def network(text, weight=WEIGHTS, delay=0.0, cells=CELLS, **options):
    return compose({"n": cells}, Link("n.v", "n.I", weight, delay, "c", through=text, **options))


def by_edge(text, weight=WEIGHTS, lags=0, gain=1, factors=1):
    past = [START]
    for step in range(STEPS):
        v = past[-1]
        pre = np.array(past)[np.maximum(step - lags, 0), np.arange(COUNT)]
        post = SimpleNamespace(v=v[:, None], r=2 * v[:, None])
        added = eval(
            text, vars(np) | {"w": gain * weight, "pre": pre, "post": post, "t": step * DT}
        )
        past.append(v + DT * (-v + (added * factors * (weight != 0)).sum(axis=1)))
    return np.array(past)


def assert_runs_as(model, expected, path="n.v"):
    np.testing.assert_allclose(euler(model)[path], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [KURAMOTO, PER_EDGE, IN_W, "w*(pre - post.v)", "w*cos(pre - pi*t - post.r)/2", "sin(pre)"],
)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("lags", [0, 3, LAGS], ids=["prompt", "one delay", "delays"])
def test_each_edge_adds_its_equation(text, form, lags):
    delay = form(lags * DT) if np.ndim(lags) else lags * DT
    model = network(text, form(WEIGHTS), delay, gain=0.8)
    assert_runs_as(model, by_edge(text, lags=lags, gain=0.8))


@each_form
def test_every_shape_of_link(text):
    some, one = np.array([1, 0, 0.5, 2, 1]), np.eye(COUNT)[2]
    for link, weight, lags in [
        (Link("n.v", "n.I", 2, DT, pairwise=True, through=text), 2 * np.eye(COUNT), 1),
        (
            Link("n.v", "n.I", some, LAGS[0] * DT, pairwise=True, through=text),
            np.diag(some),
            LAGS[0],
        ),
        (Link("n[2].v", "n.I", some, through=text), np.outer(some, one), 0),
        (Link("n.v", "n[2].I", 1, LAGS[0] * DT, through=text), np.outer(one, [1] * 5), LAGS[0]),
        (Link("n[2].v", "n[2].I", through=text), np.diag(one), 0),
        (Link("n.v", ["n[3:].I", "n[:3].I"], WEIGHTS, through=text), np.roll(WEIGHTS, 3, 0), 0),
        (Link("n.v", "n.I", 0 * WEIGHTS, through=text), 0 * WEIGHTS, 0),
    ]:
        assert_runs_as(compose({"n": CELLS}, link), by_edge(text, weight, lags))


def test_the_default_is_the_plain_link():
    assert network("pre * w") == network(None)
    assert Link("a", "b", through="w") != Link("a", "b")
    assert Link("a", "b", through="w").changed(weight=2).with_values(1).through == "w"


def test_the_parts_have_unused_names_and_the_terms_share_a_matrix():
    link = Link("n.v", "n.I", WEIGHTS, name="c", through=KURAMOTO)
    model = compose({"n": CELLS, "c_pre": CELL}, [link, link])
    assert list(model.parts) == ["n", "c_pre", "c_pre2", "c_post", "c_pre3", "c_post2"]
    assert [own.weight is link.weight for own in model.links if own.name] == [True] * 4
    assert model.parameters == ("c.gain", "n.a", "c_pre.a")


@each_form
def test_attach_gives_what_compose_gives(text):
    link = Link("n.v", "n.I", WEIGHTS, name="c", gain=2, through=text)
    other = CELL.set({"a": 3})
    whole = compose({"n": CELLS, "other": other}, link)
    assert nested.attach(compose({"n": CELLS}), {"other": other}, link) == whole
    assert compose(whole.parts, whole.links) == whole


@each_form
def test_the_target_may_belong_to_a_composite(text):
    outputs = {"v": "x.v", "r": "x.r"}
    wrapped = compose({"x": CELL}, Link("I", "x.I"), inputs=["I"], outputs=outputs)
    assert_runs_as(network(text, cells=wrapped.repeat(COUNT).set({"x.v": START})), by_edge(text))


@pytest.mark.parametrize("text", [KURAMOTO, PER_EDGE])
def test_discrete_time(text):
    cells = unit("v[t] = v[t-1]/2 + I[t-1]", inputs=["I"]).repeat(COUNT).set({"v": START})
    function, past = {KURAMOTO: np.sin, PER_EDGE: np.tanh}[text], [START]
    for step in range(6):
        difference = past[max(step - 2, 0)] - past[-1][:, None]
        past.append(past[-1] / 2 + (WEIGHTS * function(difference)).sum(axis=1))
    np.testing.assert_allclose(nested.simulate(network(text, delay=2, cells=cells), 6)["n.v"], past)


@each_form
def test_noise_is_as_it_was(text):
    cells = unit("dv/dt = -v + 0*I; r = v", inputs=["I"], noise={"v": 1}).repeat(COUNT)
    runs = (euler(model, seed=1) for model in (network(text, cells=cells), compose({"n": cells})))
    np.testing.assert_array_equal(*(run["n.v"] for run in runs))


def test_a_star_skips_the_generated_parts():
    odd = unit("dv/dt = -v + pre; total = v", inputs=["pre"]).repeat(COUNT).set({"v": START})
    model = compose(
        {"n": odd},
        Link("*.total", "*.pre", WEIGHTS, through=KURAMOTO),
        outputs={"mean": "*.total"},
        blanket={"sensory": ["*.pre"], "active": ["*.total"]},
    )
    assert_runs_as(model, by_edge(KURAMOTO).mean(axis=1), "mean")
    assert model.paths("*.pre") == model.paths("n.pre")
    assert model.replace("*", odd) == model


@each_form
def test_get_and_set(text):
    model = network(text, delay=LAGS * DT)
    for field, given in (("weight", WEIGHTS), ("delay", LAGS * DT)):
        got = scipy.sparse.csr_array(model.get(f"c.{field}")).toarray()
        np.testing.assert_array_equal(got * (WEIGHTS != 0), given * (WEIGHTS != 0))
    changed = model.set({"c.delay": 2 * DT, "c.gain": 3})
    assert changed.get("c.delay") == 2 * DT
    assert_runs_as(changed, by_edge(text, lags=2, gain=3))
    matrices = {"c.weight": WEIGHTS.T, "c.delay": LAGS.T * DT}
    if text == KURAMOTO:
        assert_runs_as(model.set(matrices), by_edge(text, WEIGHTS.T, LAGS.T))
        return
    for path, matrix in matrices.items():
        with pytest.raises(NestedError, match="'c' has a unit for each edge"):
            model.set({path: matrix})


def test_set_checks_a_matrix_against_the_ends_that_were_named():
    model = network(KURAMOTO, cells=CELL.repeat(list("abcde")))
    with pytest.raises(NestedError, match=r"Link c \(\[n\[a\].v.* has shape"):
        model.set({"c.weight": np.eye(2)})
    with pytest.raises(NestedError, match="Reorder it"):
        model.set({"c.weight": pd.DataFrame(WEIGHTS, list("edcba"), list("edcba"))})


@each_form
def test_a_sweep_of_the_gain(text):
    swept = nested.sweep(network(text), {"c.gain": [0, 2]}, STEPS * DT, dt=DT, method="euler")
    expected = [by_edge(text, gain=gain) for gain in (0, 2)]
    np.testing.assert_allclose(swept["n.v"], expected, atol=1e-12)


@each_form
def test_the_graph_has_the_edges_of_the_matrix(text):
    model = network(text)
    expected = {(f"n[{j}]", f"n[{i}]") for i, j in np.argwhere(WEIGHTS) if i != j}
    assert set(nested.graph(model, "cell").edges) == expected
    assert nested.check(model).verdict == nested.check(network(None)).verdict
    assert bool(nested.graph(model.set({"c.gain": 0})).edges) == (text == IN_W)


@each_form
def test_a_violation_names_the_link_as_it_was_written(text):
    leaky = unit("dv/dt = I; dr/dt = v", inputs=["I"], blanket={"sensory": ["I"], "active": ["r"]})
    link = Link("a.v", "b.I", through=text)
    report = nested.check(compose({"a": leaky, "b": CELL}, link))
    assert report.violations[0].links == (f"a.v -> b.I through {text!r}",)


@pytest.mark.parametrize("text", [KURAMOTO, PER_EDGE, "tanh(w*(pre - post.v))"])
def test_linearising_gives_the_laplacian(text):
    model = network(text, cells=CELL.repeat(COUNT))
    expected = np.linalg.eigvals(WEIGHTS - np.diag(1 + WEIGHTS.sum(axis=1)))
    np.testing.assert_allclose(np.poly(nested.linearise(model).eigenvalues), np.poly(expected))


@each_form
def test_files_keep_the_link(text, tmp_path):
    model = network(text, delay=LAGS * DT)
    nested.save(model, tmp_path / "model.nested")
    loaded = nested.load(tmp_path / "model.nested")
    assert loaded == model == pickle.loads(pickle.dumps(model))
    assert nested.cut(loaded, "n[0]", "n[1]") == nested.cut(model, "n[0]", "n[1]")


@each_form
@pytest.mark.parametrize(
    ("source", "target", "chosen"),
    [
        ("n[0]", "n[1]", np.s_[1, 0]),
        ("n[0].v", "n[1]", np.s_[1, 0]),
        ("n[:3]", "n[1:].I", np.s_[1:, :3]),
        ("", "", np.s_[:]),
    ],
)
@pytest.mark.parametrize("factor", [0, 3])
def test_scaling_multiplies_what_the_edges_add(text, source, target, chosen, factor):
    factors = np.ones((COUNT, COUNT))
    factors[chosen] = factor
    scaled = nested.scale_links(network(text, delay=LAGS * DT), source, target, factor)
    assert_runs_as(scaled, by_edge(text, lags=LAGS, factors=factors))


@each_form
def test_a_cut_within_one_copy_of_the_network(text):
    model = nested.cut(network(text).repeat(2), "[1].n[0]", "[1].n[1]")
    factors = np.ones((COUNT, COUNT))
    factors[1, 0] = 0
    assert_runs_as(model, np.c_[by_edge(text), by_edge(text, factors=factors)])
    with pytest.raises(NestedError, match="No link runs"):
        nested.cut(network(text), "n[1]", "n[0]")


@each_form
def test_zooming_in_needs_only_the_sources(text):
    model = network(text, delay=LAGS * DT, gain=2)
    sources = nested.boundary(model, "n[1]")
    assert sources == [f"n[{j}].v" for j in np.flatnonzero(WEIGHTS[1]) if j != 1]
    again = nested.zoom_in(model, "n[1]", euler(model, record=sources))
    np.testing.assert_allclose(again["n[1].v"], by_edge(text, lags=LAGS, gain=2)[:, 1], atol=1e-12)


@each_form
def test_regrouping_keeps_the_dynamics(text):
    model, expected = network(text, delay=LAGS * DT, gain=2), by_edge(text, lags=LAGS, gain=2)
    grouped = nested.regroup(model, "n", list("ababa"))
    assert_runs_as(grouped, expected[:, [0, 2, 4, 1, 3]])
    assert grouped.get("c.weight").sum() == pytest.approx(WEIGHTS.sum())
    factors = np.ones((COUNT, COUNT))
    factors[1::2, ::2] = 0
    expected_cut = by_edge(text, lags=LAGS, gain=2, factors=factors)[:, [0, 2, 4, 1, 3]]
    assert_runs_as(nested.cut(grouped, "n[a]", "n[b]"), expected_cut)
    assert_runs_as(nested.regroup(model, "", {"n": "all"}), expected, "all.n.v")


@each_form
def test_a_link_from_an_own_input_is_afferent(text):
    model = compose(
        {"n": CELLS}, Link("J", "n.I", name="c", through=text), inputs=["J"], scale="net"
    )
    assert nested.gains(model, "net").afferent == ("c.gain",)


@each_form
def test_observers(text):
    probe = unit("dv/dt = I - v; r = v", inputs=["I"], observer=True)
    parts = {"n": CELLS, "a": probe, "b": probe}
    model = compose(parts, Link(["n[0].v", "a.v"], ["n[1].I", "b.I"], np.eye(2), through=text))
    assert list(nested.graph(model).edges) == [("n[0].v", "n[1].v")]
    with pytest.raises(NestedError, match=r"'a\.v' belongs to an observer"):
        compose(parts, Link("a.v", "n.I", through=text))


def test_a_full_matrix_is_never_listed_edge_by_edge(monkeypatch):
    def few_edges(wire, listed=Wire.edges):
        assert wire.count <= 120
        return listed(wire)

    monkeypatch.setattr(Wire, "edges", few_edges)
    weight, start = np.random.default_rng(1).random((120, 120)), np.linspace(0, 3, 120)
    model = network(KURAMOTO, weight, cells=CELL.repeat(120).set({"v": start}))
    assert len(full_links(model.layout)) == 2
    slope = -start + (weight * np.sin(start - start[:, None])).sum(axis=1)
    np.testing.assert_allclose(euler(model)["n.v"][1], start + DT * slope)


@pytest.mark.parametrize("delay", [0, DT])
def test_full_matrices_in_a_row_with_no_state_between(delay):
    first, second = np.random.default_rng(1).normal(size=(2, 64, 64)) / 8
    start, relay = np.linspace(-1, 1, 64), unit("y = tanh(x)", inputs=["x"]).repeat(64)
    model = compose(
        {"n": CELL.repeat(64).set({"v": start}), "a": relay, "b": relay},
        [
            Link(["n[32:].v", "n[:32].v"], "a.x", 1, delay, pairwise=True),
            Link("a.y", "b.x", first),
            Link("b.y", "n.I", second),
        ],
    )
    slope = -start + second @ np.tanh(first @ np.tanh(np.roll(start, 32) + 0.5))
    np.testing.assert_allclose(euler(model, inputs={"a.x": 0.5})["n.v"][1], start + DT * slope)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w*sin(pre - v)", "unknown name 'v'"),
        ("w*post.a", r"'a' is a parameter of the particle that owns 'n\[0\].I'"),
        ("w*post.fats", "no variable 'fats'; did you mean 'fast'"),
        ("w*pre.v", "is not allowed"),
        ("w*sine(pre)", "did you mean 'sin'"),
        ("w*pre[t-1]", "Give the link a delay"),
        ("y = w*pre", "is not an expression"),
        ("", "is not an expression"),
        ("w*pre*post.fast", "has no state in it"),
        ("tanh(pre*post.I)", "has no state in it"),
    ],
)
def test_errors_name_the_link_as_it_was_written(text, message):
    with pytest.raises(NestedError, match=message) as caught:
        network(text)
    assert f"c (n.v -> n.I) through {text!r}" in str(caught.value)
    assert "c_" not in str(caught.value)


def test_other_bad_input():
    with pytest.raises(NestedError, match="through must be text"):
        network(np.sin)
    with pytest.raises(NestedError, match=r"Link c \(n.v -> n.I\): the weight has shape"):
        network(KURAMOTO, np.eye(2))
    with pytest.raises(NestedError, match=r"the link n.fast -> n.I through .* has no state"):
        compose({"n": CELLS}, Link("n.fast", "n.I", WEIGHTS, through=KURAMOTO))


def test_too_many_edges_for_a_unit_each(monkeypatch):
    monkeypatch.setattr(Wire, "count", 10**12)
    with pytest.raises(NestedError, match=r"a unit for each of .* GiB of memory"):
        network(PER_EDGE, 2 * WEIGHTS)
