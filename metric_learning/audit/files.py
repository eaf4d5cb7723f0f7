"""The checks that open every image: unreadable and poor pictures, copies, and bursts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from metric_learning.audit import altered, likeness
from metric_learning.audit.copies import Copies, similar_pairs
from metric_learning.audit.findings import Problem
from metric_learning.messages import examples, quoted
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.readers.decode import NOT_FOUND, UnreadableImage
from metric_learning.readers.images import Images, joined
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.sightings import find_sightings

_SEARCHES = ({"query", "gallery"}, {"validation_query", "validation_gallery"})
_MIN_RETOUCHED_SIMILARITY = 0.9  # cosine of two signatures; brightening clips the highlights
_NEIGHBOURS_COMPARED = 10  # of each image, for mirrored and cropped copies


class Files:
    """Every image, opened once. `images` are the readable ones of all parts, end to end."""

    def __init__(self, parts: dict[str, Images], workers: int | None, thumbnails: bool) -> None:
        entries = [(name, index) for name, part in parts.items() for index in range(len(part))]
        directions = np.zeros((len(entries), 2, likeness.SIGNATURE_SIZE), np.float32)
        small = np.zeros((len(entries) * thumbnails, *[likeness.THUMBNAIL] * 2), np.uint8)
        faults: dict[int, Problem] = {}

        def digest(row: int) -> bytes:
            name, index = entries[row]
            pictures, place = [(parts[name], index)], parts[name].place(index) or f"{name}: "
            try:
                found = likeness.signature(parts[name], index)
            except UnreadableImage as error:
                kind = "missing" if error.reason == NOT_FOUND else "unreadable"
                faults[row] = Problem.of(kind, pictures, f"{place}the file {error.reason}")
                return b""
            if found.flaw:
                faults[row] = Problem.of(
                    found.flaw, pictures, f"{place}the picture is {found.flaw}"
                )
            directions[row], small[row : row + 1] = found.directions, found.thumbnail
            return found.digest

        digests = for_each_image(digest, len(entries), "reading images", workers)
        is_readable = np.array(list(map(bool, digests)), bool)
        self.faults = [faults[row] for row in sorted(faults)]
        if 2 * sum(fault.kind == "tiny" for fault in self.faults) > len(entries):  # as in icons
            self.faults = [fault for fault in self.faults if fault.kind != "tiny"]
        self.images = joined(list(parts.values())).take(is_readable)
        self._parts = [name for (name, _), kept in zip(entries, is_readable, strict=True) if kept]
        self._digests, self._directions = list(filter(None, digests)), directions[is_readable]
        self._thumbnails = small[is_readable] if thumbnails else small

    def repeats(self, vectors: np.ndarray | None, with_bursts: bool) -> Iterator[Problem]:
        """With a model's vectors for `images`, also the copies that are mirrored or cropped."""
        if not len(self.images):
            return
        copies, changes = self._copies(vectors)
        for rows in copies.groups():
            how = [change for change, changed in changes.items() if not changed.isdisjoint(rows)]
            yield from self._copy_problems(rows, "".join(f"; {change}" for change in how))
        if with_bursts:
            yield from self._bursts(copies.root)

    def _copies(self, vectors: np.ndarray | None) -> tuple[Copies, dict[str, set[int]]]:
        """And the rows that were joined in spite of each kind of change."""
        close_up = lru_cache(maxsize=8)(lambda row: likeness.close_up(self.images, row))
        copies, changes = Copies(self._digests), {}
        rows = copies.distinct
        wholes = rows[similar_pairs(self._directions[rows, 0])]
        middles = rows[similar_pairs(self._directions[rows, 1], _MIN_RETOUCHED_SIMILARITY)]
        copies.join(wholes, lambda a, b: likeness.same(close_up(a), close_up(b)))
        changes["with a badge or in another brightness"] = copies.join(
            middles, lambda a, b: likeness.same_but_retouched(close_up(a), close_up(b))
        )
        if vectors is not None:
            neighbours = nearest_others(vectors[rows], _NEIGHBOURS_COMPARED).indices
            guessed = altered.guesses(self._thumbnails[rows], neighbours)
            guesses = {(int(rows[a]), int(rows[b])): guess for (a, b), guess in guessed.items()}
            changes["mirrored or cropped"] = copies.join(
                np.array(list(guesses)),
                lambda a, b: altered.same_where_they_overlap(
                    close_up(a), close_up(b), guesses[a, b]
                ),
            )
        return copies, changes

    def _copy_problems(self, rows: list[int], how: str) -> Iterator[Problem]:
        parts = list(dict.fromkeys(self._parts[row] for row in rows))
        labels = list(dict.fromkeys(np.asarray(self.images.labels)[rows].tolist()))
        details = {}
        # One file may be both a query and in the gallery: a query is never its own answer.
        is_one_file = len(set(map(self.images.identity, rows))) == 1
        if len(parts) > 1 and not (is_one_file and set(parts) in _SEARCHES):
            details["leak"] = f"in {' and '.join(parts)}"
        if len(labels) > 1:
            details["conflict"] = f"labelled {examples(labels)}"
        if not details and len(rows) > len(parts):
            where = " and ".join(parts)
            details["duplicate"] = f"{len(rows):,} times in {where}, labelled {examples(labels)}"
        return (self._problem(kind, rows, detail + how) for kind, detail in details.items())

    def _bursts(self, original: Callable[[int], int]) -> Iterator[Problem]:
        """The sightings of several pictures, unless the data names them or they are one photo's."""
        images, sightings = self.images, defaultdict(list)
        labels, ids = np.asarray(images.labels).tolist(), find_sightings(images).ids.tolist()
        for row, sighting in enumerate(zip(labels, ids, strict=True)):
            sightings[sighting].append(row)
        for (label, _), rows in sightings.items():
            if len(set(map(original, rows))) == 1 or len({images.paths[row] for row in rows}) == 1:
                continue
            parts = list(dict.fromkeys(self._parts[row] for row in rows))
            detail = f"one sighting of {quoted(label)} in {' and '.join(parts)}"
            if len(parts) > 1 and set(parts) not in _SEARCHES:
                yield self._problem("leak", rows, detail)
            elif images.groups is None or "" in images.groups[rows]:
                yield self._problem("burst", rows, detail)

    def _problem(self, kind: str, rows: list[int], detail: str) -> Problem:
        shown = {self.images.key(row): (self.images, row) for row in rows}
        return Problem.of(kind, list(shown.values()), detail)
