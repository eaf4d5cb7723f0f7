from typing import Any

import paddle
from paddle.pir import Value

from metric_learning.losses.arcmargin import ArcMargin
from metric_learning.losses.distances import dot_products, normalize


class SubCenterArcFace(ArcMargin):
    """ArcFace against the nearest of a class's several centres, which suits noisy classes."""

    def __init__(self, class_dim: int, width: int, sub_centers: int, **arc: Any) -> None:
        super().__init__(class_dim, sub_centers, width, **arc)

    def scores(self, embeddings: Value) -> Value:
        classes, each, width = self.centres.shape
        cosines = dot_products(normalize(embeddings), normalize(self.centres.reshape([-1, width])))
        # Unlike max, pooling has a quick gradient and one winner, so equal centres can part.
        nearest = paddle.nn.functional.max_pool2d(cosines.unsqueeze([0, 1]), (1, each))
        return nearest.reshape([-1, classes])
