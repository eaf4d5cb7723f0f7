"""The parameters that operators work on, under the names and layouts of timm's weights."""

from dataclasses import dataclass

import paddle
from paddle.nn import initializer


class Conv(paddle.nn.Layer):
    """A square convolution with no bias, padded by half its size. `weight` is [out, in, h, w]."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.padding = stride, size // 2
        bound = (inputs * size * size) ** -0.5
        self.weight = self.create_parameter(
            [outputs, inputs, size, size], default_initializer=initializer.Uniform(-bound, bound)
        )


class BatchNorm(paddle.nn.Layer):
    """Batch norm over the last axis. After `eval()` it uses, and keeps, its running statistics."""

    momentum = 0.9
    epsilon = 1e-5

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = self._filled(channels, 1.0, trainable=True)
        self.bias = self._filled(channels, 0.0, trainable=True)
        self.running_mean = self._filled(channels, 0.0, trainable=False)
        self.running_var = self._filled(channels, 1.0, trainable=False)

    def _filled(self, channels: int, value: float, trainable: bool) -> paddle.pir.Value:
        options = paddle.ParamAttr(initializer=initializer.Constant(value), trainable=trainable)
        parameter = self.create_parameter([channels], attr=options)
        parameter.stop_gradient = not trainable
        return parameter


BATCH_NORMS = (
    *(BatchNorm, paddle.nn.BatchNorm, paddle.nn.SyncBatchNorm),
    *(paddle.nn.BatchNorm1D, paddle.nn.BatchNorm2D, paddle.nn.BatchNorm3D),
)
"""Ours, and those that a caller's own backbone may hold."""


def is_statistic(name: str) -> bool:
    """Whether a weight is a running statistic of one of those, which moves without a gradient."""
    return name.rpartition(".")[2] in ("running_mean", "running_var", "_mean", "_variance")


ConvNorm = tuple[Conv, BatchNorm]


@dataclass(frozen=True)
class MaxPool:
    """Max pooling with a stride of 2 that halves a side, rounding up. `size` is 2 or 3."""

    size: int

    @property
    def padding(self) -> int:
        return (self.size - 1) // 2
