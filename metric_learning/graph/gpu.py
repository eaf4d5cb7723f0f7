"""What is particular to a GPU: the precisions that it has, and the layout that suits cuDNN."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import paddle
from paddle.nn import functional
from paddle.pir import Value

from metric_learning.errors import InputError
from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators

_LEAST_CAPABILITY = {"fp16": 7, "bf16": 8}
TO_FIRST = [0, 3, 1, 2]
TO_LAST = [0, 2, 3, 1]
"""The permutations that move the channels' axis."""


def gpu_operators(kernels: str, precision: str, gpu: int) -> Operators:
    if precision == "int8":
        logging.getLogger(__name__).warning("int8 is for CPUs, so floats are used.")
    if kernels == "fused":
        raise InputError("--kernels fused is for the CPU. Leave it out, or add --use_gpu False.")
    if precision not in _LEAST_CAPABILITY:
        return ChannelsFirstOperators()
    # Paddle checks this only in dynamic mode.
    major, minor = paddle.device.cuda.get_device_capability(gpu)
    if major < _LEAST_CAPABILITY[precision] and not paddle.is_compiled_with_rocm():
        raise InputError(
            f"--precision {precision} needs compute capability {_LEAST_CAPABILITY[precision]}, and "
            f"this GPU has {major}.{minor}. Give {'fp16' if major == 7 else 'fp32'}."
        )
    return HalfOperators(precision)


class HalfOperators(Operators):
    """Channels-last, which cuDNN takes as it is at these precisions."""

    def autocast(self) -> AbstractContextManager[object]:
        return paddle.amp.auto_cast(dtype="float16" if self.precision == "fp16" else "bfloat16")


class ChannelsFirstOperators(Operators):
    """In fp32, Paddle's cuDNN kernels transpose a channels-last map at every convolution, and
    paddle2onnx takes none.

    Here the blocks still take and give channels-last maps, but work channels-first, and the two
    transposes between one block and the next cancel.
    """

    def __init__(self) -> None:
        super().__init__()
        self._cancelled: dict[int, paddle.pir.Operation] = {}

    def conv_block(
        self,
        x: Value,
        conv: Conv,
        norm: BatchNorm,
        residual: Value | None = None,
        relu: bool = True,
    ) -> Value:
        y = functional.conv2d(self._channels_first(x), conv.weight, None, conv.stride, conv.padding)
        y = functional.batch_norm(
            *(y, norm.running_mean, norm.running_var, norm.weight, norm.bias),
            *(norm.training, norm.momentum, norm.epsilon),
            use_global_stats=not norm.training,
        )
        if residual is not None:
            y = y + self._channels_first(residual)
        return (functional.relu(y) if relu else y).transpose(TO_LAST)

    def pooled_block(self, x: Value, conv: Conv, norm: BatchNorm, pool: MaxPool) -> Value:
        y = self._channels_first(self.conv_block(x, conv, norm))
        y = functional.max_pool2d(y, pool.size, 2, pool.padding, ceil_mode=pool.size == 2)
        return y.transpose(TO_LAST)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Once the forward pass is built, removes the transposes that nothing has used."""
        self._cancelled = {}
        yield
        for operator in self._cancelled.values():
            if operator.result(0).use_empty():
                operator.get_parent_block().remove_op(operator)

    def _channels_first(self, x: Value) -> Value:
        maker = x.get_defining_op()
        if maker.name() != "pd_op.transpose" or maker.attrs()["perm"] != TO_LAST:
            return x.transpose(TO_FIRST)
        self._cancelled[maker.id()] = maker
        source = maker.operand_source(0)
        source.stop_gradient = x.stop_gradient
        return source
