"""The fused transformer operators against the stock ones, in value and gradient."""

from functools import partial

import numpy as np
import paddle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.stock import Operators
from metric_learning.kernels.transformer_stock import LayerNorm, Linear
from metric_learning.models.table import TransformerVariant
from metric_learning.models.transformer import Block, LayerScale, VisionTransformer
from tests.kernels.programs import Graph, assert_close, seeded

TOLERANCES = {"fp32": 2e-5, "bf16": 3e-2}
few = settings(max_examples=15)
precisions = st.sampled_from(list(TOLERANCES))
batches = st.integers(1, 3)
token_counts = st.sampled_from([1, 2, 7, 16, 17, 65, 130])
widths = st.sampled_from([1, 5, 24, 64, 128, 320])  # some fill no panel, and go to oneDNN


class Piece(paddle.nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, paddle.nn.LayerList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def compare(library, precision, build, shapes, gradients=True):
    feeds = {name: seeded(name, shape) for name, shape in shapes.items()}
    expected = Graph(lambda: build(Operators()), feeds, gradients).run()
    actual = Graph(lambda: build(FusedOperators(library, precision)), feeds, gradients).run()
    if precision == "bf16":
        # This gradient is a sum that cancels to zero, so all that is left of it is rounding.
        for result in (actual, expected):
            result.pop("gradient of attention.attention.key.bias", None)
    assert_close(actual, expected, TOLERANCES[precision])


@few
@given(precisions, batches, token_counts, widths, widths, st.booleans(), st.booleans())
@example("fp32", 2, 7, 24, 64, True, True)
@example("fp32", 2, 7, 24, 64, False, True)
@example("fp32", 2, 7, 64, 24, False, True)
def test_linear_and_gelu(library, precision, batch, tokens, inputs, outputs, gradients, tanh):
    def build(operators):
        linear_gelu = partial(operators.transformer.linear_gelu, approximate=tanh)
        return Piece(linear_gelu, Linear(outputs, inputs))

    compare(library, precision, build, {"x": (batch, tokens, inputs)}, gradients)


@few
@given(precisions, batches, token_counts, widths, widths, st.booleans())
@example("fp32", 2, 7, 64, 64, False)
@example("fp32", 2, 17, 832, 896, True)  # deep enough to be taken in pieces, both ways
@example("bf16", 3, 259, 192, 128, True)  # and tokens enough for that
def test_add_branch(library, precision, batch, tokens, inputs, outputs, scaled):
    def build(operators):
        def add(residual, x, linear, scale=None):
            return operators.transformer.add_branch(residual, scale and scale.lambda1, x, linear)

        return Piece(add, Linear(outputs, inputs), *[LayerScale(outputs)] * scaled)

    shapes = {"residual": (batch, tokens, outputs), "x": (batch, tokens, inputs)}
    compare(library, precision, build, shapes)


@few
@given(precisions, batches, token_counts, st.sampled_from([16, 48, 384]))
def test_layer_norm(library, precision, batch, tokens, width):
    def build(operators):
        return Piece(operators.transformer.layer_norm, LayerNorm(width))

    compare(library, precision, build, {"x": (batch, tokens, width)})


@few
@given(precisions, batches, token_counts, token_counts, st.integers(1, 3), st.just(1))
@example("fp32", 1, 257, 257, 2, 1)
@example("fp32", 2, 1, 600, 2, 1)
@example("fp32", 2, 17, 65, 1, 60)  # scores whose exponentials would overflow
def test_attention(library, precision, batch, queries, keys, heads, sharpness):
    def build(operators):
        return Piece(lambda q, k, v: operators.transformer.attention(q * sharpness, k, v))

    shapes = {"q": (batch, queries, 64 * heads)} | dict.fromkeys("kv", (batch, keys, 64 * heads))
    compare(library, precision, build, shapes)


@settings(max_examples=6)
@given(precisions, batches, token_counts, st.booleans(), st.booleans())
def test_a_block(library, precision, batch, tokens, class_token_only, gradients):
    def build(operators):
        return Block(operators.transformer, 128, 1 if class_token_only else None)

    compare(library, precision, build, {"x": (batch, tokens, 128)}, gradients)


class Tiny(VisionTransformer):
    def __init__(self, operators, frozen_stages):
        super().__init__(operators, (3, 28, 42), TransformerVariant(64, 3))
        for stage in self.stages[:frozen_stages]:
            for parameter in stage.parameters():
                parameter.stop_gradient = True

    def forward(self, x):
        for stage in self.stages:
            x = stage(x)
        return self.pool(x)


IMAGES = {"images": np.random.default_rng(0).integers(256, size=(5, 28, 42, 3), dtype=np.uint8)}


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("frozen_stages", [0, 2, 3])
def test_a_backbone_matches_stock_and_repeats_to_the_bit(library, precision, frozen_stages):
    expected = Graph(lambda: Tiny(Operators(), frozen_stages), IMAGES).run()
    graph = Graph(lambda: Tiny(FusedOperators(library, precision), frozen_stages), IMAGES)
    first = graph.run()
    assert_close(first, expected, 4 * TOLERANCES[precision])
    np.testing.assert_equal(graph.run(), first)


@pytest.mark.parametrize("changed", ["mlp.fc1.weight", "layer_scale2.lambda1"])
def test_frozen_weights_are_packed_again_once_they_have_changed(library, changed):
    outputs = []
    for operators in (Operators(), FusedOperators(library, "fp32")):
        graph = Graph(lambda operators=operators: Tiny(operators, 4), IMAGES, gradients=False)
        name = f"encoder.layer.0.{changed}"
        graph.write(name, -graph.run()[name])
        operators.weights_changed()
        outputs.append(graph.run())
    assert_close(*outputs, 1e-4)


def test_gelu_is_exact_far_from_zero_too(library):
    x = np.float32([*np.linspace(-12, 12, 1021), -1e30, 1e30, np.nan]).reshape(1, -1, 1)
    pieces = FusedOperators(library, "fp32").transformer
    graph = Graph(lambda: Piece(pieces.linear_gelu, Linear(64, 1)), {"x": x}, gradients=False)
    graph.write("layers.0.weight", np.ones((64, 1), np.float32))
    graph.write("layers.0.bias", np.zeros(64, np.float32))
    x, y = x[0, :, 0], graph.run()["output"][0, :, 0]
    np.testing.assert_allclose(y, x * ndtr(np.float64(x)), atol=2e-6, rtol=1e-6)
