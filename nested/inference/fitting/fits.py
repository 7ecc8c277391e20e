"""``fit``, its result, and the comparison of several."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from attrs import define, evolve
from scipy.special import ndtri, softmax

from nested._util.arrays import Array, whole_number
from nested._util.errors import NestedError, culprit, listing
from nested._util.pickling import reduce_with_functions
from nested._util.text import table
from nested.inference.fitting import laplace
from nested.inference.fitting.adequacy import Adequacy, assess
from nested.inference.fitting.priors import Block, Prior, Unknowns
from nested.inference.fitting.problems import Problem
from nested.inference.fitting.search import optimum
from nested.model.particle import Particle, require_particle
from nested.model.validate import refuse_spikes
from nested.simulation.stimuli import Stimulus

REACH = float(ndtri(0.975))
ROWS_SHOWN = 20


@define(eq=False, repr=False, slots=False)
class Fit:
    """A Gaussian posterior, over the logarithm of each unknown whose prior is log-normal.

    ``mean``, ``sd`` and ``interval`` are in each value's own units. Their keys are those of the
    priors, and ``(condition, path)`` for an effect. An unknown that rests on data which the fit
    does not explain has NaN for its ``sd`` and ``interval``, and its ``mean`` is the best tried.
    """

    _problem: Problem
    _posterior: laplace.Posterior
    _rugged: Array
    _assessed: Adequacy | None = None

    __reduce__ = reduce_with_functions

    @property
    def _unknowns(self) -> Unknowns:
        return self._problem.unknowns

    @property
    def free_energy(self) -> float:
        return self._posterior.free_energy

    @property
    def iterations(self) -> int:
        """The steps of the ascent that won."""
        return self._posterior.iterations

    @property
    def _adequacy(self) -> Adequacy:
        """A reduced fit runs the model only when this is first needed."""
        if self._assessed is None:
            found = self._problem.tried(self._posterior.point)
            self._assessed = assess(self._problem, self._posterior, found, self._rugged)
        return self._assessed

    @property
    def converged(self) -> bool:
        """Whether the search has settled, and the data that the unknowns rest on are explained."""
        adequacy = self._adequacy
        explains = not (adequacy.explains_nothing or adequacy.unsupported.any())
        return self._posterior.converged and explains

    @property
    def explained(self) -> float:
        """The mean of ``explained_by_channel``."""
        return self._adequacy.explained

    @property
    def explained_by_channel(self) -> dict[Any, float]:
        """The share of each channel's variance that is explained, or of its spectrum's deviance.

        It is 0 for a prediction no better than a constant. The keys are paths, or
        ``(condition, path)``.
        """
        return self._adequacy.shares

    @cached_property
    def covariance(self) -> pd.DataFrame:
        spread, names = self._unknowns.spread, self._unknowns.names
        spread = np.where(self._adequacy.unsupported, np.nan, spread)
        return pd.DataFrame(
            np.linalg.inv(self._adequacy.precision) * np.outer(spread, spread), names, names
        )

    @cached_property
    def _figures(self) -> dict[Hashable, Array]:
        """For each prior: the means, the sds, and the two ends of the 95% intervals."""
        centres = self._unknowns.centre + self._unknowns.spread * self._posterior.point
        spreads, found = np.sqrt(self.covariance.to_numpy().diagonal()), {}
        for block in self._unknowns.blocks:
            centre, spread = (own[self._unknowns.places[block.key]] for own in (centres, spreads))
            mean = block.natural(centre + block.log * np.nan_to_num(spread) ** 2 / 2)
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
                    np.exp(-self._posterior.log_precisions) / (1 - problem.autocorrelation**2)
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
        self._require_posterior(priors)
        blocks = self._unknowns.blocks
        return self._under(
            Unknowns([b.with_prior(priors[b.key]) if b.key in priors else b for b in blocks])
        )

    def pruned(self, keys: Any = None) -> Fit:
        """Fix unknowns at their prior means, one at a time, while that raises the free energy."""
        keys = list(self.mean) if keys is None else keys if isinstance(keys, list) else [keys]
        self._require_posterior(keys)
        each, best = np.arange(len(self._unknowns.names)), self
        free = [at for key in keys for at in each[self._unknowns.places[key]].tolist()]
        while free := [at for at in free if best._unknowns.spread[at]]:
            # The Savage-Dickey ratio: the posterior density at the prior mean, over the prior's.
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

    def _require_posterior(self, keys: Iterable[Hashable]) -> None:
        if self._adequacy.explains_nothing:
            raise NestedError("The fit explains nothing, so it has no posterior to reduce.")
        for key in keys:
            if key not in list(self.mean):
                raise NestedError(
                    f"{key!r} had no prior in the fit. Choose from {listing(self.mean)}."
                )
            if self._adequacy.unsupported[self._unknowns.places[key]].any():
                raise NestedError(
                    f"{key!r} rests on data that the fit does not explain, so it has no "
                    "posterior to reduce. Name only the others."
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
            self._rugged,
        )

    def to_pandas(self) -> pd.DataFrame:
        """A row for each unknown, with its mean, its sd and the ends of its 95% interval."""
        figures = [self._figures[block.key] for block in self._unknowns.blocks]
        rows = np.hstack([np.zeros((4, 0)), *figures]).T
        return pd.DataFrame(rows, self._unknowns.names, ["mean", "sd", "2.5%", "97.5%"])

    def _shortfalls(self) -> list[str]:
        """What the warnings and the repr say."""
        adequacy, found = self._adequacy, []
        unexplained = listing(dict.fromkeys(t.key for t in adequacy.traces if t.unexplained))
        if adequacy.explains_nothing:
            found.append(
                "The fit explains nothing of the data, so it has not converged and gives no "
                "intervals. Unless this is a null model, check the model, its inputs and the "
                "unit of time, or widen the priors."
            )
        elif adequacy.unsupported.any():
            names = listing(compress(self._unknowns.names, adequacy.unsupported))
            found.append(
                f"The fit explains nothing of {unexplained}, so it has not converged and gives "
                f"no intervals for {names}. Check that part of the model, or widen its priors."
            )
        elif unexplained:
            found.append(f"The fit explains nothing of {unexplained}. No interval rests on that.")
        noisier = [t for t in adequacy.traces if t.excess > 1 and not t.unexplained]
        if noisier and not adequacy.explains_nothing:
            worst = max(noisier, key=lambda trace: trace.excess)
            found.append(
                f"The residuals of {worst.key!r} are {np.sqrt(worst.excess):.3g} times as large "
                "as noise= allows, so it or the model is wrong. The intervals are widened to "
                "match, but the free energy is not corrected."
            )
        if not self._posterior.converged and not adequacy.explains_nothing:
            found.append(
                f"The fit has not converged after {self.iterations} iterations, so do not rely on "
                "it. Allow more, or move the priors away from where the model jumps or diverges."
            )
        return found

    def __repr__(self) -> str:
        found = self.to_pandas()
        rows = [
            [name, *("-" if np.isnan(one) else f"{one:.4g}" for one in own)]
            for name, *own in found.itertuples()
        ]
        state = "converged" if self.converged else "NOT CONVERGED"
        heading = (
            f"{state} after {self.iterations} iterations; free energy {self.free_energy:.2f}; "
            f"explains {self.explained:.1%} of the data"
        )
        lines = [heading, *self._shortfalls(), *table(["", *found.columns], rows[:ROWS_SHOWN], 1)]
        return "\n".join(lines + ["..."] * (len(rows) > ROWS_SHOWN))


def fit(
    model: Particle,
    data: Any,
    priors: Mapping[str, Prior],
    *,
    noise: Any = None,
    iterations: int = 128,
    search: bool = True,
    inputs: Mapping[str, Stimulus] | None = None,
    dt: float | None = None,
    method: str | None = None,
    tolerance: float | None = None,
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
        iterations: The most steps in one ascent. The scans of the priors grow with it too.
        search: Look for a better optimum than the one that is nearest to the prior means.
        inputs: As for ``simulate``, like the rest.

    >>> import nested, numpy as np, pandas as pd
    >>> decay = nested.unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.01)
    >>> seen = pd.DataFrame({"x": [0.62, 0.36, 0.23, 0.13]}, index=[1.0, 2, 3, 4])
    >>> round(fit(decay, seen, {"tau": nested.LogNormal(1, 1)}).mean["tau"], 1)
    2.0
    """
    options: dict[str, Any] = {"inputs": inputs, "dt": dt, "threads": threads}
    options |= {"method": method, "tolerance": tolerance}
    refuse_spikes(
        require_particle(model, "The model").layout,
        "fit follows slopes, and a spike's time moves in whole steps. Search with sweep instead.",
    )
    problem = Problem(model, data, priors, noise, options)
    result = Fit(problem, *optimum(problem, whole_number(iterations, "iterations"), search))
    idle = (result._posterior.precision.diagonal() == 1) & (problem.unknowns.spread > 0)
    if idle.any():
        names = listing(compress(problem.unknowns.names, idle))
        warnings.warn(f"The prediction has no slope in {names}: the prior is kept.", stacklevel=2)
    for shortfall in result._shortfalls():
        warnings.warn(shortfall, stacklevel=2)
    return result


def compare(fits: Mapping[Hashable, Fit]) -> pd.DataFrame:
    """Rank fits of the same data, the best first. All are taken to be equally likely beforehand.

    The columns are ``free_energy``, its ``difference`` from the best, and ``probability``. A fit
    that explains nothing may take part, as a null model, if another explains something.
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
        if not one._posterior.converged:
            raise NestedError(f"{name!r} has not converged, so its free energy means little.")
    if all(one._adequacy.explains_nothing for one in fits.values()):
        raise NestedError("Each of these fits explains nothing, so their ranking means nothing.")
    energies = np.array([one.free_energy for one in fits.values()])
    columns = {
        "free_energy": energies,
        "difference": energies - energies.max(),
        "probability": softmax(energies),
    }
    return pd.DataFrame(columns, list(fits)).sort_values(
        "difference", ascending=False, kind="stable"
    )
