"""Discovery of particles, and renormalisation."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import nested
import scales
from nested import Link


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


def test_discovered_particles_become_a_scale():
    model = scales.hierarchy(2)
    grouped = nested.regroup(model, "cols", nested.discover(model, particles=2).labels)
    assert sorted(nested.graph(grouped, "group")) == ["cols[group0]", "cols[group1]"]
