"""``fit``, its result, and the comparison of several."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.special import ndtri, softmax

from nested.engine.stimuli import Stimulus
from nested.inference import laplace
from nested.inference.priors import Block, Prior, Unknowns
from nested.inference.problems import Problem
from nested.model.arrays import Array, whole_number
from nested.model.errors import NestedError, culprit, listing
from nested.model.noises import is_noisy
from nested.model.particle import Particle, require_particle
from nested.model.tree import table

REACH = float(ndtri(0.975))
ROWS_SHOWN = 20


class Fit:
    """A Gaussian posterior, over the logarithm of each unknown whose prior is log-normal.

    ``mean``, ``sd`` and ``interval`` are in each value's own units. Their keys are those of the
    priors, and ``(condition, path)`` for an effect.
    """

    def __init__(self, problem: Problem, posterior: laplace.Posterior) -> None:
        self._problem, self._posterior, self._unknowns = problem, posterior, problem.unknowns
        self.free_energy, self.converged = posterior.free_energy, posterior.converged
        self.iterations = posterior.iterations

    @cached_property
    def covariance(self) -> pd.DataFrame:
        spread, names = self._unknowns.spread, self._unknowns.names
        return pd.DataFrame(
            np.linalg.inv(self._posterior.precision) * np.outer(spread, spread), names, names
        )

    @cached_property
    def _figures(self) -> dict[Hashable, Array]:
        """For each prior: the means, the sds, and the two ends of the 95% intervals."""
        centres = self._unknowns.centre + self._unknowns.spread * self._posterior.point
        spreads, found = np.sqrt(self.covariance.to_numpy().diagonal()), {}
        for block in self._unknowns.blocks:
            centre, spread = (own[self._unknowns.places[block.key]] for own in (centres, spreads))
            mean = block.natural(centre + block.log * spread**2 / 2)
            sd = mean * np.sqrt(np.expm1(spread**2)) if block.log else spread
            found[block.key] = np.array(
                [mean, sd, *(block.natural(centre + end * spread) for end in (-REACH, REACH))]
            )
        return found

    def _by_key(self, rows: int | slice) -> dict[Any, Any]:
        def shaped(block: Block) -> Any:
            values = self._figures[block.key][rows]
            return values if block.plural else values[..., 0].tolist()

        return {block.key: shaped(block) for block in self._unknowns.blocks if len(block.addresses)}

    @property
    def mean(self) -> dict[Any, Any]:
        return self._by_key(0)

    @property
    def sd(self) -> dict[Any, Any]:
        return self._by_key(1)

    @property
    def interval(self) -> dict[Any, Any]:
        """The two ends of each 95% interval."""
        return self._by_key(slice(2, None))

    @property
    def noise(self) -> dict[str, float]:
        """The standard deviation of each channel's noise."""
        problem, point = self._problem, self._posterior.point
        floors = {
            name: float(self._unknowns.natural(own, point)[0])
            for name, own in problem.floors.items()
        }
        return floors | dict(
            zip(
                problem.channels,
                np.sqrt(
                    np.exp(-self._posterior.log_precisions) / (1 - problem.carried**2)
                ).tolist(),
                strict=True,
            )
        )

    def model_in(self, condition: Hashable | None) -> Particle:
        """The fitted model, with the effects of a condition."""
        model = self._problem.model
        if condition is not None and condition not in list(self._problem.conditions):
            raise NestedError(
                f"There is no condition {condition!r}, only {listing(self._problem.conditions)}."
            )
        return Particle(
            model.layout, self._unknowns.values(model, self._posterior.point[None], condition)[0]
        )

    @property
    def model(self) -> Particle:
        """At the posterior mode, with no effects."""
        return self.model_in(None)

    @property
    def data(self) -> Any:
        return self._problem.shaped([part.values for _, part in self._problem.parts])

    @cached_property
    def prediction(self) -> Any:
        """In the form of the data."""
        return self._problem.shaped(
            [own[0] for own in self._problem.predicted(self._posterior.point[None])]
        )

    def reduced(self, priors: Mapping[Any, Prior]) -> Fit:
        """The fit under other priors, by Bayesian model reduction. An sd of 0 fixes a value."""
        if not isinstance(priors, Mapping):
            raise NestedError(f"reduced takes a dict of new priors, got {priors!r:.60}.")
        self._require_known(priors)
        blocks = self._unknowns.blocks
        return self._under(
            Unknowns([b.with_prior(priors[b.key]) if b.key in priors else b for b in blocks])
        )

    def pruned(self, keys: Any = None) -> Fit:
        """Fix unknowns at their prior means, one at a time, while that raises the free energy."""
        keys = list(self.mean) if keys is None else keys if isinstance(keys, list) else [keys]
        self._require_known(keys)
        each, best = np.arange(len(self._unknowns.names)), self
        free = [at for key in keys for at in each[self._unknowns.places[key]].tolist()]
        while free := [at for at in free if best._unknowns.spread[at]]:
            # Savage and Dickey's ratio: the posterior density at the prior mean, over the prior's.
            variances = np.linalg.inv(best._posterior.precision).diagonal()[free]
            gains = -(np.log(variances) + best._posterior.point[free] ** 2 / variances) / 2
            if gains.max() <= 0:
                break
            old = best._unknowns
            spread = old.spread * (each != free[gains.argmax()])
            best = best._under(
                Unknowns([evolve(b, spread=spread[old.places[b.key]]) for b in old.blocks])
            )
        return best

    def _require_known(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            if key not in list(self.mean):
                raise NestedError(
                    f"{key!r} had no prior in the fit. Choose from {listing(self.mean)}."
                )

    def _under(self, new: Unknowns) -> Fit:
        old = self._unknowns
        faulty = np.flatnonzero((old.spread == 0) & ((new.spread > 0) | (new.centre != old.centre)))
        if (at := culprit(faulty)) is not None:
            raise NestedError(
                f"{old.names[at]} was fixed, so the fit says nothing of other values."
            )
        scale = np.where(old.spread > 0, old.spread, 1)
        change, point, precision = laplace.reduced(
            self._posterior, (new.centre - old.centre) / scale, new.spread / scale
        )
        problem = copy.copy(self._problem)
        problem.unknowns = new
        return Fit(
            problem,
            evolve(
                self._posterior,
                point=point,
                precision=precision,
                free_energy=self.free_energy + change,
            ),
        )

    def to_pandas(self) -> pd.DataFrame:
        """A row for each unknown, with its mean, its sd and the ends of its 95% interval."""
        figures = [self._figures[block.key] for block in self._unknowns.blocks]
        rows = np.hstack([np.zeros((4, 0)), *figures]).T
        return pd.DataFrame(rows, self._unknowns.names, ["mean", "sd", "2.5%", "97.5%"])

    def __repr__(self) -> str:
        found = self.to_pandas()
        rows = [[name, *(f"{one:.4g}" for one in own)] for name, *own in found.itertuples()]
        state = "converged" if self.converged else "NOT CONVERGED"
        lines = [f"{state} after {self.iterations} iterations; free energy {self.free_energy:.2f}"]
        lines += table(["", *found.columns], rows[:ROWS_SHOWN], 1)
        return "\n".join(lines + ["..."] * (len(rows) > ROWS_SHOWN))


def fit(
    model: Particle,
    data: Any,
    priors: Mapping[str, Prior],
    *,
    noise: Any = None,
    iterations: int = 128,
    inputs: Mapping[str, Stimulus] | None = None,
    dt: float | None = None,
    method: str = "heun",
    threads: int | None = None,
) -> Fit:
    """Fit parameters and initial values to data, by variational Laplace.

    Args:
        model: For time series, it runs from time 0 without its noise.
        data: A data frame indexed by time whose columns are paths, or ``CrossSpectra``; a list of
            those; or a dict of those, or of ``Condition``, by the name of the condition.
        priors: For each path, ``(mean, sd)`` or a ``LogNormal``.
        noise: The channels' noise, as a known sd or a ``LogNormal``, for all or by path. By
            default it is estimated under a broad prior.
        iterations: The most steps to try.
        inputs: As for ``simulate``, like the rest.

    >>> import nested, numpy as np, pandas as pd
    >>> decay = nested.unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.01)
    >>> seen = pd.DataFrame({"x": [0.62, 0.36, 0.23, 0.13]}, index=[1.0, 2, 3, 4])
    >>> round(fit(decay, seen, {"tau": nested.LogNormal(1, 1)}).mean["tau"], 1)
    2.0
    """
    options = {"inputs": inputs, "dt": dt, "method": method, "threads": threads}
    problem = Problem(require_particle(model, "The model"), data, priors, noise, options)
    result = Fit(problem, _searched(problem, whole_number(iterations, "iterations")))
    idle = (result._posterior.precision.diagonal() == 1) & (problem.unknowns.spread > 0)
    if idle.any():
        names = listing(compress(problem.unknowns.names, idle))
        warnings.warn(f"The prediction has no slope in {names}: the prior is kept.", stacklevel=2)
    if not result.converged:
        warnings.warn(
            f"The fit has not converged after {result.iterations} iterations, so do not rely on "
            "it. Allow more, or move the priors away from where the model jumps or diverges.",
            stacklevel=2,
        )
    return result


def _searched(problem: Problem, iterations: int) -> laplace.Posterior:
    """A model's own noise leaves residuals that last, so for such a model they are whitened."""
    start, added = np.zeros(len(problem.unknowns.names)), 0.0
    try:
        first = problem.evaluated(start)
    except NestedError as error:
        raise NestedError(f"The model cannot be run at the prior means. {error}") from None
    found = laplace.posterior(problem.tried, start, first, problem.noise, iterations)
    for _ in range(2 if problem.channels and is_noisy(problem.model) else 0):
        added, first = problem.carry_over(found.point), problem.evaluated(found.point)
        found = laplace.posterior(problem.tried, found.point, first, problem.noise, iterations)
    return evolve(found, free_energy=found.free_energy + added)


def compare(fits: Mapping[Hashable, Fit]) -> pd.DataFrame:
    """Rank fits of the same data, the best first. All are taken to be equally likely beforehand.

    The columns are ``free_energy``, its ``difference`` from the best, and ``probability``.
    """
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise NestedError("compare takes a dict of fits, by name.")
    (first_name, first), *_ = fits.items()
    for name, one in fits.items():
        if one._problem.fingerprint != first._problem.fingerprint:
            raise NestedError(f"{name!r} and {first_name!r} are fits of different data.")
        if not one.converged:
            raise NestedError(f"{name!r} has not converged, so its free energy means little.")
    energies = np.array([one.free_energy for one in fits.values()])
    columns = {
        "free_energy": energies,
        "difference": energies - energies.max(),
        "probability": softmax(energies),
    }
    return pd.DataFrame(columns, list(fits)).sort_values(
        "difference", ascending=False, kind="stable"
    )
