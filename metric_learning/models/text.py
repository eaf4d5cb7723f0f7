"""SigLIP 2's text model, from the embedded tokens on."""

from paddle.nn import Layer, LayerDict, LayerList
from paddle.nn.functional import normalize
from paddle.pir import Value
from paddle.static import data

from metric_learning.kernels.stock import Operators
from metric_learning.kernels.transformer_stock import LayerNorm, Linear
from metric_learning.models.transformer import Block


class TextTransformer(Layer):
    """Every token attends to all, padding included, and the last one gives the unit vector."""

    def __init__(self, operators: Operators, length: int, width: int, depth: int) -> None:
        super().__init__()
        self.inputs = data("inputs", [-1, length, width])
        pieces = operators.transformer
        blocks = [Block(pieces, width, layer_scale=False, tanh_gelu=True) for _ in range(depth)]
        self.encoder = LayerDict({"layer": LayerList(blocks)})
        self.final_layer_norm = LayerNorm(width)
        self.head = Linear(width, width)

    def forward(self, tokens: Value) -> Value:
        for block in self.encoder["layer"]:
            tokens = block(tokens)
        return normalize(self.head(self.final_layer_norm(tokens[:, -1])))
