from metric_learning.models.table import TransformerVariant
from metric_learning.models.transformer import VisionTransformer
from metric_learning.models.transformer_block import Block, LayerScale  # noqa: F401


class Dinov2(VisionTransformer):
    depth: int

    def __init__(self, operators, image_shape):  # type: ignore
        super().__init__(operators, image_shape, TransformerVariant(self.width, self.depth))
