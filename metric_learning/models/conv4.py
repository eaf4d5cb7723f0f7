"""Four convolution blocks, for small images."""

from collections.abc import Sequence
from math import ceil

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import Conv, MaxPool
from metric_learning.kernels.stock import Operators
from metric_learning.models.backbone import Backbone, PixelNormalization, PooledBlock
from metric_learning.models.table import IMAGENET_DEVIATION, IMAGENET_MEAN, Shape

_PIXELS = {1: ((0.449,), (0.226,)), 3: (IMAGENET_MEAN, IMAGENET_DEVIATION)}
"""The mean and the deviation, by the number of channels."""


class Conv4(Backbone):
    """Each block halves the sides, rounding up. The last map is flattened."""

    def __init__(
        self,
        operators: Operators,
        image_shape: Shape,
        block_channels: Sequence[int] = (64, 64, 64, 64),
        block_convs: Sequence[int] = (1, 1, 1, 1),
    ) -> None:
        super().__init__(operators, image_shape)
        inputs, height, width = image_shape
        pixels, blocks = PixelNormalization(operators, *_PIXELS[inputs]), []
        for channels, count in zip(block_channels, block_convs, strict=True):
            *before, last = (Conv(channels if n else inputs, channels, 3) for n in range(count))
            blocks.append(PooledBlock(operators, last, MaxPool(2), before))
            inputs = channels
        self.blocks = paddle.nn.LayerList(blocks)
        self.stages = [paddle.nn.Sequential(pixels, blocks[0]), *blocks[1:]]
        self.width = inputs * ceil(height / 16) * ceil(width / 16)

    def pool(self, x: Value) -> Value:
        return self.operators.to_float(x).reshape([-1, self.width])
