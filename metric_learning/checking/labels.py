"""The checks on labels: classes of one image, queries with no answer, and suspect labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from metric_learning.checking.findings import Problem
from metric_learning.evaluation.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.readers.dataset import Images, Retrieval
from metric_learning.readers.wording import quoted

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _NEARLY_ALL = 3, 10, 0.8


def single_images(name: str, part: Images) -> Iterator[Problem]:
    for path, label in zip(part.paths, _labels(part), strict=True):
        if part.class_sizes.get(label) == 1:
            yield Problem("single_image", [path], f"{name}, class {quoted(label)}")


def unanswerable(name: str, task: Retrieval) -> Iterator[Problem]:
    """An answer has the query's label, but is neither the query itself nor of its group."""
    gallery = task.query if task.gallery is None else task.gallery
    grouped = task.query.groups is not None and gallery.groups is not None

    def facts(images: Images) -> list[tuple[str, str, str]]:
        groups = images.groups if grouped and images.groups is not None else images.identities
        return list(zip(_labels(images), images.identities.tolist(), groups.tolist(), strict=True))

    both = Counter(facts(gallery))
    itself = Counter((label, identity) for label, identity, _ in both.elements())
    its_group = Counter((label, group) for label, _, group in both.elements())
    lost = defaultdict(list)
    for path, (label, identity, group) in zip(task.query.paths, facts(task.query), strict=True):
        barred = itself[label, identity] + its_group[label, group] - both[label, identity, group]
        if gallery.class_sizes.get(label, 0) == barred:
            lost[label].append(path)
    for label, paths in lost.items():
        yield Problem("no_answer", paths, f"{name}, class {quoted(label)}")


def suspect_labels(images: Images, vectors: np.ndarray) -> Iterator[Problem]:
    """Images that lie among one other class."""
    labels, sizes = _labels(images), images.class_sizes
    for index, row in enumerate(nearest(vectors, k=_MOST_NEIGHBOURS).indices):
        own, around = labels[index], [labels[i] for i in row.tolist() if i != NO_NEIGHBOUR]
        if len(around) < _FEWEST_NEIGHBOURS or around[0] == own:
            continue
        rival = Counter(around[:_FEWEST_NEIGHBOURS]).most_common(1)[0][0]
        # A small class cannot fill ten places, so look only as far as it could.
        voters = around[: max(_FEWEST_NEIGHBOURS, sizes[rival])]
        votes = voters.count(rival)
        if rival != own and votes >= math.ceil(_NEARLY_ALL * len(voters)):
            detail = (
                f"labelled {quoted(own)}; {votes} of its {len(voters)} nearest are {quoted(rival)}"
            )
            yield Problem("suspect_label", [images.paths[index]], detail)


def _labels(images: Images) -> list[str]:
    return np.asarray(images.labels).tolist()
