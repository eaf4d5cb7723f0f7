"""From a backbone's output to the embedding."""

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm
from metric_learning.kernels.stock import Operators


def generalized_mean(feature_map: Value, power: float = 3.0) -> Value:
    """GeM pooling (Radenović et al., 2018): between the average and the maximum of each channel."""
    return (feature_map.clip(min=1e-6) ** power).mean(axis=[1, 2]) ** (1 / power)


class Neck(paddle.nn.Layer):
    """A linear projection unless `embedding_size` is 0, then batch norm if it is asked for."""

    def __init__(
        self, operators: Operators, inputs: int, embedding_size: int, batch_norm: bool
    ) -> None:
        super().__init__()
        self.operators = operators
        self.width = embedding_size or inputs
        self.projection = paddle.nn.Linear(inputs, embedding_size) if embedding_size else None
        self.bn = BatchNorm(self.width) if batch_norm else None

    def forward(self, x: Value) -> Value:
        if self.projection is not None:
            x = self.projection(x)
        if self.bn is not None:
            x = self.operators.batch_norm(x, self.bn)
        return self.operators.to_float(x)
