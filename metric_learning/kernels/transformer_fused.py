"""The pieces of a transformer, made of our C++ operators."""

from collections.abc import Callable, Sequence

from paddle.pir import Value

from metric_learning.kernels.library import needs_gradient
from metric_learning.kernels.transformer_stock import LayerNorm, Linear, TransformerOperators


class FusedTransformerOperators(TransformerOperators):
    """In bf16 the values inside a branch are bfloat16, and the tokens it adds to stay float32."""

    def __init__(self, call: Callable[..., list[Value]]) -> None:
        self._call = call

    def patch_products(self, pixels: Value, weight: Value) -> Value:
        return self._call(
            "conv",
            pixels,
            weight,
            stride=weight.shape[-1],
            padding=0,
            fork=False,
            x_gradient=needs_gradient(pixels),
            constant=not needs_gradient(weight),
        )[0]

    def start_branch(self, x: Value, norm: LayerNorm) -> tuple[Value, Value]:
        return self._layer_norm(x, norm, fork=needs_gradient(x))

    def layer_norm(self, x: Value, norm: LayerNorm) -> Value:
        return self._layer_norm(x, norm, fork=False)[0]

    def _layer_norm(self, x: Value, norm: LayerNorm, fork: bool) -> tuple[Value, Value]:
        y, x_again = self._call(
            "layer_norm", x, norm.weight, norm.bias, epsilon=norm.epsilon, fork=fork
        )
        return y, x_again if fork else x

    def projections(self, x: Value, linears: Sequence[Linear]) -> list[Value]:
        outputs = []
        for linear in linears:
            y, x = self._linear(x, linear, fork=needs_gradient(x) and linear is not linears[-1])
            outputs.append(y)
        return outputs

    def linear_gelu(self, x: Value, linear: Linear, approximate: bool = False) -> Value:
        return self._linear(x, linear, gelu=_gelu_form(approximate))[0]

    def _linear(
        self, x: Value, linear: Linear, fork: bool = False, gelu: int = 0
    ) -> tuple[Value, Value]:
        y, x_again, _ = self._call(
            "linear",
            *(x, linear.weight, linear.bias),
            fork=fork,
            gelu=gelu,
            for_backward=needs_gradient(x, linear.weight, linear.bias),
            x_gradient=needs_gradient(x),
            constant=not needs_gradient(linear.weight),
        )
        return y, x_again if fork else x

    def add_branch(self, residual: Value, scale: Value | None, x: Value, linear: Linear) -> Value:
        return self._call(
            "add_branch",
            *(x, linear.weight, linear.bias, scale, residual),
            x_gradient=needs_gradient(x),
            constant=not needs_gradient(linear.weight, scale),
        )[0]

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        return self._call("attention", queries, keys, values)[0]


def _gelu_form(approximate: bool) -> int:
    """`Gelu` in cpp/exponential.h."""
    return 2 if approximate else 1
