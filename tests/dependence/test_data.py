"""Tests on recordings. ``benchmarks/calibration.py`` measures their error rates closely."""

import pickle
import re
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import mannwhitneyu

import nested
import scales
from nested import NestedError, Partition, simulate


def slow(seed, samples, channels, carried=0.95):
    noise = np.random.default_rng(seed).normal(size=(samples + 200, channels))
    return lfilter([np.sqrt(1 - carried**2)], [1, -carried], noise, axis=0)[200:]


def chain(seed=0, samples=800):
    x, z, y, other = slow(seed, samples, 4, 0.5).T
    return pd.DataFrame({"x": x, "z": x + z, "y": x + z + y, "other": other})


def figures(result):
    return pytest.approx(
        (result.information, result.correlation, result.p_value, *result.interval),
        rel=1e-6,
        abs=1e-12,
    )


def test_the_correlation_is_that_of_least_squares():
    table = chain()
    known = np.c_[np.ones(799), table.z[1:], table.y[:-1]]
    x, y = (
        own - known @ np.linalg.lstsq(known, own, rcond=None)[0]
        for own in (table.x[1:], table.y[1:])
    )
    found = nested.independence(table, "x", "y", ["z", "y[t-1]"])
    assert found.correlation == pytest.approx(np.corrcoef(x, y)[0, 1], rel=1e-9)


def test_a_collider_and_its_child_open_a_path():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    table = {"A": a, "B": b, "C": a + b + c, "D": a + b + c + d}
    p = nested.independences(table, [("A", "B"), ("A", "B", "C"), ("A", "B", "D")]).p_value
    assert (p < 0.01).tolist() == [False, True, True]
    graph = nx.DiGraph(["AC", "BC", "CD"])
    graph.add_node("E")
    assert [nested.partition(graph, n).blanket for n in "DAE"] == [{"C"}, {"B", "C"}, set()]


def test_redundant_conditions_change_nothing():
    table = chain().eval("again = z").eval("total = z + other").assign(flat=3.0)
    plain = nested.independence(table, "x", "y", ["z", "other"])
    padded = nested.independence(table, "x", "y", ["z", "again", "other", "total", "flat"])
    assert figures(plain) == figures(padded).expected
    for name in ("flat", "total"):
        with pytest.raises(nested.NestedError, match=f"'{name}' cannot be tested"):
            nested.independence(table, name, "y", ["z", "other"])


def test_slow_series_do_not_all_look_connected():
    series, pairs = slow(0, 500, 1600), [(at, at + 1) for at in range(0, 1600, 2)]
    trend = np.linspace(-3, 3, 500)[:, None]

    def rejected(table, **options):
        return np.mean(nested.independences(table, pairs, **options).p_value < 0.05)

    assert 0.03 < rejected(series) < 0.08
    assert 0.03 < rejected(series + trend, confounds=trend) < 0.08
    with pytest.warns(UserWarning, match="drift"):
        nested.independence(series + trend, 0, 1)
    with pytest.warns(UserWarning, match="drift"):
        nested.independences(series + trend, pairs[:5])


@pytest.mark.parametrize("claim", ["instant", "history"])
def test_groups_are_calibrated_and_have_power(claim):
    roles = Partition(range(4), sensory=range(8, 14), external=range(4, 8))

    def p_value(seed, shared):
        series = slow(seed, 1500, 14, 0.8)
        series[:, 0] += shared * series[:, 4]
        return getattr(nested.leak(series, roles), claim).p_value

    nulls = np.array([p_value(seed, 0) for seed in range(150)])
    assert np.mean(nulls < 0.05) < 0.1
    assert 0.42 < nulls.mean() < 0.58
    assert all(p_value(seed, 0.5) < 0.01 for seed in range(10))


def test_a_batch_gives_what_single_tests_give():
    table = chain()
    table.loc[100:110, "other"] = np.nan
    tests = [("x", "y"), ("x", "y", "z"), ("y", "other", ["x", "z"]), ("z", "x", ["y"])]
    for test, found in zip(tests, nested.independences(table, tests), strict=True):
        alone = nested.independence(table, *test)
        assert (found.samples, found.correlation) == (
            alone.samples,
            pytest.approx(alone.correlation),
        )
        assert found.information == pytest.approx(alone.information, rel=0.03, abs=3e-4)
        assert found.p_value == pytest.approx(alone.p_value, abs=0.03)


