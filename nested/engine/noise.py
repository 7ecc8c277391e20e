"""Counter-based noise: each normal is a pure function of a seed, a path and a step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.hashing import mix, text_hashes
from nested.engine.codegen import jit
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.elementary import log_of_normal, small_sine_cosine
from nested.engine.codegen.tables import Reader, Table, round_up
from nested.engine.codegen.values import I64, REALS, Int, Real

LANES = 16
TOLERANCE = 1e-9
ANGLE_BITS = 24
_GOLDEN = 0x9E3779B97F4A7C15


@frozen
class NoiseArgs:
    """``normals[step % 2, step // 2 % pairs, stream]``, with strides ``half`` and ``width``."""

    routine: int
    keys: Array
    ahead: Array
    vectors: int
    normals: Array
    half: int
    width: int
    pairs: int


def seed_word(seed: int) -> int:
    """A seed of any size in 64 bits. One that fits is kept as it is."""
    return seed if seed < 2**64 else int(text_hashes([hex(seed)])[0])


def stream_keys(seed_words: Array, paths: Array) -> Array:
    return np.asarray(mix(paths ^ mix(seed_words + np.uint64(_GOLDEN))))


def noise_table(keys: Array, normals: Array, half: int) -> Table:
    """A few streams would leave lanes empty, so they are drawn several steps ahead."""
    few = len(keys) < LANES
    width = 1 << (len(keys) - 1).bit_length() if few else round_up(len(keys), LANES)
    pairs, dtype = 2 * LANES // width if few else 1, normals.dtype.name
    keys = np.tile(np.pad(keys, (0, width - len(keys))), pairs)
    ahead = np.arange(2 * LANES) // width
    routine = jit.routine(f"noise {dtype}", lambda module: _emit(module, dtype)).address
    return Table(NoiseArgs(routine, keys, ahead, len(keys) // LANES, normals, half, width, pairs))


def position(args: Reader, step: Int) -> Int:
    """Where a step's normals start."""
    return (step & 1) * args["half"] + (step >> 1 & args["pairs"] - 1) * args["width"]


def _emit(module: Any, dtype: str) -> None:
    """``draw(args, pair)`` fills the normals from step ``2 * pair`` on."""
    code = Code(module, jit.ENTRY, REALS[dtype])
    args, pair = Reader(code, NoiseArgs, code.table), code.args[0]
    counter = Variable(_counter(pair).splat(LANES))
    with code.shared_loop(args["vectors"]) as vector:
        at = vector * LANES
        with code.when(args["pairs"] > 1):
            counter.set(_counter(pair.splat(LANES) + args.array("ahead", I64).integer(at, LANES)))
        bits = mix(args.array("keys", I64).integer(at, LANES) + counter.get(), int)
        for parity, normal in enumerate(_normal_pair(bits)):
            args.array("normals").store(at + parity * args["half"], normal.to(code.real))
    code.finish()


def _counter(pair: Int) -> Int:
    """Hashing it keeps any two streams from being shifts of each other."""
    hashed: Int = mix((pair + 1) * _GOLDEN, int)
    return hashed


def _normal_pair(bits: Int) -> tuple[Real, Real]:
    """Box-Muller. Half the angle is within pi/2 of zero, where short series serve."""
    uniform = ((bits >> ANGLE_BITS).to_real() + 0.5) * 2.0 ** (ANGLE_BITS - 64)
    radius = (-2.0 * log_of_normal(uniform, TOLERANCE)).intrinsic("sqrt")
    step = math.pi / 2**ANGLE_BITS
    half = (bits & (2**ANGLE_BITS - 1)).to_real().fma(step, (step - math.pi) / 2)
    sine, cosine = small_sine_cosine(half, 1.571, TOLERANCE)
    doubled = (radius + radius) * sine
    return doubled * cosine, doubled.fma(-sine, radius)
