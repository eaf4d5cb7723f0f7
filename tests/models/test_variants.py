"""Each kind of transformer goes the whole way: training, resuming, both exports and an index."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning import Embedder, Index
from metric_learning.models.table import MODELS
from tests.commands import run_command
from tests.models.small_transformers import shrunk
from tests.runs import tensor_bytes, tiny_run, weights


@pytest.mark.parametrize(
    ("model", "registers", "shape"),
    [("DINOv2-small", 4, "3,28,42"), ("SigLIP2-base", 0, "3,48,32")],
)
def test_it_trains_resumes_exports_and_serves_an_index(
    model, registers, shape, patterns, tmp_path, monkeypatch
):
    entry, first = shrunk(model, registers=registers)
    monkeypatch.setitem(MODELS, model, entry)
    save_file(first, source := tmp_path / "first.safetensors")
    options = {"model": model, "image_shape": shape, "resize_mode": "stretch", "tuned_stages": 1}
    last = tiny_run(patterns, tmp_path / "run", pretrained_model=source, **options).checkpoint
    moved = {name for name in first if not np.array_equal(first[name], weights(last)[name])}
    assert any(".layer.1." in name for name in moved)
    assert not any(".layer.0." in name or ".embeddings." in name for name in moved)

    whole = tensor_bytes(last)
    shutil.rmtree(last)
    source.unlink()
    tiny_run(patterns, tmp_path / "run", checkpoint=last.with_name("3"), **options)
    assert tensor_bytes(last) == whole

    files = sorted(patterns.glob("*/0.png"))
    expected = Embedder.load(last, precision="fp32").embed(files)
    for kind in ["paddle", *["onnx"] * bool(find_spec("paddle2onnx"))]:
        run_command("export", "--checkpoint", last, "--output", tmp_path / kind, "--format", kind)
        np.testing.assert_allclose(Embedder.load(tmp_path / kind).embed(files), expected, atol=1e-4)
    run_command("index", "add", "--index", tmp_path / "i", "--checkpoint", last, "--data", patterns)
    [answer] = Index(tmp_path / "i").search(files[3])
    assert answer.matches[0].label == "class 3"
    assert answer.matches[0].score == pytest.approx(1, abs=1e-2)
