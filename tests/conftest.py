import shutil
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real images that lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def patterns(tmp_path_factory):
    """Ten class folders of six small images. Tests must not change them."""
    from tests.runs import write_classes

    return write_classes(tmp_path_factory.mktemp("patterns"))


@pytest.fixture(scope="session")
def run(patterns, tmp_path_factory):
    """A run with checkpoints 3 and 6, whose last is averaged and whitened."""
    from tests.runs import tiny_run

    return tiny_run(patterns, tmp_path_factory.mktemp("run"), whitening=0.5, ema_decay=0.5)


@pytest.fixture(scope="session")
def embedder(run):
    from metric_learning import Embedder

    return Embedder.load(run.checkpoint)


@pytest.fixture
def photos(patterns, tmp_path):
    """Class folders that a test may change."""
    return shutil.copytree(patterns, tmp_path / "photos")


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import running_server

    with running_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def new_location(request, tmp_path):
    """Gives places for an index. A test that uses it runs with each store."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    folders = (tmp_path / f"index{number}" for number in count())
    return lambda: next(folders)


@pytest.fixture
def location(new_location):
    return new_location()
