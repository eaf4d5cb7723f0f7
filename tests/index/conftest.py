import pytest

from metric_learning import Embedder, Index
from metric_learning.inference.inputs import as_parts


@pytest.fixture
def index(embedder, photos, location):
    made = Index(location, embedder)
    made.add(photos)
    yield made
    made.close()


@pytest.fixture
def embedded(monkeypatch):
    """The paths that have gone through a model."""
    paths, embed = [], Embedder.embed

    def recorded(self, images):
        paths.extend(path for part in as_parts(images) for path in part.paths)
        return embed(self, images)

    monkeypatch.setattr(Embedder, "embed", recorded)
    return paths
