"""`group`, for Python callers and the command alike."""

import os
from typing import Any

from metric_learning.errors import InputError
from metric_learning.index.labelling.grouping import Grouping, group_vectors
from metric_learning.inference.embedder import Embedder, as_embedder
from metric_learning.inference.inputs import Pictures

DEFAULT_MODEL = "DINOv2-small"


def group(
    images: Pictures, model: Embedder | str | os.PathLike | None = None, **options: Any
) -> Grouping:
    """Sorts photos into likely identities, and ignores any labels that they have.

    `options` are those of `Embedder.load`. Without a model it is the pretrained DINOv2-small.
    """
    if model is None:
        model, options = Embedder.load(model=options.pop("model", DEFAULT_MODEL), **options), {}
    vectors = as_embedder(model, **options).embed(images)
    if len(vectors) < 2:
        raise InputError("there is nothing to sort. Give at least two photos.")
    return group_vectors(vectors)
