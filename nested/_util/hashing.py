"""Hashes of 64 bits."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from nested._util.arrays import Array


def mix(z: Any, word: Any = np.uint64) -> Any:
    """The SplitMix64 finaliser (Steele, Lea and Flood 2014), for arrays or emitted integers."""
    z = (z ^ (z >> word(30))) * word(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> word(27))) * word(0x94D049BB133111EB)
    return z ^ (z >> word(31))


def text_hashes(names: Iterable[str]) -> Array:
    texts = (name.encode(errors="surrogatepass") for name in names)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")
