import shutil

import pytest

from tests.compatibility.surface import STORED


@pytest.fixture
def stored(tmp_path):
    """A copy of what the first release wrote, since opening it may migrate it."""
    return shutil.copytree(STORED / "38b8e5a", tmp_path / "stored")
