"""A link as its user wrote it, before its paths are looked up."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from attrs import asdict, field, frozen
from attrs.filters import exclude

from nested._util.arrays import axis_labels, read_only, real_array, real_number, refuse_entries
from nested._util.errors import NestedError, culprit
from nested.equations.equations import checked_name
from nested.equations.synapses import Synapse
from nested.model.paths.grammar import Paths, ordered, path_list


def is_sparse(value: object) -> bool:
    return hasattr(value, "tocsr")


@frozen(init=False, eq=False, repr=False)
class Link:
    """Add ``weight * source(t - delay)`` to an input, or let a spike make a state jump.

    Args:
        source: A path to variables, or a list of paths.
        target: A path to inputs or, for spikes, to states. Or a list of paths.
        weight: One number if either end is a single variable. Otherwise a matrix
            ``[target, source]``, dense or SciPy sparse. A vector gives one weight for each
            pair, or for each variable at the plural end.
        delay: In the model's time unit: one number, or shaped like the weights.
        name: Gives the link a parameter ``name.gain``. Links with one name share it.
        pairwise: Join the i-th source to the i-th target.
        gain: The first value of a named link's gain, which is otherwise 1.
        through: What each edge adds in place of ``w*pre``, such as ``"w*sin(pre - post.theta)"``.
            ``w`` is its weight times the gain, ``pre`` its delayed source, and ``post.NAME`` a
            variable of the particle that owns its target. For spikes, a ``nested.synapse``.
    """

    source: str | tuple[str, ...] = field()
    target: str | tuple[str, ...] = field()
    weight: Any = field()
    delay: Any = field()
    name: str | None = field()
    pairwise: bool = field()
    gain: float | None = field()  # only on its way into a model or out of it, which holds the value
    labels: tuple[tuple[tuple[str, ...], ...], ...] = field()  # on the weight's and delay's axes
    through: str | Synapse | None = field()

    def __init__(
        self,
        source: Paths,
        target: Paths,
        weight: Any = 1.0,
        delay: Any = 0.0,
        name: str | None = None,
        *,
        pairwise: bool = False,
        gain: float | None = None,
        through: str | Synapse | None = None,
    ) -> None:
        ends = _end(source, "source"), _end(target, "target")
        name = None if name is None else checked_name(name, "a link")
        try:
            if not isinstance(through, str | Synapse | None):
                raise NestedError(f"through must be text, or a synapse, got {through!r:.60}.")
            weights = _numbers(weight, "weight", -math.inf, isinstance(through, Synapse))
            numbers = weights, _beside(weights, _numbers(delay, "delay", 0))
            gain = None if gain is None else real_number(gain, "the gain")
            if gain is not None and name is None:
                raise NestedError("only a link with a name has a gain. Give it one.")
        except NestedError as error:
            raise NestedError(f"Link {_describe(*ends, name)}: {error}") from None
        labels = tuple(axis_labels(given) for given in (weight, delay) if type(given) is not float)
        self.__attrs_init__(
            *ends, *numbers, name, bool(pairwise), gain, tuple(filter(None, labels)), through
        )

    def changed(self, **numbers: Any) -> Link:
        """A copy with a new weight or delay, checked like the first."""
        return Link(**asdict(self, recurse=False, filter=exclude("labels")) | numbers)

    @property
    def parameters(self) -> dict[str, float | None]:
        """What a named link gives its model, by path: its gain, and its synapse's parameters."""
        own = {"gain": self.gain, **dict(self.synapse.params if self.synapse else ())}
        return {f"{self.name}.{name}": value for name, value in own.items()} if self.name else {}

    def with_values(self, gain: float, *others: float) -> Link:
        """For its ``parameters``."""
        return self.sharing(
            gain=gain, through=self.synapse.with_values(others) if self.synapse else self.through
        )

    def sharing(self, **fields: Any) -> Link:
        """A copy that shares the matrices. The new fields are not checked."""
        link = object.__new__(Link)
        link.__attrs_init__(**asdict(self, recurse=False) | fields)
        return link

    @property
    def synapse(self) -> Synapse | None:
        return self.through if isinstance(self.through, Synapse) else None

    @cached_property
    def longest_delay(self) -> float:
        delay = self.delay.data if is_sparse(self.delay) else self.delay
        return delay if isinstance(delay, float) else float(delay.max(initial=0))

    @cached_property
    def weight_key(self) -> str:
        return fingerprint(self.weight)

    @cached_property
    def key(self) -> str:
        ends = self.source, self.target, self.name, self.pairwise, *self.labels
        ends += (self.through,) * (self.through is not None)  # type: ignore[operator]
        return f"{ends} {self.weight_key} {fingerprint(self.delay)}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Link) or self.key != other.key:
            return False
        return (self.gain == other.gain) or {self.gain, other.gain} == {None, 1.0}

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return _describe(self.source, self.target, self.name)

    def __repr__(self) -> str:
        return f"<Link {self}>"


