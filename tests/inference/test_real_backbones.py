"""Every command with each backbone that a recipe can choose, on its real weights.

SigLIP 2's other sizes differ only in their weights, which test_transformers.py covers.
"""

import json
import shutil

import numpy as np
import pytest

from metric_learning import Embedder
from metric_learning.models.table import MODELS
from tests.commands import output_of
from tests.downloads import downloaded
from tests.runs import write_classes

SIDES = {
    "ResNet50": 64,
    "DINOv2-small": 56,
    "DINOv2-base": 56,
    "SigLIP2-base": 64,
}


@pytest.mark.parametrize("model", SIDES)
def test_from_training_to_an_exported_gallery(model, tmp_path):
    pytest.importorskip("paddle2onnx")
    downloaded(MODELS[model].pretrained)
    photos = write_classes(tmp_path / "photos", classes=6, each=3)
    run, index, shipped = (tmp_path / name for name in ("run", "index", "shipped"))
    data, trained = ("--data", photos), ("--checkpoint", run)
    shape = f"--image_shape=3,{SIDES[model]},{SIDES[model]}"
    steps = "--tuned_stages=1", "--total_iter_num=2", "--train_batch_size=8", "--whitening=0.3"
    output_of("train", *data, "--model", model, shape, *steps, "--model_save_dir", run)
    assert json.loads(output_of("eval", *trained, *data, "--json"))["queries"] > 0

    output_of("embed", *trained, *data, "--precision=fp32", "--output", tmp_path / "vectors.npz")
    output_of("index", "add", "--index", index, *trained, *data)
    output_of("export", "--index", index, "--format=onnx", "--output", shipped)
    exact = np.load(tmp_path / "vectors.npz")["embeddings"]
    assert np.linalg.norm(Embedder.load(shipped)(photos) - exact, axis=1).max() < 1e-3
    query = photos / "class 2" / "1.png"
    for gallery in (index, shipped):
        (answer,) = json.loads(output_of("search", "--index", gallery, query, "--json"))
        assert answer["matches"][0]["path"] == str(query)
    shutil.rmtree(tmp_path)  # gigabytes
