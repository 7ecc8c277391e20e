"""The reference values were computed with SPM, whose time unit is the second."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nested
import scales
from tests.references import MS, reference


def bump(t):
    return 32 * np.exp(-((t - 60) ** 2) / (2 * 16**2))


@pytest.mark.parametrize(("case", "columns"), [("one_column", 1), ("two_columns", 2)])
def test_the_flow_matches_spm(case, columns):
    values = reference("cmc_flow")[case]
    for x, u, flow in zip(np.array(values["x"]), values["u"], values["f"], strict=True):
        model = scales.hierarchy(columns, delay=0).set(
            {"cols.*.v": x[::2], "cols.*.w": x[1::2] / MS}
        )
        run = nested.simulate(model, 1, dt=1, method="euler", inputs={"cols[0].stimulus": u})
        assert_allclose(
            np.diff(run["cols"], axis=0)[0] * np.tile([MS, MS**2], 4 * columns), flow, rtol=1e-11
        )


@pytest.mark.parametrize(
    ("options", "tolerance"), [({}, 1e-4), ({"method": "rk4", "dt": 0.05}, 1e-8)]
)
def test_the_evoked_response_matches_spm(options, tolerance):
    values = reference("cmc_evoked")
    model, duration = scales.hierarchy(2, delay=0), values["t"][-1] * MS
    run = nested.simulate(model, duration, every=2, inputs={"cols[0].stimulus": bump}, **options)
    peaks = np.abs(values["v"]).max(axis=0)
    assert (np.abs(run["cols.*.v"] - values["v"]).max(axis=0) < tolerance * peaks + 1e-10).all()


def test_the_edges_match_spm():
    def node(name):
        return f"cols[{name[2]}].{name[:2]}"

    expected = {(node(a), node(b)) for a, b, _ in reference("cmc_blanket")["edges"] if a != b}
    assert set(nested.graph(scales.hierarchy(2), "population").edges) == expected


@pytest.mark.parametrize("neurons", [1, 7, 300])
def test_identical_neurons_match_the_masses(neurons):
    masses, cells = (
        nested.simulate(scales.column(n), 150, inputs={"stimulus": bump}) for n in (None, neurons)
    )
    for path in ("*.v", "*.rate"):
        assert_allclose(cells[path], masses[path], atol=1e-12)
    assert masses["ss.v"].max() > 1


def test_the_brain():
    brain = scales.brain()
    assert brain.scales == ("brain", "network", "column", "population", "neuron")
    assert list(brain.parts) == [
        "visual",
        "dorsal_attention",
        "ventral_attention",
        "default_mode",
        "sensorimotor",
    ]
    assert nested.check(brain).by_scale["neuron"].checked == 2560


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        ("abc", ["cols[a]", "cols[b]", "cols[c]"]),
        ("aba", ["regions[a].cols[0]", "regions[b].cols[0]", "regions[a].cols[1]"]),
    ],
)
def test_a_network_follows_its_connectome(labels, columns):
    weights, lengths = [[5, 0, 0], [0, 0, 1], [2, 0, 0]], [[0, 0, 99], [0, 0, 12], [40, 4, 0]]
    model = scales.network(nested.Connectome(list(labels), weights, lengths), coupling=1, noise=0)
    assert set(nested.graph(model, "column").edges) == {
        (columns[0], columns[2]),
        (columns[2], columns[1]),
    }
    run = nested.simulate(model, 40, inputs={f"{columns[0]}.stimulus": 20})
    for source, target, weight, lag in ((0, 2, 1, 100), (2, 1, 0.5, 30)):
        sent = run[f"{columns[source]}.sp.rate"][:-lag]
        assert_allclose(run[f"{columns[target]}.forward"][lag:], weight * sent, atol=1e-15)
        assert sent.any()


@pytest.mark.parametrize("name", ["paupau", *(f"connectivity_{n}" for n in (68, 76, 192, 998))])
def test_real_networks_are_stable_and_active(tvb_folder, name):
    model = scales.network(tvb_folder / f"{name}.zip")
    cols = "regions.cols" if "region" in model.scales else "cols"
    assert ("region" in model.scales) == ("998" in name)
    assert 0.2 < nested.simulate(model, 500, every=5, seed=0)[f"{cols}.sp.v"].std() < 1
    quiet = model.set({f"{cols}.*.w.noise": 0, f"{cols}.*.v": 1})
    assert np.abs(nested.simulate(quiet, 1000, every=1000)[cols][-1]).max() < 1e-6
