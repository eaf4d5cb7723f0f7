import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning import Embedder
from metric_learning.config.serving import RuntimeOptions
from metric_learning.inference.bundle import read_bundle, write_bundle
from metric_learning.inference.int8 import relative_error
from metric_learning.kernels.library import load_library
from metric_learning.models.table import MODELS
from metric_learning.readers.layouts import read_images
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


@pytest.fixture
def many(tmp_path):
    return write_classes(tmp_path / "data", classes=13, each=10)


def where_it_is_fast():
    return "int8" if "int8" in load_library().fast_products else "auto"


def test_the_error_is_measured_against_the_way_to_a_neighbour():
    exact = np.array([[0.0], [0.0], [2.0], [4.0], [100.0]])
    assert relative_error(exact, exact + 0.5) == 0.25
    assert relative_error(exact[:2], exact[:2]) == np.inf


def test_auto_takes_int8_for_many_images_and_keeps_its_first_choice(small, many):
    checked, unchecked = Embedder.load(**small), Embedder.load(**small)
    vectors = checked(many)
    assert checked.precision == where_it_is_fast()
    np.testing.assert_array_equal(vectors, Embedder.load(**small, precision="int8")(many))
    assert (vectors * Embedder.load(**small, precision="fp32")(many)).sum(axis=1).min() > 0.995
    first = unchecked(many / "class 0")
    np.testing.assert_allclose(unchecked(many)[:10], first, atol=1e-6)
    assert unchecked.precision == "auto"


def test_auto_keeps_floats_for_photos_that_differ_less_than_rounding_does(small):
    rng = np.random.default_rng(0)
    photos = np.repeat(rng.integers(250, size=(1, 28, 28, 3), dtype=np.uint8), 130, axis=0)
    photos[np.arange(130), rng.integers(28, size=130), rng.integers(28, size=130)] += 5
    embedder = Embedder.load(**small)
    vectors = embedder(list(photos))
    assert embedder.precision == "auto"
    np.testing.assert_allclose(vectors[0], Embedder.load(**small)(photos[0])[0], atol=1e-6)


def test_a_bundle_keeps_the_choice_and_falls_back_to_floats(small, many, tmp_path):
    embedder, photo = Embedder.load(**small), many / "class 0" / "0.png"
    write_bundle(embedder, tmp_path / "floats")
    embedder.choose_precision(read_images(many))
    write_bundle(embedder, tmp_path / "chosen")
    again = Embedder(read_bundle(tmp_path / "chosen"), RuntimeOptions())
    assert again.precision == where_it_is_fast()
    np.testing.assert_array_equal(again(photo), embedder(photo))
    elsewhere = Embedder(read_bundle(tmp_path / "chosen"), RuntimeOptions(kernels="stock"))
    assert elsewhere(photo)[0] @ embedder(photo)[0] > 0.995
    earlier = Embedder(read_bundle(tmp_path / "floats"), RuntimeOptions())
    earlier(many)
    assert earlier.precision == "auto"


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


def test_int8_is_refused_where_it_has_no_use(run):
    model = "--checkpoint", run.checkpoint, "--precision=int8"
    assert "for transformers" in refusal("eval", *model)
