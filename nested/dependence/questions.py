"""``independence``, ``independences`` and ``leak``, for a model or for recordings."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from nested._util.arrays import Array, whole_number
from nested._util.errors import NestedError, culprit
from nested.blankets.checks import assigned_roles, check, declared_partition
from nested.blankets.graph.nodes import ModelNodes
from nested.blankets.partitions import Partition, require_partition
from nested.blankets.roles import ACTIVE, EXTERNAL, INTERNAL, SENSORY
from nested.dependence.data import history, instant
from nested.dependence.data.batches import Batch
from nested.dependence.data.recordings import Column, Recordings, RunTable, entries, spelled
from nested.dependence.models import exact
from nested.dependence.models.linearity import require_nearly_linear
from nested.dependence.results import Independence, Independences, Leak
from nested.linear.linearisation import Linearisation, linearise
from nested.model.particle import Particle

BATCH_VALUES = 2**24  # in the cross-spectra of one batch


def linearised(source: Any, **for_data: object) -> Linearisation | None:
    if not isinstance(source, Particle | Linearisation):
        return None
    faulty = (name for name, value in for_data.items() if value is not None and value is not False)
    if (name := culprit(faulty)) is not None:
        raise NestedError(f"{name}= applies to recordings. Simulate the model, or leave it out.")
    return linearise(source) if isinstance(source, Particle) else source


def require_described(
    source: Any, near: Linearisation, variables: list[Array], *, means: bool = False
) -> None:
    """A model must follow its linearisation. Passing that itself asks for the local answer."""
    if isinstance(source, Particle):
        require_nearly_linear(near, np.concatenate(variables), means=means)


def independence(
    source: Any, x: Any, y: Any, given: Any = (), *, confounds: Any = None, nonlinear: bool = False
) -> Independence:
    """How much ``x`` and ``y`` say about each other, once ``given`` is known.

    Args:
        source: A model; its linearisation, for the local answer at the fixed point; or a run, a
            table, or a list of those.
        x: A name or a list. A name may carry a lag, ``"mu[t-1]"``, in rows of data or in a
            model's time.
        y: Likewise.
        given: Likewise.
        confounds: Names, or a table or array, or a list of those with one for each recording.
            They are regressed out of each recording separately.
        nonlinear: Also see dependence that no linear relation shows.

    Raises:
        NestedError: If a model's linearisation does not describe it under its noise.

    >>> import scales
    >>> independence(scales.loop(), "mu", "eta", given="s")
    0.0011 nats, correlation -0.0468, exact
    """
    if near := linearised(source, confounds=confounds, nonlinear=nonlinear):
        return _of_model(source, near, [(x, y, given)])[0]
    return _of_data(Recordings(source, confounds), x, y, given, nonlinear=nonlinear)


def _of_model(source: Any, near: Linearisation, tests: list[Any]) -> list[Independence]:
    groups = [_groups(near, *test) for test in tests]
    results = [exact.instant(near, *own) for own in groups]
    if groups:
        require_described(source, near, [variables for own in groups for variables, _ in own])
    return results


def _groups(near: Linearisation, x: Any, y: Any, given: Any = ()) -> list[exact.Group]:
    none = np.zeros(0, int), np.zeros(0)
    first, second = (near.lagged(entries(names))[:2] for names in (x, y))
    return [first, second, near.lagged(known)[:2] if (known := entries(given)) else none]


def _of_data(
    recordings: Recordings, x: Any, y: Any, given: Any = (), *, nonlinear: bool = False
) -> Independence:
    known, first, second = map(recordings.columns, (given, x, y))
    _require_apart(first, second)
    columns = [*known, *first, *second]
    stretches = recordings.stretches(columns)
    white = instant.residuals(stretches, columns, len(known), len(first))
    if not nonlinear:
        return instant.estimate(*white)
    from nested.dependence.data import features  # scipy.stats is slow to import

    curved = [features.expanded(one, len(known)) for one in stretches]
    spent = len(curved[0].values) + sum(len(one.nuisance) for one in curved)
    recordings.require_samples([one.values.shape[1] for one in curved], spent)
    white = instant.residuals(curved, None, 0, features.TESTED_DEGREE * len(first))
    return instant.estimate(*white, "nonlinear")


def _require_apart(first: list[Column], second: list[Column]) -> None:
    if not first or not second:
        raise NestedError("Each side of the test needs at least one variable.")
    if (column := culprit(set(first) & set(second))) is not None:
        raise NestedError(f"{spelled(column)!r} is on both sides of the test. Take it from one.")


def independences(source: Any, tests: Iterable[Any], *, confounds: Any = None) -> Independences:
    """``independence`` for each ``(x, y)`` or ``(x, y, given)``, far faster on data.

    Tests between single variables share their rows, so the longest lag among them shortens all.

    >>> import scales
    >>> len(independences(scales.loop(), [("mu", "eta"), ("mu", "eta", ["s", "a"])]).information)
    2
    """
    listed = list(tests) if np.iterable(tests) else [tests]
    for test in listed:
        if not isinstance(test, tuple | list) or len(test) not in (2, 3):
            raise NestedError(f"Each test must be (x, y) or (x, y, given), got {test!r:.60}.")
    if near := linearised(source, confounds=confounds):
        return Independences.of(_of_model(source, near, listed))
    recordings = Recordings(source, confounds)
    rows = [
        (x, y)
        if not rest
        else (*rest[0], x, y)
        if type(rest[0]) in (list, tuple)
        else (*entries(rest[0]), x, y)
        for x, y, *rest in listed
    ]
    try:
        meanings = {
            name: recordings.columns(name) for name in dict.fromkeys(chain.from_iterable(rows))
        }
    except TypeError:  # a list stands for a group
        meanings = {}
    if not meanings or any(len(columns) != 1 for columns in meanings.values()):
        return Independences.of([_of_data(recordings, *test) for test in listed])
    numbers: dict[Column, int] = {}
    number = {name: numbers.setdefault(one, len(numbers)) for name, [one] in meanings.items()}
    lengths = np.fromiter(map(len, rows), int, len(rows))
    flat = np.fromiter(map(number.__getitem__, chain.from_iterable(rows)), int, lengths.sum())
    return _batched(recordings, list(numbers), flat, lengths)


def _batched(
    recordings: Recordings, columns: list[Column], flat: Array, lengths: Array
) -> Independences:
    """``flat`` holds the positions of each test's columns in turn: those given, x and y."""
    ends = np.cumsum(lengths)
    if (at := culprit(flat[ends - 1][flat[ends - 1] == flat[ends - 2]])) is not None:
        _require_apart([columns[at]], [columns[at]])
    figures, owners = np.zeros((3, len(lengths))), np.zeros(len(lengths), int)
    results: list[Callable[[int], Independence]] = []
    pending = _by_missing(recordings, columns, flat, lengths)
    for tests in pending:
        used = np.unique(flat[np.repeat(np.isin(np.arange(len(lengths)), tests), lengths)])
        bands = instant.PAIR_BANDS * len(recordings.tables)
        if len(used) ** 2 * bands > BATCH_VALUES and len(tests) > 1:
            pending += np.array_split(tests, 2)
            continue
        own = [columns[at] for at in used]
        batch = Batch(recordings.stretches(own, int(lengths[tests].max())), own)
        place = np.zeros(len(columns), np.int32)
        place[used] = np.arange(len(used))
        for length in np.unique(lengths[tests]):
            alike = tests[lengths[tests] == length]
            figures[:, alike] = batch.figures(
                place[flat[ends[alike, None] + np.arange(-length, 0)]]
            )
        owners[tests] = len(results)

        def result(at: int, batch: Batch = batch, place: Array = place) -> Independence:
            return batch.result(place[flat[ends[at] - lengths[at] : ends[at]]])

        results.append(result)
    return Independences(figures[0], figures[1], figures[2], lambda at: results[owners[at]](at))


