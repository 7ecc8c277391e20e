"""The ways in which a run fails, and what to do about each."""

import re

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import listing
from nested.engine.kernels.control.ledger import (
    DIVERGED,
    MOST_TRIALS,
    OUT_OF_MEMORY,
    RUNAWAY,
    SYNAPSE,
    TOO_STIFF,
    UNDERSAMPLED,
)
from nested.engine.kernels.spikes.records import MOST_SPIKES
from nested.model.flatten import functions_of
from nested.model.layout import Unit
from nested.model.particle import Particle
from nested.model.paths.select import select

REASONS = {
    DIVERGED: "diverged",
    TOO_STIFF: "too stiff",
    UNDERSAMPLED: "undersampled",
    RUNAWAY: "runaway",
    OUT_OF_MEMORY: "out of memory",
    SYNAPSE: "synapse diverged",
}


SUBJECTS = {"runaway": "source", "out of memory": "source", "synapse diverged": "link"}


def what_happened(reason: str, path: str, time: float) -> str:
    if reason == "runaway":
        return (
            f"{path!r} expects over {MOST_SPIKES} spikes, or NaN, in the step to time {time:.12g}"
        )
    if reason == "synapse diverged":
        link = path.removesuffix(".gain")
        return f"{link!r} has a synapse whose state stopped being finite by time {time:.12g}"
    if reason == "out of memory":
        return f"{path!r} and others fire more spikes by time {time:.12g} than memory can hold"
    if reason == "undersampled":
        return f"{path!r} changes too much within a step for a delayed link to follow it"
    if reason == "too stiff":
        return (
            f"{path!r} is too stiff: the step to time {time:.12g} took over {MOST_TRIALS:,} parts"
        )
    return f"{path!r} stopped being finite at time {time:.12g}"


def advice(reason: str, model: Particle, path: str, method: str | None) -> str:
    """For a divergence, what the state's equation says in a comment ``# diverges: ...``, if any."""
    if reason == "undersampled":
        return "Delayed links remember one sample in each step, so use a smaller dt."
    if reason == "runaway":
        return "Check its drive. A rate counts spikes per unit of time, so 10 Hz is 0.01 in ms."
    if reason == "out of memory":
        return "Check whether the network has run away, or record fewer cells with record=."
    if reason == "synapse diverged":
        return "Check its on_pre and on_post."
    owner, _, state = path.rpartition(".")
    for layout, _ in select(model.layout, owner).particles:
        text = layout.equations.source[0] if isinstance(layout, Unit) else ""
        if found := re.search(rf"^\s*d{re.escape(state)}/dt\b.*# diverges: (.+)", text, re.M):
            return found[1]
    if reason == "too stiff":
        return (
            "Check its time constant and its couplings. If they are right, use a smaller dt, "
            "method='exponential' for a fast decay, or flow_function with a stiff solver of SciPy. "
            "method='heun' takes the steps as they are, unchecked."
        )
    called = listing(dict.fromkeys(function.name for function in functions_of(model.layout)))
    also = f" If your function {called} raises, its value is NaN." if called else ""
    if method in (None, "adaptive", "map"):
        return f"Check its equation and parameters.{also}"
    return f"Try a smaller dt or leave method out, or check its equation and parameters.{also}"


def packed(addresses: Array, reasons: Array, size: int) -> Array:
    """One number for each failure of a sweep. That of a divergence is the state's address."""
    return np.asarray(addresses % size + (reasons - DIVERGED) * size)


def unpacked(failure: int, size: int) -> tuple[int, str]:
    return failure % size, REASONS[DIVERGED + failure // size]
