"""Four convolution blocks, for small images."""

from math import ceil

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import Conv, MaxPool
from metric_learning.kernels.stock import Operators
from metric_learning.models.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone
from metric_learning.models.conv_block import PooledBlock
from metric_learning.models.table import Shape

_CHANNELS = 64
_PIXELS = {1: ((0.449,), (0.226,)), 3: (IMAGENET_MEAN, IMAGENET_DEVIATION)}


class Conv4(Backbone):
    """Each block halves the sides, rounding up. The last map is flattened."""

    def __init__(self, operators: Operators, image_shape: Shape) -> None:
        super().__init__(operators, image_shape)
        colours, height, width = image_shape
        self.width = _CHANNELS * ceil(height / 16) * ceil(width / 16)
        self.stages = [
            PooledBlock(operators, Conv(colours, _CHANNELS, 3), MaxPool(2), _PIXELS[colours]),
            *(PooledBlock(operators, Conv(_CHANNELS, _CHANNELS, 3), MaxPool(2)) for _ in range(3)),
        ]
        self.blocks = paddle.nn.LayerList(self.stages)

    def pool(self, x: Value) -> Value:
        return self.operators.to_float(x).reshape([-1, self.width])
