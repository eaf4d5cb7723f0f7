"""The parts that are tested during training, cut down to `--max_test_count` batches."""

from dataclasses import replace

import numpy as np

from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.evaluation.sightings import as_scored
from metric_learning.readers.dataset import Dataset, Images, Retrieval


def held_out_parts(dataset: Dataset, config: Config) -> dict[str, Retrieval]:
    named = {"validation": dataset.validation, "test": dataset.test}
    parts = {name: as_scored(part, dataset) for name, part in named.items() if part is not None}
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
    query, gallery = part.query, part.gallery
    if gallery is None:
        labels, repeats = _repeats(query)
        names, sightings = np.unique(labels[repeats == 0], return_counts=True)
        return replace(part, query=_spread(query, names[sightings > 1][: budget // 2], budget))
    classes = np.intersect1d([*query.class_sizes], [*gallery.class_sizes])[: budget // 2]
    query = _spread(query, classes, budget // 2)
    return replace(part, query=query, gallery=_spread(gallery, classes, budget - len(query)))


def _spread(images: Images, classes: np.ndarray, count: int) -> Images:
    """`count` images of these classes, which take turns. Each gives new sightings first."""
    labels, repeats = _repeats(images)
    rows = np.argsort(repeats, kind="stable")
    rows = rows[np.isin(labels[rows], classes)]
    return images.take(np.sort(rows[np.lexsort((labels[rows], _turns(labels[rows])))[:count]]))


def _repeats(images: Images) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and for each image the number of earlier ones of its sighting."""
    sightings = np.arange(len(images)) if images.groups is None else images.groups
    return np.asarray(images.labels), _turns(sightings)


def _turns(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys, kind="stable")
    return (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]))[np.argsort(order)]
