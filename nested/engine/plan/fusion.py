"""Group a model's units by kind, after joining those that a link ties copy to copy.

A joined kind, such as a column of four populations, becomes one loop body with its links
written in. What is joined depends on paths and shapes, never on the values of weights.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, shifted
from nested.engine.plan.optimise import optimised
from nested.equations.equations import Equations
from nested.model.flatten import census
from nested.model.layout import Assembly, Layout, per_layout
from nested.model.links.ends import whole_copies
from nested.model.links.wires import Wire, wires
from nested.model.paths.kinds import PASSES_ON, kinds

# These limits keep code size a matter of the kinds of unit, whatever their number.
MAX_BUNDLES = 16
MAX_UNITS = 32
MAX_OPERATIONS = 300
MAX_MATRIX = 64
MAX_UNROLLED = 90
MAX_EXTRA_KINDS = 16
FEW_COPIES = 64  # more than this fill enough vectors by themselves

# A variable of a kind: the position of its unit, and its offset there.
Site = tuple[int, int]


@frozen
class Inlined:
    source: Site
    target: Site
    weighted: bool


@frozen(eq=False)
class Bundle:
    """Copies of one kind. Each array has a row for each copy.

    In a pool, the copies differ in the numbers of their equations, and ``numbers`` has each unit's.
    """

    units: tuple[Equations, ...]
    inlined: tuple[Inlined, ...]
    bases: Array
    weights: Array
    gains: Array
    numbers: tuple[Array, ...] = ()

    @cached_property
    def kind(self) -> object:
        return tuple(unit.key for unit in self.units), self.inlined

    @property
    def count(self) -> int:
        return len(self.bases)

    @property
    def operations(self) -> int:
        return len(self.inlined) + sum(unit.key.count("\n") for unit in self.units)

    @property
    def sites(self) -> list[Site]:
        """Those of the variables."""
        counts = (len(unit.slots) - len(unit.params) for unit in self.units)
        return [(member, at) for member, count in enumerate(counts) for at in range(count)]

    def one_by_one(self) -> list[Bundle]:
        rows = zip(self.bases[:, None], self.weights[:, None], self.gains[:, None], strict=True)
        return [Bundle(self.units, self.inlined, *row) for row in rows]

    def addresses(self, site: Site) -> Array:
        return self.bases[:, site[0]] + site[1]

    def placed(self, starts: Array) -> Bundle:
        count = len(starts) * self.count
        bases, gains = (
            shifted(starts, a).reshape(count, a.shape[1]) for a in (self.bases, self.gains)
        )
        return evolve(
            self, bases=bases, gains=gains, weights=np.tile(self.weights, (len(starts), 1))
        )


@frozen
class Fused:
    bundles: list[Bundle]
    inlined_wires: frozenset[Wire] = frozenset()


def fuse(layout: Layout) -> Fused:
    """One bundle for each kind in the whole model."""
    parts = census(layout)
    apart = _stacked(_alone(part).placed(at) for part, at in parts.items() if _has_variables(part))
    joined = _stacked(_fused(layout).bundles)
    if len(joined) > len(apart) + MAX_EXTRA_KINDS:
        return Fused(apart)
    return Fused(joined, frozenset().union(*(_fused(part).inlined_wires for part in parts)))


def pooled(bundles: list[Bundle], fed: Array, read: Array, dtype: str) -> list[Bundle]:
    """Stack the small bundles that differ only in the numbers typed in their equations.

    ``fed`` and ``read`` mark addresses. They must agree, so that a pool stores just what its
    members would.
    """
    pools: dict[object, list[Bundle]] = {}
    for bundle in bundles:
        key: object = bundle
        if len(bundles) > 1 and bundle.count < FEW_COPIES:
            units = list(map(optimised, bundle.units))
            addresses = np.hstack([bundle.addresses(site)[:, None] for site in bundle.sites])
            ends = (marked[addresses].any(axis=0).tobytes() for marked in (fed, read))
            # Numbers in functions of time must keep their double precision.
            if dtype == "float64" or not any(unit.timed for unit in bundle.units):
                key = tuple(unit.template for unit in units), bundle.inlined, *ends
        pools.setdefault(key, []).append(bundle)
    return [alike[0] if len(alike) == 1 else _pool(alike) for alike in pools.values()]


def _pool(alike: list[Bundle]) -> Bundle:
    counts = [bundle.count for bundle in alike]
    numbers = tuple(
        np.repeat([optimised(unit).numbers for unit in units], counts, axis=0)
        for units in zip(*(bundle.units for bundle in alike), strict=True)
    )
    return evolve(alike[0], numbers=numbers, **_concatenated(alike, axis=0))


def _has_variables(layout: Layout) -> bool:
    return len(layout.slots) > len(layout.own.params)


def _alone(layout: Layout) -> Bundle:
    own = Equations(inputs=layout.own.inputs) if isinstance(layout, Assembly) else layout.own
    return Bundle((own,), (), np.zeros((1, 1), int), np.zeros((1, 0)), np.zeros((1, 0), int))


def _stacked(bundles: Iterable[Bundle]) -> list[Bundle]:
    by_kind: dict[object, list[Bundle]] = {}
    for bundle in bundles:
        by_kind.setdefault(bundle.kind, []).append(bundle)
    return [
        alike[0] if len(alike) == 1 else evolve(alike[0], **_concatenated(alike, axis=0))
        for alike in by_kind.values()
    ]


def _concatenated(bundles: list[Bundle], axis: int) -> dict[str, Any]:
    return {
        name: np.concatenate([getattr(bundle, name) for bundle in bundles], axis)
        for name in ("bases", "weights", "gains")
    }


@per_layout
def _fused(layout: Layout) -> Fused:
    own = [_alone(layout)] if _has_variables(layout) else []
    inner = [(_fused(child).bundles, layout.offsets[at]) for child, at in layout.positions.items()]
    total = len(own) + sum(len(bundles) * len(starts) for bundles, starts in inner)
    if isinstance(layout, Assembly) and total <= MAX_BUNDLES:
        each = [
            b.placed(start)
            for bundles, starts in inner
            for start in starts[:, None]
            for b in bundles
        ]
        return _best_join(layout, sorted(own + each, key=lambda bundle: bundle.bases[0, 0]))
    placed = own + [bundle.placed(starts) for bundles, starts in inner for bundle in bundles]
    return Fused(_stacked(placed) if len(placed) > MAX_BUNDLES else placed)


@frozen
class _Pairing:
    """One column of edges that joins copy i of a bundle to copy i of another."""

    wire: Wire
    source: tuple[int, Site]
    target: tuple[int, Site]
    weights: Array
    copying: bool = False

    @property
    def weighted(self) -> bool:
        return not self.copying and (bool(self.wire.link) or len(self.wire.sources) > 1)


def _best_join(assembly: Assembly, bundles: list[Bundle]) -> Fused:
    """A few light copies cost less written out one by one than with their links gathered."""
    joined = _join(assembly, bundles)
    prompt = {wire for wire in wires(assembly) if not wire.delayed}
    light = sum(bundle.count * (bundle.operations + 10) for bundle in bundles) <= MAX_UNROLLED
    if light and joined.inlined_wires != prompt:
        unrolled = _join(assembly, [one for bundle in bundles for one in bundle.one_by_one()])
        if unrolled.inlined_wires == prompt:
            return unrolled
    return joined


def _join(assembly: Assembly, bundles: list[Bundle]) -> Fused:
    pairings = [
        pairing for wire in wires(assembly) for pairing in _pairings(assembly, wire, bundles)
    ]
    if len(pairings) > MAX_OPERATIONS:
        return Fused(bundles)
    component = list(range(len(bundles)))
    # A wire is written in whole or not at all.
    first_end = {pairing.wire: pairing.source[0] for pairing in pairings}
    for pairing in pairings:
        linked = {
            component[at] for at in (pairing.source[0], pairing.target[0], first_end[pairing.wire])
        }
        component = [min(linked) if label in linked else label for label in component]
    result, inlined = [], set()
    for label in dict.fromkeys(component):
        members = {at: bundle for at, bundle in enumerate(bundles) if component[at] == label}
        own_pairings = [pairing for pairing in pairings if pairing.target[0] in members]
        merged = _merge(members, own_pairings)
        if len(merged.units) <= MAX_UNITS and merged.operations <= MAX_OPERATIONS:
            result.append(merged)
            inlined |= {pairing.wire for pairing in own_pairings}
        else:
            result += members.values()
    return Fused(result, frozenset(inlined))


def _pairings(assembly: Assembly, wire: Wire, bundles: list[Bundle]) -> list[_Pairing]:
    """The wire as pairings, or none if it cannot be written into a loop body."""
    link = wire.link
    if wire.delayed or wire.spikes:
        return []
    if link and link.pairwise:
        source, target = _locate(wire.sources, bundles), _locate(wire.targets, bundles)
        if source and target:
            # With no weight in between, a link's generated parts share such work as sin(theta).
            plain = not link.name and isinstance(link.weight, float) and link.weight == 1
            copying = plain and whole_copies(assembly, wire.targets).min() >= 0
            return [_Pairing(wire, source, target, wire.edges().weight, copying)]
    if len(wire.sources) * len(wire.targets) > MAX_MATRIX:
        return []
    edges = wire.edges()
    pairs = list(zip(edges.source.tolist(), edges.target.tolist(), strict=True))
    weights = dict.fromkeys(pairs, 0.0)
    if link and np.ndim(link.weight) == 2:
        if (kinds(assembly)[wire.sources] & PASSES_ON).any():
            return []  # a zero entry could close a loop
        weights = dict.fromkeys(product(wire.sources.tolist(), wire.targets.tolist()), 0.0)
    for pair, weight in zip(pairs, edges.weight, strict=True):
        weights[pair] += weight
    pairings = []
    for (start, end), weight in weights.items():
        source, target = _locate(np.array([start]), bundles), _locate(np.array([end]), bundles)
        if not source or not target:
            return []
        pairings.append(_Pairing(wire, source, target, np.array([weight])))
    return pairings


def _locate(addresses: Array, bundles: list[Bundle]) -> tuple[int, Site] | None:
    """The bundle and site whose copies are exactly these addresses. One that fires joins none."""
    for at, bundle in enumerate(bundles):
        if bundle.count == len(addresses) and not bundle.units[0].firing:
            for member, offset in enumerate((addresses[0] - bundle.bases[0]).tolist()):
                site = member, offset
                inside = 0 <= offset < len(bundle.units[member].slots)
                if inside and np.array_equal(bundle.addresses(site), addresses):
                    return at, site
    return None


def _merge(members: dict[int, Bundle], pairings: list[_Pairing]) -> Bundle:
    units: list[Equations] = []
    first: dict[int, int] = {}
    for at, bundle in members.items():
        first[at] = len(units)
        units += bundle.units

    def moved(at: int, site: Site) -> Site:
        return first[at] + site[0], site[1]

    inlined = [
        Inlined(moved(at, link.source), moved(at, link.target), link.weighted)
        for at, bundle in members.items()
        for link in bundle.inlined
    ]
    for pairing in pairings:
        inlined.append(Inlined(moved(*pairing.source), moved(*pairing.target), pairing.weighted))
    old = _concatenated(list(members.values()), axis=1)
    weights = np.column_stack([old["weights"], *(pairing.weights for pairing in pairings)])
    gains = np.column_stack([old["gains"], *(np.full(len(weights), t.wire.gain) for t in pairings)])
    return Bundle(tuple(units), tuple(inlined), old["bases"], weights, gains)
