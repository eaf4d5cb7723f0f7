import shutil

import pytest

from tests.compatibility.surface import STORED


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def stored(request, tmp_path):
    """A copy of what a release wrote, since opening it may migrate it."""
    return shutil.copytree(STORED / request.param, tmp_path / "stored")
