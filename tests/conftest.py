from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def real_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real data are not beside the checkout")
    return SHARED / "data"


@pytest.fixture
def tvb_folder(real_data):
    return real_data / "tvb"
