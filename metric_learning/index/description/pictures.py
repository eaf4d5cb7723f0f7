"""What is read from a picture's pixels without the model."""

from metric_learning.inference.local_features import (
    DESCRIBED_PIXELS,
    LocalFeatures,
    describe_locally,
)
from metric_learning.readers.images import Images


def local_features_of(images: Images, row: int) -> LocalFeatures:
    return describe_locally(images.decode(row, lambda x, y: (DESCRIBED_PIXELS / (x * y)) ** 0.5))
