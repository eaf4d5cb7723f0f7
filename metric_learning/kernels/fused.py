"""Graph pieces made of our C++ operators. They compute what the stock ones do."""

from paddle.base.core import DataType
from paddle.pir import Value

from metric_learning.kernels.fused_optimizers import FUSED_OPTIMIZERS
from metric_learning.kernels.layers import BatchNorm, Conv, ConvNorm, MaxPool
from metric_learning.kernels.library import PRECISIONS, Library, Products, needs_gradient
from metric_learning.kernels.stock import Operators, PerChannel, pixel_scale_and_shift
from metric_learning.kernels.transformer_fused import FusedTransformerOperators


class FusedOperators(Operators):
    """In bf16 the maps are bfloat16; weights, statistics and their gradients stay float32.

    int8 is for a transformer's frozen linear layers. The rest is in the CPU's best float type.
    """

    name = "fused"

    def __init__(self, library: Library, precision: str) -> None:
        super().__init__(precision)
        self.library = library
        self._storage = precision
        if precision == "int8":
            self._storage = "bf16" if library.has_bf16 else "fp32"
        self.transformer = FusedTransformerOperators(
            self.call, Products.at(library, precision, self._storage)
        )

    def in_int8(self) -> Operators | None:
        has_dot = "int8" in self.library.fast_products
        return FusedOperators(self.library, "int8") if has_dot else None

    def call(self, name: str, *inputs: Value | None, **attributes: float) -> list[Value]:
        """Adds an operator at this precision."""
        precision = PRECISIONS.index(self._storage)
        outputs = self.library.call(name, *inputs, precision=precision, **attributes)
        for output in outputs:
            output.stop_gradient = not needs_gradient(*inputs)
        return outputs

    def to_working(self, x: Value) -> Value:
        """`x` in the type that activations have at this precision."""
        working = DataType.BFLOAT16 if self._storage == "bf16" else DataType.FLOAT32
        return x if x.dtype == working else x.astype(working)

    def normalize_images(self, images: Value, mean: PerChannel, deviation: PerChannel) -> Value:
        if images.dtype != DataType.UINT8:
            return super().normalize_images(images, mean, deviation)
        return self.call("normalize_images", images, *pixel_scale_and_shift(mean, deviation))[0]

    def conv_block(
        self,
        x: Value,
        conv: Conv,
        norm: BatchNorm,
        residual: Value | None = None,
        relu: bool = True,
    ) -> Value:
        return self._block(x, conv, norm, residual, relu)[0]

    def pooled_block(self, x: Value, conv: Conv, norm: BatchNorm, pool: MaxPool) -> Value:
        norm_inputs = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
        before = _conv_attributes(x, conv, fork=False)
        after = {"size": pool.size, **_norm_attributes(norm)}
        if not (norm.training or needs_gradient(x, conv.weight, *norm_inputs)):
            return self.call("pooled_conv", x, conv.weight, *norm_inputs, **before, **after)[0]
        z = self.call("conv", x, conv.weight, **before)[0]
        return self.call("batch_norm_pool", z, *norm_inputs, **after)[0]

    def forked_block(self, x: Value, block: ConvNorm) -> tuple[Value, Value]:
        if not needs_gradient(x):
            return super().forked_block(x, block)
        return self._block(x, *block, residual=None, relu=True, fork=True)

    def _block(
        self,
        x: Value,
        conv: Conv,
        norm: BatchNorm,
        residual: Value | None,
        relu: bool,
        fork: bool = False,
    ) -> tuple[Value, Value]:
        if residual is not None:
            residual = self.to_working(residual)
        norm_inputs = (norm.weight, norm.bias, residual, norm.running_mean, norm.running_var)
        before = _conv_attributes(x, conv, fork)
        after = {"relu": relu, "has_residual": residual is not None, **_norm_attributes(norm)}
        if norm.training:
            z, x_again = self.call("conv", x, conv.weight, **before)
            return self.call("batch_norm", z, *norm_inputs, **after)[0], x_again
        before["constant"] = not needs_gradient(conv.weight, norm.weight)
        y, x_again = self.call("folded_conv", x, conv.weight, *norm_inputs, **before, **after)
        return y, x_again

    def optimizer_class(self, name: str) -> type:
        return FUSED_OPTIMIZERS[name]

    def weights_changed(self) -> None:
        self.library.forget_packed_weights()


def _conv_attributes(x: Value, conv: Conv, fork: bool) -> dict[str, float]:
    return {
        "stride": conv.stride,
        "padding": conv.padding,
        "fork": fork,
        "x_gradient": needs_gradient(x),
        "constant": not needs_gradient(conv.weight),
    }


def _norm_attributes(norm: BatchNorm) -> dict[str, float]:
    return {"training": norm.training, "momentum": norm.momentum, "epsilon": norm.epsilon}
