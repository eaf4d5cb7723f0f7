"""The checks that open every image: unreadable files, and the same picture twice."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metric_learning.audit import altered, likeness
from metric_learning.audit.copies import Copies, similar_pairs
from metric_learning.audit.findings import Problem
from metric_learning.messages import examples
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.readers.decode import NOT_FOUND, UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image

_SEARCHES = ({"query", "gallery"}, {"validation_query", "validation_gallery"})
_NEIGHBOURS_COMPARED = 10


@dataclass(frozen=True, slots=True)
class _Entry:
    part: str
    images: Images
    index: int

    @property
    def label(self) -> str:
        return str(np.asarray(self.images.labels)[self.index])


class Files:
    """Every image, opened once. Its rows are the readable images of all parts, end to end."""

    def __init__(self, parts: dict[str, Images], workers: int | None, thumbnails: bool) -> None:
        entries = [_Entry(name, part, i) for name, part in parts.items() for i in range(len(part))]
        directions = np.zeros((len(entries), likeness.SIGNATURE_SIZE), np.float32)
        small = np.zeros((len(entries) * thumbnails, *[likeness.THUMBNAIL] * 2), np.uint8)
        faults: dict[int, Problem] = {}

        def digest(row: int) -> bytes:
            try:
                found = likeness.signature(entries[row].images, entries[row].index)
            except UnreadableImage as error:
                faults[row] = _fault(entries[row], error)
                return b""
            directions[row], small[row : row + 1] = found.direction, found.thumbnail
            return found.digest

        digests = for_each_image(digest, len(entries), "reading images", workers)
        is_readable = np.array([row not in faults for row in range(len(entries))], bool)
        masks = np.split(is_readable, np.cumsum([len(part) for part in parts.values()])[:-1])
        self.faults = [faults[row] for row in sorted(faults)]
        self.readable = {name: parts[name].take(x) for name, x in zip(parts, masks, strict=True)}
        self._entries = [entry for row, entry in enumerate(entries) if row not in faults]
        self._digests, self._directions = list(filter(None, digests)), directions[is_readable]
        self._thumbnails = small[is_readable] if thumbnails else small

    def copies(self, vectors: np.ndarray | None) -> list[Problem]:
        """With a model's vectors for the rows, also those that are mirrored or cropped."""
        if not self._entries:
            return []

        @lru_cache(maxsize=8)
        def close_up(row: int) -> np.ndarray:
            return likeness.close_up(self._entries[row].images, self._entries[row].index)

        copies = Copies(self._digests)
        rows = copies.distinct
        pairs = rows[similar_pairs(self._directions[rows])]
        copies.join(pairs, lambda a, b: likeness.same(close_up(a), close_up(b)))
        changed: set[int] = set()
        if vectors is not None:
            neighbours = nearest_others(vectors[rows], _NEIGHBOURS_COMPARED).indices
            guessed = altered.guesses(self._thumbnails[rows], neighbours)
            guesses = {(int(rows[a]), int(rows[b])): guess for (a, b), guess in guessed.items()}
            changed = copies.join(
                np.array(list(guesses)),
                lambda a, b: altered.same_where_they_overlap(
                    close_up(a), close_up(b), guesses[a, b]
                ),
            )
        return [
            problem
            for group in copies.groups()
            for problem in _copy_problems(
                [self._entries[row] for row in group], not changed.isdisjoint(group)
            )
        ]


def _fault(entry: _Entry, error: UnreadableImage) -> Problem:
    kind = "missing" if error.reason == NOT_FOUND else "unreadable"
    place = entry.images.place(entry.index) or f"{entry.part}: "
    return Problem.of(kind, [(entry.images, entry.index)], f"{place}the file {error.reason}")


def _copy_problems(copies: list[_Entry], is_altered: bool) -> list[Problem]:
    parts = list(dict.fromkeys(entry.part for entry in copies))
    labels = list(dict.fromkeys(entry.label for entry in copies))
    details = {}
    # One file may be both a query and in the gallery: a query is never its own answer.
    one_file = len({entry.images.identity(entry.index) for entry in copies}) == 1
    if len(parts) > 1 and not (one_file and set(parts) in _SEARCHES):
        details["leak"] = f"in {' and '.join(parts)}"
    if len(labels) > 1:
        details["conflict"] = f"labelled {examples(labels)}"
    if not details and len(copies) > len(parts):
        where = " and ".join(parts)
        details["duplicate"] = f"{len(copies):,} times in {where}, labelled {examples(labels)}"
    shown = {entry.images.key(entry.index): (entry.images, entry.index) for entry in copies}
    how = "; mirrored or cropped" if is_altered else ""
    return [Problem.of(kind, [*shown.values()], detail + how) for kind, detail in details.items()]
