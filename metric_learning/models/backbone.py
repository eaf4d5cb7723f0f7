"""What every backbone has, and the layers that several of them share."""

from collections.abc import Sequence

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators
from metric_learning.models.table import Shape


class Backbone(paddle.nn.Layer):
    """Turns images into vectors of `width` numbers, through `stages` and then `pool`.

    Each stage is a Layer that holds its own parameters, so that it can be frozen. The first takes
    uint8 images, [batch, height, width, channels].
    """

    width: int
    stages: list[paddle.nn.Layer]

    def __init__(self, operators: Operators, image_shape: Shape) -> None:
        super().__init__()
        self.operators = operators
        self.image_shape = image_shape

    def pool(self, x: Value) -> Value:
        """The last stage's output as float32 [batch, width]; by default, a map's average."""
        return self.operators.to_float(x).mean(axis=[1, 2])


class PixelNormalization(paddle.nn.Layer):
    """uint8 images to (images / 255 - mean) / deviation.

    With `is_stored`, the two are weights, which never train and go wherever the others go.
    """

    def __init__(
        self,
        operators: Operators,
        mean: Sequence[float],
        deviation: Sequence[float],
        is_stored: bool = False,
    ) -> None:
        super().__init__()
        self.operators = operators
        self.mean = self._fixed(mean) if is_stored else mean
        self.deviation = self._fixed(deviation) if is_stored else deviation

    def forward(self, images: Value) -> Value:
        return self.operators.normalize_images(images, self.mean, self.deviation)

    def _fixed(self, values: Sequence[float]) -> Value:
        first = paddle.nn.initializer.Assign(list(values))
        options = paddle.ParamAttr(initializer=first, trainable=False)
        parameter = self.create_parameter([len(values)], attr=options)
        parameter.stop_gradient = True
        return parameter


class PooledBlock(paddle.nn.Layer):
    """Convolution, batch norm, ReLU and max pooling.

    The convolutions `before` come first, each with a batch norm and a ReLU.
    """

    def __init__(
        self, operators: Operators, conv: Conv, pool: MaxPool, before: Sequence[Conv] = ()
    ) -> None:
        super().__init__()
        self.operators, self.pool = operators, pool
        self.before = paddle.nn.LayerList(
            [paddle.nn.LayerList([each, BatchNorm(each.weight.shape[0])]) for each in before]
        )
        self.conv = conv
        self.bn = BatchNorm(conv.weight.shape[0])

    def forward(self, x: Value) -> Value:
        for conv, norm in self.before:
            x = self.operators.conv_block(x, conv, norm)
        return self.operators.pooled_block(x, self.conv, self.bn, self.pool)
