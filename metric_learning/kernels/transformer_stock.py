"""The pieces of a transformer, made of Paddle's own operators."""

from collections.abc import Sequence

import paddle
from paddle.nn import functional, initializer
from paddle.pir import Value

HEAD_WIDTH = 64


class Linear(paddle.nn.Layer):
    """Parameters in PyTorch's layout: `weight` is [outputs, ...inputs]."""

    def __init__(self, outputs: int, *inputs: int) -> None:
        super().__init__()
        self.weight = self.create_parameter(
            [outputs, *inputs], default_initializer=initializer.Normal(std=0.02)
        )
        self.bias = self.create_parameter([outputs], is_bias=True)


class LayerNorm(paddle.nn.Layer):
    epsilon = 1e-6

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([width], default_initializer=initializer.Constant(1))
        self.bias = self.create_parameter([width], is_bias=True)


class TransformerOperators:
    """Works on float32 tokens, [batch, tokens, width]."""

    def patches(
        self, images: Value, size: int, mean: Sequence[float], deviation: Sequence[float]
    ) -> Value:
        """uint8 images to rows of (pixel / 255 - mean) / deviation, one [3, size, size] a patch."""
        _, height, width, channels = images.shape
        rows, columns = height // size, width // size
        cut = images.astype("float32").reshape([-1, size, columns, size, channels])
        planes = cut.transpose([0, 2, 4, 1, 3]).reshape([-1, rows * columns, channels, size * size])
        centre, spread = (255 * paddle.to_tensor(each).unsqueeze(1) for each in (mean, deviation))
        return ((planes - centre) / spread).reshape([-1, rows * columns, len(mean) * size * size])

    def layer_norm(self, x: Value, norm: LayerNorm) -> Value:
        return functional.layer_norm(x, x.shape[-1], norm.weight, norm.bias, norm.epsilon)

    def linear(self, x: Value, linear: Linear) -> Value:
        weight = linear.weight.flatten(1) if linear.weight.ndim > 2 else linear.weight
        return paddle.matmul(x, weight, transpose_y=True) + linear.bias

    def add_branch(
        self, residual: Value, scale: Value, x: Value, linear: Linear, gelu: bool = False
    ) -> Value:
        """residual + scale * linear(x), or with linear(gelu(x))."""
        return residual + scale * self.linear(functional.gelu(x) if gelu else x, linear)

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        """softmax(q k' / sqrt(HEAD_WIDTH)) v for each head. Queries may be fewer than keys."""
        _, tokens, width = queries.shape

        def by_head(x: Value) -> Value:
            heads = x.reshape([-1, x.shape[1], width // HEAD_WIDTH, HEAD_WIDTH])
            return heads.transpose([0, 2, 1, 3])

        scores = paddle.matmul(by_head(queries * HEAD_WIDTH**-0.5), by_head(keys), transpose_y=True)
        mixed = paddle.matmul(functional.softmax(scores), by_head(values))
        return mixed.transpose([0, 2, 1, 3]).reshape([-1, tokens, width])
