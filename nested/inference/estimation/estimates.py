"""``estimate``: a sparse linear model of recordings whose equations are not known."""

from textwrap import shorten
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
from attrs import astuple, frozen

from nested._util.arrays import Array, positive_number
from nested._util.errors import NestedError, culprit
from nested._util.text import counted
from nested.blankets.partitions import Partition, require_partition
from nested.blankets.roles import ROLES
from nested.dependence.data.autoregression import Windows
from nested.dependence.data.recordings import Recordings, RunTable, entries
from nested.dependence.gaussian import standardised, whiten
from nested.inference.estimation.wirings import FINE, Lags, SparseDrift, reversible, same_time_pairs
from nested.model.build import compose, unit
from nested.model.display import preformatted
from nested.model.links.link import Link
from nested.model.particle import Particle

SAMPLES_PER_CHANNEL = 2
REDUNDANT = 1e-9
ALIASED = "the lags do not rule out a whole turn more or less between samples"
ASSUMED = f"A rotation that seems to take over {FINE} samples a cycle is taken not to be aliased."
SUPERSET = (
    "Every pair that the lags tie to a rotation is kept, so some may be false, and their weights "
    "say little. A rotation by almost exactly whole or half turns a sample may lack its pairs."
)


@frozen(eq=False, repr=False)
class Estimate(Particle):
    """A particle whose state ``channels[name].x`` is a channel's departure from its mean.

    Attributes:
        edges: A row for each, with its ``source``, ``target``, ``weight`` and ``sd``.
        evidence: ``"lags"``; ``"same time"``, which gives every edge both directions; or
            ``"mixed"``, which does so only among the channels that ``note`` names.
        note: Why the lags were not used, what their use assumes, and what was set aside.
    """

    channels: tuple[Any, ...]
    edges: pd.DataFrame
    evidence: str
    note: str

    def in_data(self, partition: Partition) -> Partition:
        """A partition of the states, in the names of the recordings' columns."""
        names = dict(zip(self.states, self.channels, strict=True))
        roles = require_partition(partition)
        return Partition(
            *(
                [names[s] for path in getattr(roles, role) for s in self.paths(path)]
                for role in ROLES
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, astuple(self, recurse=False)

    def _repr_html_(self) -> str:
        return preformatted(repr(self)) + self.edges.to_html(max_rows=20)

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.channels), 'channel')} and {counted(len(self.edges), 'edge')}"
        source = "same-time dependence" if self.evidence == "same time" else "their lags"
        return f"<Estimate of {sizes}, from {source}>\n{self.note}".rstrip()


def estimate(
    recordings: Any,
    channels: Any = None,
    *,
    interval: float | None = None,
    confounds: Any = None,
    evidence: Literal["lags", "same time"] | None = None,
    alpha: float = 0.05,
) -> Estimate:
    """Estimate ``dx = A x dt + noise``, with few edges in A, from one or several recordings.

    Args:
        recordings: A run or a table, or a list of those, as for ``independence``.
        channels: The columns or paths to use. By default all, less the confounds.
        interval: The time between samples. By default that of a run or of a table's index,
            and else 1.
        confounds: As for ``independence``.
        evidence: What chooses the edges. By default the lags, except where they belie such a model
            or leave the speed of a rotation open. ``"lags"`` then takes the slowest.
        alpha: From lags, the chance of any false edge. Otherwise, the expected share of them.

    >>> import nested
    >>> pair = nested.unit("da/dt = -a; db/dt = a - b", noise={"a": 1, "b": 1}, dt=0.01)
    >>> estimate(nested.simulate(pair, 1000, every=0.5, seed=0)).edges.source.tolist()
    ['a']
    """
    if evidence not in (None, "lags", "same time"):
        raise NestedError(f"evidence must be 'lags' or 'same time', got {evidence!r:.60}.")
    if positive_number(alpha, "alpha") >= 1:
        raise NestedError(f"alpha is a probability, so it must be under 1, got {alpha}.")
    source = Recordings(recordings, confounds)
    names = _names(source, channels, confounds)
    series, scale = _standardised(source, names)
    interval = positive_number(_interval(source) if interval is None else interval, "interval")
    lags = Lags(series)
    objection = lags.objection()
    if evidence == "lags" and lags.too_fast:
        raise NestedError(f"The lags give no drift, since {objection}. Use evidence='same time'.")
    if evidence == "same time" or (objection and not evidence):
        adjacent, aside = same_time_pairs(series, alpha)
        notes = [] if evidence else [f"The lags give no directions, since {objection}."]
        if not evidence and (rotating := lags.rotating_pairs(alpha)).any():
            adjacent, aside = adjacent | rotating, aside & ~rotating
            notes += [SUPERSET]
        if count := np.triu(aside).sum():
            notes += [f"Set aside as weaker than a path: {counted(count, 'significant pair')}."]
        return _built(reversible(series, adjacent), names, scale, interval, "same time", notes)
    wiring, doubted, assumed = lags.wiring(alpha)
    used, notes = "lags", [ASSUMED] if assumed else []
    if doubted.any() and evidence:
        notes = [f"This takes every rotation to be slower than the sampling, though {ALIASED}."]
    elif doubted.any():
        wiring, affected = lags.undirected(wiring, doubted)
        used = "mixed" if np.any((wiring.drift != 0) != (wiring.drift.T != 0)) else "same time"
        among = ", ".join(str(names[at]) for at in np.flatnonzero(affected))
        notes += [f"No directions among {shorten(among, 80)}, since {ALIASED}.", SUPERSET]
    return _built(wiring, names, scale, interval, used, notes)


