"""How fast and how right ``fit`` and ``estimate`` are: ``python inference.py [data folder]``."""

import os
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[2]))

import numpy as np
import psutil

import nested
import scales
from tests.inference.test_estimation import (
    bold_runs,
    dense_recovery,
    feedback_model,
    feedback_simulations,
    pair_scores,
    pooling,
    recovery,
    samples_of,
)
from tests.inference.test_fitting import QUESTION


def the_question(count=200):
    for truth, path in QUESTION["HYPOTHESES"].items():
        wins, covered, seconds = [], [], []
        for seed in range(count):
            data, start = QUESTION["recordings"](truth, seed), time.perf_counter()
            fits = {name: QUESTION["fitted"](name, *data) for name in QUESTION["HYPOTHESES"]}
            seconds.append((time.perf_counter() - start) / 2)
            low, high = fits[truth].interval["after", path]
            covered.append(low <= 1.5 <= high)
            wins.append(2 * fits[truth].free_energy - sum(f.free_energy for f in fits.values()))
        print(
            f"{truth}: wins by over 3 nats in {np.mean(np.array(wins) > 3):.1%} (median "
            f"{np.median(wins):.0f}), covered in {np.mean(covered):.1%}, "
            f"{np.median(seconds):.3f} s a fit"
        )


def estimates():
    for count, interval in ((5000, 0.1), (10_000, 1.0)):
        scores, blankets, errors = recovery(count, interval, range(50))
        print(
            f"{count} samples {interval} apart: F1 {scores.mean():.3f} (least {scores.min():.2f}), "
            f"blanket found in {blankets.mean():.0%}, errors of {errors.std():.2f} sds"
        )
    for size in (20, 200):
        series, start = samples_of(feedback_model(0, size), 20_000, 0.5, 0), time.perf_counter()
        print(nested.estimate(series), f"in {time.perf_counter() - start:.2f} s")


def report_pooling(name, networks):
    pooled, single = pooling(networks)
    print(f"{name}: false pairs and F1 are {pooled.round(2)} pooled, {single.round(2)} singly")


def pooled_bold():
    for noise, signs in ((0.2, (1,)), (0.5, (1,)), (1, (1,)), (0.5, (1, -1))):
        networks = (bold_runs(seed, noise, signs=signs) for seed in range(200, 230))
        report_pooling(f"sensor noise {noise}, signs {signs}", networks)


def dense_connectome(file):
    weights, counts = nested.read_connectome(file).weights.clip(0), (10_000, 20_000, 50_000)
    true, false = dense_recovery(weights, counts)
    print(f"of {np.count_nonzero(weights) // 2} pairs, {counts} samples: {true}, false {false}")


def long_bold(file):
    model, process = scales.with_bold(scales.network(file), "cols.sp.rate"), psutil.Process()
    options = {"record": "bold.signal", "every": 2000, "seed": 0, "threads": 1}
    run, chunks, sizes = nested.simulate(model, 0, **options), [], []
    for _ in range(10):
        run = run.resume(60_000)
        chunks.append(run["bold.signal"][1:])
        sizes.append(process.memory_info().rss >> 20)
    start = time.perf_counter()
    whole = nested.simulate(model, 600_000, **options)["bold.signal"][1:]
    print(
        f"ten minutes of BOLD in {time.perf_counter() - start:.0f} s and "
        f"{process.memory_info().rss >> 20} MiB; by the minute {sizes[0]} to {sizes[-1]} MiB; "
        f"the same: {np.array_equal(whole, np.vstack(chunks))}"
    )


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        long_bold(folder / "tvb" / "connectivity_76.zip")
        dense_connectome(folder / "schaefer_enigma" / "strucMatrix_ctx_schaefer_100.csv")
        report_pooling("feedback", feedback_simulations(folder / "feedback_sims"))
        for pooled in (True, False):
            print(
                f"pooled={pooled}, F1 of ours and theirs:",
                pair_scores(folder / "feedback_sims", pooled),
            )
    the_question()
    estimates()
    pooled_bold()