def same_pattern(first: Any, second: Any) -> bool:
    """Whether both are sparse, with their entries in the same places."""
    return (
        is_sparse(first)
        and is_sparse(second)
        and np.array_equal(first.indptr, second.indptr)
        and (
            np.may_share_memory(first.indices, second.indices)
            or np.array_equal(first.indices, second.indices)
        )
    )


def _beside(weight: Any, delay: Any) -> Any:
    """One copy of the places serves both matrices."""
    if same_pattern(weight, delay):
        delay.indices = weight.indices
    return delay


def gains_given(links: Iterable[Link]) -> dict[str, float]:
    """By the path of each gain, and of each parameter of a synapse."""
    found: dict[str, float] = {}
    for link in links:
        for path, value in link.parameters.items():
            if value is not None and found.setdefault(path, value) != value:
                shared = "a gain" if path.endswith(".gain") else repr(path.partition(".")[2])
                raise NestedError(
                    f"The links named {link.name!r} share {shared}, but are given two."
                )
    return found


def _end(paths: Paths, what: str) -> str | tuple[str, ...]:
    if type(paths) is str:
        return paths
    listed = path_list(ordered(paths, f"A link's {what}"), f"A link's {what}")
    if not listed:
        raise NestedError(f"A link's {what} is an empty list. Give at least one path.")
    return listed


def _describe(
    source: str | tuple[str, ...], target: str | tuple[str, ...], name: str | None
) -> str:
    def short(end: str | tuple[str, ...]) -> str:
        if isinstance(end, str):
            return end
        return f"[{', '.join(end if len(end) <= 4 else (*end[:2], '...', end[-1]))}]"

    ends = f"{short(source)} -> {short(target)}"
    return f"{name} ({ends})" if name else ends


def _numbers(value: Any, what: str, least: float, keeps_zeros: bool = False) -> Any:
    """A float, or a private read-only copy of an array or a sparse matrix.

    A synapse's weight may grow from 0, so its matrix ``keeps_zeros`` that it lists.
    """
    if isinstance(value, float) and math.isfinite(value) and value >= least:
        return float(value)
    if is_sparse(value):
        return _sparse(value, what, least, keeps_zeros)
    array = real_array(value, f"the {what}")
    refuse_entries(np.isinf(array), f"the {what} is infinite", "Give a finite number there.")
    refuse_entries(array < least, f"the {what} is negative", "A link cannot read the future.")
    if array.ndim > 2:
        raise NestedError(f"the {what} has shape {array.shape}. Give a matrix [target, source].")
    return array if array.ndim else float(array)


def _sparse(value: Any, what: str, least: float, keeps_zeros: bool) -> Any:
    import scipy.sparse

    if value.ndim != 2 or value.dtype.kind not in "biuf":
        raise NestedError(f"a sparse {what} must be a real matrix [target, source].")
    given: Any = scipy.sparse.csr_array(value)
    index = np.int32 if max(given.nnz, *given.shape) < 2**31 else np.int64
    arrays = given.data.astype(np.float64), given.indices.astype(index), given.indptr.astype(index)
    matrix: Any = scipy.sparse.csr_array(arrays, given.shape)
    matrix.sum_duplicates()
    if what == "delay" and value.format in ("coo", "csr", "csc") and matrix.nnz < value.nnz:
        raise NestedError(
            "the sparse delay lists a pair twice, which would add its delays. "
            "Give each pair one entry, and put a second edge in a link of its own."
        )
    if not keeps_zeros:
        matrix.eliminate_zeros()
    faulty = np.flatnonzero(~np.isfinite(matrix.data) | (matrix.data < least))
    if (entry := culprit(faulty)) is not None:
        at = [int(np.searchsorted(matrix.indptr, entry, "right")) - 1, int(matrix.indices[entry])]
        bad = matrix.data[entry]
        fault = "NaN" if np.isnan(bad) else "infinite" if np.isinf(bad) else "negative"
        raise NestedError(f"the {what} is {fault} at {at}. Correct that entry.")
    for array in (matrix.data, matrix.indices, matrix.indptr):
        read_only(array)
    return matrix


def fingerprint(value: Any) -> str:
    if isinstance(value, float):
        return repr(value)
    digest = hashlib.sha256()
    if is_sparse(value):
        digest.update(value.indptr.astype(np.int64))
        digest.update(value.indices.astype(np.int64))
    digest.update(value.data)
    return f"{value.shape}{digest.hexdigest()}"
