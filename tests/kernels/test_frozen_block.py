"""The operator for frozen blocks, in each kind of number, against the stock ones and NumPy."""

from copy import copy

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.stock import Operators
from metric_learning.kernels.threads import use_cores
from metric_learning.kernels.transformer_stock import Linear
from metric_learning.models.transformer import Block
from tests.kernels.programs import Graph, assert_close, seeded
from tests.kernels.test_transformer import Piece

TOLERANCES = {"fp32": 2e-5, "bf16": 3e-2, "int8": 6e-2}


def operators_at(library, precision):
    """With our own bfloat16 products, which a CPU that lacks the instruction emulates."""
    library = copy(library)
    library.fast_products = {"fp32", "bf16"}
    return FusedOperators(library, precision)


def block(operators, x, first_only=False, layer_scale=True, tanh_gelu=False):
    def layer():
        kept = 1 if first_only else None
        return Block(operators.transformer, x.shape[2], kept, 1, layer_scale, tanh_gelu)

    return Graph(layer, {"x": x}, False)


@pytest.mark.parametrize("precision", TOLERANCES)
@settings(max_examples=6)
@given(
    st.integers(1, 3),
    st.sampled_from([2, 5, 16, 33, 65, 97]),
    st.sampled_from([64, 128]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
@example(2, 161, 192, (False, True, False))
@example(1, 23, 128, (False, False, True))
def test_a_frozen_block(library, precision, batch, tokens, width, variant):
    x = seeded("x", (batch, tokens, width))
    graph = block(operators_at(library, precision), x, *variant)
    assert ("frozen_block" in str(graph.program)) != variant[0]
    assert_close(graph.run(), block(Operators(), x, *variant).run(), TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_an_image_gets_the_same_bits_in_any_batch_on_any_number_of_cores(library, precision):
    x, operators = seeded("x", (5, 41, 128)), operators_at(library, precision)
    try:
        use_cores(1)  # enough images for each thread to take whole ones
        together = block(operators, x, False).run()["output"]
        use_cores(7)
        alone = block(operators, x[3:4], False).run()["output"]
    finally:
        use_cores()
    np.testing.assert_array_equal(alone[0], together[3])


def test_threads_that_take_whole_images_keep_them_apart(library):
    x = seeded("x", (13, 37, 64))
    use_cores(3)
    try:
        ours = block(operators_at(library, "fp32"), x).run()
    finally:
        use_cores()
    assert_close(ours, block(Operators(), x).run(), TOLERANCES["fp32"])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", ["norm1.bias", "attention.attention.key.weight", "mlp.fc1.weight"])
def test_one_nan_among_the_weights_reaches_the_output(library, precision, name):
    graph = block(operators_at(library, precision), seeded("x", (1, 9, 64)), False)
    values = np.array(graph.tensor(name))
    values.flat[5] = np.nan
    graph.write(name, values)
    assert np.isnan(graph.run()["output"]).all()


def test_int8_scales_each_token_and_each_channel_by_itself_and_never_overflows(library):
    """Numbers at the ends of their ranges, which int8 holds exactly, of very different sizes."""
    rng, pieces = np.random.default_rng(0), FusedOperators(library, "int8").transformer
    x = rng.choice([-1, 0, 253], (1, 7, 128), p=[0.1, 0.1, 0.8]) * np.logspace(-3, 3, 7)[:, None]
    x[0, 2], x[0, 4] = 0, 5
    x[0, 5] = [1000, -1] + [0] * 126  # only the zeros are exact here, and they must be
    weight = rng.choice([-1, 1], (64, 128), p=[0.1, 0.9]) * np.logspace(-3, 3, 64)[:, None]
    weight[9] = 0

    def product(x, zeros, linear):
        return pieces.add_branch(zeros, None, x, linear)

    feeds = {"x": np.float32(x), "zeros": np.zeros((1, 7, 64), np.float32)}
    graph = Graph(lambda: Piece(product, Linear(64, 128)), feeds, gradients=False)
    graph.write("layers.0.weight", np.float32(weight))
    graph.write("layers.0.bias", np.zeros(64, np.float32))
    output, expected = graph.run()["output"][0], x[0] @ weight.T
    is_exact = np.arange(7) != 5
    np.testing.assert_allclose(output[is_exact], expected[is_exact], rtol=1e-4, atol=1e-20)
    np.testing.assert_allclose(output[5], expected[5], rtol=4e-3, atol=1e-20)
