"""The vision transformer behind DINOv2 and SigLIP 2. Its variants are entries of the table.

The parameters have the names of Hugging Face's DINOv2.
"""

from itertools import pairwise

import numpy as np
import paddle
from paddle.nn import Layer, LayerDict, LayerList, Sequential, initializer
from paddle.nn.functional import one_hot, softmax
from paddle.pir import Value

from metric_learning.kernels.stock import Operators, constant
from metric_learning.kernels.transformer_stock import (
    HEAD_WIDTH,
    LayerNorm,
    Linear,
    Positions,
    TransformerOperators,
    small_values,
)
from metric_learning.models.backbone import Backbone, PixelNormalization
from metric_learning.models.positions import resizing_matrix
from metric_learning.models.table import Shape, TransformerVariant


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
        kept: int | None = None,
        leading: int = 1,
        layer_scale: bool = True,
        tanh_gelu: bool = False,
    ) -> None:
        """With `kept`, only so many tokens go on: the `leading` ones, and the most attended."""
        super().__init__()
        self.pieces, self.kept, self.leading, self.tanh_gelu = pieces, kept, leading, tanh_gelu
        self.norm1 = LayerNorm(width)
        self.attention = attention_layers(width)
        self.layer_scale1 = LayerScale(width) if layer_scale else None
        self.norm2 = LayerNorm(width)
        self.mlp = mlp_layers(width)
        self.layer_scale2 = LayerScale(width) if layer_scale else None

    def forward(self, x: Value) -> Value:
        pieces, inputs = self.pieces, list(self.attention["attention"].values())
        dense, linears = self.attention["output"]["dense"], list(self.mlp.values())
        scales = _scale(self.layer_scale1), _scale(self.layer_scale2)
        if self.kept is None:
            layers = self.norm1, *inputs, dense, self.norm2, *linears
            if (y := pieces.whole_block(x, layers, scales, self.tanh_gelu)) is not None:
                return y
            of_all = []
        else:  # every token gives a key and a value, and only those that go on a query
            of_all = pieces.projections(pieces.layer_norm(x, self.norm1), inputs[1:])
            x = x[:, :1] if self.kept == 1 else self._most_attended(x, inputs[0], of_all[0])
            inputs = inputs[:1]
        normed, x = pieces.start_branch(x, self.norm1)
        projected = *pieces.projections(normed, inputs), *of_all
        x = pieces.add_branch(x, scales[0], pieces.attention(*projected), dense)
        return pieces.add_perceptron(x, self.norm2, linears, scales[1], self.tanh_gelu)

    def _most_attended(self, x: Value, query: Linear, keys: Value) -> Value:
        """By the class token's attention, summed over the heads."""
        assert self.kept is not None
        class_token = self.pieces.layer_norm(x[:, :1], self.norm1)
        (class_query,) = self.pieces.projections(class_token, [query])
        _, tokens, width = x.shape
        by_head = [-1, tokens, width // HEAD_WIDTH, HEAD_WIDTH]
        products = (keys.astype("float32") * class_query.astype("float32")).reshape(by_head)
        attention = softmax(products.sum(axis=3).transpose([0, 2, 1]) * HEAD_WIDTH**-0.5)
        # No token can draw more than all of every head's attention.
        first = (paddle.arange(tokens, dtype="float32") - self.leading).clip(max=0) * -width
        places = paddle.topk(attention.sum(axis=1) + first, self.kept)[1]
        places.stop_gradient = True
        return paddle.matmul(one_hot(places, tokens), x)


def _scale(layer: LayerScale | None) -> Value | None:
    return None if layer is None else layer.lambda1


class PatchEmbedding(Layer):
    """Normalised images to tokens: the class token, the registers, then one a patch."""

    def __init__(self, operators: Operators, variant: TransformerVariant, registers: int) -> None:
        super().__init__()
        self.operators, self.variant = operators, variant
        self.cls_token = self._tokens(variant.has_class_token)
        # Kept at its stored size, so that a checkpoint opens at any image size.
        self.position_embeddings = self._tokens(variant.has_class_token + variant.stored_grid**2)
        projection = Linear(variant.width, 3, variant.patch, variant.patch)
        self.patch_embeddings = LayerDict({"projection": projection})
        self.register_tokens = self._tokens(registers)

    def _tokens(self, count: int) -> Value | None:
        shape = [1, int(count), self.variant.width]
        return self.create_parameter(shape, default_initializer=small_values()) if count else None

    def forward(self, pixels: Value) -> Value:
        operators, projection = self.operators, self.patch_embeddings["projection"]
        # The weights with registers were trained on antialiased positions, and the others not.
        antialias = self.register_tokens is not None
        down, across = (
            constant(
                resizing_matrix(self.variant.stored_grid, side // self.variant.patch, antialias)
            )
            for side in pixels.shape[1:3]
        )
        leading = self.cls_token, self.register_tokens
        positions = Positions(self.position_embeddings, down, across, *leading)
        return operators.transformer.patch_tokens(pixels, projection, positions)


class AttentionPooling(Layer):
    """A learnt query attends to all the tokens, and a perceptron follows."""

    def __init__(self, pieces: TransformerOperators, width: int, tanh_gelu: bool) -> None:
        super().__init__()
        self.pieces, self.tanh_gelu = pieces, tanh_gelu
        self.probe = self.create_parameter([1, 1, width], default_initializer=small_values())
        self.attention = attention_layers(width)
        self.layernorm = LayerNorm(width)
        self.mlp = mlp_layers(width)

    def forward(self, tokens: Value) -> Value:
        """With one query, the keys' layer can go to the query, and the values' after the mixing.

        Neither then works on every token.
        """
        pieces, (query, key, value) = self.pieces, self.attention["attention"].values()
        tokens, heads = tokens.astype("float32"), tokens.shape[2] // HEAD_WIDTH
        of_head = constant(np.eye(heads).repeat(HEAD_WIDTH, axis=1))  # [heads, width]
        queries = of_head * query(self.probe)[0] * HEAD_WIDTH**-0.5
        scores = paddle.matmul(tokens, paddle.matmul(queries, key.weight), transpose_y=True)
        scores = (scores + (queries * key.bias).sum(axis=1)).transpose([0, 2, 1])
        mixed = value(paddle.matmul(softmax(scores), tokens))
        x = self.attention["output"]["dense"]((mixed * of_head).sum(axis=1, keepdim=True))
        x = x.astype("float32")
        return pieces.add_perceptron(x, self.layernorm, [*self.mlp.values()], None, self.tanh_gelu)


class VisionTransformer(Backbone):
    """The vector is the class token, for which alone the last block works, or else is pooled."""

    def __init__(
        self,
        operators: Operators,
        image_shape: Shape,
        variant: TransformerVariant,
        register_tokens: int = 0,
        own_pixel_statistics: bool = False,
        blocks: int | None = None,
        kept_tokens: float = 1,
    ) -> None:
        super().__init__(operators, image_shape)
        pieces, width = operators.transformer, variant.width
        self.width = width
        self.pixels = PixelNormalization(
            operators, variant.mean, variant.deviation, own_pixel_statistics
        )
        self.embeddings = PatchEmbedding(operators, variant, register_tokens)
        counts = variant.token_counts(image_shape, register_tokens, blocks, kept_tokens)
        layers = [
            Block(
                pieces,
                width,
                kept=None if given == taken else given,
                leading=1 + register_tokens,
                layer_scale=variant.layer_scale,
                tanh_gelu=variant.tanh_gelu,
            )
            for taken, given in pairwise(counts)
        ]
        self.encoder = LayerDict({"layer": LayerList(layers)})
        self.layernorm = LayerNorm(width)
        self.head = (
            None if variant.has_class_token else AttentionPooling(pieces, width, variant.tanh_gelu)
        )
        self.stages = [Sequential(self.pixels, self.embeddings), *layers]

    def pool(self, x: Value) -> Value:
        if self.head is None:
            x = self.layernorm(x)
        else:
            x = self.head(self.operators.transformer.layer_norm(x, self.layernorm))
        return self.operators.to_float(x).reshape([-1, self.width])
