"""The checks that open every image: unreadable files, and the same picture twice."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metric_learning.checking import likeness
from metric_learning.checking.copies import copy_groups
from metric_learning.checking.findings import Problem
from metric_learning.readers.decode import NOT_FOUND, UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.wording import examples

_SEARCHES = ({"query", "gallery"}, {"validation_query", "validation_gallery"})


@dataclass(frozen=True, slots=True)
class _Entry:
    part: str
    images: Images
    index: int

    @property
    def label(self) -> str:
        return str(np.asarray(self.images.labels)[self.index])


def file_problems(parts: dict[str, Images]) -> tuple[list[Problem], dict[str, Images]]:
    """The problems, and the parts without their unreadable images."""
    entries = [_Entry(name, part, i) for name, part in parts.items() for i in range(len(part))]
    directions = np.zeros((len(entries), likeness.SIGNATURE_SIZE), np.float32)
    faults: dict[int, Problem] = {}

    def digest(row: int) -> bytes | None:
        images, index = entries[row].images, entries[row].index
        try:
            exact, directions[row] = likeness.signature(images, index)
        except UnreadableImage as error:
            kind = "missing" if error.reason == NOT_FOUND else "unreadable"
            place = images.place(index) or f"{entries[row].part}: "
            faults[row] = Problem(kind, [images.paths[index]], f"{place}the file {error.reason}")
            return None
        return exact

    @lru_cache(maxsize=8)
    def close_up(row: int) -> np.ndarray:
        return likeness.close_up(entries[row].images, entries[row].index)

    digests = for_each_image(digest, len(entries), "reading images")
    problems = [faults[row] for row in sorted(faults)]
    for rows in copy_groups(
        digests, directions, lambda a, b: likeness.same(close_up(a), close_up(b))
    ):
        problems += _copy_problems([entries[row] for row in rows])
    ends = np.cumsum([len(part) for part in parts.values()])
    masks = np.split(np.array([exact is not None for exact in digests], bool), ends[:-1])
    return problems, {name: parts[name].take(mask) for name, mask in zip(parts, masks, strict=True)}


def _copy_problems(copies: list[_Entry]) -> list[Problem]:
    paths = list(dict.fromkeys(entry.images.paths[entry.index] for entry in copies))
    parts = list(dict.fromkeys(entry.part for entry in copies))
    labels = list(dict.fromkeys(entry.label for entry in copies))
    problems = []
    # One file may be both a query and in the gallery: a query is never its own answer.
    one_file = len({entry.images.identity(entry.index) for entry in copies}) == 1
    if len(parts) > 1 and not (one_file and set(parts) in _SEARCHES):
        problems.append(Problem("leak", paths, f"in {' and '.join(parts)}"))
    if len(labels) > 1:
        problems.append(Problem("conflict", paths, f"labelled {examples(labels)}"))
    if not problems and len(copies) > len(parts):
        detail = f"{len(copies):,} times in {' and '.join(parts)}, labelled {examples(labels)}"
        problems.append(Problem("duplicate", paths, detail))
    return problems
