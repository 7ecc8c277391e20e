"""The slow modes of a part's blanket, as in Friston et al. 2021. Internal states are deleted."""

import numpy as np

from nested._util.errors import NestedError
from nested.linear.eigen.arnoldi import growth
from nested.linear.eigen.realisations import Realisation
from nested.zoom.reduce.balanced import StateSpace
from nested.zoom.reduce.open_systems import OpenSystem
from nested.zoom.reduce.reduced_models import real_modes

LARGEST = 4000


def slow_modes(system: OpenSystem) -> StateSpace:
    """With no delays. The blanket is the states driven or read, and parents of the first."""
    terms = system.terms
    if terms.discrete or terms.is_state.sum() > LARGEST:
        raise NestedError(f"The slow modes need continuous time, and at most {LARGEST:,} states.")
    states, driven = np.flatnonzero(terms.is_state), terms.is_state.copy()
    driven[system.inputs] = True
    matrix = terms.matrix(terms.slope).tocsr()
    readout = Realisation(matrix, driven, np.zeros(0, int)).readout
    column = np.cumsum(driven) - 1
    flows, outputs = (matrix[states] @ readout).toarray(), readout[system.outputs].toarray()
    drift = flows[:, column[states]]
    inputs = flows[:, column[system.inputs]]
    outputs = outputs[:, column[states]]
    sensory = inputs.any(axis=1)
    own = np.flatnonzero(sensory | outputs.any(axis=0) | drift[sensory].any(axis=0))
    values, basis, blocks = real_modes(drift[np.ix_(own, own)])
    order = np.argsort(-growth(values, False), kind="stable")
    inverse = np.linalg.pinv(basis)[order]
    noise = inverse * terms.noise[states[own]]
    importance = 1 / np.maximum(-values.real[order], 1e-300)
    inputs, outputs = inverse @ inputs[own], outputs[:, own] @ basis[:, order]
    return StateSpace(blocks[np.ix_(order, order)], inputs, outputs, noise, importance)
