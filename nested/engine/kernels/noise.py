"""Counter-based noise: each normal is a pure function of a seed, a path and a step."""

import math
from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    as_real,
    broadcast,
    fma,
    load,
    mix,
    rough_log,
    rough_sine_cosine,
    sqrt,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import (
    DEEPEST,
    GOLDEN,
    NOISE_LANES,
    WHOLE,
    NoiseRecord,
    TeamRecord,
)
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
def bridge(
    noise: NoiseRecord, memory: Memory, step: int, position: int, depth: int, team: TeamRecord
) -> int:
    """The mean of a step's white noise over a part of it, by Lévy's halving of the same path.

    Returns where that lies, as ``normals_at`` does.
    """
    normals, of_step = memory + noise.start, _counter(broadcast(step + 1, NOISE_LANES))
    for vector in share(team, 1 if noise.pairs > 1 else noise.vectors):
        at = vector * NOISE_LANES
        mean = as_float64(load(normals + normals_at(noise, step), at, NOISE_LANES))
        for level in range(depth):
            half = (position + WHOLE) >> DEEPEST - level - 1  # numbered as in a heap
            counter = _counter(of_step + (half >> 1))
            normal, _ = _box_muller(mix(load(noise.keys, at, NOISE_LANES) + counter))
            mean = fma(normal, (1 - 2 * (half & 1)) * sqrt(1.0 * (1 << level)), mean)
        normals[2 * noise.half + at] = mean
    wait(team)
    return 2 * noise.half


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
