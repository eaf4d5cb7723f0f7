import os
import pickle

import numpy as np
import paddle
import pytest

from metric_learning.errors import InputError
from metric_learning.models.pretrained import read_weights
from tests.models.network_program import NetworkProgram


def written(folder, stored, protocol=4):
    path = folder / "weights.pdparams"
    path.write_bytes(pickle.dumps(stored, protocol))
    return path


@pytest.mark.parametrize("protocol", [2, 4])
def test_paddle_visions_resnet_gives_the_same_vectors(tmp_path, protocol):
    theirs = paddle.vision.models.resnet18(num_classes=0)
    rng = np.random.default_rng(0)
    for tensor in theirs.state_dict().values():
        if tensor.ndim == 1:
            tensor.set_value(np.float32(rng.uniform(0.1, 1, tensor.shape)))
    path = tmp_path / "resnet18.pdparams"
    paddle.save(theirs.state_dict(), str(path), protocol=protocol)
    theirs.eval()
    images = rng.integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    pixels = np.float32((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    expected = theirs(paddle.to_tensor(pixels.transpose(0, 3, 1, 2))).numpy().reshape(2, -1)

    ours = NetworkProgram("ResNet18", (3, 32, 32), weights=read_weights(path))
    np.testing.assert_allclose(ours(images), expected, atol=1e-4 * np.abs(expected).max())


def test_paddlecvs_names_become_timms(tmp_path):
    names = {
        "conv1_weights": "conv1.weight",
        "bn_conv1_scale": "bn1.weight",
        "bn_conv1_offset": "bn1.bias",
        "bn_conv1_variance": "bn1.running_var",
        "res2a_branch1_weights": "layer1.0.downsample.0.weight",
        "bn2a_branch1_mean": "layer1.0.downsample.1.running_mean",
        "res2a_branch2c_weights": "layer1.0.conv3.weight",
        "res3h_branch2a_weights": "layer2.7.conv1.weight",
        "bn4b_branch2b_scale": "layer3.1.bn2.weight",
        "bn4b1_branch2a_offset": "layer3.1.bn1.bias",
        "res4b22_branch2b_weights": "layer3.22.conv2.weight",
        "fc_0.w_0": "fc_0.w_0",
    }
    path = written(tmp_path, {name: np.full(1, place) for place, name in enumerate(names)})
    expected = {f"backbone.{name}": [place] for place, name in enumerate(names.values())}
    np.testing.assert_equal(read_weights(path), expected)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_keep_their_values_however_they_were_laid_out(tmp_path, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    read = read_weights(written(tmp_path, {"w": array}))["backbone.w"]
    np.testing.assert_array_equal(read, np.float32(array), strict=True)


def test_code_in_the_file_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"would run \w+.mkdir"):
        read_weights(written(tmp_path, {"conv1.weight": MakesFolder()}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"w": np.array([{}, None])}, "an array of type O"),
        ([np.zeros(1)], "dictionary of arrays"),
        ({"conv1_3_weights": np.zeros(1)}, "_vd or _vc"),
        ({"stem.2.conv.weight": np.zeros(1)}, "_vd or _vc"),
    ],
)
def test_other_contents_are_refused(tmp_path, stored, message):
    with pytest.raises(InputError, match=message):
        read_weights(written(tmp_path, stored))


def test_a_file_cut_short_is_refused(tmp_path):
    path = written(tmp_path, {"w": np.zeros(3)})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cannot be read"):
            read_weights(path)
