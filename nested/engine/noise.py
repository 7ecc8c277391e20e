"""Counter-based noise: each normal is a pure function of a seed, a path and a step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from attrs import frozen

from nested.engine.codegen import jit
from nested.engine.codegen.code import Code
from nested.engine.codegen.elementary import log_of_normal, small_sine_cosine
from nested.engine.codegen.tables import Reader
from nested.engine.codegen.values import I64, REALS, Int, Real
from nested.model.arrays import Array
from nested.model.streams import mix, text_hashes

LANES = 16
TOLERANCE = 1e-9
ANGLE_BITS = 24
_GOLDEN = 0x9E3779B97F4A7C15


@frozen
class NoiseArgs:
    routine: int
    keys: Array
    vectors: int
    even: Array
    odd: Array


def seed_word(seed: int) -> int:
    """A seed of any size in 64 bits. One that fits is kept as it is."""
    return seed if seed < 2**64 else int(text_hashes([hex(seed)])[0])


def stream_keys(seed_words: Array, paths: Array) -> Array:
    return np.asarray(mix(paths ^ mix(seed_words + np.uint64(_GOLDEN))))


def noise_routine(dtype: str) -> int:
    """``draw(args, pair)`` fills the normals of steps ``2 * pair`` and ``2 * pair + 1``."""
    return jit.routine(f"noise {dtype}", lambda module: _emit(module, dtype)).address


def _emit(module: Any, dtype: str) -> None:
    code = Code(module, jit.ENTRY, REALS[dtype])
    args = Reader(code, NoiseArgs, code.table)
    # Hashing the counter first keeps any two streams from being shifts of each other.
    counter = mix((code.args[0] + 1) * _GOLDEN, int).splat(LANES)
    with code.shared_loop(args["vectors"]) as vector:
        keys = args.array("keys", I64).integer(vector * LANES, LANES)
        for name, normal in zip(
            ("even", "odd"), _normal_pair(mix(keys + counter, int)), strict=True
        ):
            args.array(name).store(vector * LANES, normal.to(code.real))
    code.finish()


def _normal_pair(bits: Int) -> tuple[Real, Real]:
    """Box-Muller. Half the angle is within pi/2 of zero, where short series serve."""
    uniform = ((bits >> ANGLE_BITS).to_real() + 0.5) * 2.0 ** (ANGLE_BITS - 64)
    radius = (-2.0 * log_of_normal(uniform, TOLERANCE)).intrinsic("sqrt")
    step = math.pi / 2**ANGLE_BITS
    half = (bits & (2**ANGLE_BITS - 1)).to_real().fma(step, (step - math.pi) / 2)
    sine, cosine = small_sine_cosine(half, 1.571, TOLERANCE)
    doubled = (radius + radius) * sine
    return doubled * cosine, doubled.fma(-sine, radius)
