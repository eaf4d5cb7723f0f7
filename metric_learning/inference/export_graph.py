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
from metric_learning.graph.gpu import TO_FIRST, TO_LAST, ChannelsFirstOperators
from metric_learning.inference.export_format import OUTPUTS
from metric_learning.kernels.stock import constant
from metric_learning.kernels.transformer_stock import Linear, TransformerOperators


class _Transformer(TransformerOperators):
    def patch_products(self, pixels: Value, weight: Value) -> Value:
        products = functional.conv2d(pixels.transpose(TO_FIRST), weight, stride=weight.shape[-1])
        return products.transpose(TO_LAST)

    def linear_gelu(self, x: Value, linear: Linear, approximate: bool = False) -> Value:
        """paddle2onnx turns the tanh form into the exact one, so it is spelt out.

        The order of the terms is the one that ONNX Runtime and OpenVINO fuse.
        """
        if not approximate:
            return super().linear_gelu(x, linear)
        x = linear(x)
        inner = (x + x**3 * constant(0.044715)) * constant(math.sqrt(2 / math.pi))
        return x * constant(0.5) * (inner.tanh() + constant(1))


def save_inference_model(model: Model, device: DeviceOptions, prefix: Path) -> None:
    executor = Executor(device)
    executor.operators = ChannelsFirstOperators()
    executor.operators.transformer = _Transformer()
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
