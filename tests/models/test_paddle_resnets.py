"""PaddleCV's and PaddleClas's weights, against their networks in Paddle's plain functions."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional

from metric_learning import Embedder, InputError
from metric_learning.models.pretrained import read_weights
from tests.commands import output_of
from tests.readers.pictures import write

CV_PARTS = ("scale", "offset", "mean", "variance")
CLAS_PARTS = ("weight", "bias", "_mean", "_variance")


def paddlecv(stage, block, running, layer):
    if stage is None:
        return ["conv1_weights", *(f"bn_conv1_{part}" for part in CV_PARTS)]
    name = f"{stage + 2}{'abcdef'[block]}_branch{'1' if layer is None else '2' + 'abc'[layer]}"
    return [f"res{name}_weights", *(f"bn{name}_{part}" for part in CV_PARTS)]


def paddleclas(stage, block, running, layer):
    name = f"blocks.{running}.{'short' if layer is None else f'conv{layer}'}"
    name = "stem.0" if stage is None else name
    return [f"{name}.conv.weight", *(f"{name}.bn.{part}" for part in CLAS_PARTS)]


def recognition_model(*place):
    return [f"backbone.{name}" for name in paddleclas(*place)]


def early_paddleclas(stage, block, running, layer):
    inner = "short" if layer is None else f"conv{layer}"
    name = "conv" if stage is None else f"res{stage + 2}{'abcdef'[block]}.{inner}"
    return [f"{name}._conv.weight", *(f"{name}._batch_norm.{part}" for part in CLAS_PARTS)]


def their_resnet(depth, naming, images):
    """Random weights under those names, and the pooled features. Each stage has a shortcut conv."""
    rng, weights = np.random.default_rng(0), {}

    def conv(x, outputs, size, stride, *place):
        kernel = rng.standard_normal((outputs, x.shape[1], size, size), np.float32)
        values = [kernel / (x.shape[1] ** 0.5 * size), *rng.uniform(0.2, 1, (4, outputs))]
        values = [np.float32(value) for value in values]
        weights.update(zip(naming(*place), values, strict=True))
        kernel, scale, offset, mean, variance = map(paddle.to_tensor, values)
        x = functional.conv2d(x, kernel, stride=stride, padding=size // 2)
        return functional.batch_norm(x, mean, variance, scale, offset)

    pixels = np.float32((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    x = conv(paddle.to_tensor(pixels.transpose(0, 3, 1, 2)), 64, 7, 2, None, None, None, None)
    x, running = functional.max_pool2d(functional.relu(x), 3, 2, 1), 0
    for stage, blocks in enumerate((2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            layers = basic if depth == 18 else [(width, 1, 1), basic[0], (4 * width, 1, 1)]
            y = x
            for layer, sizes in enumerate(layers):
                y = conv(functional.relu(y), *sizes, stage, block, running, layer)
            x = x if block else conv(x, y.shape[1], 1, stride, stage, block, running, None)
            x, running = functional.relu(x + y), running + 1
    return weights, x.mean(axis=[2, 3]).numpy()


def save_each(weights, folder):
    folder.mkdir()
    for name, array in weights.items():
        tensor = paddle.base.core.DenseTensor()
        tensor.set(array, paddle.CPUPlace())
        paddle.save(tensor, str(folder / name), use_binary_format=True)
    return folder


IMAGES = np.random.default_rng(1).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)


def assert_embeds_as(expected, model, source, **options):
    options |= {"image_shape": (3, 32, 32), "precision": "fp32", "kernels": "stock"}
    vectors = Embedder.load(model=model, pretrained_model=source, **options).embed(IMAGES)
    expected = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("depth", "naming"),
    [(50, paddleclas), (18, recognition_model), (18, early_paddleclas), (18, paddlecv)],
)
def test_a_pdparams_file_gives_their_vectors(tmp_path, depth, naming):
    weights, expected = their_resnet(depth, naming, IMAGES)
    paddle.save(weights, str(tmp_path / "best_model.pdparams"))
    assert_embeds_as(expected, f"ResNet{depth}", tmp_path / "best_model")


def test_paddlecvs_folder_gives_its_vectors_with_or_without_its_embedding_layer(tmp_path, caplog):
    weights, features = their_resnet(50, paddlecv, IMAGES)
    matrix = np.random.default_rng(2).standard_normal((2049, 8), np.float32)
    others = {"conv1_weights_velocity_0": matrix, "@LR_DECAY_COUNTER@": np.array([9])}
    weights |= {"fc_0.w_0": matrix[1:], "fc_0.b_0": matrix[0]} | others
    folder = save_each(weights, tmp_path / "ResNet50_pretrained")
    assert_embeds_as(features, "ResNet50", folder)
    assert_embeds_as(features @ matrix[1:] + matrix[0], "ResNet50", folder, embedding_size=8)
    assert "random" not in caplog.text


def test_the_shortcuts_convolution_stays_in_checkpoints(tmp_path):
    weights, expected = their_resnet(18, paddleclas, IMAGES)
    paddle.save(weights, str(tmp_path / "resnet.pdparams"))
    write(tmp_path / "data", "a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg")
    output_of(
        *("train", "--data", tmp_path / "data", "--test_fraction", 0, "--total_iter_num", 1),
        *("--model", "ResNet18", "--pretrained_model", tmp_path / "resnet.pdparams"),
        *("--image_shape", "3,32,32", "--train_batch_size", 4, "--kernels", "stock"),
        *("--optimizer", "momentum", "--lr", 1e-12, "--freeze_bn", "--bn_neck", False),
        *("--whitening", 0, "--precision", "fp32", "--model_save_dir", tmp_path / "run"),
    )
    assert_embeds_as(expected, "ResNet18", tmp_path / "run")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_tensor_file_is_read_whole_or_refused(tmp_path, dtype):
    array = np.arange(260).reshape(2, 130).astype(dtype)
    folder = save_each({"fc_0.w_0": array}, tmp_path / "weights")
    read = read_weights(folder)["backbone.fc_0.w_0"]
    np.testing.assert_array_equal(read, np.float32(array), strict=True)
    whole = (folder / "fc_0.w_0").read_bytes()
    for damaged in (*(whole[:length] for length in range(40)), whole + b"\0", b"<html>" * 9):
        (folder / "fc_0.w_0").write_bytes(damaged)
        with pytest.raises(InputError, match=r"fc_0\.w_0 cannot be read"):
            read_weights(folder)


@pytest.mark.parametrize(
    ("name", "message"), [("a.tar", "Unpack it"), ("a.pdiparams", r"Give the \.pdparams")]
)
def test_other_downloads_say_what_to_give(tmp_path, name, message):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        read_weights(tmp_path / name)
    with pytest.raises(InputError, match="holds no"):
        read_weights(tmp_path)
