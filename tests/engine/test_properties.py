import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested.engine.plan import bodies, dense, fusion, gather
from nested.model.flatten import census, link_edges
from nested.model.paths.naming import paths_of
from nested.simulation import stepper
from tests.oracle import Oracle
from tests.random_models import DT, random_model, stimulus

METHODS = ["euler", "heun", "rk4"]


def case(seed, noisy):
    """A model, simulate's options for it, and its step. Every fourth is in discrete time."""
    rng, discrete = np.random.default_rng(seed), seed % 4 == 3
    model = random_model(rng, 1 + seed % 5 // 2, discrete, noisy)
    dt = 1 if discrete else DT
    inputs = {"I": stimulus} if rng.random() < 0.7 else {}
    return model, {"dt": dt, "method": METHODS[seed % 3], "inputs": inputs, "seed": seed}, dt


@pytest.mark.parametrize("seed", range(48))
def test_kernels_agree_with_the_numpy_evaluator(seed):
    noisy = seed >= 32
    model, options, dt = case(seed, noisy)
    run = nested.simulate(model, 45 * dt, **options)
    expected = Oracle(model, dt, options["inputs"], seed).run(45, options["method"])
    # The kernel's normals are good to about 1e-8.
    tolerance = 1e-6 if noisy else 1e-10
    for path, values in expected.items():
        assert_allclose(run[path], values, rtol=tolerance, atol=tolerance, err_msg=path)


@pytest.mark.parametrize("seed", range(100, 130))
def test_the_routes_of_large_models_agree_too(seed, monkeypatch):
    """Small limits send a small model through dense panels, bands, pages and cut rows."""
    monkeypatch.setattr(dense, "LEAST_FULL", 1e-9 if seed % 2 else 9)
    monkeypatch.setattr(fusion, "MAX_MATRIX", 1)
    monkeypatch.setattr(gather, "FEW_TARGETS", 0 if seed % 3 else 999)
    for name, limit in (
        ("BAND_SOURCES", 16),
        ("NARROWEST_BAND", 1),
        ("PAGE_EDGES", 4),
        ("LONGEST_ROW", 5),
    ):
        monkeypatch.setattr(gather, name, limit)
    monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
    model, options, dt = case(seed, noisy=False)
    weights = np.random.default_rng(seed).normal(size=(3, 3))
    links = [nested.Link("a.x", "b.I", weights), nested.Link("I", "a.I")]
    model = nested.compose({"a": model.repeat(3), "b": model.repeat(3)}, links, inputs=["I"])
    run = nested.simulate(model, 10 * dt, **options)
    for path, values in Oracle(model, dt, options["inputs"]).run(10, options["method"]).items():
        assert_allclose(run[path], values, rtol=1e-10, atol=1e-10, err_msg=path)


@pytest.mark.parametrize("seed", range(32, 44))
def test_cutting_a_unit_into_pieces_changes_no_bit(seed, monkeypatch):
    model, options, dt = case(seed, noisy=True)
    options["dtype"] = "float32" if seed % 5 == 0 else "float64"
    whole = nested.simulate(model, 45 * dt, **options)
    monkeypatch.setattr(bodies, "LARGEST_WHOLE", 0)
    monkeypatch.setattr(bodies, "LARGEST_PIECE", 20)
    monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
    cut = nested.simulate(pickle.loads(pickle.dumps(model)), 45 * dt, **options)  # planned afresh
    assert "def piece" in cut.kernel.source
    assert_array_equal(cut[""], whole[""])
    assert_array_equal(cut["y"], whole["y"])


@pytest.mark.parametrize("cells", [45, 9000, 70_000])
def test_sums_match_scipy(cells):
    rng = np.random.default_rng(cells)
    weights = scipy.sparse.random_array(
        (cells, cells), density=15 / cells, random_state=rng
    ).tocsr()
    x = rng.normal(size=cells)
    nodes = nested.unit("dx/dt = 0", inputs=["I"]).repeat(cells).set({"x": x})
    model = nested.compose({"n": nodes}, [nested.Link("n.x", "n.I", weights, name="w")])
    assert_allclose(
        nested.simulate(model.set({"w.gain": 3}), 1, dt=1)["n.I"][1], 3 * weights @ x, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(32, 56))
def test_a_resumed_run_equals_a_whole_one_bit_for_bit(seed):
    model, options, dt = case(seed, noisy=True)
    whole = nested.simulate(model, 400 * dt, **options)
    runs = [nested.simulate(model, 3 * dt, **options)]
    for steps in (0, 1, 20, 141, 235):
        runs.append(runs[-1].resume(steps * dt))
    for path in ("", "y", "I"):
        assert_array_equal(
            np.concatenate([runs[0][path], *(r[path][1:] for r in runs[1:])]), whole[path]
        )


@pytest.mark.parametrize("seed", range(32, 48))
def test_chunks_threads_and_recording_change_nothing(seed, monkeypatch):
    model, options, dt = case(seed, noisy=True)
    whole = nested.simulate(model, 300 * dt, **options)
    monkeypatch.setattr(stepper, "CHUNK_SECONDS", 0 if seed % 2 else 1e-3)
    monkeypatch.setattr(stepper, "FIRST_CHUNK_OPERATIONS", 1)
    monkeypatch.setattr(stepper, "OPERATIONS_PER_WORKER", 1)
    monkeypatch.setattr(stepper, "usable_cores", lambda limit: 2 + seed % 3 // 2)
    other = nested.simulate(model, 300 * dt, record=["", "y"], every=3 * dt, **options)
    assert_array_equal(other[""], whole[""][::3])
    assert_array_equal(other["y"], whole["y"][::3])


def flattened(model):
    """The same equations with one part for each unit, one link for each edge and no nesting."""
    layout, parts, ends = model.layout, {}, {}
    for part, bases in census(layout).items():
        for base in bases.tolist():
            name = f"n{base}"
            if not part.positions:
                parts[name] = nested.Particle(part, model.values[base : base + part.size])
            elif part.own.inputs:
                parts[name] = nested.unit("unused = 0", inputs=part.own.inputs)
            ends |= {base + offset: f"{name}.{slot}" for slot, offset in part.slots.items()}
    edges = link_edges(layout)
    weights = edges.weight * model.values[edges.gain]
    links = [
        nested.Link(ends[source], ends[target], weight, delay)
        for source, target, weight, delay in zip(
            edges.source, edges.target, weights, edges.delay, strict=True
        )
    ]
    return nested.compose(parts, links), dict(
        zip(paths_of(layout, list(ends)), ends.values(), strict=True)
    )


@pytest.mark.parametrize("seed", range(24))
def test_regrouping_changes_nothing_beyond_rounding(seed):
    model, options, dt = case(seed, noisy=False)
    flat, renamed = flattened(model)
    run = nested.simulate(model, 45 * dt, **options)
    options["inputs"] = {renamed[path]: given for path, given in options["inputs"].items()}
    flat_run = nested.simulate(flat, 45 * dt, **options)
    for path in model.states:
        assert_allclose(flat_run[renamed[path]], run[path], rtol=1e-11, atol=1e-11, err_msg=path)


@pytest.mark.parametrize("seed", range(32, 40))
def test_an_unrelated_part_changes_nothing(seed):
    model, options, dt = case(seed, noisy=True)
    stranger = random_model(np.random.default_rng(seed + 1000), 2, model.discrete, noisy=True)
    options["inputs"] = {"kept.I": stimulus}
    alone = nested.simulate(nested.compose({"kept": model}), 60 * dt, **options)
    beside = nested.simulate(
        nested.compose({"other": stranger.repeat(5), "kept": model}), 60 * dt, **options
    )
    assert_array_equal(beside["kept"], alone["kept"])
