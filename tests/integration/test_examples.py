"""The studies run from start to end, and find what their page says."""

import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
matplotlib.use("Agg")


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("cell_to_network", "The link to blame: back\nholds"),
        ("spiking_column", "e-0"),
        ("blankets_in_time", "by 0.0000, given s mu[t-1]"),
    ],
)
def test_studies(study, name, finding):
    assert finding in study(name)


def test_the_connectome_study_on_a_ring_of_parcels(study, tmp_path):
    names = [
        f"7Networks_LH_{system}_{at}"
        for system in ("Vis", "DorsAttn", "Default")
        for at in range(10)
    ]
    ring = np.roll(np.diag(np.random.default_rng(0).uniform(1, 5, 30)), 1, axis=1)
    np.savetxt(tmp_path / "ring.csv", ring + ring.T, delimiter=",")
    (tmp_path / "ring_labels.csv").write_text(",".join(names))
    assert study("connectome_blankets", "ring.csv").count(" 16 parcels lie outside") == 3


def test_the_connectome_study_on_real_parcels(study, real_data):
    out = study(
        "connectome_blankets", real_data / "schaefer_enigma" / "strucMatrix_ctx_schaefer_400.csv"
    )
    assert (out.count("  0 parcels lie outside"), "262 do" in out) == (4, True)