def test_recordings_keep_their_own_means_and_ends():
    tables = [chain(seed, 200) for seed in range(3)]
    moved = [table + 100 * at for at, table in enumerate(tables)]
    plain, shifted = (nested.independence(own, "x[t-2]", "other") for own in (tables, moved))
    assert figures(plain) == figures(shifted).expected
    assert plain.samples == 3 * 198


def test_a_missing_sample_costs_the_rows_that_read_it():
    table = chain()
    table.loc[[10, 400], "x"] = np.nan
    assert nested.independence(table, "x", "y", "x[t-1]").samples == 800 - 1 - 4
    history = nested.leak(table, Partition("x", sensory="z", external="y"), lags=2).history
    assert (history.samples, history.p_value > 0.01) == (800 - 2 - 6, True)


def test_confounds_by_name_or_as_a_table():
    table = chain()
    given = nested.independence(table, "x", "y", "z").correlation
    for confounds in ("z", table[["z"]], table.z.to_numpy()):
        assert nested.independence(
            table, "x", "y", confounds=confounds
        ).correlation == pytest.approx(given)


def test_the_nonlinear_test_sees_a_parabola_and_not_a_common_cause():
    def p_values(seed):
        x, noise, other = slow(seed, 1000, 3, 0.5).T
        table = {"x": x, "square": x**2 + noise, "wave": np.cos(2 * x) + other / 2}
        return [
            nested.independence(table, "x", "square").p_value,
            nested.independence(table, "x", "square", nonlinear=True).p_value,
            nested.independence(table, "wave", "square", "x", nonlinear=True).p_value,
        ]

    linear, curved, explained = np.mean(np.array([p_values(s) for s in range(60)]) < 0.05, axis=0)
    assert (linear < 0.5, curved, explained < 0.15) == (True, 1, True)


def test_too_few_effective_samples_give_no_p_value():
    with warnings.catch_warnings(action="ignore"):
        found = nested.independence(slow(0, 150, 58), range(14), range(14, 28), range(28, 58))
    assert (found.p_value, found.under(1), "too alike" in str(found)) == (None, None, True)


@pytest.mark.parametrize(
    ("table", "test", "message"),
    [
        (
            np.ones((8, 1000)),
            (0, 1, range(2, 1000)),
            "only 8 complete.*1,000 variables.*transposed",
        ),
        (chain(), ("x", "yy"), "no column 'yy'; did you mean 'y'"),
        (chain(), ("x", "x"), "on both sides"),
        (chain().assign(y="a"), ("x", "y"), "'y' cannot be read as numbers"),
        (chain().assign(y=np.inf), ("x", "y"), "infinite in row 0"),
        ([], ("x", "y"), "empty"),
        ("data.csv", ("x", "y"), "must be a model, a run, a table"),
    ],
)
def test_bad_input(table, test, message):
    with pytest.raises(nested.NestedError, match=message):
        nested.independence(table, *test)


def blanket_leaks(folder, pooled):
    """For each node: with its true blanket, without a parent or child, and without a co-parent."""
    found = [], [], []
    for network in sorted(folder.glob("Network*")):
        [truth] = network.glob("*graph.txt")
        graph = nx.DiGraph(re.findall(r"(X\d+) --> (X\d+)", truth.read_text()))
        runs = [nested.read_recording(file) for file in sorted(network.glob("sim-*"))]
        for source in [runs] if pooled else runs:
            for node in graph:
                blanket = nested.partition(graph, node).blanket
                for lost in (None, *sorted(blanket)):
                    if rest := set(graph) - (blanket - {lost}) - {node}:
                        roles = Partition(node, sensory=blanket - {lost}, external=rest)
                        kind = (
                            0 if lost is None else 1 if lost in nx.all_neighbors(graph, node) else 2
                        )
                        found[kind].append(nested.leak(source, roles).instant.information)
    return found


