import json
import logging

import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning import Embedder
from metric_learning.inference.int8 import loss_on_close_calls, report_loss
from metric_learning.kernels.library import load_library
from metric_learning.metrics.embeddings import Embeddings, unit_length
from metric_learning.metrics.scores import score
from metric_learning.models.table import MODELS
from tests.commands import refusal, run_command
from tests.models.small_transformers import shrunk
from tests.runs import write_classes


@pytest.fixture
def small(tmp_path, monkeypatch):
    entry, tensors = shrunk("DINOv2-small", depth=2)
    monkeypatch.setitem(MODELS, "DINOv2-small", entry)
    save_file(tensors, weights := tmp_path / "weights.safetensors")
    return {"model": "DINOv2-small", "pretrained_model": weights, "image_shape": "3,28,28"}


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def test_the_close_calls_give_the_loss_of_the_whole_set():
    rng, labels = np.random.default_rng(0), np.arange(500).repeat(4)
    exact = unit_length(rng.normal(size=(500, 32))[labels] + 0.6 * rng.normal(size=(2000, 32)))
    rounded = Embeddings(exact + 0.004 * rng.normal(size=exact.shape), labels)
    before, after = (score(x).as_dict()["recall@1"] for x in (Embeddings(exact, labels), rounded))
    asked = []
    loss = loss_on_close_calls(rounded, lambda rows: asked.extend(rows) or exact[rows])
    assert before != after
    assert loss == pytest.approx(before - after, abs=0.0006)
    assert len(asked) <= 0.06 * len(labels)


def test_only_a_loss_past_the_allowed_one_is_a_warning(caplog):
    with caplog.at_level(logging.INFO, "metric_learning"):
        report_loss(0.004, "these")
        report_loss(0.006, "those")
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]


def test_int8_vectors_are_near_the_floats_and_eval_says_what_was_lost(small, tmp_path):
    data = write_classes(tmp_path / "data", classes=20, each=10)
    _, err = run_command("eval", *flags(small), "--data", data, "--precision=int8")
    assert "of recall@1 on these 200 images" in err
    assert ("no VNNI" in err) == ("int8" not in load_library().fast_products)
    rounded, exact = (Embedder.load(**small, precision=x)(data) for x in ("int8", "fp32"))
    assert (rounded * exact).sum(axis=1).min() > 0.995


def test_an_int8_export_is_quantised_and_measured(small, patterns, tmp_path):
    pytest.importorskip("paddle2onnx")
    words = "export", *flags(small), "--precision=int8", "--output", tmp_path / "out"
    _, err = run_command(*words, "--data", patterns)
    assert "of recall@1 on all of" in err
    assert json.loads((tmp_path / "out" / "embedder.json").read_text())["precision"] == "int8"
    assert b"MatMulNBits" in (tmp_path / "out" / "model.onnx").read_bytes()
    exact = Embedder.load(**small, precision="fp32")(patterns)
    assert (Embedder.load(tmp_path / "out")(patterns) * exact).sum(axis=1).min() > 0.995
    assert "Leave out --format" in refusal(*words, "--format=paddle")


def test_int8_is_refused_where_it_has_no_use(run, patterns, tmp_path):
    model = "--checkpoint", run.checkpoint, "--precision=int8"
    assert "for transformers" in refusal("eval", *model)
    assert "only runs a trained" in refusal("train", "--precision=int8", "--data", patterns)
