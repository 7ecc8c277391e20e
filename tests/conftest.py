from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture
def tvb_folder():
    folder = SHARED / "data" / "tvb"
    if not folder.is_dir():
        pytest.skip("the real connectomes are not beside the checkout")
    return folder
