"""Small linear systems that several tests share."""

import numpy as np
import scipy.sparse

from nested import Link, compose, unit

LEAKY = unit("dx/dt = -a*x + I", params={"a": 1}, inputs=["I"], noise={"x": 1}, dt=0.01)


def delayed(a, b, delay):
    """dx/dt = -a x - b x(t - delay) + noise."""
    return compose({"u": LEAKY.set({"a": a})}, [Link("u.x", "u.I", -b, delay, name="back")])


def assert_same_set(found, expected, tolerance):
    distances = np.abs(np.subtract.outer(found, expected))
    assert len(found) == len(expected)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < tolerance


def random_network(seed, size, delay, discrete=False):
    rng = np.random.default_rng(seed)
    text = "x[t] = a*x[t-1] + I[t-1]" if discrete else "dx/dt = y; dy/dt = I - a*y - w*x"
    params = {"a": 0.3, "w": 1}
    cells = unit(text, params=params, inputs=["I"], noise={"x": 1}).repeat(size)
    cells = cells.set({"a": rng.uniform(0.3, 0.6, size), "w": rng.uniform(1, 9, size)})
    weights = rng.normal(size=(size, size)) * (rng.random((size, size)) < 8 / size) / 10
    delays = delay * rng.random((size, size))
    return compose({"n": cells}, Link("n.x", "n.I", scipy.sparse.csr_array(weights), delays))


STAGE = unit("dx/dt = -x + I", inputs=["I"], noise={"x": 1})


def chain(count, forward, back, cell=STAGE, ring=False):
    weights = forward * np.eye(count, k=-1) + back * np.eye(count, k=1)
    weights[[0, -1], [-1, 0]] = (forward, back) if ring else 0
    link = Link("c.x", "c.I", scipy.sparse.csr_array(weights), float(cell.discrete))
    return compose({"c": cell.repeat(count)}, link)
