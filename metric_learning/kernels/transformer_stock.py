"""The pieces of a transformer, made of Paddle's own operators."""

from collections.abc import Sequence
from typing import NamedTuple

import paddle
from paddle.nn import functional, initializer
from paddle.pir import Value

HEAD_WIDTH = 64


def small_values() -> initializer.Initializer:
    """A deviation of 0.02. Paddle draws uniform numbers several times as fast as normal ones."""
    return initializer.Uniform(-0.035, 0.035)


class Linear(paddle.nn.Layer):
    """Parameters in PyTorch's layout: `weight` is [outputs, ...inputs]."""

    def __init__(self, outputs: int, *inputs: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([outputs, *inputs], default_initializer=small_values())
        self.bias = self.create_parameter([outputs], is_bias=True)

    def forward(self, x: Value) -> Value:
        return paddle.matmul(x, self.weight, transpose_y=True) + self.bias


class LayerNorm(paddle.nn.Layer):
    epsilon = 1e-6

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([width], default_initializer=initializer.Constant(1))
        self.bias = self.create_parameter([width], is_bias=True)

    def forward(self, x: Value) -> Value:
        return functional.layer_norm(x, x.shape[-1], self.weight, self.bias, self.epsilon)


class Positions(NamedTuple):
    """What an image's tokens get that does not come from its pixels."""

    table: Value
    """The class token's position, if there is one, then a square grid."""
    down: Value
    """[rows, side]: resizes the grid, as `across` does."""
    across: Value
    class_token: Value | None
    registers: Value | None


class TransformerOperators:
    """Works on tokens, [batch, tokens, width]."""

    def patch_tokens(self, pixels: Value, projection: Linear, positions: Positions) -> Value:
        """The class token, the registers, then one token a patch."""
        grid, down, across, class_token, registers = positions
        (rows, side), columns, width = down.shape, across.shape[0], grid.shape[2]
        tokens = self.patch_products(pixels, projection.weight).reshape([-1, rows * columns, width])
        leading = []
        if class_token is not None:
            first, grid = paddle.split(grid, [1, side * side], axis=1)
            leading.append(first + class_token)
        if registers is not None:
            leading.append(registers)
        grid = paddle.matmul(down, grid.reshape([side, side * width]))
        grid = paddle.matmul(across, grid.reshape([rows, side, width]))
        # What is the same for every image is summed first.
        offsets = grid.reshape([1, rows * columns, width]) + projection.bias
        offsets = paddle.concat([*leading, offsets], axis=1)
        blanks = [paddle.zeros_like(tokens[:, :1])] * (offsets.shape[1] - rows * columns)
        return paddle.concat([*blanks, tokens], axis=1) + offsets

    def patch_products(self, pixels: Value, weight: Value) -> Value:
        """A channels-last map's patches times `weight`, [outputs, channels, size, size]."""
        return functional.conv2d(pixels, weight, stride=weight.shape[-1], data_format="NHWC")

    def layer_norm(self, x: Value, norm: LayerNorm) -> Value:
        return norm(x)

    def start_branch(self, x: Value, norm: LayerNorm) -> tuple[Value, Value]:
        """layer_norm(x), and the x to which `add_branch` must add the branch."""
        return norm(x), x

    def projections(self, x: Value, linears: Sequence[Linear]) -> list[Value]:
        return [linear(x) for linear in linears]

    def linear_gelu(self, x: Value, linear: Linear, approximate: bool = False) -> Value:
        """`approximate` takes the tanh form of GELU."""
        return functional.gelu(linear(x), approximate)

    def add_branch(self, residual: Value, scale: Value | None, x: Value, linear: Linear) -> Value:
        """residual + scale * linear(x)."""
        return residual + (linear(x) if scale is None else scale * linear(x))

    def add_perceptron(
        self,
        x: Value,
        norm: LayerNorm,
        linears: Sequence[Linear],
        scale: Value | None,
        approximate: bool = False,
    ) -> Value:
        """x + scale * second(gelu(first(layer_norm(x))))."""
        first, second = linears
        normed, x = self.start_branch(x, norm)
        return self.add_branch(x, scale, self.linear_gelu(normed, first, approximate), second)

    def whole_block(
        self,
        x: Value,
        layers: Sequence[Linear | LayerNorm],
        scales: Sequence[Value | None],
        approximate: bool,
    ) -> Value | None:
        """A block as one operator, if there is one for it. `layers` are in the order of use."""
        return None

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        """softmax(q k' / sqrt(HEAD_WIDTH)) v for each head. Queries may be fewer than keys."""
        _, tokens, width = queries.shape

        def by_head(x: Value) -> Value:
            heads = x.reshape([-1, x.shape[1], width // HEAD_WIDTH, HEAD_WIDTH])
            return heads.transpose([0, 2, 1, 3])

        scores = paddle.matmul(by_head(queries * HEAD_WIDTH**-0.5), by_head(keys), transpose_y=True)
        mixed = paddle.matmul(functional.softmax(scores), by_head(values))
        return mixed.transpose([0, 2, 1, 3]).reshape([-1, tokens, width])
