"""Wiring estimated from recordings."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

import nested


def feedback_model(seed, size=20):
    """Thirty edges at random, and a loop. Redrawn until it is stable."""
    rng = np.random.default_rng(seed)
    while True:
        linked = rng.random((size, size)) < 1.5 / size
        linked[[1, 2, 0], [0, 1, 2]] = True
        drift = linked * rng.uniform(0.3, 0.6, linked.shape) * rng.choice([-1, 1], linked.shape)
        np.fill_diagonal(drift, -1)
        if np.linalg.eigvals(drift).real.max() < -0.1:
            return drift


def samples_of(drift, count, interval, seed, noise=None):
    """Exact, by the matrix exponential."""
    noise = np.eye(len(drift)) if noise is None else noise
    step, steady = (
        scipy.linalg.expm(drift * interval),
        scipy.linalg.solve_continuous_lyapunov(drift, -noise),
    )
    series = np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(drift)), steady - step @ steady @ step.T, count + 100
    )
    for now in range(1, len(series)):
        series[now] += step @ series[now - 1]
    return series[100:]


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def recovery(count, interval, seeds=range(10)):
    """Each model's F1, whether its blanket was found, and its weights' errors in sds."""
    scores, blankets, errors = [], [], []
    for seed in seeds:
        drift = feedback_model(seed)
        graph = nx.DiGraph(drift.T - np.diag(drift.diagonal()))
        model = nested.estimate(samples_of(drift, count, interval, seed), interval=interval)
        edges = model.edges
        scores.append(f1(set(zip(edges.source, edges.target, strict=True)), set(graph.edges)))
        blankets.append(
            model.in_data(nested.partition(model, "channels[0]")) == nested.partition(graph, 0)
        )
        errors += list((edges.weight - drift[edges.target, edges.source]) / edges.sd)
    return np.array(scores), np.array(blankets), np.array(errors)


@pytest.mark.parametrize(("count", "interval"), [(5000, 0.1), (10_000, 1.0)])
def test_edges_blankets_and_their_uncertainty(count, interval):
    scores, blankets, errors = recovery(count, interval)
    assert scores.min() >= 0.9
    assert blankets.sum() >= 8
    assert 0.85 < errors.std() < 1.2


def test_an_estimate_is_a_particle_with_the_datas_covariance():
    series = samples_of(feedback_model(0, 8), 20_000, 0.5, 0) * np.geomspace(1e-3, 1e3, 8)
    model = pickle.loads(pickle.dumps(nested.estimate(np.split(series, 4), interval=0.5)))
    assert nested.linearise(model).covariance().diagonal() == pytest.approx(
        series.var(axis=0), rel=0.06
    )
    roles = min(
        (nested.partition(model, state) for state in model.states), key=lambda r: len(r.blanket)
    )
    assert nested.leak(model, roles).history.information == 0
    assert len(nested.discover(model).labels) == 8
    assert (
        nested.zoom_out(model, keep=["channels[0].drive", "channels[1].x"], states=4).error < 0.05
    )
    again = nested.estimate(nested.simulate(model, 10_000, every=0.5, seed=0))
    assert len(again.edges) == len(model.edges)


def test_slow_sampling_gives_pairs_and_says_so():
    drift = -np.eye(4) + 0.4 * (np.eye(4, k=1) + np.eye(4, k=-1))
    model = nested.estimate(samples_of(drift, 3000, 20, 0))
    assert (model.evidence, "within one sample" in str(model)) == ("same time", True)
    assert np.array_equal(nested.jacobian(model).toarray() != 0, drift != 0)


def rotating(speed, downstream=1.0):
    """A pair, and a third channel that the first drives."""
    return np.array([[-0.1, speed, 0], [-speed, -0.1, 0], [downstream, 0, -0.3]])


def test_an_aliased_rotation_keeps_its_true_pairs_and_no_directions():
    text = "dx/dt = -0.1*x + 5*y; dy/dt = -0.1*y - 5*x; dz/dt = -0.3*z + x"
    model = nested.unit(text, noise=dict.fromkeys("xyz", 1), dt=0.005)
    found = pickle.loads(
        pickle.dumps(nested.estimate(nested.simulate(model, 1e4, every=1, seed=0)))
    )
    assert (found.evidence, "whole turn" in found.note) == ("same time", True)
    assert pairs_of(found) >= {frozenset("xy"), frozenset("xz")}


@pytest.mark.parametrize("speed", [3.0, 3.3, 4.5, 6, 2 * np.pi, 6.5, 8, 12, 30])
@pytest.mark.parametrize("downstream", [0.3, 1])
def test_no_rotation_gives_wrong_directions(speed, downstream):
    drift = rotating(speed, downstream)
    found = nested.estimate(samples_of(drift, 10_000, 1, 0))
    right = np.allclose(nested.jacobian(found).toarray(), drift, rtol=0.1, atol=0.03)
    assert right or found.evidence == "same time"


@pytest.mark.parametrize("speed", [3, 6, 6.5, 7, 8, 9, 10])
@pytest.mark.parametrize("sensor_noise", [0, 0.5])
def test_an_undirected_rotation_loses_no_pair(speed, sensor_noise):
    series = samples_of(rotating(speed), 10_000, 1, 0)
    found = nested.estimate(series + np.random.default_rng(1).normal(0, sensor_noise, series.shape))
    assert pairs_of(found) >= {frozenset((0, 1)), frozenset((0, 2))}
    assert "some may be false" in found.note


def test_a_rotation_by_whole_turns_loses_no_pair_if_it_drives_a_channel():
    found = nested.estimate(samples_of(rotating(2 * np.pi), 10_000, 1, 0))
    assert pairs_of(found) >= {frozenset((0, 1)), frozenset((0, 2))}


def beside_a_chain(pair):
    return scipy.linalg.block_diag(pair, np.eye(3, k=-1) - np.eye(3))


def test_a_finely_sampled_rotation_keeps_its_directions():
    drift = beside_a_chain([[-1, -0.8], [0.8, -1]])
    found = nested.estimate(samples_of(drift, 20_000, 0.1, 1), interval=0.1)
    assert (found.evidence, "not to be aliased" in found.note) == ("lags", True)
    assert nested.jacobian(found).toarray() == pytest.approx(drift, abs=0.15)


@pytest.mark.parametrize("speed", [5, 7])
def test_doubt_about_a_rotation_spares_the_other_channels(speed):
    drift = beside_a_chain(rotating(speed, 0.3))
    drift[3, 2] = 0.5  # one chain, whose head an alias can still reach
    found = nested.estimate(samples_of(drift, 10_000, 1, 1))
    assert (found.evidence, "among 0, 1, 2, 3, since" in found.note) == ("mixed", True)
    assert nested.jacobian(found).toarray()[4:] == pytest.approx(drift[4:], abs=0.1)
    assert nested.linearise(found).stable


@pytest.mark.parametrize("speed", [0.5, 2, 4])
def test_a_downstream_channel_can_settle_a_rotations_speed(speed):
    drift = rotating(speed, 2)
    found = nested.estimate(samples_of(drift, 20_000, 1, 0))
    assert (found.evidence, len(found.edges)) == ("lags", 3)
    assert nested.jacobian(found).toarray() == pytest.approx(drift, rel=0.05, abs=0.02)


@pytest.mark.parametrize("turns", [0, -1, 2])
def test_a_bare_pair_shows_that_it_is_tied_but_not_how(turns):
    """All these speeds give samples with one and the same distribution."""
    series = samples_of(rotating(1 + 2 * np.pi * turns)[:2, :2], 10_000, 1, 0)
    found = nested.estimate(series)
    assert (found.evidence, pairs_of(found)) == ("same time", {frozenset((0, 1))})
    slowest = nested.estimate(series, evidence="lags")
    assert slowest.edges.weight.tolist() == pytest.approx([-1, 1], abs=0.03)
    assert "slower than the sampling" in slowest.note


def test_a_bare_pair_near_a_whole_turn_is_taken_for_the_slow_one_that_it_equals():
    found = nested.estimate(samples_of(rotating(0.1 + 2 * np.pi)[:2, :2], 10_000, 1, 0))
    assert found.edges.weight.tolist() == pytest.approx([-0.1, 0.1], abs=0.02)
    assert "not to be aliased" in found.note


def test_shared_noise_keeps_the_directions_where_nothing_can_rotate():
    series = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 10_000)
    step = scipy.linalg.expm(np.array([[-0.5, 0], [0.3, -0.5]]))
    for now in range(1, len(series)):
        series[now] += step @ series[now - 1]
    assert nested.estimate(series).edges[["source", "target"]].values.tolist() == [[0, 1]]


def test_noise_shared_by_one_pair_leaves_a_large_network_its_directions():
    drift, noise = feedback_model(0), np.eye(20)
    noise[3, 4] = noise[4, 3] = 0.5
    found = nested.estimate(samples_of(drift, 10_000, 0.5, 0, noise), interval=0.5)
    assert nested.jacobian(found).toarray() == pytest.approx(drift, abs=0.15)


def pairs_of(model):
    return set(map(frozenset, zip(model.edges.source, model.edges.target, strict=True)))


def bold_runs(seed, sensor_noise, size=10, signs=(1,)):
    """A random network's pairs, and ten runs of 500 scans through a response for each region."""
    rng, drift = np.random.default_rng(seed), np.eye(size)
    while np.linalg.eigvals(drift).real.max() > -0.2:
        linked = rng.random((size, size)) < 1.5 / size
        drift = linked * rng.uniform(0.3, 0.7, linked.shape) * rng.choice(signs, linked.shape)
        np.fill_diagonal(drift, -1)
    activity = samples_of(drift, 20_000, 0.5, seed)
    shapes = rng.normal(6, 0.5, (1, size))
    responses = scipy.stats.gamma.pdf(np.arange(0, 25, 0.5)[:, None], shapes)
    scans = scipy.signal.fftconvolve(activity, responses, axes=0)[:20_000:4]
    scans = scans / scans.std(axis=0) + rng.normal(0, sensor_noise, scans.shape)
    true = {frozenset(pair) for pair in np.argwhere(drift).tolist() if pair[0] != pair[1]}
    return true, np.split(scans, 10)


