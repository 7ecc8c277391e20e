"""Brunel's network and the Potjans-Diesmann column, against their papers and other simulators."""

import tracemalloc

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import nested
import scales
from nested import Link, NestedError, compose, simulate
from tests.benchmarks import spiking_workloads as reference

# From a plain NumPy loop over the benchmark's microcircuit(lift=0) with a Poisson background, in
# which repeated pairs stay apart. The mean of five wirings, among which L5E varies by 4%.
RATES_AT_A_TENTH = [0.475, 2.116, 3.978, 5.018, 6.748, 7.784, 0.857, 7.024]


def run_of(model, duration, **options):
    return simulate(model, duration, record="*.cells.spike", seed=0, **options)


def hertz(run, start=200):
    return np.array([1000 * run.rates(f"{p}.cells", start=start).mean() for p in run.model.parts])


def tiny_column(**options):
    return scales.potjans_diesmann(0.002, **options)


@pytest.fixture(scope="module")
def column():
    return scales.potjans_diesmann()


# The rates and frequencies are from Table 1 of Brunel (2000). The first rate is from his theory.
@pytest.mark.parametrize(
    ("g", "eta", "neurons", "duration", "rate", "tolerance", "frequency"),
    [
        (3, 2, 2500, 300, 327.01, 0.03, None),
        (6, 4, 5000, 700, 60.7, 0.04, 180),
        (5, 2, 5000, 700, 37.7, 0.03, None),
        (4.5, 0.9, 12_500, 1400, 5.5, 0.12, 22),
    ],
)
def test_brunels_states(g, eta, neurons, duration, rate, tolerance, frequency):
    run = run_of(scales.brunel(g, eta, neurons), duration)
    assert_allclose(hertz(run), rate, rtol=tolerance)
    if frequency:
        counts = np.bincount(run.spikes("exc.cells")[0].astype(int))[200:duration]
        power = np.abs(np.fft.rfft(counts - counts.mean()))
        assert_allclose(np.fft.rfftfreq(len(counts), 1e-3)[power.argmax()], frequency, rtol=0.15)


def test_brunels_drive_adds_to_the_background_and_rate_is_the_mean():
    small = {"neurons": 100, "in_degree": 8}
    wanted = run_of(scales.brunel(eta=2, **small), 400)
    driven = simulate(
        scales.brunel(eta=0, **small),
        400,
        inputs={"drive": 20},
        record=["*.cells.spike", "exc.rate"],
        seed=0,
    )
    assert_allclose(hertz(driven), hertz(wanted), rtol=0.02)
    assert_allclose(driven["exc.rate"][1:].mean(), driven.rates("exc.cells").mean())


def test_the_columns_wiring(column):
    sizes = [len(column.get(f"{name}.cells.v")) for name in reference.PD_NAMES]
    assert (sum(sizes), column.scales) == (7717, ("column", "population", "neuron"))
    links = {link.name: link for link in column.links}
    assert len(links) == np.count_nonzero(reference.PD_PROBABILITY) + 4
    # 87.8 pA through 40 megohms, and the synapse counts of the paper's Eq. 1.
    for name, synapses, size, delay in [
        ("L23E_to_L23E", 45_499_805, 1, 1.5),
        ("L4E_to_L23E", 20_253_647, 2, 1.5),
        ("L23I_to_L23E", 22_323_577, -4, 0.75),
    ]:
        weights = links[name].weight.data / (size * 87.8085 * 0.04 / np.sqrt(0.1))
        assert_allclose(weights.sum(), synapses / 100, rtol=1e-3)
        assert_allclose(weights[weights < 1.5].std(), 0.1, rtol=0.01)
        assert_allclose(weights[np.abs(weights - 2) < 0.5].std(), 0.1 * np.sqrt(2), rtol=0.1)
        shape = scipy.stats.truncnorm((0.05 - delay) / (delay / 2), np.inf, delay, delay / 2)
        delays, counts = np.unique(links[name].delay.data, return_counts=True)
        assert_allclose(counts.cumsum() / counts.sum(), shape.cdf(delays + 0.05), atol=0.005)


def test_the_column_under_a_poisson_background(column):
    assert_allclose(hertz(run_of(column, 2200)), RATES_AT_A_TENTH, rtol=0.04, atol=0.08)


