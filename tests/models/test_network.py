import numpy as np
import paddle
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from metric_learning.errors import InputError
from metric_learning.kernels.stock import Operators
from metric_learning.models.network import build_network
from tests.kernels.programs import Graph, seeded


def images(height, width, channels):
    return np.random.default_rng(0).integers(0, 256, (3, height, width, channels), np.uint8)


def run(model, pixels, training=False, **options):
    shape = (pixels.shape[3], *pixels.shape[1:3])

    def build():
        return build_network(Operators(), model, shape, training=training, **options)

    return Graph(build, {"images": pixels}, gradients=training).run()


def state_of(model, **options):
    programs = paddle.static.Program(), paddle.static.Program()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(*programs):
        network = build_network(Operators(), model, (3, 32, 32), training=True, **options)
        return {
            name: (int(np.prod(value.shape)), not value.stop_gradient)
            for name, value in network.state_dict().items()
        }


def conv_norm_relu(x, state, conv, norm):
    names = "weight", "bias", "running_mean", "running_var"
    scale, bias, mean, variance = (state[f"{norm}.{name}"] for name in names)
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    x = np.einsum("nhwcij,ocij->nhwo", windows, state[f"{conv}.weight"], optimize=True)
    return np.maximum((x - mean) / np.sqrt(variance + 1e-5) * scale + bias, 0)


@pytest.mark.parametrize(
    ("options", "width"),
    [({}, 192), ({"block_channels": (5, 16, 8, 7), "block_convs": (2, 1, 3, 1)}, 21)],
)
def test_conv4_is_its_formula_on_an_oblong_grey_image(options, width):
    pixels = images(13, 37, 1)
    got = run("Conv4", pixels, **options)
    x = (pixels / 255 - 0.449) / 0.226
    for number, count in enumerate(options.get("block_convs", [1] * 4)):
        block = f"backbone.blocks.{number}"
        for before in range(count - 1):
            x = conv_norm_relu(x, got, f"{block}.before.{before}.0", f"{block}.before.{before}.1")
        x = conv_norm_relu(x, got, f"{block}.conv", f"{block}.bn")
        x = np.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
        x = x.reshape(3, x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max(axis=(2, 4))
    np.testing.assert_allclose(got["output"], x.reshape(3, width), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("ResNet18", 11_176_512),
        ("ResNet34", 21_284_672),
        ("ResNet50", 23_508_032),
        ("ResNet101", 42_500_160),
        ("ResNet152", 58_143_808),
    ],
)
def test_resnets_have_the_usual_number_of_parameters(model, count):
    assert sum(size for size, trained in state_of(model).values() if trained) == count


def test_only_later_stages_and_the_neck_are_trained():
    state = state_of("ResNet18", frozen_stages=3, embedding_size=8)
    trained = {".".join(name.split(".")[:2]) for name, (_, trains) in state.items() if trains}
    assert trained == {"backbone.layer3", "backbone.layer4", "neck.projection"}


@pytest.mark.parametrize(
    ("options", "moved"),
    [({}, "0123n"), ({"frozen_stages": 3}, "3n"), ({"freeze_bn": True}, "n")],
)
def test_which_running_statistics_move(options, moved):
    got = run("Conv4", images(16, 16, 3), training=True, bn_neck=True, **options)
    norms = {str(block): f"backbone.blocks.{block}.bn" for block in range(4)} | {"n": "neck.bn"}
    for key, norm in norms.items():
        name = f"{norm}.running_mean"
        assert (not np.array_equal(got[name], seeded(name, [64]))) == (key in moved)
    assert got["gradient of backbone.blocks.3.bn.weight"].any()


def test_gem_lies_above_the_average_and_equals_it_on_one_pixel():
    one, many = images(32, 32, 3), images(64, 64, 3)
    gem, average = (run("ResNet18", one, pooling=each)["output"] for each in ("gem", "average"))
    np.testing.assert_allclose(gem, average, rtol=1e-4, atol=2e-6)
    gem, average = (run("ResNet18", many, pooling=each)["output"] for each in ("gem", "average"))
    assert (gem >= average * 0.9999).all() and gem.sum() > 1.01 * average.sum()


@pytest.mark.parametrize(
    ("options", "message"), [({"pooling": "gem"}, "ResNets"), ({"frozen_stages": 5}, "only 4")]
)
def test_what_conv4_lacks_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        state_of("Conv4", **options)
