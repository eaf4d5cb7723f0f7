"""The checks on labels: classes of one image, queries with no answer, and suspect labels."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from metric_learning.audit.findings import Problem
from metric_learning.messages import quoted
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.suspects import suspects
from metric_learning.metrics.task import Task
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.images import each_once

_NEARLY_ALL = 0.8  # of a suspect's neighbours have the other label


def problems(dataset: Dataset, readable: Images, vectors: np.ndarray | None) -> list[Problem]:
    """Among the readable images, of which `vectors` are a model's."""
    rows = {readable.key(row): row for row in range(len(readable))}
    parts = {
        name: part.take([part.key(index) in rows for index in range(len(part))])
        for name, part in dataset.parts().items()
    }
    dataset, found = Dataset.from_parts(dataset.layout, parts), list[Problem]()
    # Each is checked by itself, since "7" may name one class in training and another in the test.
    scopes = {} if dataset.train is None else {"train": dataset.train}
    for name, task in (("validation", dataset.validation), ("test", dataset.test)):
        if task is not None:
            found += unanswerable(name, task)
            scopes[name] = each_once([task.query, *([task.gallery] if task.gallery else [])])
    for name, images in scopes.items():
        found += single_images(name, images)
        if vectors is not None and len(images.class_sizes) > 1:
            own = [rows[images.key(index)] for index in range(len(images))]
            found += suspect_labels(images, vectors[own])
    # Where photos are held out, the training images are also the gallery.
    return list({(x.kind, *x.paths, *x.boxes): x for x in reversed(found)}.values())[::-1]


def single_images(name: str, part: Images) -> Iterator[Problem]:
    for index, label in enumerate(_labels(part)):
        if part.class_sizes.get(label) == 1:
            yield Problem.of("single_image", [(part, index)], f"{name}, class {quoted(label)}")


def unanswerable(name: str, task: Retrieval) -> Iterator[Problem]:
    """By the rule of the scores themselves, which needs no real vectors."""
    sides = [task.query, *([] if task.gallery is None else [task.gallery])]
    ones = (Embeddings(np.ones((len(x), 1)), x.labels, None, x.identities, x.groups) for x in sides)
    counts = Task(*ones).answer_counts if all(sides) else np.zeros(len(task.query))
    labels, lost = _labels(task.query), defaultdict(list)
    for index in np.flatnonzero(counts == 0).tolist():
        lost[labels[index]].append((task.query, index))
    for label, queries in lost.items():
        yield Problem.of("no_answer", queries, f"{name}, class {quoted(label)}")


def suspect_labels(images: Images, vectors: np.ndarray) -> Iterator[Problem]:
    """Images that lie among one other class: few, and mostly right."""
    labels = _labels(images)
    for each in sorted(suspects(vectors, labels, agreement=_NEARLY_ALL)):
        votes = f"{each.votes} of its {each.voters} nearest are {quoted(labels[each.witness])}"
        detail = f"labelled {quoted(labels[each.row])}; {votes}"
        yield Problem.of("suspect_label", [(images, each.row)], detail)


def _labels(images: Images) -> list[str]:
    return np.asarray(images.labels).tolist()
