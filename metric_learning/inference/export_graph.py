"""The program that is exported: stock operators with channels first, as paddle2onnx needs."""

import math
from pathlib import Path

import paddle
from paddle.nn import functional
from paddle.pir import Value

from metric_learning.checkpoint.model import Model
from metric_learning.config.model import DeviceOptions
from metric_learning.graph.encoder import Encoder
from metric_learning.graph.executor import Executor
from metric_learning.inference.export_format import OUTPUTS
from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators, constant
from metric_learning.kernels.transformer_stock import Linear, TransformerOperators

_TO_FIRST = [0, 3, 1, 2]
_TO_LAST = [0, 2, 3, 1]
"""The permutations that move the channels' axis."""


def _channels_first(x: Value) -> Value:
    """Steps back over a transpose from the block before, which saving then prunes."""
    maker = x.get_defining_op()
    if maker.name() == "pd_op.transpose" and maker.attrs()["perm"] == _TO_LAST:
        return maker.operand_source(0)
    return x.transpose(_TO_FIRST)


class _Transformer(TransformerOperators):
    def patch_products(self, pixels: Value, weight: Value) -> Value:
        products = functional.conv2d(_channels_first(pixels), weight, stride=weight.shape[-1])
        return products.transpose(_TO_LAST)

    def linear_gelu(self, x: Value, linear: Linear, approximate: bool = False) -> Value:
        """paddle2onnx turns the tanh form into the exact one, so it is spelt out.

        The order of the terms is the one that ONNX Runtime and OpenVINO fuse.
        """
        if not approximate:
            return super().linear_gelu(x, linear)
        x = linear(x)
        inner = (x + x**3 * constant(0.044715)) * constant(math.sqrt(2 / math.pi))
        return x * constant(0.5) * (inner.tanh() + constant(1))


class _ChannelsFirst(Operators):
    transformer = _Transformer()

    def conv_block(
        self,
        x: Value,
        conv: Conv,
        norm: BatchNorm,
        residual: Value | None = None,
        relu: bool = True,
    ) -> Value:
        y = functional.conv2d(_channels_first(x), conv.weight, None, conv.stride, conv.padding)
        statistics = norm.running_mean, norm.running_var
        y = functional.batch_norm(y, *statistics, norm.weight, norm.bias, epsilon=norm.epsilon)
        if residual is not None:
            y = y + _channels_first(residual)
        return (functional.relu(y) if relu else y).transpose(_TO_LAST)

    def pooled_block(self, x: Value, conv: Conv, norm: BatchNorm, pool: MaxPool) -> Value:
        y = _channels_first(self.conv_block(x, conv, norm))
        y = functional.max_pool2d(y, pool.size, 2, pool.padding, ceil_mode=pool.size == 2)
        return y.transpose(_TO_LAST)


def save_inference_model(model: Model, device: DeviceOptions, prefix: Path) -> None:
    executor = Executor(device)
    executor.operators = _ChannelsFirst()
    program = Encoder.of(model, executor).program
    operators = program.main.global_block().ops
    images = next(op.result(0) for op in operators if op.name() == "pd_op.data")
    with paddle.pir_utils.IrGuard(), paddle.static.scope_guard(executor.scope):
        paddle.static.save_inference_model(
            str(prefix),
            [images],
            [program.outputs[OUTPUTS[model.task]]],
            executor.paddle_executor,
            program=program.main,
        )
