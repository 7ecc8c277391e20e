"""The stated limits of size."""

import subprocess
import sys
from pathlib import Path

import pytest

import nested

PAST_LIMITS = """
import functools, resource, struct, sys, zipfile
import nested, scales
from nested import compose, load, read_connectome, unit
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

def claiming(file, members, size):
    with zipfile.ZipFile(file, "w") as archive:
        for name in members:
            archive.writestr(name, "1")
            archive.getinfo(name).file_size = size
    return file

for attempt in (
    lambda: functools.reduce(lambda part, _: compose({"a": part}), range(10**6), scales.neuron()),
    lambda: unit("dx/dt = " + "x + " * 10**7 + "1"),
    lambda: scales.neuron().repeat(10**5).repeat(10**5),
    lambda: load(claiming("a.nested", ["model.json"], 2**40)),
    lambda: read_connectome(claiming("a.zip", ["weights.txt", "centres.txt"], 2**31)),
):
    try:
        attempt()
    except nested.NestedError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_limits_refuse_quickly_in_little_memory(tmp_path):
    environment = {"PYTHONPATH": str(Path(nested.__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", PAST_LIMITS],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert not done.stderr
    for line, limit in zip(
        done.stdout.splitlines(),
        ["128", "1000000", "2,147,483,647", "8,589,934,592", "1,073,741,824"],
        strict=True,
    ):
        assert limit in line
