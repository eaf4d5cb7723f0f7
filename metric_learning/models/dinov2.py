"""DINOv2's vision transformers, with the parameter names of Hugging Face's checkpoints."""

import paddle
from paddle.nn import Layer, LayerDict, LayerList, initializer
from paddle.pir import Value

from metric_learning.kernels.stock import Operators
from metric_learning.kernels.transformer_stock import (
    LayerNorm,
    Linear,
    TransformerOperators,
    small_values,
)
from metric_learning.models.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone
from metric_learning.models.positions import resized_grid
from metric_learning.models.table import Shape

PATCH = 14
STORED_GRID = 37


class Embeddings(Layer):
    """uint8 images to the class token and one token a patch, each with its position added."""

    def __init__(self, operators: Operators, width: int) -> None:
        super().__init__()
        self.operators = operators
        small = small_values()
        self.cls_token = self.create_parameter([1, 1, width], default_initializer=small)
        # Kept at its stored size, so that a checkpoint opens at any image size.
        self.position_embeddings = self.create_parameter(
            [1, 1 + STORED_GRID**2, width], default_initializer=small
        )
        self.patch_embeddings = LayerDict({"projection": Linear(width, 3, PATCH, PATCH)})

    def forward(self, images: Value) -> Value:
        operators, projection = self.operators, self.patch_embeddings["projection"]
        pixels = operators.normalize_images(images, IMAGENET_MEAN, IMAGENET_DEVIATION)
        patches = operators.transformer.patch_products(pixels, projection.weight)
        _, rows, columns, width = patches.shape
        tokens = operators.to_float(patches).reshape([-1, rows * columns, width])
        first, grid = self.position_embeddings.split([1, STORED_GRID**2], axis=1)
        # What is the same for every image is summed first.
        offsets = [first + self.cls_token, resized_grid(grid, rows, columns) + projection.bias]
        tokens = paddle.concat([paddle.zeros_like(tokens[:, :1]), tokens], axis=1)
        return tokens + paddle.concat(offsets, axis=1)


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
        pieces, inputs = self.pieces, list(self.attention["attention"].values())
        if self.class_token_only:
            others = pieces.projections(pieces.layer_norm(x, self.norm1), inputs[1:])
            normed, x = pieces.start_branch(x[:, :1], self.norm1)
            mixed = pieces.attention(*pieces.projections(normed, inputs[:1]), *others)
        else:
            normed, x = pieces.start_branch(x, self.norm1)
            mixed = pieces.attention(*pieces.projections(normed, inputs))
        dense = self.attention["output"]["dense"]
        x = pieces.add_branch(x, self.layer_scale1.lambda1, mixed, dense)
        normed, x = pieces.start_branch(x, self.norm2)
        hidden = pieces.linear_gelu(normed, self.mlp["fc1"])
        return pieces.add_branch(x, self.layer_scale2.lambda1, hidden, self.mlp["fc2"])


class Dinov2(Backbone):
    """The vector is the class token after the last block, which computes nothing else."""

    depth: int

    def __init__(self, operators: Operators, image_shape: Shape) -> None:
        super().__init__(operators, image_shape)
        self.embeddings = Embeddings(operators, self.width)
        blocks = [
            Block(operators.transformer, self.width, class_token_only=index == self.depth - 1)
            for index in range(self.depth)
        ]
        self.encoder = LayerDict({"layer": LayerList(blocks)})
        self.layernorm = LayerNorm(self.width)
        self.stages = [self.embeddings, *blocks]

    def pool(self, x: Value) -> Value:
        return self.operators.to_float(self.layernorm(x)).reshape([-1, self.width])


class Dinov2Small(Dinov2):
    width, depth = 384, 12


class Dinov2Base(Dinov2):
    width, depth = 768, 12


class Dinov2Large(Dinov2):
    width, depth = 1024, 24
