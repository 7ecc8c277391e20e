"""Rasters and rates show the spikes that a run was told to have."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import nested
from nested import NestedError, plot

MODEL = nested.compose(
    {
        "a": nested.spike_times([0, 1, 2, 4], [1, 0, 1, 1]),
        "noise": nested.poisson(5).repeat(4),
        "b": nested.spike_times([3], [2]),
        "masses": nested.unit("dx/dt = -x").repeat(4),
    },
    nested.Link("noise.spike", "masses.x", pairwise=True),
)


@pytest.fixture
def ax():
    made = Figure().subplots()
    yield made
    made.figure.savefig(io.BytesIO())


@pytest.fixture(scope="module")
def run():
    return nested.simulate(MODEL, 4, dt=0.5, seed=0)


def marks(ax):
    return {line.get_label(): sorted(line.get_xydata().tolist()) for line in ax.lines}


def test_raster(run, ax):
    assert plot.raster(run, ax=ax) is ax
    assert marks(ax) == {"a": [[0, 1], [1, 0], [2, 1], [4, 1]], "b": [[3, 4]]}
    assert [(t.get_text(), t.get_position()[1]) for t in ax.get_yticklabels()] == [
        ("a", 0.5),
        ("b", 3),
    ]
    assert len({line.get_color() for line in ax.lines}) == 2


def test_each_path_of_a_list_is_a_population(run, ax):
    plot.raster(run, ["b", "a[1]", "a"], start=1, stop=3, ax=ax)
    assert marks(ax) == {"b": [[3, 2]], "a[1]": [[2, 3]], "a": [[2, 5]]}
    assert ax.get_xlim() == (1, 3)


def test_backgrounds_are_drawn_when_named(ax):
    run = nested.simulate(MODEL, 4, dt=0.5, seed=0, record="noise")
    assert len(marks(plot.raster(run, "noise", ax=ax))["noise"]) == len(run.spikes("noise")[0]) > 0


def test_what_was_not_recorded_is_left_out(ax):
    run = nested.simulate(MODEL, 4, dt=0.5, record="b.spike")
    assert marks(plot.raster(run, ax=ax)) == {"b": [[3, 2]]}
    with pytest.raises(NestedError, match="was not recorded"):
        plot.raster(run, "a", ax=ax)


def test_populations_are_the_innermost_repeats(ax):
    cell = nested.compose({"soma": nested.spike_times([1]).part("[0]")})
    area = nested.compose({"cells": cell.repeat(["x]", "y"])})
    run = nested.simulate(nested.compose({"areas": area.repeat(["V1", "V2"])}), 2, dt=0.5)
    assert marks(plot.raster(run, ax=ax)) == {
        "areas[V1].cells.soma": [[1, 0], [1, 1]],
        "areas[V2].cells.soma": [[1, 2], [1, 3]],
    }


def test_rates(run, ax):
    assert plot.rates(run, every=1.5, ax=ax) is ax
    first, second = ax.lines
    assert_allclose(first.get_xdata(), [0, 1.5, 3, 4])
    assert_allclose(first.get_ydata()[1:], [2 / 3, 1 / 3, 1 / 2])
    assert_allclose(second.get_ydata()[1:], [0, 1 / 4.5, 0])


def test_a_million_spikes(ax):
    run = nested.simulate(nested.poisson(0.1).repeat(10_000), 1000, dt=0.5, seed=0)
    [line] = plot.raster(run, ax=ax).lines
    assert line.get_rasterized()
    assert len(line.get_xdata()) == len(run.spikes()[0]) > 990_000
    heights = plot.rates(run, ax=Figure().subplots()).lines[0].get_ydata()[1:]
    assert_allclose(heights, np.full(200, 0.1), rtol=0.06)


@pytest.mark.parametrize("draw", [plot.raster, plot.rates])
def test_silence_is_drawn_and_bad_input_refused(draw, run, ax):
    assert len(draw(run, "b", stop=2, ax=ax).lines) == 1
    many = nested.simulate(nested.poisson().repeat(1).repeat(201), 1, dt=0.5)
    for arguments, options, message in [
        ((MODEL,), {}, "needs a Run"),
        ((run, []), {}, "list of paths is empty"),
        ((run, "noise.rate"), {}, "Nothing at 'noise.rate' fires"),
        ((run,), {"stop": 9}, "not within the run"),
        ((many,), {}, "201 populations"),
    ]:
        with pytest.raises(NestedError, match=message):
            draw(*arguments, **options, ax=ax)