def _by_missing(
    recordings: Recordings, columns: list[Column], flat: Array, lengths: Array
) -> list[Array]:
    """Tests that lose the same rows to missing samples."""
    names = list(dict(columns))
    gaps = np.hstack([np.isnan(table.read(names)) for table in recordings.tables])
    if not gaps.any():
        return [np.arange(len(lengths))]
    pattern = {name: row.tobytes() for name, row in zip(names, gaps, strict=True) if row.any()}
    alike: dict[object, list[int]] = {}
    for at, own in enumerate(np.split(flat, np.cumsum(lengths)[:-1])):
        lost = frozenset(
            (pattern[n], lag) for n, lag in map(columns.__getitem__, own) if n in pattern
        )
        alike.setdefault(lost, []).append(at)
    return list(map(np.array, alike.values()))


def leak(
    source: Any,
    partition: Partition | None = None,
    *,
    confounds: Any = None,
    nonlinear: bool = False,
    lags: int | None = None,
) -> Leak:
    """How much internal and external states say about each other, past the blanket.

    The source and options are as for ``independence``; ``nonlinear`` affects ``instant`` alone.
    A model that declares its own external states needs no partition. From data, ``history``
    fits ``lags`` lags, which are otherwise chosen from the data.

    >>> import scales
    >>> leak(scales.loop())
    instant: 0.000151 nats, correlation -0.0174, exact
    history: 0 nats per unit of time, exact
    """
    if near := linearised(source, confounds=confounds, nonlinear=nonlinear, lags=lags):
        return _leak_of_model(source, near, partition)
    recordings = Recordings(source, confounds)
    lags = None if lags is None else whole_number(lags, "lags")
    first = recordings.tables[0]
    roles = _required(partition, first.run.model if isinstance(first, RunTable) else None)
    sets: Any = roles.internal, roles.external, roles.blanket
    if isinstance(first, RunTable):
        sets = [first.unobserved(entries(own)) for own in sets]
    columns = [recordings.columns(own) for own in sets]
    _require_apart(*columns[:2])
    recordings.stretches([column for own in columns for column in own])  # refuses bad data now

    def of_history() -> Independence:
        faulty = (column for own in columns for column in own if column[1])
        if (column := culprit(faulty)) is not None:
            raise NestedError(
                f"A history spans every lag, so {spelled(column)!r} has no place in it."
            )
        return history.estimate(recordings, [[name for name, _ in own] for own in columns], lags)

    return Leak(lambda: _of_data(recordings, *sets, nonlinear=nonlinear), of_history)


