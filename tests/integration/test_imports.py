import re
import subprocess
import sys
from pathlib import Path

import pytest

import nested

ROOT = Path(__file__).parents[2]
LAYERS = ["_util", "equations", "model", "engine", "simulation", "linear", "blankets"]
LAYERS += ["dependence", "zoom", "inference", "io", "view", "cli"]


def imported(folder):
    text = "".join(file.read_text(encoding="utf-8") for file in folder.rglob("*.py"))
    return set(re.findall(r"^\s*(?:from|import) nested\.(\w+)", text, re.MULTILINE))


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    assert imported(ROOT / "nested" / layer) <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_the_catalogue_uses_public_names_only():
    assert not imported(ROOT / "scales")


def test_a_run_imports_nothing_heavy():
    script = (
        "import nested, scales, sys; nested.simulate(scales.hierarchy(3), 1); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "networkx", "xarray", "dask", "tqdm"} & set(loaded.stdout.split())


def test_the_reference_lists_the_public_names():
    rows = (ROOT / "docs" / "api.md").read_text("utf-8").splitlines()
    listed = [
        name
        for row in rows
        if row.startswith("| `")
        for name in re.findall(r"`(\w+)`", row.split("|")[1])
    ]
    assert sorted(listed) == sorted(nested.__all__)
    assert all(getattr(nested, name).__doc__ for name in listed)
