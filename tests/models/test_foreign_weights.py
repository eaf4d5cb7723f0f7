"""Weights from elsewhere fit the model whole or are refused, and bring their pixel statistics."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning import Embedder, Index, InputError
from metric_learning.checkpoint.model import matching
from metric_learning.models.pretrained import read_weights
from metric_learning.models.table import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    MODELS,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
)
from tests.models.small_transformers import shrunk
from tests.runs import tiny_run, weights

SHAPES = {
    "backbone.conv1.weight": (64, 3, 7, 7),
    "backbone.layer3.5.conv1.weight": (2, 8, 1, 1),
    "neck.projection.weight": (8, 4),
}
MEAN, DEVIATION = np.array([0.53, 0.4, 0.3]), np.array([0.26, 0.3, 0.2])


def tensors(changes):
    shapes = SHAPES | {f"backbone.{name}": shape for name, shape in changes.items()}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items() if shape}


def repository(folder, tensors, **files):
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        pytest.param({"layer3.6.conv1.weight": (2,)}, r"no place for \S+layer3.6", id="deeper"),
        pytest.param({"layer3.5.se.fc1.weight": (2,)}, r"no place for \S+se.fc1", id="squeezing"),
        pytest.param({"layer3.5.conv1.weight": None}, r"lacks \S+layer3.5", id="shallower"),
        pytest.param({"conv1.weight": None, "conv1.0.weight": (3,)}, "lacks", id="a deep stem"),
        pytest.param({"conv1.weight": (64, 1, 7, 7)}, r"\(64, 1, 7, 7\) there", id="a shape"),
    ],
)
def test_weights_that_fit_in_part_are_refused_by_name(changes, named):
    with pytest.raises(InputError, match=f"(?s)another architecture.*{named}"):
        matching(tensors(changes), SHAPES, "theirs")


def test_a_head_may_be_missing_or_left_over():
    given = tensors({"fc.weight": (9, 8), "fc_0.w_0": (8, 9), "classifier.bias": (9,)})
    given["neck.projection.weight"] = given["loss.softmax.weight"] = np.zeros((8, 5))
    assert set(matching(given, SHAPES, "theirs")) == set(SHAPES) - {"neck.projection.weight"}


def test_a_siglip_for_larger_images_is_refused(tmp_path, monkeypatch):
    entry, first = shrunk("SigLIP2-base")
    monkeypatch.setitem(MODELS, "SigLIP2-base", entry)
    first["backbone.embeddings.position_embeddings"] = np.zeros((1, 24 * 24, 64), np.float32)
    source = repository(tmp_path, first)
    with pytest.raises(InputError, match=r"position_embeddings \(\(1, 576, 64\) there"):
        Embedder.load(model="SigLIP2-base", pretrained_model=source).embed(np.zeros((9, 9, 3)))


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"architecture": "resnetaa50"}, "architecture resnetaa50"),
        ({"architecture": "resnet50d"}, "architecture resnet50d"),
        ({"model_type": "dinov3_vit"}, "model_type dinov3_vit"),
        ({"model_type": "dinov2", "hidden_size": 384}, "num_attention_heads 12, where ours is 6"),
        ({"model_type": "dinov2", "layer_norm_eps": 1e-5}, "layer_norm_eps"),
        ({"model_type": "siglip", "vision_config": {"hidden_act": "gelu"}}, "hidden_act gelu"),
        ({"model_type": "dinov2", "hidden_size": "wide"}, "unknown types"),
        ([1], "cannot be read as a JSON object"),
    ],
)
def test_settings_that_the_tensors_do_not_show_are_checked(tmp_path, config, named):
    with pytest.raises(InputError, match=named):
        read_weights(repository(tmp_path, tensors({}), config=config))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_mean": 0.5, "image_std": [0.25]}, (0.5, 0.25)),
        ({"image_mean": 0.5, "image_std": 0.5, "do_normalize": False}, (0, 1)),
        ({"image_mean": 127.5, "image_std": 51, "do_rescale": False}, (0.5, 0.2)),
        ({"image_mean": 1, "image_std": 1, "rescale_factor": 1 / 127.5}, (0.5, 0.5)),
    ],
)
def test_each_way_to_state_the_pixel_statistics(tmp_path, settings, expected):
    read = read_weights(repository(tmp_path, tensors({}), preprocessor_config=settings))
    np.testing.assert_allclose(
        np.transpose([read[PIXEL_MEAN], read[PIXEL_DEVIATION]]), [expected] * 3
    )


@pytest.mark.parametrize("deviation", [0, [1, 2], "wide", [float("nan")] * 3])
def test_impossible_pixel_statistics_are_refused(tmp_path, deviation):
    with pytest.raises(InputError, match="mean and deviation"):
        read_weights(
            repository(tmp_path, tensors({}), preprocessor_config={"image_std": deviation})
        )


@pytest.mark.parametrize(
    ("changes", "mean", "deviation"),
    [({}, IMAGENET_MEAN, IMAGENET_DEVIATION), ({"head.probe": (1,)}, 0.5, 0.5)],
)
def test_the_usual_statistics_add_no_tensor_to_the_fingerprint(tmp_path, changes, mean, deviation):
    given, settings = tensors(changes), {"image_mean": mean, "image_std": deviation}
    assert (
        read_weights(repository(tmp_path, given, preprocessor_config=settings)).keys()
        == given.keys()
    )


def test_a_resnet_takes_timms_statistics(patterns, tmp_path):
    options = {"model": "ResNet18", "image_shape": "3,32,32", "precision": "fp32"}
    first = tiny_run(
        patterns, tmp_path / "run", pretrained_model="none", total_iter_num=0, **options
    )
    first = {name: x for name, x in weights(first.checkpoint).items() if "backbone." in name}
    # Pixels that are 20 brighter, around a mean that is 20 brighter, are the same input.
    timm = {"mean": [each + 20 / 255 for each in IMAGENET_MEAN], "std": IMAGENET_DEVIATION}
    plain = repository(tmp_path / "plain", first)
    own = repository(
        tmp_path / "own", first, config={"architecture": "resnet18", "pretrained_cfg": timm}
    )
    images = np.random.default_rng(0).integers(200, size=(2, 32, 32, 3), dtype=np.uint8)
    np.testing.assert_allclose(
        Embedder.load(pretrained_model=own, **options).embed(images + 20),
        Embedder.load(pretrained_model=plain, **options).embed(images),
        atol=1e-5,
    )


def test_the_statistics_go_into_checkpoints_exports_and_indexes(patterns, tmp_path, monkeypatch):
    entry, first = shrunk("DINOv2-small")
    monkeypatch.setitem(MODELS, "DINOv2-small", entry)
    settings = {"image_mean": [*MEAN], "image_std": [*DEVIATION]}
    own = repository(tmp_path / "own", first, preprocessor_config=settings)
    # The patch embedding is linear, so other statistics equal other weights under the usual ones.
    name = "backbone.embeddings.patch_embeddings.projection."
    kernel = first[f"{name}weight"]
    equal = {
        f"{name}weight": kernel * (IMAGENET_DEVIATION / DEVIATION)[:, None, None],
        f"{name}bias": first[f"{name}bias"]
        + kernel.sum((2, 3)) @ ((IMAGENET_MEAN - MEAN) / DEVIATION),
    }
    folded = repository(tmp_path / "folded", first | equal)
    options = {"model": "DINOv2-small", "image_shape": "3,28,28", "precision": "fp32"}
    files = sorted(patterns.glob("*/0.png"))

    def assert_vectors(model, expected):
        np.testing.assert_allclose(model.embed(files), expected, atol=2e-4)

    untuned = Embedder.load(pretrained_model=folded, **options).embed(files)
    assert_vectors(Embedder.load(pretrained_model=own, kernels="stock", **options), untuned)
    Index(tmp_path / "untuned", Embedder.load(pretrained_model=own, **options)).add(files[0], "a")
    tuning = options | {"tuned_stages": 1, "optimizer": "momentum", "ema_decay": 0.5}
    run, reference = (
        tiny_run(patterns, tmp_path / f"run-{each.name}", pretrained_model=each, **tuning)
        for each in (own, folded)
    )
    tuned = Embedder.load(reference.checkpoint, precision="fp32").embed(files)
    whole = tiny_run(patterns, tmp_path / "whole", pretrained_model=own, **options, frozen_stages=0)
    assert weights(whole.checkpoint)[PIXEL_MEAN] == pytest.approx(MEAN)
    shutil.rmtree(own)

    assert_vectors(Index(tmp_path / "untuned", precision="fp32"), untuned)
    shutil.rmtree(run.checkpoint)
    tiny_run(patterns, tmp_path / "run-own", checkpoint=run.folder / "3", **tuning)
    embedder = Embedder.load(run.checkpoint, precision="fp32")
    assert_vectors(embedder, tuned)
    for kind in ["paddle", *["onnx"] * bool(find_spec("paddle2onnx"))]:
        embedder.export(tmp_path / kind, format=kind)
        assert_vectors(Embedder.load(tmp_path / kind), tuned)
