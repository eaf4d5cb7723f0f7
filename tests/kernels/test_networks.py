"""Whole networks on the fused operators: values, repeatability and packed weights."""

import gc

import numpy as np
import pytest

from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.stock import Operators
from metric_learning.kernels.threads import use_cores
from metric_learning.models.network import build_network
from metric_learning.models.table import MODELS
from tests.kernels.programs import Graph, assert_close, seeded
from tests.models.small_transformers import shrunk

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 40, 36, 3), np.uint8)


def graph(operators, model="ResNet18", images=IMAGES, training=True, **options):
    shape = (images.shape[3], *images.shape[1:3])

    def build():
        return build_network(operators, model, shape, training=training, **options)

    return Graph(build, {"images": images}, training)


@pytest.fixture
def fused(library):
    return FusedOperators(library, "fp32")


@pytest.mark.parametrize(
    "options",
    [
        {"model": "Conv4", "images": IMAGES[..., :1].copy()},
        {"model": "Conv4", "training": False},
        {"model": "Conv4", "block_channels": (5, 32, 17, 64), "block_convs": (2, 2, 1, 3)},
        {"freeze_bn": True, "images": IMAGES[:2, :, :, :1].copy()},
        {"frozen_stages": 2, "embedding_size": 9, "pooling": "gem"},
        {"model": "ResNet50", "training": False, "images": IMAGES[:1]},
    ],
)
def test_networks_match_the_stock_operators(fused, options):
    # Among so many ReLUs a few lie within rounding of zero, and go the other way.
    assert_close(graph(fused, **options).run(), graph(Operators(), **options).run(), 5e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("int8", 0.1)])
def test_the_pooling_alone_can_be_tuned(library, monkeypatch, precision, tolerance):
    monkeypatch.setitem(MODELS, "SigLIP2-base", shrunk("SigLIP2-base")[0])
    options = {"images": IMAGES[:, :32, :32].copy(), "frozen_stages": 3, "tune_pooling": True}
    ours, stock = (
        graph(each, "SigLIP2-base", **options).run()
        for each in (FusedOperators(library, precision), Operators())
    )
    tuned = {name.split(".")[1] for name in ours if name.startswith("gradient of")}
    assert tuned == {"head", "layernorm"}
    assert_close(ours, stock, tolerance)


@pytest.mark.parametrize("options", [{"freeze_bn": True}, {"model": "Conv4"}])
def test_bf16_keeps_float32_weights_and_gradients_close_to_fp32s(library, fused, options):
    half = graph(FusedOperators(library, "bf16"), **options).run()
    full = graph(fused, **options).run()
    assert {values.dtype for values in half.values()} == {np.dtype("float32")}
    assert not np.array_equal(half["output"], full["output"])
    assert_close({"y": half["output"]}, {"y": full["output"]}, 0.03)
    assert_close(half, full, 0.35)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_results_repeat_to_the_bit_however_the_threads_take_turns(library, precision):
    training = graph(FusedOperators(library, precision))
    use_cores(5)
    try:
        first, *later = [training.run() for _ in range(4)]
    finally:
        use_cores()
    for name in first:
        if "running" not in name:
            assert all(np.array_equal(first[name], each[name]) for each in later), name


def test_an_image_gets_the_same_vector_alone_and_in_a_batch(fused):
    images = np.tile(IMAGES, (4, 1, 1, 1))
    together = graph(fused, images=images, training=False).run()["output"]
    alone = graph(fused, images=images[-1:], training=False).run()["output"]
    np.testing.assert_allclose(alone[0], together[-1], rtol=1e-5, atol=1e-5)


def test_weights_are_packed_again_only_when_they_are_said_to_change(fused):
    name, shape = "backbone.blocks.1.conv.weight", (64, 64, 3, 3)
    ours, stock = (graph(each, "Conv4", training=False) for each in (fused, Operators()))
    before = ours.run()["output"]
    for each in (ours, stock):
        each.write(name, seeded("other weight", shape))
    assert np.array_equal(ours.run()["output"], before)
    fused.weights_changed()
    assert_close(ours.run(), stock.run(), 1e-4)


def test_packed_weights_never_serve_another_scope(fused):
    name, shape = "backbone.blocks.1.conv.weight", (64, 64, 3, 3)
    for turn in range(4):  # later turns may be given the addresses of earlier ones
        ours, stock = (graph(each, "Conv4", training=False) for each in (fused, Operators()))
        for each in (ours, stock):
            each.write(name, seeded(f"{turn} weight", shape))
        assert_close(ours.run(), stock.run(), 1e-4)
        del ours, stock, each
        gc.collect()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("options", [{"model": "Conv4"}, {"freeze_bn": True}])
def test_a_nan_weight_reaches_the_output(library, precision, options):
    broken = graph(FusedOperators(library, precision), **options)
    name, value = next(iter(broken.state.items()))
    broken.write(name, np.full(value.shape, np.nan, np.float32))
    assert np.isnan(broken.run()["output"]).all()
