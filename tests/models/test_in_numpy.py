"""Each network's twin in NumPy against Paddle's test program."""

import json
import subprocess
import sys

import numpy as np
import pytest

from metric_learning import Index
from metric_learning.checkpoint.model import Model
from metric_learning.config.model import Architecture, DeviceOptions
from metric_learning.graph.encoder import Encoder
from metric_learning.graph.executor import Executor
from metric_learning.models.in_numpy import embedding_in_numpy
from metric_learning.models.table import MODELS
from tests.models.small_transformers import shrunk
from tests.runs import tiny_run, write_classes

CASES = [
    {"model": "Conv4", "image_shape": (1, 21, 37), "block_convs": (1, 2, 3, 1), "bn_neck": True},
    {"model": "Conv4", "image_shape": (3, 16, 16), "embedding_size": 5},
    {"model": "ResNet18", "image_shape": (1, 45, 70), "first_shortcut_conv": True},
    {"model": "ResNet50", "image_shape": (3, 64, 33), "pooling": "gem"},
    {"model": "ResNet18", "image_shape": (3, 32, 32), "own_pixel_statistics": True},
    {"model": "DINOv2-small", "image_shape": (1, 42, 70), "embedding_size": 9, "bn_neck": True},
    {"model": "DINOv2-small", "image_shape": (3, 70, 56), "register_tokens": 4, "kept_tokens": 0.6},
    {"model": "DINOv2-small", "image_shape": (3, 28, 28), "blocks": 2},
    {"model": "SigLIP2-base", "image_shape": (3, 48, 32), "own_pixel_statistics": True},
]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_the_vectors_are_paddles(options, monkeypatch):
    own, rng = Architecture(**options), np.random.default_rng(0)
    if MODELS[own.model].variant:
        monkeypatch.setitem(MODELS, own.model, shrunk(own.model, depth=4)[0])
    executor = Executor(DeviceOptions(precision="fp32"))
    untrained = Encoder.of(Model(own, {}, "none", is_pretrained=True), executor)
    weights = {
        name: x * 2 if x.ndim > 1 else x + rng.uniform(0, 0.3, x.shape).astype("f")
        for name, x in untrained.weights().items()
    }
    shape = untrained.width, untrained.width
    weights["whitening.mean"] = rng.normal(0, 0.1, untrained.width).astype("f")
    weights["whitening.matrix"] = rng.normal(size=shape).astype("f")
    channels, height, width = own.image_shape
    images = rng.integers(256, size=(2, height, width, channels), dtype=np.uint8)
    encoder = Encoder.of(Model(own, weights, "made up"), executor.with_new_scope())
    for pixels, expected in zip(images, encoder.run(images)["embeddings"], strict=True):
        savings = own.pooling, own.blocks, own.kept_tokens
        found = embedding_in_numpy(own.model, weights, pixels, *savings)
        assert found.dtype == np.float32 and np.linalg.norm(found - expected) < 1e-4


def test_every_kind_of_backbone_has_a_case():
    def kinds(models):
        return {MODELS[model].path.split(":")[0] for model in models}

    assert kinds(case["model"] for case in CASES) == kinds(MODELS.keys() - {"Custom"})


def test_a_few_queries_are_answered_without_paddle_and_many_with_it(tmp_path):
    photos = write_classes(tmp_path / "photos")
    run = tiny_run(photos, tmp_path / "run", whitening=0.3)
    index = Index(tmp_path / "index", run.checkpoint, precision="fp32")
    index.add(photos)
    queries = write_classes(tmp_path / "queries", each=6)
    program = (
        "import sys; from metric_learning.cli.main import main; "
        "main(sys.argv[1:]); print('paddle' in sys.modules)"
    )
    for query, imports_paddle in ((queries / "class 3/0.png", False), (queries, True)):
        words = "search", "--index", tmp_path / "index", "--precision=fp32", "--json", query
        done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True)
        answers, imported = done.stdout.splitlines()
        assert imported.decode() == str(imports_paddle)
        for answer, result in zip(json.loads(answers), index.search(query), strict=True):
            assert (answer["verdict"], answer["label"]) == (result.verdict, result.label)
            scores = [match["score"] for match in answer["matches"]]
            assert scores == pytest.approx([match.score for match in result.matches], abs=1e-4)
