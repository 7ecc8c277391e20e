"""A small linear system as an ordinary particle."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
import scipy.sparse

from nested._util.arrays import Array
from nested.engine.plan.exemptions import TRUSTED
from nested.model.build import compose, unit
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.zoom.reduce.balanced import StateSpace
from nested.zoom.reduce.open_systems import OpenSystem

DENSE_SIZE = 40
WORST_CONDITION = 1e8


def mode_unit(discrete: bool, dt: float | None, noisy: bool, trusted: bool = False) -> Particle:
    equation = "x[t] = drive" if discrete else "dx/dt = drive"
    params = {TRUSTED: dt} if trusted and dt and not discrete else {}
    return unit(equation, params=params, inputs=["drive"], noise={"x": 0} if noisy else None, dt=dt)


def reduced_model(small: StateSpace, system: OpenSystem, dt: float) -> Particle:
    """Signals enter at ``senses.signal``, drive the ``modes``, and leave at ``acts.value``."""
    port = unit("value = signal + offset", params={"offset": 0}, inputs=["signal"])
    discrete = system.terms.discrete
    parts, links = {}, []
    for name, offsets in (("senses", -system.levels[0]), ("acts", system.levels[1])):
        if len(offsets):
            parts[name] = port.repeat(len(offsets)).set({"offset": offsets})
    if len(small.drift):
        drift, inputs, outputs, noise = _with_own_noise(small)
        parts["modes"] = mode_unit(discrete, dt, bool(noise.any()), trusted=True).repeat(len(drift))
        if noise.any():
            parts["modes"] = parts["modes"].set({"x.noise": noise})
        full = np.count_nonzero(drift, axis=0) > 2
        if full.any():  # these columns come first
            columns = f"modes[:{full.sum()}].x"
            links.append(Link(columns, "modes.drive", drift[:, full], float(discrete)))
        if not full.all():
            sparse = scipy.sparse.csr_array(drift * ~full)
            links.append(Link("modes.x", "modes.drive", sparse, float(discrete)))
        links.append(Link("modes.x", "acts.signal", outputs))
        if inputs.size:
            links.append(Link("senses.value", "modes.drive", inputs, float(discrete)))
    return compose(parts, [*links, *_direct_links(small, system)])


def _direct_links(small: StateSpace, system: OpenSystem) -> Iterator[Link]:
    if small.direct is not None:
        if small.direct.any():
            yield Link("senses.value", "acts.signal", scipy.sparse.csr_array(small.direct))
        return
    (before, after), direct = system.delays, system.direct
    for source, target, slope, lag in zip(
        direct.source, direct.target - len(before), direct.slope, direct.lag, strict=True
    ):
        delay = max(0.0, lag - before[source] - after[target])
        yield Link(f"senses[{source}].value", f"acts[{target}].signal", slope, delay)


def real_modes(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, a real basis, and the matrix in that basis, which has 2 by 2 blocks."""
    values, vectors = np.linalg.eig(matrix)
    blocks, basis = scipy.linalg.cdf2rdf(values, vectors)
    return values, basis, blocks


def _with_own_noise(small: StateSpace) -> tuple[Array, Array, Array, Array]:
    """Coordinates in which each state's noise is independent, and a large drift is sparse."""
    drift, inputs, outputs, noise = small.drift, small.inputs, small.outputs, small.noise
    if len(drift) > DENSE_SIZE:
        _, basis, blocks = real_modes(drift)
        if np.linalg.cond(basis) < WORST_CONDITION:
            drift, outputs = blocks, outputs @ basis
            inputs, noise = np.linalg.solve(basis, inputs), np.linalg.solve(basis, noise)
    amplitudes = np.zeros(len(drift))
    if noise.any():
        directions, sizes, _ = np.linalg.svd(noise, full_matrices=False)
        pivots = scipy.linalg.qr(directions.T, mode="r", pivoting=True)[1][: len(sizes)]
        turn, back = np.eye(len(drift)), np.eye(len(drift))
        turn[:, pivots], amplitudes[pivots] = directions, sizes
        back[:, pivots] = np.linalg.inv(turn)[:, pivots]
        drift, inputs, outputs = back @ drift @ turn, back @ inputs, outputs @ turn
    order = np.argsort(np.count_nonzero(drift, axis=0) <= 2, kind="stable")
    return drift[np.ix_(order, order)], inputs[order], outputs[:, order], amplitudes[order]
