"""Priors, and the vector of unknowns that they lay out."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, joined, real_array
from nested._util.errors import NestedError, culprit
from nested.model.particle import Particle, settable
from nested.model.paths.naming import path_of, paths_of
from nested.model.paths.select import select


@frozen
class Normal:
    """The same as ``(mean, sd)``. If ``shared``, all that a path matches take one value."""

    mean: Any
    sd: Any
    shared: bool = False


@frozen
class LogNormal:
    """For a positive value, whose logarithm has the standard deviation ``sd``."""

    median: Any
    sd: Any
    shared: bool = False


Prior = tuple[Any, Any] | Normal | LogNormal


@frozen(eq=False)
class Block:
    """The unknowns of one prior. ``centre`` and ``spread`` are of their logarithms if ``log``.

    Under a ``condition`` they multiply the values at ``addresses``, and otherwise replace them.
    """

    key: Hashable
    names: list[str]
    addresses: Array
    centre: Array
    spread: Array
    log: bool
    plural: bool
    condition: Hashable | None = None

    def natural(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(values) if self.log else values)

    def with_prior(self, prior: Any) -> Block:
        centre, spread, log, _ = _read(prior, self.key, len(self.centre))
        if log != self.log:
            raise NestedError(f"The prior of {self.key!r} must stay {'log-' * self.log}normal.")
        return evolve(self, centre=centre, spread=spread)


def _read(prior: Any, key: Hashable, matches: int) -> tuple[Array, Array, bool, bool]:
    if isinstance(prior, tuple | list) and len(prior) == 2:
        prior = Normal(*prior)
    if not isinstance(prior, Normal | LogNormal):
        raise NestedError(
            f"The prior of {key!r} must be (mean, sd) or a LogNormal, got {prior!r:.60}."
        )
    log, count = isinstance(prior, LogNormal), 1 if prior.shared else matches
    given = prior.median if isinstance(prior, LogNormal) else prior.mean, prior.sd
    centre, spread = (real_array(own, f"The prior of {key!r}") for own in given)
    if {centre.shape, spread.shape} - {(), (count,)}:
        raise NestedError(f"The prior of {key!r} needs one number, or one for each of {count}.")
    if (
        not np.isfinite(centre + spread).all()
        or (spread < 0).any()
        or (log and (centre <= 0).any())
    ):
        needs = "a positive median" if log else "a mean"
        raise NestedError(
            f"The prior of {key!r} needs {needs} and an sd of 0 or more, both finite."
        )
    return (
        np.broadcast_to(np.log(centre) if log else centre, count),
        np.broadcast_to(spread, count),
        log,
        prior.shared,
    )


def blocks_of(
    model: Particle, priors: Mapping[str, Prior], condition: Hashable | None = None
) -> list[Block]:
    if not isinstance(priors, Mapping):
        raise NestedError(f"Priors are a dict such as {{'tau': (10, 2)}}, got {priors!r:.60}.")
    blocks = []
    for path, prior in priors.items():
        try:
            addresses = settable(model.layout, path)
        except NestedError as error:
            raise NestedError(f"The prior on {path!r}: {error}") from None
        key = path if condition is None else (condition, path)
        centre, spread, log, shared = _read(prior, key, len(addresses))
        names = [path] if shared else paths_of(model.layout, addresses)
        names = names if condition is None else [f"{name} in {condition}" for name in names]
        plural = select(model.layout, path).plural and not shared
        blocks.append(Block(key, names, addresses, centre, spread, log, plural, condition))
    taken = joined(block.addresses for block in blocks)
    if (address := culprit(np.flatnonzero(np.bincount(taken) > 1))) is not None:
        raise NestedError(f"{path_of(model.layout, int(address))!r} has two priors. Give it one.")
    return blocks


def noise_block(channel: str, prior: Any) -> Block:
    centre, spread, log, _ = _read(prior, f"the noise of {channel}", 1)
    if not log:
        raise NestedError(f"The noise of {channel!r} must be a positive number or a LogNormal.")
    return Block(
        ("noise", channel), [f"noise of {channel}"], np.zeros(0, int), centre, spread, True, False
    )


class Unknowns:
    """A *point* holds each unknown in prior standard deviations from its prior mean."""

    def __init__(self, blocks: list[Block]) -> None:
        ends = np.cumsum([0, *(len(block.centre) for block in blocks)]).tolist()
        self.blocks = blocks
        self.places = {block.key: slice(*ends[at : at + 2]) for at, block in enumerate(blocks)}
        self.centre, self.spread = (
            joined((getattr(b, name) for b in blocks), float) for name in ("centre", "spread")
        )
        self.names = [name for block in blocks for name in block.names]

    def natural(self, block: Block, points: Array) -> Array:
        return block.natural((self.centre + self.spread * points)[..., self.places[block.key]])

    def values(self, model: Particle, points: Array, condition: Hashable | None) -> Array:
        """The model's values at each point, ``[point, address]``."""
        values = np.tile(model.values, (len(points), 1))
        for block in self.blocks:
            if block.condition is None and len(block.addresses):
                values[:, block.addresses] = self.natural(block, points)
            elif block.condition == condition and len(block.addresses):
                values[:, block.addresses] *= self.natural(block, points)
        return values
