"""Coarse-graining, regrouping, zooming in, discovery and renormalisation."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import nested
import scales
from nested import Link


def test_a_middle_column_by_population():
    coarse = nested.coarse_grain(scales.hierarchy(3), "column", of="population")
    roles = coarse.roles["cols[1]"]
    assert roles.internal == {"cols[1].ss", "cols[1].ii"}
    assert (roles.active, roles.sensory) == (
        {"cols[1].sp", "cols[1].dp"},
        {"cols[0].sp", "cols[2].dp"},
    )
    assert (coarse.up["cols[2].ii"], coarse.down["cols[1]"]) == ("cols[2]", roles.autonomous)
    assert set(coarse.graph["cols[1]"]) == {"cols[0]", "cols[2]"}
    with pytest.raises(nested.NestedError, match="did you mean 'cols"):
        coarse.roles["col[1]"]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("scale", "of"), [("group", "population"), ("group", "state"), ("population", "state")]
)
def test_derived_roles_obey_the_flow_rules(seed, scale, of):
    rng = np.random.default_rng(seed)
    link = Link("m.rate", "m.I", 1.0 * (rng.random((15, 15)) < 0.1))
    model = nested.compose({"m": scales.population().repeat(15)}, [link])
    model = nested.regroup(model, "m", rng.integers(3, size=15))
    coarse = nested.coarse_grain(model, scale, of)
    for node, parts in coarse.down.items():
        assert coarse.roles[node].autonomous == coarse.own_roles[node].particular == parts
        for roles in (coarse.roles[node], coarse.own_roles[node]):
            assert not nested.check(model, roles).violations


def test_a_run_projected():
    model = scales.hierarchy(2, neurons=3, noise=1)
    run, coarse = nested.simulate(model, 5, seed=0), nested.coarse_grain(model, "population")
    assert coarse.project(run)["cols[1].sp.v"].to_numpy() == pytest.approx(run["cols[1].sp.v"])
    rates = nested.coarse_grain(model, "column").project(run, "cols.*.rate")
    assert rates["cols[0].rate"].to_numpy() == pytest.approx(run["cols[0].*.rate"].mean(axis=1))


def noisy_network(size=9):
    rng = np.random.default_rng(0)
    labels = [f"{'ABC'[at % 3]}_{at}" for at in range(size)]
    return scales.network(
        nested.Connectome(labels, rng.random((size, size)), rng.uniform(0, 30, (size, size)))
    )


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


@pytest.mark.parametrize("part", ["cols[4]", "cols[4].ss", ["cols[1]", "cols[7].dp"]])
def test_zooming_in_under_euler_is_exact(part):
    model, stimuli = (
        noisy_network(),
        {"cols.stimulus": np.random.default_rng(0).normal(size=(500, 9))},
    )
    options = {"method": "euler", "seed": 3, "inputs": stimuli | {"cols[4].backward": np.sin}}
    sparse = nested.simulate(model, 50, record=nested.boundary(model, part), **options)
    inside, whole = nested.zoom_in(model, part, sparse), nested.simulate(model, 50, **options)
    assert len(inside.model.states) <= 10
    for path in inside.model.states:
        np.testing.assert_allclose(inside[path], whole[path], atol=1e-13)


@pytest.mark.parametrize(("method", "order"), [("heun", 2), ("rk4", 4)])
def test_zooming_in_keeps_the_order(method, order):
    model, errors = scales.hierarchy(3, delay=0), []
    for dt in (0.2, 0.1):
        run = nested.simulate(
            model,
            40,
            dt=dt,
            method=method,
            inputs={"cols[0].stimulus": lambda t: 30 * np.sin(t / 3) ** 4},
        )
        errors.append(
            np.abs(
                nested.zoom_in(model, "cols[1]", run)["cols[1].sp.v"] - run["cols[1].sp.v"]
            ).max()
        )
    assert np.log2(errors[0] / errors[1]) > order - 0.2


def test_zooming_in_in_discrete_time_and_after_zooming_out():
    cell = nested.unit("x[t] = 0.5*x[t-1] + I", inputs=["I"], noise={"x": 1}, init={"x": 1})
    model = nested.compose(
        {"a": cell, "b": cell}, [Link("a.x", "b.I"), Link("b.x", "a.I", -0.3, 2)]
    )
    run = nested.simulate(model, 20, seed=0)
    np.testing.assert_allclose(nested.zoom_in(model, "b", run)["b.x"], run["b.x"], atol=1e-13)

    model, options = (
        scales.hierarchy(3, neurons=5),
        {"inputs": {"cols[0].stimulus": 9}, "method": "euler"},
    )
    coarse = nested.simulate(nested.zoom_out(model, scale="population").model, 40, **options)
    path = "cols[1].ii.cells[3].v"
    np.testing.assert_allclose(
        nested.zoom_in(model, "cols[1]", coarse)[path],
        nested.simulate(model, 40, **options)[path],
        atol=1e-13,
    )


def test_zooming_in_says_what_the_run_lacks():
    model = scales.hierarchy(3)
    with pytest.raises(nested.NestedError, match="did not record every step"):
        nested.zoom_in(model, "cols[1]", nested.simulate(model, 5, every=1))
    with pytest.raises(nested.NestedError, match=r"cols\[0\].sp.rate' was not recorded"):
        nested.zoom_in(model, "cols[1]", nested.simulate(model, 5, record="cols.dp"))


def planted(seed, fan=4, size=8):
    """Each level's links are rarer and weaker than the last's. Gives the labels at each."""
    rng = np.random.default_rng(seed)
    place = rng.permutation(size * fan**3)
    levels = [place // (size * fan**level) for level in range(3)]
    shared = sum(own[:, None] == own for own in levels)
    linked = rng.random(shared.shape) < np.array([0.005, 0.04, 0.2, 0.8])[shared]
    return linked * rng.uniform(0.5, 1.5, shared.shape) * np.array([0.05, 0.15, 0.4, 1])[
        shared
    ], levels


def rand_index(first, second):
    """Adjusted for chance (Hubert and Arabie 1985)."""
    table = scipy.sparse.coo_array((np.ones(len(first)), (first, second))).toarray()
    both, rows, columns, total = (
        (n * (n - 1) / 2).sum() for n in (table, table.sum(0), table.sum(1), table.sum())
    )
    return (both - rows * columns / total) / ((rows + columns) / 2 - rows * columns / total)


@pytest.mark.parametrize("seed", range(2))
def test_planted_levels_are_found(seed):
    weights, levels = planted(seed)
    found = nested.discover(weights).levels
    for truth in levels:
        assert max(rand_index(truth, level.labels) for level in found) >= 0.95
        assert (
            rand_index(truth, nested.discover(weights, particles=int(truth.max()) + 1).labels)
            >= 0.95
        )


def lattice(side, kind="varied"):
    """The Jacobians on which SPM's partition was measured."""
    line = scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    i, j = scipy.sparse.kronsum(line, line).nonzero()
    weights = 0.15 + 0.05 * np.sin(12.9898 * i + 78.233 * j)
    decay = 0.9 + 0.05 * np.sin(np.arange(side * side)) * (kind != "uniform")
    if kind != "varied":
        weights = (
            0.2 + 0 * weights
            if kind == "uniform"
            else weights * (np.sin(3.7 * i + 1.3 * j**2.0) > -0.5)
        )
    return scipy.sparse.csr_array((weights, (i, j))) - scipy.sparse.diags_array(decay)