def test_the_column_under_a_constant_background():
    with pytest.warns(UserWarning, match="leaves every excitatory cell below threshold"):
        model = scales.potjans_diesmann(background="dc")
    assert_allclose(hertz(run_of(model, 400))[:-1], 0)
    # The benchmark's network, which Brian2 and NEST ran, has other edges and 2 mV more.
    workload, lifted = reference.microcircuit(), model.get("*.cells.bias") + 2
    assert_allclose(lifted, workload.bias)
    run = run_of(model.set({"*.cells.bias": lifted}), 2000, method="exponential")
    assert_allclose(hertz(run), workload.rates, rtol=0.08, atol=0.08)


@pytest.mark.parametrize(("background", "share"), [("poisson", 1), ("poisson", 0.2), ("dc", 1)])
def test_the_mean_and_variance_of_outside_input_do_not_depend_on_scale(background, share):
    model = tiny_column(in_degree_scale=share, background=background)
    cut = {f"{link.name}.gain": 0 for link in model.links if "drive" not in link.name}
    model = model.set(cut | {"*.cells.threshold": 1000})
    idle, driven = (
        simulate(model, 1100, inputs={"drive": rate}, record="L4E.cells.v", seed=0)["L4E.cells.v"][
            1000:
        ]
        for rate in (0, 0.12)
    )
    # Campbell's theorem, for 93.3 thalamic synapses and 2,100 others at 8 Hz.
    weight, extra = 87.8085 * 0.04, 93.3 * 0.12
    assert_allclose(driven.mean() - idle.mean(), extra * weight * 0.5, rtol=0.02)
    variance = (2100 * 0.008 + extra) * (weight * 0.5) ** 2 / (2 * 10.5)
    assert_allclose(driven.var(), variance * (background == "poisson"), rtol=0.07, atol=1e-4)


def test_blankets_hold_when_one_network_drives_another():
    model = compose(
        {"a": tiny_column(), "b": scales.brunel(neurons=20, in_degree=4)},
        [Link("a.L23E.rate", "b.drive", delay=2), Link("b.exc.rate", "a.drive", delay=2)],
    )
    assert nested.check(model).verdict == "holds"
    assert simulate(model, 100, seed=0).rates("a.L4E.cells").mean() > 0.02


@pytest.mark.parametrize(
    "build", [tiny_column, lambda seed: scales.brunel(5, 2, 50, in_degree=4, seed=seed)]
)
def test_a_seed_fixes_the_network(build):
    assert build(seed=1) == build(seed=1) != build(seed=2)


def test_the_smallest_column_runs():
    assert len(run_of(scales.potjans_diesmann(1e-9), 1).rates("*.cells")) == 8


def test_a_column_is_built_in_little_more_memory_than_it_holds(column):
    tracemalloc.start()
    try:
        scales.potjans_diesmann(seed=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    entries = sum(link.weight.nnz for link in column.links if "drive" not in link.name)
    assert peak < 24 * entries


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (scales.potjans_diesmann, {"scale": 1000}, "GiB is free. Lower scale"),
        (scales.potjans_diesmann, {"scale": 1e90}, "GiB is free"),
        (scales.potjans_diesmann, {"scale": 0}, "scale must be above 0"),
        (scales.potjans_diesmann, {"in_degree_scale": "1"}, "in_degree_scale must be a finite"),
        (scales.potjans_diesmann, {"background": True}, "one of 'poisson', 'dc'"),
        (scales.potjans_diesmann, {"seed": None}, "seed must be a whole number"),
        (scales.brunel, {"neurons": 10**8, "in_degree": 10**6}, "GiB is free. Lower neurons"),
        (scales.brunel, {"neurons": 1000}, "Raise neurons, or lower in_degree"),
        (scales.brunel, {"g": -5}, "g must be 0 or more"),
        (scales.brunel, {"jump": 0}, "jump must be above 0"),
    ],
)
def test_bad_arguments_are_refused_before_any_drawing(build, arguments, message, monkeypatch):
    for rule in ("total", "in_degree"):
        monkeypatch.delattr(nested.connect, rule)
    with pytest.raises(NestedError, match=message):
        build(**arguments)
