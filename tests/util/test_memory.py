"""What would not fit is refused, under whichever limit is the tightest."""

import subprocess
import sys

import numpy as np
import pytest

import nested
from nested._util import memory

DECAY = nested.unit("dx/dt = -a*x + I", params={"a": 1}, inputs=["I"], dt=0.1)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the limits are those of Linux")


@pytest.mark.parametrize(
    "call",
    [
        lambda: nested.sweep(DECAY, {"a": range(10**13)}, 1),
        lambda: nested.sweep(DECAY, {"a": range(10**30)}, 1),
        lambda: nested.sweep(DECAY, {"a": np.broadcast_to(1.0, 10**13)}, 1),
        lambda: DECAY.repeat(range(10**13)),
        lambda: DECAY.set({"a": range(10**13)}),
    ],
)
def test_a_huge_range_is_refused_before_it_is_listed(call):
    with pytest.raises(nested.NestedError, match="GiB of memory"):
        call()


@on_linux
@pytest.mark.parametrize(("limit", "use"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nested.simulate(decay, 2**27)", "A recording of 134,217,729 samples"),
        ("nested.simulate(decay.repeat(5 * 10**6), 1)", "Planning the run"),
        ("decay.repeat(2 * 10**7)", "The model needs"),
    ],
)
def test_ulimit_is_heeded(limit, use, call, message):
    script = f"""if True:
        import resource, psutil, nested
        decay = nested.unit("dx/dt = -x", dt=1)
        nested.simulate(decay, 1)
        allowed = psutil.Process().memory_info().{use} + 2**29
        resource.setrlimit(resource.{limit}, (allowed, allowed))
        nested.simulate(decay, 2**21)
        {call}
    """
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert f"NestedError: {message}" in error


@on_linux
@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "file")),
        (
            "4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
        ),
    ],
)
def test_the_limit_of_a_batch_job_is_heeded(tmp_path, monkeypatch, membership, folder, files):
    job, (limit, usage, cache) = tmp_path / folder, files
    (job / "step").mkdir(parents=True)
    (job / "step" / limit).write_text("max\n")
    (job / limit).write_text(f"{2**30}\n")
    (job / usage).write_text(f"{2**30}\n")
    (job / "memory.stat").write_text(f"anon 1\n{cache} {2**27}\n")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{membership}\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    with pytest.raises(nested.NestedError, match=r"0\.125 GiB is free"):
        nested.simulate(DECAY, 2**21)
