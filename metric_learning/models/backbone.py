"""What every backbone offers."""

import paddle
from paddle.pir import Value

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