def feedback_simulations(folder):
    for network in sorted(folder.glob("Network*")):
        [truth] = network.glob("*graph.txt")
        true = set(map(frozenset, re.findall(r"(X\d+) --> (X\d+)", truth.read_text())))
        yield true, [nested.read_recording(file) for file in sorted(network.glob("sim-*"))]


def pooling(networks):
    """The mean number of false pairs and the mean F1, from ten runs and from single ones."""
    pooled, single = [], []
    for true, runs in networks:
        for scores, own in [(pooled, runs), *((single, run) for run in runs)]:
            found = pairs_of(nested.estimate(own, evidence="same time"))
            scores.append((len(found - true), f1(found, true)))
    return np.mean(pooled, axis=0), np.mean(single, axis=0)


def pair_scores(folder, pooled):
    """The F1 of adjacent pairs: ours, and partial correlation's by Fisher's test at that level."""
    found = []
    for true, runs in feedback_simulations(folder):
        for own in [runs] if pooled else [[run] for run in runs]:
            ours, names = pairs_of(nested.estimate(own)), own[0].columns
            whole = np.vstack([run - run.mean() for run in own])
            precision = np.linalg.inv(np.cov(whole.T))
            partial = np.triu(precision / np.sqrt(np.outer(*[precision.diagonal()] * 2)), 1)
            limit = -scipy.special.ndtri(0.05 / (len(names) * (len(names) - 1)))
            pairs = np.argwhere(
                np.abs(np.arctanh(partial)) * np.sqrt(len(whole) - len(names) - 1) > limit
            )
            found.append([f1(ours, true), f1({frozenset(names[pair]) for pair in pairs}, true)])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("pooled", [True, False])
