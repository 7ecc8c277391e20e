import pytest

from nested.simulation.sweeps import batches


@pytest.fixture
def one_by_one(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_POINTS", 1)
