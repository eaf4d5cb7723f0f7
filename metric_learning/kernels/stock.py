"""Graph pieces made of Paddle's own operators. They run anywhere, and export to ONNX."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import numpy as np
import paddle
from numpy.typing import ArrayLike
from paddle.nn import functional
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm, Conv, ConvNorm, MaxPool
from metric_learning.kernels.transformer_stock import TransformerOperators

PerChannel: TypeAlias = Sequence[float] | Value
_OPTIMIZERS = {
    "momentum": paddle.optimizer.Momentum,
    "adam": paddle.optimizer.Adam,
    "adamw": paddle.optimizer.AdamW,
}


class Operators:
    """Builds the pieces of a network. Maps are channels-last: [batch, height, width, channels]."""

    name = "stock"
    transformer = TransformerOperators()

    def __init__(self, precision: str = "fp32") -> None:
        self.precision = precision

    def in_int8(self) -> "Operators | None":
        """The same operators with int8 products, if those are faster."""
        return None

    def normalize_images(self, images: Value, mean: PerChannel, deviation: PerChannel) -> Value:
        """(images / 255 - mean) / deviation, from uint8. Grey is spread over `mean`'s channels."""
        scale, shift = pixel_scale_and_shift(mean, deviation)
        return images.astype("float32") * scale + shift

    def conv_block(
        self,
        x: Value,
        conv: Conv,
        norm: BatchNorm,
        residual: Value | None = None,
        relu: bool = True,
    ) -> Value:
        """relu(norm(conv(x)) + residual)."""
        y = functional.conv2d(x, conv.weight, None, conv.stride, conv.padding, data_format="NHWC")
        y = self.batch_norm(y, norm)
        if residual is not None:
            y = y + residual
        return functional.relu(y) if relu else y

    def pooled_block(self, x: Value, conv: Conv, norm: BatchNorm, pool: MaxPool) -> Value:
        """pool(relu(norm(conv(x))))."""
        y = self.conv_block(x, conv, norm)
        return functional.max_pool2d(
            y, pool.size, 2, pool.padding, ceil_mode=pool.size == 2, data_format="NHWC"
        )

    def forked_block(self, x: Value, block: ConvNorm) -> tuple[Value, Value]:
        """relu(norm(conv(x))), and the `x` that a shortcut around it should take."""
        return self.conv_block(x, *block), x

    def batch_norm(self, x: Value, norm: BatchNorm) -> Value:
        """Normalises the last axis of a map or of a batch of vectors."""
        return functional.batch_norm(
            x,
            norm.running_mean,
            norm.running_var,
            norm.weight,
            norm.bias,
            training=norm.training,
            momentum=norm.momentum,
            epsilon=norm.epsilon,
            data_format="NHWC" if x.ndim == 4 else "NC",
            use_global_stats=not norm.training,
        )

    def to_float(self, x: Value) -> Value:
        """`x` as float32, whatever the precision."""
        return x if x.dtype == paddle.base.core.DataType.FLOAT32 else x.astype("float32")

    def autocast(self) -> AbstractContextManager[object]:
        """The context in which to build a forward pass."""
        return nullcontext()

    def optimizer_class(self, name: str) -> type:
        """The class of `momentum`, `adam` or `adamw`."""
        return _OPTIMIZERS[name]

    def weights_changed(self) -> None:
        """Must be called when weights were written, or trained, since a program last ran."""


def pixel_scale_and_shift(mean: PerChannel, deviation: PerChannel) -> tuple[Value, Value]:
    """The factors and offsets that take a pixel from 0..255 to a mean of 0 and a deviation of 1."""
    if isinstance(mean, Value) and isinstance(deviation, Value):
        return (255 * deviation).reciprocal(), -mean / deviation
    scale = [1 / (255 * each) for each in deviation]
    shift = [-centre / each for centre, each in zip(mean, deviation, strict=True)]
    return constant(scale), constant(shift)


def constant(values: ArrayLike) -> Value:
    tensor = paddle.to_tensor(np.asarray(values, np.float32))
    tensor.stop_gradient = True
    return tensor
