"""The pieces of a transformer, made of our C++ operators."""

from collections.abc import Callable, Sequence

from paddle.pir import Value

from metric_learning.kernels.library import AS_CONVOLUTION, Products, needs_gradient
from metric_learning.kernels.transformer_stock import (
    LayerNorm,
    Linear,
    Positions,
    TransformerOperators,
)


class FusedTransformerOperators(TransformerOperators):
    """In bf16 the values inside a branch are bfloat16, and the tokens it adds to stay float32."""

    def __init__(self, call: Callable[..., list[Value]], products: Products) -> None:
        self._call, self._products = call, products

    def patch_tokens(self, pixels: Value, projection: Linear, positions: Positions) -> Value:
        inputs = (pixels, projection.weight, projection.bias, *positions)
        if needs_gradient(*inputs):
            return super().patch_tokens(pixels, projection, positions)
        return self._call("patch_tokens", *inputs, products=self._products.own_floats)[0]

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
        )[0].astype("float32")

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
            products=self._products_for(x, [linear]),
        )
        return y, x_again if fork else x

    def add_branch(self, residual: Value, scale: Value | None, x: Value, linear: Linear) -> Value:
        return self._call(
            "add_branch",
            *(x, linear.weight, linear.bias, scale, residual),
            x_gradient=needs_gradient(x),
            constant=not needs_gradient(linear.weight, scale),
            products=self._products_for(x, [linear], scale, residual),
        )[0]

    def whole_block(
        self,
        x: Value,
        layers: Sequence[Linear | LayerNorm],
        scales: Sequence[Value | None],
        approximate: bool,
    ) -> Value | None:
        """It keeps nothing for a backward pass."""
        inputs = x, *scales, *_parameters(layers)
        if needs_gradient(*inputs) or self._products.frozen == AS_CONVOLUTION:
            return None
        return self._call(
            "frozen_block",
            *inputs,
            epsilon=LayerNorm.epsilon,
            gelu=_gelu_form(approximate),
            products=self._products.frozen,
            attention_products=self._products.own_floats,
        )[0]

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        return self._call("attention", queries, keys, values, products=self._products.own_floats)[0]

    def _products_for(self, x: Value, linears: Sequence[Linear], *others: Value | None) -> int:
        if any(side % 64 for linear in linears for side in linear.weight.shape):
            return AS_CONVOLUTION
        # A lone token is the vector itself: int8 would cost most there, and save nothing.
        if x.shape[1] == 1 or needs_gradient(x, *_parameters(linears), *others):
            return self._products.best_floats
        return self._products.frozen


def _parameters(layers: Sequence[Linear | LayerNorm]) -> list[Value]:
    return [each for layer in layers for each in (layer.weight, layer.bias)]


def _gelu_form(approximate: bool) -> int:
    """`Gelu` in cpp/exponential.h."""
    return 2 if approximate else 1
