"""What a group's printed functions call to fire, and to follow a state up to its reset."""

from typing import Any

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    as_uniform,
    both,
    broadcast,
    count_bits,
    exp,
    fabs,
    floor,
    lanes_set,
    load,
    lowest_bit,
    mix,
    rows,
    where,
)
from nested.engine.kernels.memory import Memory
from nested.engine.kernels.records import GOLDEN, GroupRecord
from nested.engine.kernels.spikes.records import MOST_SPIKES, OVERFLOWED, QueueRecord

ASKED, MEAN, NONE = range(3)  # the rows of ``drawn``; NONE is the chance of no spike


@njit
def is_free(queue: QueueRecord, copy: int, step: float, lanes: int) -> Any:
    return load(queue.free_at, copy, lanes) <= 1.0 * step


@njit
def hold(queue: QueueRecord, copy: int, step: float, fires: Any, period: Any, lanes: int) -> None:
    """For the nearest whole number of steps. Halves go up, as those of delays do."""
    until = floor(as_float64(period) / queue.dt + 0.5000001) + (step + 1.0)
    queue.free_at[copy] = where(as_float64(fires), until, load(queue.free_at, copy, lanes))


@njit
def emit(queue: QueueRecord, end: int, copy: int, fires: Any) -> int:
    """List the lanes that fire, and return the new end of the list."""
    lanes, copies, counts = lanes_set(fires), queue.copies, queue.counts
    while lanes:
        copies[end], counts[end] = copy + lowest_bit(lanes), 1.0
        end, lanes = end + 1, lanes & lanes - 1
    return end


@njit
def emit_poisson(
    queue: QueueRecord, end: int, copy: int, step: int, rate: Any, watched: Any, lanes: int
) -> int:
    """Each count is a pure function of a seed, a path and a step, by inverting its distribution."""
    bits = mix(load(queue.keys, copy, lanes) + mix(broadcast(step + 1, lanes) * GOLDEN))
    uniform, asked = as_uniform(bits), where(as_float64(watched), as_float64(rate) * queue.dt, 0.0)
    # The chance of a spike is below the mean count, so most draws end here.
    if not lanes_set((uniform + asked < 1.0) == 0.0):
        return end
    drawn = rows(queue.drawn, lanes, lanes)
    if lanes_set(asked != drawn[ASKED]):  # most sources have the rate of the last ones
        _prepare(queue, copy, asked, lanes)
    mean, chance = drawn[MEAN], drawn[NONE]
    left = uniform - chance
    count, tried = mean * 0.0, 1.0
    firing = lanes_set(left >= 0.0)
    while lanes_set(left >= 0.0) and tried < 2 * MOST_SPIKES:
        count = count + (left >= 0.0)
        chance = chance * (mean * (1 / tried))
        left = left - chance
        count = count + (left >= 0.0)  # two at a time, since the test costs as much
        chance = chance * (mean * (1 / (tried + 1)))
        left = left - chance
        tried += 2
    copies, counts = queue.copies, queue.counts
    counts[end] = count
    # Listed with those that did not fire, many can be delivered as one vector.
    if count_bits(firing) * 4 > lanes and count_bits(lanes_set(watched)) == lanes:
        copies[end] = load(queue.ramp, 0, lanes) + copy
        return end + lanes
    found = counts + end
    while firing:
        copies[end], counts[end] = copy + lowest_bit(firing), found[lowest_bit(firing)]
        end, firing = end + 1, firing & firing - 1
    return end


@njit
def _prepare(queue: QueueRecord, copy: int, asked: Any, lanes: int) -> None:
    drawn, over = rows(queue.drawn, lanes, lanes), (asked <= MOST_SPIKES) == 0.0  # or NaN
    drawn[ASKED] = where(over, -1.0, asked)
    drawn[MEAN] = where(over, 0.0, where(asked > 0.0, asked, 0.0))
    drawn[NONE] = exp(-drawn[MEAN])
    if lanes_set(over):
        queue.free_at[copy] = where(over, OVERFLOWED, load(queue.free_at, copy, lanes))
        queue.overflowed[0] = 1


@njit
def close(queue: QueueRecord, step: int, end: int) -> bool:
    """Mark the end of a step's spikes. Returns whether the run must pause."""
    queue.marks[step + 1 & queue.mask] = end
    return end > queue.room or queue.overflowed[0] != 0


@njit
def play(group: GroupRecord, memory: Memory, step: int) -> int:
    """Fire the prescribed spikes."""
    queue = group.queue[0]
    end, due = queue.marks[step & queue.mask], queue.due + 3 * queue.played[0]
    while due[0] == step:
        queue.copies[end], queue.counts[end] = due[1], 1.0 * due[2]
        end, due = end + 1, due + 3
        queue.played[0] += 1
    return close(queue, step, end)


@njit
def gathers_speed(start: Any, guess: Any, next_move: Any) -> Any:
    return (next_move - (guess - start)) * (guess - start) >= 0.0


@njit
def unless_upswing(start: Any, guess: Any, end: Any) -> Any:
    """Euler's result, or Heun's on the way up to a spike, so that no error is seen.

    One there shifts the spike by less than a step, and the reset then wipes it out.
    """
    return where(gathers_speed(start, guess, end - start), end, guess)


@njit
def is_steep(start: Any, guess: Any, end: Any, slack: float) -> Any:
    """Whether an upswing gains speed so fast that its spike is a few steps away."""
    move = guess - start
    return (end - guess) * move > move * move * (slack / 8)


@njit
def unless_decay(start: Any, guess: Any, end: Any, slack: float) -> Any:
    """Euler's result, or Heun's if that follows a decay closely, which damps its own error."""
    error, move = end - guess, guess - start
    return where(both(error * move < 0.0, fabs(error) <= fabs(move) * slack), end, guess)