def linear_model(jacobian):
    cell = nested.unit("dx/dt = I", inputs=["I"], noise={"x": 1}, dt=0.1)
    return nested.compose({"c": cell.repeat(jacobian.shape[0])}, [Link("c.x", "c.I", jacobian)])


@pytest.mark.parametrize(
    ("side", "kind", "internal_in_spm"),
    [(16, "uniform", 14), (16, "varied", 29), (16, "directed", 24), (32, "varied", 48)],
)
def test_spms_lattices(side, kind, internal_in_spm):
    model = linear_model(lattice(side, kind))
    found = nested.discover(model)
    assert sum(len(roles.internal) for roles in found.own_roles.values()) > internal_in_spm
    assert not any(nested.check(model, roles).violations for roles in found.own_roles.values())


def test_the_order_of_states_does_not_matter():
    jacobian, order = lattice(16).toarray(), np.random.default_rng(0).permutation(256)
    assert np.array_equal(
        nested.discover(jacobian).labels[order], nested.discover(jacobian[order][:, order]).labels
    )
    grid = nx.grid_2d_graph(9, 9)
    backwards = nx.Graph(list(grid.edges)[::-1])
    assert nested.discover(grid).particles == nested.discover(backwards).particles


def test_renormalising_keeps_the_slowest_rate():
    model = linear_model(lattice(32))
    levels = nested.renormalise(model)
    assert len(levels) > 1 == len(levels[-1].particles)
    for level in levels:
        assert np.linalg.eigvals(
            nested.jacobian(level.model).toarray()
        ).real.max() == pytest.approx(-0.307629, abs=1e-6)
        assert sorted(state for own in level.particles for state in own) == sorted(model.states)
        assert nested.simulate(level.model, 1, seed=0)[""].shape == (11, level.basis.shape[1])
    assert np.all(np.diff([np.median(level.time_constants) for level in levels]) > 0)


def test_a_stimulus_to_a_lump_reaches_all_its_cells():
    model, options = (
        scales.hierarchy(3, neurons=4),
        {"inputs": {"cols[1].sp.cells.I": 1}, "method": "euler"},
    )
    coarse = nested.simulate(nested.zoom_out(model, scale="column").model, 20, **options)
    found = nested.zoom_in(model, "cols[1]", coarse)["cols[1].sp.v"]
    np.testing.assert_allclose(
        found, nested.simulate(model, 20, **options)["cols[1].sp.v"], atol=1e-13
    )


def test_discovered_particles_become_a_scale():
    model = scales.hierarchy(2)
    grouped = nested.regroup(model, "cols", nested.discover(model, particles=2).labels)
    assert sorted(nested.graph(grouped, "group")) == ["cols[group0]", "cols[group1]"]
