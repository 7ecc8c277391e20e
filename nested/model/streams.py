"""A 64-bit identity for each path, which no other part of the model affects."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from nested.model.arrays import Array, shifted
from nested.model.flatten import descend
from nested.model.layout import Copies, Layout


def mix(z: Any, word: Any = np.uint64) -> Any:
    """The SplitMix64 finaliser (Steele, Lea and Flood 2014), for arrays or emitted integers."""
    z = (z ^ (z >> word(30))) * word(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> word(27))) * word(0x94D049BB133111EB)
    return z ^ (z >> word(31))


def path_identities(layout: Layout) -> Array:
    """A hash of the path at each address."""
    identities = np.empty(layout.size, np.uint64)
    for part, rows in descend(layout, np.zeros((1, 2), np.int64), _inherit):
        own = shifted(rows[:, 0], np.arange(len(part.slots)))
        identities[own] = _extend(rows[:, 1], text_hashes(part.slots))
    return identities


def _inherit(parent: Layout, rows: Array, positions: Array) -> Array:
    """A row holds an instance's first address and the hash of its path."""
    if isinstance(parent, Copies) and parent.labels is None:
        steps = mix(positions.astype(np.uint64) + np.uint64(1))
    else:
        steps = text_hashes(map(parent.child_name, positions.tolist()))
    starts = shifted(rows[:, 0], parent.offsets[positions])
    return np.column_stack([starts, _extend(rows[:, 1], steps).view(np.int64)])


def _extend(paths: Array, steps: Array) -> Array:
    return np.asarray(mix(np.add.outer(paths.astype(np.uint64), steps).ravel()))


def text_hashes(names: Iterable[str]) -> Array:
    texts = (name.encode(errors="surrogatepass") for name in names)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")
