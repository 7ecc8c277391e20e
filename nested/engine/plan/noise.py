"""The key of each stream of noise, and the tables with which ``kernels.noise`` draws them."""

import numpy as np

from nested._util.arrays import Array
from nested._util.hashing import mix, text_hashes
from nested.engine.codegen.routines import routine
from nested.engine.kernels.memory import round_up
from nested.engine.kernels.records import GOLDEN, NOISE_LANES, NoiseRecord
from nested.engine.plan.storage import Storage
from nested.model.layout import Layout
from nested.model.paths.streams import path_identities


def seed_word(seed: int) -> int:
    """A seed of any size in 64 bits. One that fits is kept as it is."""
    return seed if seed < 2**64 else int(text_hashes([hex(seed)])[0])


def stream_keys(paths: Array, seeds: Array) -> Array:
    return np.asarray(mix(paths ^ mix(seeds + np.uint64(GOLDEN))))


class Streams:
    """A few streams would leave lanes empty, so those are drawn several steps ahead."""

    def __init__(self, storage: Storage, layout: Layout) -> None:
        self.count, self._start = storage.used["noise"], storage.origins["noise"]
        addresses, slots = storage.contents("noise")
        self._slots, self._half = slots - self._start, storage.widths["noise"]
        self._points, within = np.divmod(addresses, layout.size)
        self._paths = path_identities(layout)[within] if len(within) else within

    def bound(self, seeds: Array, dtype: str) -> NoiseRecord:
        """``seeds`` has a word for each point."""
        if not self.count:
            return NoiseRecord(0, self._slots, self._slots, 0, 0, 0, 0, 1)
        few = self.count < NOISE_LANES
        width = 1 << (self.count - 1).bit_length() if few else round_up(self.count, NOISE_LANES)
        pairs = 2 * NOISE_LANES // width if few else 1
        keys = np.zeros((pairs, width), np.uint64)
        keys[:, self._slots] = stream_keys(self._paths, seeds[self._points])
        ahead, vectors = np.arange(2 * NOISE_LANES) // width, keys.size // NOISE_LANES
        draw = routine("noise.draw", dtype)
        return NoiseRecord(draw, keys, ahead, vectors, self._start, self._half, width, pairs)