def test_the_feedback_simulations(real_data, pooled):
    ours, theirs = pair_scores(real_data / "feedback_sims", pooled)
    assert ours >= theirs - 0.01


def test_pooling_the_feedback_simulations_adds_no_false_pairs(real_data):
    for network in feedback_simulations(real_data / "feedback_sims"):
        pooled, single = pooling([network])
        assert (pooled[0] <= single[0], pooled[1] > single[1]) == (True, True)


@pytest.mark.parametrize("sensor_noise", [0.3, 0.7])
def test_pooling_runs_of_bold_adds_no_false_pairs(sensor_noise):
    pooled, single = pooling(bold_runs(seed, sensor_noise) for seed in range(10, 16))
    assert (pooled[0] <= single[0], pooled[1] > max(0.9, single[1])) == (True, True)


def test_a_noisy_record_of_a_go_between_ties_no_pair_however_long():
    drift = -np.eye(3) + 0.6 * (np.eye(3, k=1) + np.eye(3, k=-1))
    series = samples_of(drift, 100_000, 2, 0)
    series += np.random.default_rng(1).normal(0, 0.5, series.shape)
    found = nested.estimate(series)
    assert pairs_of(found) == {frozenset((0, 1)), frozenset((1, 2))}
    assert "1 significant pair." in found.note


