"""The checks on labels: classes of one image, queries with no answer, and suspect labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from metric_learning.audit.findings import Problem
from metric_learning.messages import quoted
from metric_learning.metrics import suspects
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.images import each_once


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
    """An answer has the query's label, but is neither the query itself nor of its group."""
    gallery = task.query if task.gallery is None else task.gallery
    grouped = task.query.groups is not None and gallery.groups is not None

    def facts(images: Images) -> list[tuple[str, str, str]]:
        groups = images.groups if grouped and images.groups is not None else images.identities
        groups = np.where(groups == "", images.identities, groups)
        return list(zip(_labels(images), images.identities.tolist(), groups.tolist(), strict=True))

    both = Counter(facts(gallery))
    itself = Counter((label, identity) for label, identity, _ in both.elements())
    its_group = Counter((label, group) for label, _, group in both.elements())
    lost = defaultdict(list)
    for index, (label, identity, group) in enumerate(facts(task.query)):
        barred = itself[label, identity] + its_group[label, group] - both[label, identity, group]
        if gallery.class_sizes.get(label, 0) == barred:
            lost[label].append((task.query, index))
    for label, queries in lost.items():
        yield Problem.of("no_answer", queries, f"{name}, class {quoted(label)}")


def suspect_labels(images: Images, vectors: np.ndarray) -> Iterator[Problem]:
    """Images that lie among one other class."""
    for each in sorted(suspects.suspect_labels(vectors, _labels(images), most=None)):
        votes = f"{each.votes} of its {each.voters} nearest are {quoted(each.suggested)}"
        detail = f"labelled {quoted(each.label)}; {votes}"
        yield Problem.of("suspect_label", [(images, each.row)], detail)


def _labels(images: Images) -> list[str]:
    return np.asarray(images.labels).tolist()