def _leak_of_model(source: Any, near: Linearisation, partition: Partition | None) -> Leak:
    partition, (internal, blanket, external) = variables_by_role(near, partition)
    near.require_noise("stationary density")
    holds = check(near.system.model, partition).verdict == "holds"
    require = cache(lambda: require_described(source, near, [internal, blanket, external]))

    def of_instant() -> Independence:
        groups = [(own, np.zeros(len(own))) for own in (internal, external, blanket)]
        result = exact.instant(near, *groups)
        require()
        return result

    def of_history() -> Independence:
        result = exact.history(near, internal, external, blanket, holds)
        if not holds:  # under the flow rules no history leaks, even with nonlinear equations
            require()
        return result

    return Leak(of_instant, of_history)


def _required(partition: Partition | None, model: Particle | None) -> Partition:
    if partition is None and model is not None and model.blanket and model.blanket.external:
        partition = declared_partition(model)
    if partition is None:
        raise NestedError(
            "A leak needs a partition, unless the model's own blanket lists external states. "
            "Make one with nested.partition(model, internal)."
        )
    partition = require_partition(partition)
    faulty = (role for role in ("internal", "external") if not getattr(partition, role))
    if (role := culprit(faulty)) is not None:
        raise NestedError(f"The partition has no {role} node, so it is vacuous: nothing can leak.")
    return partition


def variables_by_role(
    near: Linearisation, partition: Partition | None
) -> tuple[Partition, list[Array]]:
    """The partition, and its internal, blanket and external variables."""
    partition = _required(partition, near.system.model)
    roles = assigned_roles(ModelNodes(near.system.model, "state"), partition)
    kinds = ((INTERNAL,), (ACTIVE, SENSORY), (EXTERNAL,))
    found = [near.system.number[np.flatnonzero(np.isin(roles, own))] for own in kinds]
    if not len(found[0]) or not len(found[2]):
        raise NestedError("The partition has no internal or no external state, so it is vacuous.")
    return partition, found
