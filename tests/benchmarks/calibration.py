"""How often the tests on data reject, and how often their intervals cover the exact value.

    python calibration.py [--repeats N] [word ...]

Only the cases whose names hold every word are run, and those for power a quarter as often.
Each is a vector autoregression, so its exact information follows from its coefficients,
with nothing from the library.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import scipy.linalg

import nested

SIZES = {"single": (500, 1, 0), "single given 3": (500, 1, 3), "groups": (5000, 14, 30)}


@dataclass
class Process:
    """``x[t] = step @ x[t-1] + noise``, with the columns first, second and given."""

    step: np.ndarray
    noise: np.ndarray
    side: int

    def __post_init__(self):
        self.covariance = scipy.linalg.solve_discrete_lyapunov(self.step, self.noise)

    def sample(self, rng, samples, count):
        size = len(self.step)
        series = rng.normal(size=(samples, count, size)) @ np.linalg.cholesky(self.noise).T
        series[0] = rng.normal(size=(count, size)) @ np.linalg.cholesky(self.covariance).T
        for now in range(1, samples):
            series[now] += series[now - 1] @ self.step.T
        return series.swapaxes(0, 1)

    def exact(self, claim):
        inverse = np.linalg.inv(self.covariance)
        if claim == "history":
            turns = np.exp(1j * np.pi * (np.arange(512) + 0.5) / 512)[:, None, None]
            whitening = np.eye(len(self.step)) - turns * self.step
            inverse = whitening.conj().swapaxes(1, 2) @ np.linalg.inv(self.noise) @ whitening
        x, y, both = slice(self.side), slice(self.side, 2 * self.side), slice(2 * self.side)
        own, other, joint = (np.linalg.slogdet(inverse[..., s, s])[1].mean() for s in (x, y, both))
        return round((own + other - joint) / 2, 12)


def independent(carried, side, given, shared=0.0):
    """Each side reads the blanket's last value, and ``shared`` correlates their first noises."""
    carried = np.resize(carried, 2 * side + given)
    noise = np.diag(1 - carried**2)
    noise[0, side] = noise[side, 0] = shared * np.sqrt(noise[0, 0] * noise[side, side])
    # A filter of the blanket that is the same at one instant as over all time keeps both nulls.
    mixing = np.eye(len(carried))
    mixing[: 2 * side, 2 * side :] = np.random.default_rng(0).normal(size=(2 * side, given)) / 3
    step = mixing @ np.diag(carried) @ np.linalg.inv(mixing)
    return Process(step, mixing @ noise @ mixing.T, side)


def lagged(kind, side, given):
    """Independent at one instant, but not across lags. The rest are slow and unrelated."""
    step = 0.95 * np.eye(2 * side + given)
    for x in range(side):
        y, s, a = side + x, 2 * side + 2 * x, 2 * side + 2 * x + 1
        if kind == "rotation":
            step[x, y], step[y, x] = 0.05, -0.05
        elif kind == "one way":
            step[y, x] = 0.05
        else:
            step[s, y] = step[x, s] = step[a, x] = 0.03
            step[y, a] = -0.03
    covariance = np.eye(len(step))
    return Process(step, covariance - step @ step.T, side)


def fed(side, given, direct=0.0):
    """The flow rules: the second side drives half of the blanket, and that drives the first."""
    size, rng = 2 * side + given, np.random.default_rng(1)
    step = np.diag(np.resize([0.95, 0.9, 0.6], size))
    senses = slice(2 * side, 2 * side + (given + 1) // 2)
    step[senses, side : 2 * side] = 0.1 * rng.normal(size=((given + 1) // 2, side)) / side**0.5
    step[:side, senses] = 0.1 * rng.normal(size=(side, (given + 1) // 2)) / max(given, 1) ** 0.5
    step[np.arange(side), side + np.arange(side)] = direct
    return Process(step, np.eye(size), side)


def cases():
    for size, (samples, side, given) in SIZES.items():
        both = {
            "white": independent(0.0, side, given),
            "0.8": independent(0.8, side, given),
            "0.95": independent(0.95, side, given),
            "unequal": independent([0.95, 0.5, 0.9, 0.0, 0.8], side, given),
            "power, 0.5": independent(0.5, side, given, 0.2),
            "power, 0.95": independent(0.95, side, given, 0.5),
        }
        kinds = ["rotation", "one way"] + ["ring"] * bool(given)
        instant = {f"lagged, {kind}": lagged(kind, side, given) for kind in kinds}
        history = {"flow": fed(side, given), "power, direct": fed(side, given, 0.05)}
        for claim, own in (("instant", instant), ("history", history)):
            for name, process in (both | own).items():
                yield f"{claim}, {size}, {name}", claim, process, samples


def trials(claim, process, samples, seed, count=20):
    side, found = process.side, []
    roles = nested.Partition(
        internal=range(side),
        external=range(side, 2 * side),
        sensory=range(2 * side, len(process.step)),
    )
    for table in process.sample(np.random.default_rng(seed), samples, count):
        with warnings.catch_warnings(action="ignore"):
            result = getattr(nested.leak(table, roles), claim)
        found.append((result.p_value, *result.interval, result.information))
    return np.array(found, float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=2000)
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for name, claim, process, samples in cases():
            if all(word in name for word in args.words):
                work = partial(trials, claim, process, samples)
                seeds = range(args.repeats // (80 if "power" in name else 20))
                p, low, high, estimate = np.vstack(list(pool.map(work, seeds))).T
                exact, given = process.exact(claim), ~np.isnan(p)
                print(
                    f"{name:42} exact {exact:.4f}, mean {estimate.mean():.4f}, "
                    f"rejected {(p < 0.05).sum() / max(1, given.sum()):5.1%}, "
                    f"covered {((low <= exact) & (exact <= high)).mean():5.1%}, "
                    f"no p-value {1 - given.mean():.1%}",
                    flush=True,
                )