def _interval(source: Recordings) -> float:
    if np.isnan(source.step):
        raise NestedError(
            "The index holds dates or durations. Give interval= in your unit of time."
        )
    return source.step


def _names(source: Recordings, channels: Any, confounds: Any) -> list[Any]:
    first = source.tables[0]
    if channels is None:
        named = entries(confounds) if isinstance(confounds, str | list | tuple) else []
        skipped = [name for name in named if isinstance(name, str | int)]
        everything = first.unobserved([""]) if isinstance(first, RunTable) else list(first.names)
        return [one for name in everything for one in first.expand(name) if one not in skipped]
    return list(dict.fromkeys(one for name in entries(channels) for one in first.expand(name)))


def _standardised(source: Recordings, names: list[Any]) -> tuple[list[Array], Array]:
    if not names:
        raise NestedError("There is no channel to estimate.")
    cleaned = source.cleaned(names)
    series, spent = [values for values, _ in cleaned], sum(len(own) for _, own in cleaned)
    source.require_samples(
        list(map(len, Windows(series, 1).ends)),
        SAMPLES_PER_CHANNEL * len(names) + spent,
        f"{len(names):,} channels",
    )
    samples = Windows(series, 0)
    [gram] = samples.grams(1)
    kept = whiten(standardised(gram)[None], len(names), 0, REDUNDANT).weights[0].diagonal() > 0
    if (at := culprit(np.flatnonzero(~kept))) is not None:
        fault = "a sum of other channels" if gram[at, at] else "constant, or fixed by the confounds"
        raise NestedError(f"The channel {names[at]!r} is {fault}. Leave it out, with channels=.")
    scale = np.sqrt(gram.diagonal() / samples.count)
    return [one / scale[:, None] for one in series], scale


def _built(
    wiring: SparseDrift,
    names: list[Any],
    scale: Array,
    interval: float,
    evidence: str,
    notes: list[str],
) -> Estimate:
    drift, sd = (own * np.outer(scale, 1 / scale) / interval for own in (wiring.drift, wiring.sd))
    between = drift - np.diag(drift.diagonal())
    pace = np.abs(np.linalg.eigvals(wiring.drift)).max()
    channel = unit(
        "dx/dt = drive - decay*x",
        params={"decay": 1},
        inputs=["drive"],
        noise={"x": 1},
        scale="channel",
        dt=interval / max(1, int(np.ceil(10 * pace))),
    )
    values = {"decay": -drift.diagonal(), "x.noise": wiring.noise * scale / np.sqrt(interval)}
    link = Link("channels.x", "channels.drive", scipy.sparse.csr_array(between), name="coupling")
    model = compose({"channels": channel.repeat(names).set(values)}, link)
    sources, targets = np.nonzero(between.T)
    labels = pd.Series(names).to_numpy()
    columns = {
        "source": labels[sources],
        "target": labels[targets],
        "weight": drift[targets, sources],
        "sd": sd[targets, sources],
    }
    edges, note = pd.DataFrame(columns), " ".join(notes)
    return Estimate(model.layout, model.values, tuple(names), edges, evidence, note)
