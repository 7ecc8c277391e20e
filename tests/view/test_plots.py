"""Each plot draws what it was given."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import nested
import scales
from nested import Partition, plot

CHAIN = scales.hierarchy(4, noise=0.5)
WRONG = Partition("cols[0]", "cols[2]", "cols[1]", "cols[3]")


@pytest.fixture
def ax():
    made = Figure().subplots()
    yield made
    made.figure.savefig(io.BytesIO())


def lines_of(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_graph(ax):
    assert plot.graph(CHAIN, WRONG, "column", ax=ax) is ax
    styles = [text.arrow_patch.get_linestyle() for text in ax.texts if text.arrow_patch]
    assert (styles.count("--"), len(styles), len(lines_of(ax))) == (2, 6, 5)


def test_coupling(ax):
    plot.coupling(CHAIN, WRONG, "column", ax=ax)
    order, graph = [0, 2, 1, 3], nested.graph(CHAIN, "column")
    wanted = [[graph.has_edge(f"cols[{a}]", f"cols[{b}]") for a in order] for b in order]
    assert (~ax.images[0].get_array().mask).tolist() == wanted
    assert {patch.get_xy() for patch in ax.patches} == {(0, 3), (3, 0), (0, 2), (3, 1)}


def test_thresholds(ax):
    curve = nested.threshold_curve(CHAIN, "cols[0].ss")
    assert lines_of(plot.thresholds(curve, ax=ax))["weight kept"][:, 1] == pytest.approx(
        100 * curve.weight_kept
    )


def test_traces_keep_labels_as_text(ax):
    run = nested.simulate(scales.neuron(noise=1).repeat([r"$\bad{$"]), 5)
    assert np.array_equal(plot.traces(run, "v", ax=ax).lines[0].get_ydata(), run["v"][:, 0])


def test_measured_and_predicted_spectra_agree(ax):
    model = scales.neuron(noise=0.1)
    [measured] = plot.spectra(
        nested.simulate(model, 20_000, every=1, seed=0), "v", [0, 0.1], ax=ax
    ).lines
    predicted = plot.spectra(model, "v", measured.get_xdata(), ax=ax).lines[1]
    assert np.mean(measured.get_ydata() / predicted.get_ydata()) == pytest.approx(1, abs=0.1)


def test_nullclines(ax):
    plot.phase_plane(
        scales.fitzhugh_nagumo(), {"v": (-2, 2), "w": (-1, 2)}, inputs={"I": 0.5}, ax=ax
    )
    v, w = ax.collections[1].get_paths()[0].vertices.T
    assert w == pytest.approx(v - v**3 / 3 + 0.5, abs=0.01)


def test_bifurcations(ax):
    lines = lines_of(
        plot.bifurcations(nested.follow(scales.fitzhugh_nagumo(), "I", 0, 2), "v", ax=ax)
    )
    assert lines["Hopf"].ravel() == pytest.approx([0.3313, -0.9675, 1.4187, 0.9675], abs=1e-4)
    assert np.nanmax(np.abs(lines["unstable"][:, 1])) < 1.1


@pytest.mark.parametrize(
    "grid", [{"tau": [3, 1, 2]}, {"I": [1], "tau": [3, 1, 2]}, {"tau": [3, 1, 2], "I": [0, 1]}]
)
def test_sweeps(ax, grid):
    plot.sweep(
        nested.sweep(scales.neuron(), grid, 1, repeats=2, summary=lambda run: run.model.get("tau")),
        ax=ax,
    )
    drawn = ax.lines[0].get_ydata() if ax.lines else ax.collections[0].get_array()[1]
    assert list(drawn) == [1, 2, 3]


def test_zoom_and_fit(ax):
    full = scales.population(5)
    runs = [
        nested.simulate(m, 30, every=1, inputs={"I": 1})
        for m in (full, nested.zoom_out(full).model)
    ]
    first, second = plot.zoom(*runs, "v", ax=ax).lines
    assert first.get_ydata() == pytest.approx(second.get_ydata())
    data = runs[0].to_pandas("v") + pd.DataFrame({"v": np.sin(np.arange(31)) / 10}, runs[0].time)
    result = nested.fit(scales.population(), data, {"tau": (6, 2)}, inputs={"I": 1})
    curve, dots = plot.fit(result, ax=ax).lines[2:]
    assert np.array_equal(dots.get_ydata(), data.v)
    assert curve.get_ydata() == pytest.approx(runs[0]["v"], abs=0.03)


def test_folds(ax):
    bistable = nested.unit("dx/dt = k + x - x**3", params={"k": -1}, init={"x": -1.3})
    folds = lines_of(plot.bifurcations(nested.follow(bistable, "k", -1, 1), "x", ax=ax))["Fold"]
    assert np.abs(folds[:, 1]) == pytest.approx(3**-0.5, abs=1e-5)
