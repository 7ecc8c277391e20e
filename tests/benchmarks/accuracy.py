"""How far default runs are from SciPy's, with time constants and couplings moved a hundredfold.

    python accuracy.py [first seed]

Errors are the worst over all states and samples, as a share of each state's range. For a case that
misses 1%, it also gives the error at a tenth of the tolerance.
"""

import signal
import sys
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import nested

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests import moved_models

EACH, RANDOM, PATIENCE = 12, 200, 10  # the last is in seconds, for SciPy


def cases(first):
    for name in moved_models.CATALOGUE:
        for seed in range(first, first + EACH):
            rng = np.random.default_rng([seed, len(name)])
            yield f"{name} {seed}", moved_models.from_catalogue(name, rng)
    for seed in range(first, first + RANDOM):
        yield f"random {seed}", moved_models.at_random(np.random.default_rng([seed, 6]))


def give_up(*_):
    raise TimeoutError


def main(first):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, give_up)
    errors, fixed, others = [], [], Counter()
    for name, (model, inputs, duration) in cases(first):
        try:
            signal.alarm(PATIENCE)
            times, wanted = moved_models.solution(model, inputs, duration)
        except Exception:
            others["not solved by SciPy"] += 1
            continue
        finally:
            signal.alarm(0)

        def error(model=model, inputs=inputs, times=times, wanted=wanted, **options):
            run = nested.simulate(model, times[-1], inputs=inputs, **options)
            return moved_models.off_by(run[""], wanted)

        try:
            errors.append(error())
        except nested.DivergenceError as failure:
            others[failure.reason] += 1
            continue
        fixed.append(np.inf)
        with suppress(nested.DivergenceError):
            fixed[-1] = error(method="heun")
        if errors[-1] > 0.01:
            print(f"{name}: {errors[-1]:.1%}, then {error(tolerance=0.001):.2%}", flush=True)
    errors, fixed = np.array(errors), np.array(fixed)
    print(f"{(errors <= 0.01).sum()} of {len(errors)} are within 1%. Others: {dict(others)}")
    print(f"Median {np.median(errors):.3%}, nine in ten {np.quantile(errors, 0.9):.2%}")
    print(f"heun: {(fixed <= 0.01).sum()} are within 1%, and {np.isinf(fixed).sum()} diverge")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
