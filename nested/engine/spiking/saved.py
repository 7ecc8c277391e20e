"""The states of synapses apart from any table, as a checkpoint holds them."""

from collections.abc import Mapping

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, joined
from nested._util.hashing import text_hashes
from nested.engine.plan.spikes.routes import Route

Factors = tuple[float, float]  # a state is its stored value times the first, plus the second
UNSCALED = 1.0, 0.0

# The address of a link's gain, its ordinal among the links that share that, and a state's hash.
Key = tuple[int, int, int]


@frozen
class SavedSynapses:
    """For each state of each instance of a link: the values edge by edge, and their factors.

    A run that ends with values that are not finite fails, so NaN can mark an edge that is new.
    """

    states: dict[Key, tuple[Array, Factors]]

    @staticmethod
    def empty() -> SavedSynapses:
        return SavedSynapses({})

    @staticmethod
    def of(arrays: Mapping[str, Array]) -> SavedSynapses:
        """From what ``arrays`` gave."""
        rows, factors = arrays["synapses"].tolist(), arrays["synapse factors"].tolist()
        values = np.split(arrays["synapse values"], np.cumsum(arrays["synapses"][:, -1], dtype=int))
        listed = zip(rows, values, factors, strict=False)
        return SavedSynapses({(a, b, c): (own, (f, g)) for (a, b, c, _), own, (f, g) in listed})

    def arrays(self) -> dict[str, Array]:
        """Their names are part of the saved format."""
        rows = [(*key, len(values)) for key, (values, _) in self.states.items()]
        return {
            "synapses": np.array(rows, np.int64).reshape(-1, 4),
            "synapse factors": np.array([own for _, own in self.states.values()]).reshape(-1, 2),
            "synapse values": joined((values for values, _ in self.states.values()), float),
        }

    def add(self, route: Route, name: str, values: Array, factors: Factors = UNSCALED) -> None:
        for key, own in zip(_keys(route, name), values.reshape(len(route.bases), -1), strict=True):
            self.states[key] = own, factors

    def read(self, route: Route, name: str, factors: Factors = UNSCALED) -> Array:
        """For the route's edges in order, as they are stored under some factors."""
        values = np.full((len(route.bases), route.count // len(route.bases)), np.nan)
        for key, instance in zip(_keys(route, name), values, strict=True):
            if key in self.states:
                instance[:], (scale, shift) = self.states[key]
                if not np.allclose((scale, shift), factors, 1e-14, 0):
                    instance[:] = (instance * scale + shift - factors[1]) / factors[0]
        return values.ravel()

    def by_point(self, size: int) -> dict[int, SavedSynapses]:
        """For models of this size that ran side by side."""
        found: dict[int, SavedSynapses] = {}
        for (gain, *rest), own in self.states.items():
            point = found.setdefault(gain // size, SavedSynapses.empty())
            point.states[gain % size, rest[0], rest[1]] = own
        return found


def _keys(route: Route, name: str) -> list[Key]:
    state = int(text_hashes([name]).view(np.int64)[0])
    return [(gain, route.ordinal, state) for gain in (route.bases + route.wire.gain).tolist()]
