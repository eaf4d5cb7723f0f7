"""The parts that are tested during training, cut down to `--max_test_count` batches."""

import numpy as np

from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset, Images, Retrieval


def held_out_parts(dataset: Dataset, config: Config) -> dict[str, Retrieval]:
    named = {"validation": dataset.validation, "test": dataset.test}
    parts = {name: part for name, part in named.items() if part is not None}
    if config.max_test_count is None:
        return parts
    budget = config.max_test_count * config.test_batch_size
    if budget < 4:
        raise InputError(
            f"--max_test_count {config.max_test_count} leaves {budget} images to test on. "
            "Raise it, or --test_batch_size."
        )
    return {name: _at_most(budget, part) for name, part in parts.items()}


def _at_most(budget: int, part: Retrieval) -> Retrieval:
    """A few images each of as many classes as fit, so that every query keeps an answer."""
    if len(part.query) + len(part.gallery or ()) <= budget:
        return part
    if part.gallery is None:
        classes = [name for name, size in part.query.class_sizes.items() if size > 1]
        return Retrieval(_spread(part.query, classes[: budget // 2], budget))
    classes = [name for name in part.query.class_sizes if name in part.gallery.class_sizes]
    query = _spread(part.query, classes[: budget // 2], budget // 2)
    return Retrieval(query, _spread(part.gallery, classes[: budget // 2], budget - len(query)))


def _spread(images: Images, classes: list[str], count: int) -> Images:
    """`count` images of these classes: the first of each, then the second of each, and so on."""
    assert images.labels is not None
    rows = np.flatnonzero(np.isin(images.labels, classes))
    rows = rows[np.argsort(images.labels[rows], kind="stable")]
    labels = images.labels[rows]
    turns = np.arange(len(rows)) - np.searchsorted(labels, labels)
    return images.take(np.sort(rows[np.argsort(turns, kind="stable")[:count]]))
