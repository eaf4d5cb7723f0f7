"""The stages that end in pooling: a ResNet's stem, and each block of Conv4."""

from collections.abc import Sequence

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators


class PooledBlock(paddle.nn.Layer):
    """Convolution, batch norm, ReLU and max pooling.

    With `pixels`, a mean and a deviation for each channel, it takes uint8 images. The convolutions
    `before` come first, each with a batch norm and a ReLU.
    """

    def __init__(
        self,
        operators: Operators,
        conv: Conv,
        pool: MaxPool,
        pixels: tuple[Sequence[float], Sequence[float]] | None = None,
        before: Sequence[Conv] = (),
    ) -> None:
        super().__init__()
        self.operators, self.pool, self.pixels = operators, pool, pixels
        self.before = paddle.nn.LayerList(
            [paddle.nn.LayerList([each, BatchNorm(each.weight.shape[0])]) for each in before]
        )
        self.conv = conv
        self.bn = BatchNorm(conv.weight.shape[0])

    def forward(self, x: Value) -> Value:
        if self.pixels is not None:
            x = self.operators.normalize_images(x, *self.pixels)
        for conv, norm in self.before:
            x = self.operators.conv_block(x, conv, norm)
        return self.operators.pooled_block(x, self.conv, self.bn, self.pool)
