"""Runs every check on a data set."""

from collections.abc import Callable
from statistics import median_low

import numpy as np

from metric_learning.audit import labels
from metric_learning.audit.files import Files
from metric_learning.audit.findings import Findings
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.images import each_once, joined
from metric_learning.readers.labels import catch_all_notes


def inspect(
    dataset: Dataset,
    embed: Callable[[Images], np.ndarray] | None = None,
    workers: int | None = None,
) -> Findings:
    """The parts are counted as they are listed; the checks on labels see only readable images."""
    files = Files(dataset.parts(), workers, thumbnails=embed is not None)
    everything = joined(list(files.readable.values()))
    vectors = embed(everything) if embed is not None and len(everything) else None
    problems = files.faults + files.copies(vectors)
    readable = Dataset.from_parts(dataset.layout, files.readable)
    # Each is checked by itself, since "7" may name one class in training and another in the test.
    scopes = {} if readable.train is None else {"train": readable.train}
    for name, task in (("validation", readable.validation), ("test", readable.test)):
        if task is not None:
            problems += labels.unanswerable(name, task)
            scopes[name] = (
                task.query if task.gallery is None else each_once([task.query, task.gallery])
            )
    for name, images in scopes.items():
        problems += labels.single_images(name, images)
        if vectors is not None and len(images.class_sizes) > 1:
            problems += labels.suspect_labels(images, vectors[_rows(images, everything)])
    sizes = {name: _sizes(part) for name, part in dataset.parts().items()}
    notes = [*dataset.notes(), *catch_all_notes(dataset.parts().values())]
    return Findings(dataset.layout, sizes, problems, notes)


def _rows(images: Images, among: Images) -> list[int]:
    rows = {among.key(row): row for row in range(len(among))}
    return [rows[images.key(index)] for index in range(len(images))]


def _sizes(part: Images) -> dict[str, int]:
    sizes = list(part.class_sizes.values())
    return {
        "images": len(part),
        "classes": len(sizes),
        "smallest_class": min(sizes, default=0),
        "median_class": median_low(sizes or [0]),
        "largest_class": max(sizes, default=0),
    }