def area_under_curve(true, lacking):
    return mannwhitneyu(lacking, true).statistic / (len(true) * len(lacking))


def test_feedback_simulations(real_data):
    true, lacking, _ = blanket_leaks(real_data / "feedback_sims", pooled=True)
    assert area_under_curve(true, lacking) >= 0.95


THREE = Partition([0], [2], external=[1])


def rejected(p_value, repeats=60):
    with warnings.catch_warnings(action="ignore"):
        return np.mean([p_value(seed) < 0.05 for seed in range(repeats)])


def test_recordings_may_differ_in_gain():
    def subjects(seed):
        return [
            gain * slow(6 * seed + at, 200, 3, 0.8) for at, gain in enumerate([1, 1, 1, 1, 1, 4])
        ]

    assert rejected(lambda seed: nested.leak(subjects(seed), THREE).history.p_value) < 0.12


@pytest.mark.parametrize("loud", [slice(None, None, 50), slice(400, None)])
def test_variance_that_moves_together_is_no_linear_dependence(loud):
    def table(seed):
        series = slow(seed, 500, 3, 0.3)
        series[loud] *= 4
        return series

    assert rejected(lambda seed: nested.independence(table(seed), 0, 1, 2).p_value, 200) < 0.09
    assert rejected(lambda seed: nested.independences(table(seed), [(0, 1)]).p_value[0], 200) < 0.09
    assert rejected(lambda seed: nested.leak(table(seed), THREE).history.p_value or 1) < 0.14


def test_the_nonlinear_test_on_many_short_recordings():
    def p_value(seed):
        pieces = np.split(slow(seed, 1500, 3, 0.5), 15)
        tables = [{"x": z**2 + x, "y": z**2 + y, "z": z} for x, y, z in (own.T for own in pieces)]
        return nested.independence(tables, "x", "y", "z", nonlinear=True).p_value

    assert rejected(p_value) < 0.15


def test_a_leak_with_a_long_delay_is_found_or_left_open():
    def history(samples, delay):
        series = slow(0, samples + delay, 3, 0.5)
        series[delay:, 0] += series[:-delay, 1]
        return nested.leak(series[delay:], THREE).history

    found = history(20_000, 90)
    assert (found.interval[0] < np.log(2) / 2 < found.interval[1], found.p_value < 1e-9) == (
        True,
        True,
    )
    assert history(2000, 200).under(0.1) is None


def test_rows_that_an_index_skips_are_missing():
    table = chain()
    holed = table.mask(pd.Series(table.index % 3 == 0), axis=0)
    dropped, masked = (nested.independence(own, "x", "x[t-1]") for own in (holed.dropna(), holed))
    assert figures(dropped) == figures(masked).expected
    with pytest.raises(nested.NestedError, match="index does not rise after row 799"):
        nested.independence(pd.concat([table, table]), "x", "y")


def test_observers_are_left_out_of_a_runs_leak():
    cell = nested.unit("dx/dt = I - x", inputs=["I"], noise={"x": 1}, dt=0.1)
    probe = nested.unit("dx/dt = I - x", inputs=["I"], observer=True)
    model = nested.compose({"m": cell, "e": cell, "o": probe}, [nested.Link("e.x", "o.I")])
    leak = nested.leak(nested.simulate(model, 500, seed=0), Partition(["m", "o"], external="e"))
    assert pickle.loads(pickle.dumps(leak)).instant.p_value > 0.01


def test_tables_of_different_rates_are_not_pooled():
    runs = [simulate(scales.column(noise=1), 200, every=every, seed=0) for every in (0.5, 0.1)]
    with pytest.raises(NestedError, match="time between samples"):
        nested.independence([run.to_pandas() for run in runs], "sp.v", "ss.v[t-1]")


def test_runs_must_agree_closely_in_their_rate():
    runs = [simulate(scales.column(noise=1), 200 * dt, dt=dt, seed=0) for dt in (0.1, 0.10001)]
    with pytest.raises(NestedError, match="time between samples"):
        nested.independence(runs, "sp.v", "ss.v[t-1]")
