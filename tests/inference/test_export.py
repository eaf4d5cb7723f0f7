import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from metric_learning import Embedder, Index, RunError
from metric_learning.graph import gpu
from metric_learning.models.table import MODELS
from tests.commands import output_of, refusal, run_command
from tests.models.small_transformers import shrunk
from tests.runs import tiny_run


@pytest.fixture(scope="module", params=["paddle", "onnx"])
def export(request, run, tmp_path_factory):
    if request.param == "onnx":
        pytest.importorskip("paddle2onnx")
    folder = tmp_path_factory.mktemp("export") / "exported"
    output_of(
        "export", "--checkpoint", run.checkpoint, "--output", folder, "--format", request.param
    )
    return folder


def test_an_export_stands_in_for_its_checkpoint(export, run, patterns, tmp_path):
    exact = Embedder.load(run.checkpoint, precision="fp32")
    vectors = Embedder.load(export, batch_size=7).embed(patterns)
    np.testing.assert_allclose(vectors, exact.embed(patterns), atol=1e-4)
    printed = json.loads(output_of("eval", "--checkpoint", export, "--data", patterns, "--json"))
    assert (printed["queries"], printed["recall@1"]) == (18, pytest.approx(run.recall))
    Index(tmp_path, export).add(patterns)
    query = patterns / "class 2" / "1.png"
    for index in (Index(tmp_path), Index(tmp_path, exact)):
        assert index.search(query)[0].matches[0].path == str(query)
    assert -1 < json.loads((export / "embedder.json").read_text())["threshold"] < 1
    assert "cannot change" in refusal("eval", "--checkpoint", export, "--image_shape=3,32,32")


def test_the_threshold_of_a_model_alone_comes_with_a_warning(run, tmp_path):
    _, err = run_command("export", "--checkpoint", run.checkpoint, "--output", tmp_path / "out")
    assert "warning: The threshold rests on" in err and "export --index" in err


def test_a_wrong_export_is_caught_and_the_earlier_one_stays(embedder, tmp_path, monkeypatch):
    embedder.export(tmp_path / "out")
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    monkeypatch.setattr(gpu, "TO_FIRST", [0, 3, 2, 1])
    with pytest.raises(RunError, match="not kept"):
        embedder.export(tmp_path / "out")
    assert {file: file.read_bytes() for file in tmp_path.glob("*/*")} == before


def test_a_folder_of_other_files_is_not_replaced(run, photos):
    assert "new folder" in refusal("export", "--checkpoint", run.checkpoint, "--output", photos)


def test_newer_and_damaged_exports_are_refused(export, patterns, tmp_path):
    copy = shutil.copytree(export, tmp_path / "copy")
    words = "eval", "--checkpoint", copy, "--data", patterns
    for file in (*copy.glob("*.onnx"), *copy.glob("*.pdiparams")):
        file.write_bytes(file.read_bytes()[:1000])
    assert "Export it again" in refusal(*words)
    (copy / "embedder.json").write_text('{"format_version": 2}')
    assert "later release" in refusal(*words)


@pytest.mark.parametrize(("model", "shape"), [("ResNet18", "3,33,40"), ("DINOv2-small", "3,28,42")])
def test_each_family_of_backbones_exports(model, shape, patterns, tmp_path):
    embedder = Embedder.load(
        model=model, pretrained_model="none", image_shape=shape, precision="fp32"
    )
    embedder.export(tmp_path / "out")
    images = patterns / "class 0"
    np.testing.assert_allclose(Embedder.load(tmp_path / "out")(images), embedder(images), atol=1e-4)


