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
import scipy.special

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


def samples_of(drift, count, interval, seed):
    """Exact, by the matrix exponential."""
    step, steady = (
        scipy.linalg.expm(drift * interval),
        scipy.linalg.solve_continuous_lyapunov(drift, -np.eye(len(drift))),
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


def pair_scores(folder, pooled):
    """The F1 of adjacent pairs: ours, and partial correlation's by Fisher's test at that level."""
    found = []
    for network in sorted(folder.glob("Network*")):
        [truth] = network.glob("*graph.txt")
        true = set(map(frozenset, re.findall(r"(X\d+) --> (X\d+)", truth.read_text())))
        runs = [nested.read_recording(file) for file in sorted(network.glob("sim-*"))]
        for own in [runs] if pooled else [[run] for run in runs]:
            edges, names = nested.estimate(own).edges, own[0].columns
            whole = np.vstack([run - run.mean() for run in own])
            precision = np.linalg.inv(np.cov(whole.T))
            partial = np.triu(precision / np.sqrt(np.outer(*[precision.diagonal()] * 2)), 1)
            limit = -scipy.special.ndtri(0.05 / (len(names) * (len(names) - 1)))
            pairs = np.argwhere(
                np.abs(np.arctanh(partial)) * np.sqrt(len(whole) - len(names) - 1) > limit
            )
            ours = set(map(frozenset, zip(edges.source, edges.target, strict=True)))
            found.append([f1(ours, true), f1({frozenset(names[pair]) for pair in pairs}, true)])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("pooled", [True, False])
def test_the_feedback_simulations(real_data, pooled):
    ours, theirs = pair_scores(real_data / "feedback_sims", pooled)
    assert ours >= theirs - 0.01


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("roi_timeseries/nitime/fmri_timeseries.csv", "LPCC --confounds WM Vent Brain"),
        ("neurolib/gw_NAP_001/BOLD_rsfMRI.mat", "0 --time columns"),
    ],
)
def test_real_recordings_go_from_file_to_blankets(real_data, file, words):
    script = Path(__file__).parents[1] / "docs" / "examples" / "recordings_to_blankets.py"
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
