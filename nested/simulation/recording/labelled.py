"""Recordings with names on their axes, for runs and sweeps alike."""

from collections.abc import Callable
from typing import Any

from attrs import define

from nested._util.arrays import Array
from nested.model.layout import Layout
from nested.model.paths.kinds import SPIKES, kinds, state_addresses, variables
from nested.model.paths.naming import paths_of

AXES = {"time", "point", "repeat", "failed", "seed"}  # a variable with such a name gains a _


def recorded_paths(layout: Layout, record: tuple[str, ...] | None) -> list[str]:
    """By default, each kind of state. Spikes are events, and have no samples."""
    if record is None:
        return list(dict.fromkeys(paths_of(layout, state_addresses(layout), folded=True)))
    return [
        path
        for path in dict.fromkeys(record)
        if not (kinds(layout)[variables(layout, path).names] & SPIKES).any()
    ]


def name_for(path: str) -> str:
    """NetCDF allows no slash in a name."""
    clashes = path.rstrip("_") in AXES or path.rstrip("_").endswith("_match")
    return (f"{path}_" if clashes else path).replace("/", "\u2215") or "all states"


@define
class Labelled:
    """Arrays by name, the names of their own axes, and coordinates."""

    arrays: dict[str, Array]
    axes: dict[str, list[str]]
    coords: dict[str, Any]

    @staticmethod
    def of(read: Callable[[str], Array], layout: Layout, paths: list[str], time: Array) -> Labelled:
        found = Labelled({}, {}, {"time": time})
        for path in paths:
            name, match = name_for(path), variables(layout, path)
            found.arrays[name], found.axes[name] = read(path), ["time"]
            if match.plural:
                found.axes[name].append(f"{name}_match")
                found.coords[f"{name}_match"] = paths_of(layout, match.names)
        return found

    def to_xarray(self, leading: list[str], single: bool) -> Any:
        import xarray as xr

        dataset = xr.Dataset(
            {n: ([*leading, *self.axes[n]], a) for n, a in self.arrays.items()}, self.coords
        )
        return dataset[next(iter(self.arrays))] if single else dataset