def test_the_tanh_form_of_gelu_survives_the_conversion(patterns, tmp_path, monkeypatch):
    pytest.importorskip("paddle2onnx")
    entry, tensors = shrunk("SigLIP2-base")
    monkeypatch.setitem(MODELS, "SigLIP2-base", entry)
    larger = {name: x * 5 if "fc" in name else x for name, x in tensors.items()}
    save_file(larger, weights := tmp_path / "weights.safetensors")
    options = {"image_shape": "3,32,32", "precision": "fp32"}
    embedder = Embedder.load(model="SigLIP2-base", pretrained_model=weights, **options)
    embedder.export(tmp_path / "out", format="onnx")
    np.testing.assert_allclose(
        Embedder.load(tmp_path / "out")(patterns), embedder(patterns), atol=3e-6
    )


def test_a_models_export_tells_nothing_of_its_training_data(export, run):
    assert "class 0" in Embedder.load(run.checkpoint).model.data.classes
    assert not any(b"class " in file.read_bytes() for file in export.iterdir())
    kept = {"embedder.json", "provenance.json", "model.onnx", "inference.json"}
    assert {file.name for file in export.iterdir()} <= {*kept, "inference.pdiparams"}


def test_python_use_prints_nothing_and_an_onnx_export_needs_no_paddle(patterns, tmp_path):
    pytest.importorskip("paddle2onnx")
    writing = (
        "model = {'model': 'DINOv2-small', 'pretrained_model': 'none', 'image_shape': '3,14,14'}\n"
        "Embedder.load(**model).export('out', precision='int8')\n"
        "assert not logging.root.handlers and logging.root.level == logging.WARNING"
    )
    reading = f"Embedder.load('out')({str(patterns)!r}); assert 'paddle' not in sys.modules"
    for code in (writing, reading):
        program = f"import logging, sys; from metric_learning import Embedder\n{code}"
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr
        assert b"INFO" not in done.stderr and b"Using" not in done.stderr


def test_an_untuned_model_sees_the_whole_picture_unless_told_otherwise(run, tmp_path):
    bottles = np.full((2, 96, 32, 3), 128, np.uint8)
    bottles[0, :16] = 255, 0, 0
    (tmp_path / "bottles").mkdir()
    for number, pixels in enumerate(bottles):
        Image.fromarray(pixels).save(tmp_path / "bottles" / f"{number}.png")

    def sees_the_cap(*flags):
        output_of("embed", *flags, "--data", tmp_path / "bottles", "--output", tmp_path / "e.npz")
        return not np.array_equal(*np.load(tmp_path / "e.npz")["embeddings"])

    assert sees_the_cap("--model=Conv4")
    assert not sees_the_cap("--model=Conv4", "--resize_mode=crop")
    assert not sees_the_cap("--checkpoint", run.checkpoint)
    assert sees_the_cap("--checkpoint", run.checkpoint, "--resize_mode=pad")


def test_an_export_of_the_glyphs_recipe_trims_as_its_checkpoint_does(patterns, tmp_path):
    run = tiny_run(patterns, tmp_path / "run", config="glyphs", total_iter_num=1)
    embedder = Embedder.load(run.checkpoint, precision="fp32")
    embedder.export(tmp_path / "out")
    drawing = np.full((20, 20), 255, np.uint8)
    drawing[5:15, 5:8] = drawing[12:15, 5:12] = 0
    on_a_large_sheet = np.pad(drawing, [(40, 3), (0, 25)], constant_values=255)
    exported = Embedder.load(tmp_path / "out")
    np.testing.assert_allclose(exported(on_a_large_sheet), embedder(drawing), atol=1e-4)


def test_an_index_keeps_a_callers_backbone_without_its_code(patterns, tmp_path):
    from paddle import nn

    def backbone():
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 8))

    result = tiny_run(patterns, tmp_path, {"backbone": backbone}, model="Custom", total_iter_num=2)
    Index(tmp_path / "index", Embedder.load(result.checkpoint, backbone=backbone)).add(patterns)
    (found,) = Index(tmp_path / "index").search(patterns / "class 4" / "0.png")
    assert (found.matches[0].label, found.matches[0].score) == (
        "class 4",
        pytest.approx(1, abs=1e-4),
    )
