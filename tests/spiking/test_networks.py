"""Networks against a plain loop, and what must not change a spike."""

from dataclasses import replace

import numpy as np
import pytest

import nested
from nested.engine.spiking import queues
from nested.simulation import stepper
from tests.benchmarks import spiking_ours, spiking_workloads
from tests.spiking.plain import DT, STATES, Network, stamped


@pytest.mark.parametrize("seed", range(24))
def test_a_random_network_matches_a_plain_loop(seed):
    network, method = Network(seed), ("euler", "heun")[seed % 3 == 0]
    spikes, states, edges = network.run(method)
    run = nested.simulate(network.model(), network.duration, method=method)
    assert spikes
    assert stamped(run) == spikes
    for name, expected in zip(STATES, states, strict=True):
        np.testing.assert_allclose(run[f"cells.{name}"][-1], expected, atol=1e-10)
    for edge in (edge for edge in edges if edge["kind"] != "plain"):
        for name in ("w", "x"):
            found = run.weights(edge["name"], name)[edge["i"], edge["j"]]
            assert found == pytest.approx(edge[name], abs=1e-10)


def busy(seed):
    """With Poisson input, and a mass that hears the cells and drives that input."""
    network = Network(seed, count=70).model()
    mass = nested.unit("dr/dt = (rate - r)/5", inputs=["rate"])
    links = [
        nested.Link("cells.spike", "mass.rate", 1 / 70, np.arange(70) % 9 * DT),
        nested.Link("mass.r", "noise.drive", 3, delay=1),
        nested.Link("noise.spike", "cells.s", 0.03, 0.5, pairwise=True),
    ]
    return nested.attach(network, {"mass": mass, "noise": nested.poisson(1).repeat(70)}, links)


def assert_same(run, other):
    assert stamped(run, "") == stamped(other, "")
    assert np.array_equal(run[""], other[""])


@pytest.mark.parametrize(("seed", "method"), [(0, None), (1, "euler"), (4, "heun"), (5, None)])
def test_threads_and_chunks_change_no_bit(seed, method, monkeypatch):
    model = busy(seed)
    whole = nested.simulate(model, 40, method=method, seed=1, threads=1)
    monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
    monkeypatch.setattr(stepper, "usable_cores", lambda limit: limit)
    for threads in (2, 3):
        assert_same(whole, nested.simulate(model, 40, method=method, seed=1, threads=threads))
    monkeypatch.setattr(stepper, "FIRST_CHUNK_OPERATIONS", 1)
    monkeypatch.setattr(stepper, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(queues, "LEAST_ROOM", 1)
    monkeypatch.setattr(queues, "SPARE_STEPS", 0)
    assert_same(whole, nested.simulate(model, 40, method=method, seed=1, threads=1))


@pytest.mark.parametrize(("seed", "method"), [(0, None), (1, "euler"), (4, "heun"), (5, None)])
def test_resuming_changes_no_bit_with_spikes_in_flight(seed, method, tmp_path):
    model = busy(seed)
    whole = nested.simulate(model, 40, method=method, seed=1)
    runs = [nested.simulate(model, 0, method=method, seed=1)]
    for length in (0.1, 13.3, 0, 0.4, 1.2):
        runs.append(runs[-1].resume(length))
    nested.save(runs[-1], tmp_path / "run.nc")
    runs.append(nested.load(tmp_path / "run.nc").resume(25))
    assert [spike for run in runs for spike in stamped(run, "")] == stamped(whole, "")
    assert np.array_equal(runs[-1][""], whole[""][150:])
    assert np.array_equal(runs[-1]["cells.spike"], whole["cells.spike"][150:])
    assert runs[-1].learned() == whole.learned()


@pytest.mark.parametrize("method", [None, "euler"])
def test_each_point_of_a_sweep_is_its_own_run(method):
    model = busy(5)
    values = {"k0.gain": [0.5, 1], "noise.rate": [0.5, 2]}
    options = {"method": method, "every": 1, "record": ["", "noise"]}
    result = nested.sweep(model, values, 30, seed=2, **options)
    for at in np.ndindex(2, 2):
        point = model.set({path: own[i] for (path, own), i in zip(values.items(), at, strict=True)})
        run = nested.simulate(point, 30, seed=int(result.seeds[at]), **options)
        assert np.array_equal(result.spikes("cells")[at], run.spikes("cells"))
        assert np.array_equal(result.rates("noise", every=10)[at], run.rates("noise", every=10))
        assert np.array_equal(result["cells.spike"][at], run["cells.spike"])
        np.testing.assert_allclose(result["mass.r"][at], run["mass.r"], rtol=1e-12)


def test_single_precision_gives_nearly_the_same_rates():
    runs = [nested.simulate(busy(0), 100, seed=1, dtype=dtype) for dtype in ("float64", "float32")]
    assert runs[1].rates("cells").mean() == pytest.approx(runs[0].rates("cells").mean(), rel=0.02)


@pytest.mark.parametrize("name", ["coba", "microcircuit", "stdp"])
def test_a_deterministic_workload_gives_the_spikes_of_other_simulators(name):
    """The counts and rates are those that Brian2 gives."""
    workload = spiking_workloads.WORKLOADS[name]()
    result = spiking_ours.simulate(workload)
    assert len(result.steps) == workload.spikes
    assert tuple(spiking_workloads.mean_rates(workload, result).round(3)) == workload.rates
    if workload.rule:
        assert result.weights.mean() / workload.rule["w_max"] == pytest.approx(
            0.597087819, abs=1e-9
        )


def test_error_control_keeps_the_rates_of_a_conductance_network():
    workload = replace(spiking_workloads.coba(), duration=1000)
    model = spiking_ours.build(workload)
    run, fine = (spiking_ours.run(workload, model, method=m) for m in (None, "rk4"))
    assert run.rates("cells").mean() == pytest.approx(fine.rates("cells").mean(), rel=0.1)


def test_error_control_divides_no_step_of_cells_with_slow_enough_currents():
    workload = replace(spiking_workloads.microcircuit(), duration=50)
    assert spiking_ours.run(workload, spiking_ours.build(workload), method=None).division.steps == 0
