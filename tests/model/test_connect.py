"""Connection rules, against the distributions that they promise."""

import math
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from nested import NestedError, connect

PLACES = np.random.default_rng(0).random((600, 2))
RULES = {
    "random": lambda **more: connect.random(600, 600, 0.3, **more),
    "nearly full": lambda **more: connect.random(600, 600, 0.9, **more),
    "in_degree": lambda **more: connect.in_degree(600, 600, 200, **more),
    "total": lambda **more: connect.total(600, 600, 200_000, **more),
    "crowded": lambda **more: connect.total(600, 600, 900_000, **more),
    "by_distance": lambda **more: connect.by_distance(
        PLACES, PLACES, lambda d: np.exp(-d), radius=0.5, **more
    ),
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rule_gives_a_canonical_matrix_that_follows_its_seed(rule):
    matrix = rule(seed=1)
    assert (matrix.format, matrix.shape, matrix.dtype) == ("csr", (600, 600), np.float64)
    assert matrix.indices.dtype == matrix.indptr.dtype == np.int32
    matrix.check_format()
    assert (np.diff(matrix.tocoo().row * 600 + matrix.indices) > 0).all()
    assert matrix.data.min() == 1
    assert not (matrix != rule(seed=1)).nnz
    assert (matrix != rule(seed=2)).nnz


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_only_self_connections_are_left_out(rule):
    full, hollow = rule(seed=1), rule(seed=1, self_connections=False)
    assert full.diagonal().any()
    assert not hollow.diagonal().any()
    assert hollow.sum(axis=0).all()
    assert hollow.sum() == pytest.approx(full.sum(), rel=0.01)


@pytest.mark.parametrize("p", [0.2, 0.5, 0.8])
def test_random_rows_are_independent_coin_flips(p):
    patterns = connect.random(50_000, 4, p, seed=0) @ 2 ** np.arange(4)
    ones = np.bitwise_count(np.arange(16))
    expected = 50_000 * p**ones * (1 - p) ** (4 - ones)
    assert stats.chisquare(np.bincount(patterns.astype(int)), expected).pvalue > 0.001


@pytest.mark.parametrize("k", [2, 3, 5])
def test_in_degree_makes_every_set_of_sources_as_likely(k):
    seen = Counter(connect.in_degree(30_000, 6, k, seed=0) @ 2 ** np.arange(6))
    assert {int(pattern).bit_count() for pattern in seen} == {k}
    assert len(seen) == math.comb(6, k)
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("mean", [0.5, 3])
def test_total_has_nearly_poisson_entries_that_sum_to_the_count(mean):
    entries = connect.total(400, 500, int(mean * 200_000), seed=0).toarray().astype(int)
    assert entries.sum() == mean * 200_000
    expected = 200_000 * np.r_[stats.poisson.pmf(range(4), mean), stats.poisson.sf(3, mean)]
    assert stats.chisquare(np.bincount(entries.clip(max=4).ravel()), expected).pvalue > 0.001
    for axis in (0, 1):
        assert 0.001 < stats.chisquare(entries.sum(axis)).pvalue < 0.999


@pytest.mark.parametrize("box", [None, 1, (1, 0.7)])
@pytest.mark.parametrize("radius", [0.2, math.inf])
def test_by_distance_agrees_with_all_pairs(box, radius):
    targets, sources = PLACES[:250] - 0.5, PLACES[250:]
    apart = targets[:, None] - sources
    if box:
        apart -= np.round(apart / box) * box
    distance = np.linalg.norm(apart, axis=2)
    within = distance <= radius
    expected = np.zeros(distance.shape)
    expected[within] = np.random.default_rng(3).random(within.sum()) < np.exp(-distance[within])
    got = connect.by_distance(
        targets, sources, lambda d: np.exp(-d), radius=radius, box=box, seed=3
    )
    np.testing.assert_array_equal(got.toarray(), expected)


def test_the_extremes():
    assert connect.random(3, 4, 0, seed=0).nnz == connect.in_degree(3, 4, 0, seed=0).nnz == 0
    assert connect.random(3, 4, 1, seed=0).nnz == connect.in_degree(3, 4, 4, seed=0).nnz == 12
    assert connect.random(1, 1, 1, seed=0, self_connections=False).nnz == 0
    assert connect.total(2, 2, 10**15, seed=0).sum() == 10**15
    assert connect.in_degree(10, 2 * 10**9, 3, seed=0).nnz == 30
    assert connect.by_distance([0], [5], lambda d: 1, radius=1, seed=0).nnz == 0
    assert connect.by_distance([-1e-20], [0], lambda d: 1, radius=1, box=3, seed=0).nnz == 1


def test_the_peak_of_memory_is_near_the_result():
    connect.random(2, 2, 0.5, seed=0)
    tracemalloc.start()
    matrix = connect.random(20_000, 20_000, 0.005, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 12 * matrix.nnz


def spatial(targets=PLACES, sources=PLACES, probability=np.ones_like, radius=0.1, **more):
    return connect.by_distance(targets, sources, probability, radius=radius, seed=0, **more)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: connect.random(10**7, 10**7, 0.5, seed=0), "GiB of memory"),
        (lambda: connect.in_degree(10**7, 10**7, 10**6, seed=0), "GiB of memory"),
        (lambda: connect.total(10**7, 10**7, 10**13, seed=0), "GiB of memory"),
        (lambda: spatial(np.arange(5e6), np.arange(1e5), radius=math.inf), "GiB of memory"),
        (lambda: connect.random(3, 10**10, 0, seed=0), "Use fewer cells"),
        (lambda: connect.random(3, 3, 2, seed=0), "use in_degree"),
        (lambda: connect.random(0, 3, 0.5, seed=0), "number of targets"),
        (lambda: connect.random(3, 3, 0.5, seed=None), "seed must be"),
        (lambda: connect.random(3, 4, 0.5, seed=0, self_connections=False), "same cells"),
        (lambda: connect.in_degree(3, 3, 3, seed=0, self_connections=False), "only 2 sources"),
        (lambda: connect.total(1, 1, 1, seed=0, self_connections=False), "only to itself"),
        (lambda: connect.total(3, 3, 2.5, seed=0), "count must be a whole number"),
        (lambda: spatial(PLACES.T), "a row for each cell"),
        (lambda: spatial([]), "has shape"),
        (lambda: spatial([[0, math.inf]]), "finite position"),
        (lambda: spatial(probability=0.5), "function of distance"),
        (lambda: spatial(probability=math.exp), "NumPy's functions"),
        (lambda: spatial(probability=lambda d: d + 2), "gives 2.* at the distance"),
        (lambda: spatial(probability=lambda d: d[1:]), "for each distance"),
        (lambda: spatial(radius=-1), "cannot be negative"),
        (lambda: spatial(box=(1, 1, 1)), "each of the 2 axes"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(NestedError, match=message):
        call()
