import shutil
from contextlib import closing

import pytest

from metric_learning import Index
from tests.server.servers import serving


@pytest.fixture(autouse=True)
def no_token_from_outside(monkeypatch):
    monkeypatch.delenv("METRIC_LEARNING_TOKEN", raising=False)


@pytest.fixture(scope="session")
def filled_folder(embedder, patterns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server") / "index"
    with closing(Index(folder, embedder)) as index:
        index.add(patterns)
    return folder


@pytest.fixture
def folder(filled_folder, tmp_path):
    """An index of ten labels with six images each, which a test may change."""
    return shutil.copytree(filled_folder, tmp_path / "index")


@pytest.fixture
def index(folder, embedder):
    with closing(Index(folder, embedder)) as opened:
        yield opened


@pytest.fixture
def client(index):
    with serving(index) as client:
        yield client
