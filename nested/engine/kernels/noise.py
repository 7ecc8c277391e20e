"""Counter-based noise: each normal is a pure function of a seed, a path and a step."""

import math
from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_real,
    broadcast,
    fma,
    load,
    mix,
    rough_log,
    rough_sine_cosine,
    sqrt,
)
from nested.engine.kernels.records import GOLDEN, NOISE_LANES, Memory, NoiseRecord, TeamRecord
from nested.engine.kernels.team import share, wait

ANGLE_BITS = 24
ANGLE_STEP = math.pi / 2**ANGLE_BITS
UNIFORM_STEP = 2.0 ** (ANGLE_BITS - 64)
ANGLE_MASK = 2**ANGLE_BITS - 1


@njit
def draw(noise: NoiseRecord, memory: Memory, pair: int, team: TeamRecord) -> int:
    """Fill in the normals from step ``2 * pair`` on."""
    normals, next_pair = memory + noise.start, broadcast(pair + 1, NOISE_LANES)
    keys, later, few = noise.keys, normals + noise.half, noise.pairs > 1
    counter = next_pair if few else _counter(next_pair)
    for vector in share(team, noise.vectors):
        at = vector * NOISE_LANES
        if few:
            counter = _counter(next_pair + load(noise.ahead, at, NOISE_LANES))
        normals[at], later[at] = _box_muller(mix(load(keys, at, NOISE_LANES) + counter))
    wait(team)
    return 0


@njit
def _counter(pair: Any) -> Any:
    """Hashing it keeps any two streams from being shifts of each other."""
    return mix(pair * GOLDEN)


@njit
def _box_muller(bits: Any) -> tuple[Any, Any]:
    """Half the angle is within pi/2 of zero, where short series serve."""
    radius = sqrt(-2.0 * rough_log((as_real(bits >> ANGLE_BITS) + 0.5) * UNIFORM_STEP))
    half_angle = fma(as_real(bits & ANGLE_MASK), ANGLE_STEP, (ANGLE_STEP - math.pi) / 2)
    sine, cosine = rough_sine_cosine(half_angle)
    doubled = (radius + radius) * sine
    return doubled * cosine, fma(doubled, -sine, radius)


@njit
def normals_at(noise: NoiseRecord, step: int) -> int:
    """Where a step's normals lie, from the start of their region."""
    return (step & 1) * noise.half + (step >> 1 & noise.pairs - 1) * noise.width
