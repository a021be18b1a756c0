import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["PAQUO_QUPATH_DIR"] = "none"  # tests that need QuPath name the one they want
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("MIHC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real images are absent; set MIHC_TEST_DATA to their folder")
    return folder
