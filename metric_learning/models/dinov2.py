"""DINOv2's vision transformers, with the parameter names of Hugging Face's checkpoints."""

import paddle
from paddle.nn import Layer, LayerDict, LayerList, initializer
from paddle.pir import Value

from metric_learning.kernels.stock import Operators
from metric_learning.kernels.transformer_stock import LayerNorm, Linear, TransformerOperators
from metric_learning.models.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone
from metric_learning.models.positions import resized_grid
from metric_learning.models.table import Shape

PATCH = 14
STORED_GRID = 37


class Embeddings(Layer):
    """uint8 images to the class token and one token a patch, each with its position added."""

    def __init__(self, pieces: TransformerOperators, width: int) -> None:
        super().__init__()
        self.pieces = pieces
        small = initializer.Normal(std=0.02)
        self.cls_token = self.create_parameter([1, 1, width], default_initializer=small)
        # Kept at its stored size, so that a checkpoint opens at any image size.
        self.position_embeddings = self.create_parameter(
            [1, 1 + STORED_GRID**2, width], default_initializer=small
        )
        self.patch_embeddings = LayerDict({"projection": Linear(width, 3, PATCH, PATCH)})

    def forward(self, images: Value) -> Value:
        _, height, width, _ = images.shape
        rows, columns = height // PATCH, width // PATCH
        projection = self.patch_embeddings["projection"]
        patches = self.pieces.patches(images, PATCH, IMAGENET_MEAN, IMAGENET_DEVIATION)
        tokens = self.pieces.linear(patches, projection)
        first, grid = self.position_embeddings.split([1, STORED_GRID**2], axis=1)
        positions = paddle.concat([first + self.cls_token, resized_grid(grid, rows, columns)], 1)
        return paddle.concat([paddle.zeros_like(tokens[:, :1]), tokens], axis=1) + positions


class LayerScale(Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lambda1 = self.create_parameter([width], default_initializer=initializer.Constant(1))


class Block(Layer):
    """Attention, then a two-layer perceptron, each added to its input."""

    def __init__(self, pieces: TransformerOperators, width: int, class_token_only: bool) -> None:
        super().__init__()
        self.pieces, self.class_token_only = pieces, class_token_only
        self.norm1 = LayerNorm(width)
        inputs = LayerDict({name: Linear(width, width) for name in ("query", "key", "value")})
        output = LayerDict({"dense": Linear(width, width)})
        self.attention = LayerDict({"attention": inputs, "output": output})
        self.layer_scale1 = LayerScale(width)
        self.norm2 = LayerNorm(width)
        self.mlp = LayerDict({"fc1": Linear(4 * width, width), "fc2": Linear(width, 4 * width)})
        self.layer_scale2 = LayerScale(width)

    def forward(self, x: Value) -> Value:
        pieces, inputs = self.pieces, self.attention["attention"]
        asking = normed = pieces.layer_norm(x, self.norm1)
        if self.class_token_only:
            x, asking = x[:, :1], normed[:, :1]
        mixed = pieces.attention(
            pieces.linear(asking, inputs["query"]),
            pieces.linear(normed, inputs["key"]),
            pieces.linear(normed, inputs["value"]),
        )
        dense = self.attention["output"]["dense"]
        x = pieces.add_branch(x, self.layer_scale1.lambda1, mixed, dense)
        hidden = pieces.linear(pieces.layer_norm(x, self.norm2), self.mlp["fc1"])
        return pieces.add_branch(x, self.layer_scale2.lambda1, hidden, self.mlp["fc2"], gelu=True)


class Dinov2(Backbone):
    """The vector is the class token after the last block, which computes nothing else."""

    depth: int

    def __init__(self, operators: Operators, image_shape: Shape) -> None:
        super().__init__(operators, image_shape)
        self.embeddings = Embeddings(operators.transformer, self.width)
        blocks = [
            Block(operators.transformer, self.width, class_token_only=index == self.depth - 1)
            for index in range(self.depth)
        ]
        self.encoder = LayerDict({"layer": LayerList(blocks)})
        self.layernorm = LayerNorm(self.width)
        self.stages = [self.embeddings, *blocks]

    def pool(self, x: Value) -> Value:
        normed = self.operators.transformer.layer_norm(x, self.layernorm)
        return self.operators.to_float(normed).reshape([-1, self.width])


class Dinov2Small(Dinov2):
    width, depth = 384, 12


class Dinov2Base(Dinov2):
    width, depth = 768, 12


class Dinov2Large(Dinov2):
    width, depth = 1024, 24
