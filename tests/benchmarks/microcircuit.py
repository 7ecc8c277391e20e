"""Build, check and run the full microcircuit of Potjans and Diesmann. It needs 10 GiB.

python tests/benchmarks/microcircuit.py
"""

import resource
import time

from spiking_workloads import PD_NAMES, PD_RATES, TRANSIENT

import nested
import scales


def timed(what, function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{what}: {time.perf_counter() - start:.1f} s, peak so far {peak:.1f} GiB", flush=True)
    return result


def main():
    column = timed("Build", scales.potjans_diesmann, 1)
    print(timed("Check", nested.check, column))
    for method, threads in ((None, 2), ("exponential", 2), ("exponential", 1)):
        options = {"method": method, "threads": threads, "record": "*.cells.spike", "seed": 0}
        label = f"{method or 'default'}, {threads} threads"
        start = timed(f"Plan and warm up, {label}", nested.simulate, column, TRANSIENT, **options)
        run = timed(f"One second, {label}", start.resume, 1000)
        rates = [1000 * run.rates(f"{name}.cells").mean() for name in PD_NAMES]
        print("Rates:", *(f"{rate:.3f}" for rate in rates))
        print(f"Furthest from NEST's: {abs(rates / PD_RATES - 1).max():.1%}")


if __name__ == "__main__":
    main()
