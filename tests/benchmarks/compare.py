"""Time nested beside its peers, each in a process of its own, turn and turn about.

    python compare.py PEER_PYTHON [section ...]

PEER_PYTHON is the interpreter of an environment made from requirements-peers.txt. The sections
are jax, others, nesting, cores, start and build. Linux only: processes are pinned to cores.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))
ROUNDS = 3
WORKLOADS = ["connectome", "cortex", "sweep", "sheet", "cell"]
OTHERS = {
    "connectome": [("tvb", ""), ("tvb", "_numba"), ("neurolib", ""), ("vbjax", "")],
    "cortex": [("tvb", ""), ("tvb", "_numba"), ("neurolib", ""), ("vbjax", "")],
    "sweep": [("tvb", ""), ("tvb", "_numba"), ("neurolib", ""), ("vbjax", "")],
    "sheet": [("brainpy", ""), ("brian2", "")],
    "cell": [("brainpy", ""), ("brian2", "")],
}


def launch(peer, arguments, cores=1, **environment):
    python = sys.executable if peer == "ours" else sys.argv[1]
    return subprocess.run(
        [python, *arguments],
        cwd=HERE,
        env=os.environ | environment,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def timed(peer, case, cores=1, cold=False):
    with tempfile.TemporaryDirectory() as empty:
        began = time.time()
        script = "ours.py" if peer == "ours" else f"peer_{peer}.py"
        output = launch(peer, [script, case], cores, **({"NESTED_CACHE": empty} if cold else {}))
    result = json.loads(output.splitlines()[-1])
    return result | {"start_s": result["first_at"] - began}


def best(figure, *contenders):
    """The best figure of each contender, over rounds in which each has one turn."""
    return np.min([[timed(*one)[figure] for one in contenders] for _ in range(ROUNDS)], axis=0)


def disagreement(case):
    """The largest difference from JAX without noise, over 10 ms, relative to the largest value."""
    outputs = []
    for peer, module in (("ours", "ours"), ("jax", "peer_jax")):
        script = f"""
import dataclasses, json, {module}
case = {module}.CASES["{case}"]
w = dataclasses.replace(case.workload(), sigma=0.0, duration=10)
print(json.dumps(case.prepare(w)().tolist()))
"""
        outputs.append(np.array(json.loads(launch(peer, ["-c", script]))))
    return np.abs(outputs[0] - outputs[1]).max() / np.abs(outputs[1]).max()


def jax():
    for case in WORKLOADS:
        ours, theirs = best("warm_s", ("ours", case), ("jax", case))
        times = f"nested {ours:.3f} s, JAX {theirs:.3f} s, {theirs / ours:.1f} times"
        print(f"{case}: {times}; results differ by {disagreement(case):.0e}")


def others():
    for case, peers in OTHERS.items():
        ours = timed("ours", case)["warm_s"]
        for peer, variant in peers:
            theirs = timed(peer, case + variant)["warm_s"]
            print(
                f"{case}: nested {ours:.3f} s, {peer}{variant} {theirs:.2f} s, "
                f"{theirs / ours:.1f} times"
            )


def nesting():
    flat, deep = best("warm_s", ("ours", "cortex"), ("ours", "cortex_nested"))
    print(f"cortex: flat {flat:.3f} s, five levels deep {deep:.3f} s, {deep / flat - 1:+.0%}")


def cores():
    for case in ("sweep", "large_sheet"):
        one, two = best("warm_s", ("ours", case, 1), ("ours", case, 2))
        print(f"{case}: one core {one:.3f} s, two {two:.3f} s, {one / two:.2f} times")


def start():
    case = "connectome"
    cold, warm, theirs = best("start_s", ("ours", case, 1, True), ("ours", case), ("jax", case))
    print(f"first result: empty cache {cold:.2f} s, warm {warm:.2f} s, JAX {theirs:.2f} s")


def build():
    ours, theirs = best("first_s", ("ours", "build"), ("pyrates", "build"))
    print(f"1,000 columns: nested {ours:.2f} s, PyRates {theirs:.2f} s")
    flat = timed("pyrates", "build_populations")["first_s"]
    print(f"PyRates' flat population interface: {flat:.2f} s")


SECTIONS = {section.__name__: section for section in (jax, others, nesting, cores, start, build)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(__doc__)
    for name in sys.argv[2:] or SECTIONS:
        SECTIONS[name]()