def dense_recovery(weights, counts):
    """The true and false pairs found in ever longer noisy records of a symmetric network."""
    drift = 0.9 * weights / np.linalg.eigvalsh(weights).max() - np.eye(len(weights))
    series = samples_of(drift, max(counts), 1, 0)
    series += np.random.default_rng(1).normal(0, 0.2, series.shape)
    true = set(map(frozenset, np.argwhere(weights).tolist()))
    found = [pairs_of(nested.estimate(series[:count], evidence="same time")) for count in counts]
    return [len(own & true) for own in found], [len(own - true) for own in found]


def test_all_to_all_channels_keep_every_pair():
    assert dense_recovery(1 - np.eye(8), [20_000]) == ([28], [0])


def test_more_data_find_more_of_a_dense_weak_network():
    rng = np.random.default_rng(0)
    weights = np.triu(rng.uniform(1, 2, (40, 40)) * (rng.random((40, 40)) < 0.5), 1)
    true, false = dense_recovery(weights + weights.T, [3000, 10_000, 40_000])
    assert true == sorted(true)
    assert (true[-1] > 0.95 * np.count_nonzero(weights), false[-1] < 0.1 * true[-1]) == (True, True)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("roi_timeseries/nitime/fmri_timeseries.csv", "LPCC --confounds WM Vent Brain"),
        ("neurolib/gw_NAP_001/BOLD_rsfMRI.mat", "0 --time columns"),
    ],
)
def test_real_recordings_go_from_file_to_blankets(real_data, file, words):
    script = Path(__file__).parents[2] / "docs" / "examples" / "recordings_to_blankets.py"
    command = [sys.executable, script, real_data / file, *words.split()]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"(28|94) channels.*Partition\(internal.*leak: [\d.]+ nats", out, re.S)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda series: series[:20], "only 19 complete samples.*8 channels"),
        (lambda series: np.c_[series, np.ones(500)], "channel 8 is constant"),
        (lambda series: np.c_[series, series[:, 0] - series[:, 1]], "channel 8 is a sum"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.estimate(change(samples_of(feedback_model(0, 8), 500, 0.5, 0)))


@pytest.mark.parametrize("count", [200, 5000])
def test_noisy_sensors_give_no_directions(count):
    series = samples_of(np.array([[-1, 0], [0.6, -1]]), count, 0.3, 0)
    series += np.random.default_rng(1).normal(0, 0.4, series.shape)
    assert nested.estimate(series).evidence == "same time"


def test_recordings_at_different_rates_are_refused():
    series = samples_of(-np.eye(2), 100, 1, 0)
    with pytest.raises(nested.NestedError, match="differ in their time"):
        nested.estimate([pd.DataFrame(series, step * np.arange(100)) for step in (1, 2)])
