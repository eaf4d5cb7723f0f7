import shutil

import pytest

from metric_learning import Embedder
from tests.runs import tiny_run


@pytest.fixture(scope="session")
def run(patterns, tmp_path_factory):
    """A run with checkpoints 3 and 6, whose last is averaged and whitened."""
    return tiny_run(patterns, tmp_path_factory.mktemp("run"), whitening=0.5, ema_decay=0.5)


@pytest.fixture(scope="session")
def embedder(run):
    return Embedder.load(run.checkpoint)


@pytest.fixture
def photos(patterns, tmp_path):
    """Class folders that a test may change."""
    return shutil.copytree(patterns, tmp_path / "photos")
