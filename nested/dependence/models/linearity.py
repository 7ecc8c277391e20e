"""Whether a model's linearisation describes its steady state under noise.

The model runs twice with common random numbers, once with full noise and once with so little that
only linear terms act. Scaled up, the second run is the linearisation's, with the same steps
and delays. So the two differ by what the linearisation leaves out, and not by chance.
"""

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.dependence.models.ensembles import RUNS, Ensemble, upstream_of
from nested.dependence.models.wells import Wells
from nested.linear.linearisation import Linearisation
from nested.model.paths.naming import path_of

FAINT = 1e-3
DURATION = 40  # relaxation times
MOST_ERROR = 0.3  # of the linearisation's path, in standard deviations
MOST_WORK = 2e8  # state-steps in one relaxation time
ROUNDING = 1e-10  # of a value, under which its changes count as none
REDUNDANT, RIDGE = 1e-6, 1e-3  # shares of a variance


def require_nearly_linear(near: Linearisation, variables: Array, *, means: bool = False) -> None:
    """Refuse unless these variables follow the linearisation, and with ``means``, its means too."""
    if near.exact:
        return
    near.require_noise("stationary density")
    if not near.terms.is_state[upstream_of(near, variables)].any():
        return
    ensemble = Ensemble(near, np.unique(variables))
    if ensemble.work > MOST_WORK:
        fault = "is too large or too stiff to check that its linearisation describes it"
    elif reason := _objection(ensemble, means):
        fault = f"is not described by its linearisation: {reason}"
    else:
        return
    raise NestedError(
        f"The noisy model {fault}. Measure a long run instead, by passing "
        "nested.simulate(model, ...) to leak or independence with nonlinear=True. For the local "
        "answer at the fixed point, pass nested.linearise(model)."
    )


def _objection(ensemble: Ensemble, means: bool) -> str | None:
    duration, count = DURATION * ensemble.lengthening, len(ensemble.variables)
    for refinement in ensemble.refinements:
        true, faint = ensemble.paired((1, FAINT), duration, refinement)
        if np.isfinite(true).all() and np.isfinite(faint).all():
            break
    else:
        return "its runs diverge"
    true, linear = (own.reshape(-1, own.shape[-1]) for own in (true, faint / FAINT))
    sizes = np.abs(ensemble.near.point[np.r_[ensemble.variables, ensemble.states]])
    floor = ROUNDING * np.maximum(sizes, 1e-3 * max(sizes.max(), np.abs(true).max(), 1e-100))
    spread = np.maximum(true.std(axis=0), floor / FAINT)
    missed = (true - linear)[:, :count] / spread[:count]
    errors = _errors(
        linear[:, :count] / spread[:count],
        missed if means else missed - missed.mean(axis=0),
        min(len(linear), duration * RUNS / 2),
    )
    if errors.max() > MOST_ERROR:
        path = path_of(ensemble.near.system.model.layout, ensemble.variables[errors.argmax()])
        return (
            f"under the same noise, the path of {path!r} departs from the linear one by "
            f"{errors.max():.2g} standard deviations, and the limit is {MOST_ERROR}"
        )
    return Wells(ensemble, spread[count:], refinement).objection()


def _errors(linear: Array, missed: Array, independent_samples: float) -> Array:
    """For each variable, the error of its path, or that of its residual given the others.

    Conditional dependence lies in those residuals, which may be far smaller than the whole.
    """
    errors = np.sqrt((missed**2).mean(axis=0))
    if 4 * len(errors) > independent_samples:
        return np.asarray(errors)
    variances, directions = np.linalg.eigh(linear.T @ linear / len(linear))
    precision = directions * ((variances > REDUNDANT) / (variances + RIDGE)) @ directions.T
    partial = ((missed @ precision) ** 2).mean(axis=0) / np.maximum(precision.diagonal(), 1)
    return np.asarray(np.maximum(errors, np.sqrt(partial)))
