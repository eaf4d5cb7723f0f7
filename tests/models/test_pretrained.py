import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning.errors import InputError
from metric_learning.models.pretrained import read_weights
from tests.downloads import downloaded
from tests.models.network_program import NetworkProgram


def test_a_file_or_its_folder_gives_float32_under_the_networks_names(tmp_path):
    tensors = {"conv1.weight": np.ones(2, np.float16), "bn1.num_batches_tracked": np.array(3)}
    save_file(tensors, tmp_path / "model.safetensors")
    for source in (tmp_path, tmp_path / "model.safetensors"):
        [(name, values)] = read_weights(source).items()
        assert (name, values.dtype, values.tolist()) == ("backbone.conv1.weight", "float32", [1, 1])


@pytest.mark.parametrize("source", ["weights/mistyped.safetensors", "resnet", "a/b/c"])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(source):
    with pytest.raises(InputError, match="no such file"):
        read_weights(source)


def test_a_file_of_another_kind_is_named(tmp_path):
    (tmp_path / "weights.pth").write_bytes(b"PK\3\4" * 9)
    with pytest.raises(InputError, match=r"weights\.pth cannot be read"):
        read_weights(tmp_path / "weights.pth")


def test_timms_resnet18_fills_the_network_and_gives_one_vector_on_both_paths():
    weights = downloaded("timm/resnet18.a1_in1k")
    del weights["backbone.fc.weight"], weights["backbone.fc.bias"]
    images = np.random.default_rng(0).integers(0, 256, (2, 96, 80, 3), np.uint8)
    stock, fused = (
        NetworkProgram("ResNet18", (3, 96, 80), weights, kernels)(images)
        for kernels in ("stock", "auto")
    )
    np.testing.assert_allclose(fused, stock, atol=1e-4 * stock.max())
