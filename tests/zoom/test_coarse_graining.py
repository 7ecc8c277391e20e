import numpy as np
import pytest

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
