"""The vision transformer behind DINOv2 and SigLIP 2. Its variants are entries of the table."""

import paddle
from paddle.nn import Layer, LayerDict, LayerList
from paddle.pir import Value

from metric_learning.kernels.stock import Operators
from metric_learning.kernels.transformer_stock import (
    LayerNorm,
    Linear,
    Positions,
    TransformerOperators,
    small_values,
)
from metric_learning.models.backbone import Backbone
from metric_learning.models.positions import resizing_matrix
from metric_learning.models.table import Shape, TransformerVariant
from metric_learning.models.transformer_block import Block, attention_layers, mlp_layers


class PatchEmbedding(Layer):
    """uint8 images to tokens: the class token, the registers, then one a patch."""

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

    def forward(self, images: Value) -> Value:
        operators, projection = self.operators, self.patch_embeddings["projection"]
        pixels = operators.normalize_images(images, self.variant.mean, self.variant.deviation)
        # The weights with registers were trained on antialiased positions, and the others not.
        antialias = self.register_tokens is not None
        down, across = (
            resizing_matrix(self.variant.stored_grid, side // self.variant.patch, antialias)
            for side in images.shape[1:3]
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
        pieces, (query, key, value) = self.pieces, self.attention["attention"].values()
        keys, values = pieces.projections(tokens, [key, value])
        blank = paddle.zeros_like(tokens[:, :1], "float32")
        mixed = pieces.attention((blank + query(self.probe)).astype(keys.dtype), keys, values)
        x = pieces.add_branch(blank, None, mixed, self.attention["output"]["dense"])
        return pieces.add_perceptron(x, self.layernorm, [*self.mlp.values()], None, self.tanh_gelu)


class VisionTransformer(Backbone):
    """The vector is the class token, for which alone the last block works, or else is pooled."""

    def __init__(
        self,
        operators: Operators,
        image_shape: Shape,
        variant: TransformerVariant,
        register_tokens: int = 0,
    ) -> None:
        super().__init__(operators, image_shape)
        pieces, width = operators.transformer, variant.width
        self.width = width
        self.embeddings = PatchEmbedding(operators, variant, register_tokens)
        blocks = [
            Block(
                pieces,
                width,
                class_token_only=variant.has_class_token and index == variant.depth - 1,
                layer_scale=variant.layer_scale,
                tanh_gelu=variant.tanh_gelu,
            )
            for index in range(variant.depth)
        ]
        self.encoder = LayerDict({"layer": LayerList(blocks)})
        self.layernorm = LayerNorm(width)
        self.head = (
            None if variant.has_class_token else AttentionPooling(pieces, width, variant.tanh_gelu)
        )
        self.stages = [self.embeddings, *blocks]

    def pool(self, x: Value) -> Value:
        if self.head is None:
            x = self.layernorm(x)
        else:
            x = self.head(self.operators.transformer.layer_norm(x, self.layernorm))
        return self.operators.to_float(x).reshape([-1, self.width])
