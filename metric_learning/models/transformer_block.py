"""One block of a transformer, with the parameter names of Hugging Face's DINOv2."""

from paddle.nn import Layer, LayerDict, initializer
from paddle.pir import Value

from metric_learning.kernels.transformer_stock import LayerNorm, Linear, TransformerOperators


class LayerScale(Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lambda1 = self.create_parameter([width], default_initializer=initializer.Constant(1))


def attention_layers(width: int) -> LayerDict:
    inputs = LayerDict({name: Linear(width, width) for name in ("query", "key", "value")})
    return LayerDict({"attention": inputs, "output": LayerDict({"dense": Linear(width, width)})})


def mlp_layers(width: int) -> LayerDict:
    return LayerDict({"fc1": Linear(4 * width, width), "fc2": Linear(width, 4 * width)})


class Block(Layer):
    """Attention, then a two-layer perceptron, each added to its input."""

    def __init__(
        self,
        pieces: TransformerOperators,
        width: int,
        class_token_only: bool,
        layer_scale: bool = True,
        tanh_gelu: bool = False,
    ) -> None:
        super().__init__()
        self.pieces, self.class_token_only, self.tanh_gelu = pieces, class_token_only, tanh_gelu
        self.norm1 = LayerNorm(width)
        self.attention = attention_layers(width)
        self.layer_scale1 = LayerScale(width) if layer_scale else None
        self.norm2 = LayerNorm(width)
        self.mlp = mlp_layers(width)
        self.layer_scale2 = LayerScale(width) if layer_scale else None

    def forward(self, x: Value) -> Value:
        pieces, inputs = self.pieces, list(self.attention["attention"].values())
        if self.class_token_only:
            others, _ = pieces.normed_projections(x, self.norm1, inputs[1:], forks=False)
            queries, x = pieces.normed_projections(x[:, :1], self.norm1, inputs[:1])
            projected = [*queries, *others]
        else:
            projected, x = pieces.normed_projections(x, self.norm1, inputs)
        dense = self.attention["output"]["dense"]
        x = pieces.add_branch(x, _scale(self.layer_scale1), pieces.attention(*projected), dense)
        linears, scale = list(self.mlp.values()), _scale(self.layer_scale2)
        return pieces.add_perceptron(x, self.norm2, linears, scale, self.tanh_gelu)


def _scale(layer: LayerScale | None) -> Value | None:
    return None if layer is None else layer.lambda1
