"""Shortlists gallery images by the votes of a query's local features.

Each feature votes for the images that hold its nearest features, by how much nearer those are
than the next one: local naive Bayes nearest neighbour. A pattern that is common has no margin.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metric_learning.errors import InputError
from metric_learning.inference.local_features import (
    DIMENSIONS,
    UNRELATED_DISTANCE,
    LocalFeatures,
    random_descriptors,
)

TRAINING_IMAGES = 64
"""A codebook gains nothing from a larger sample. Train it again until the gallery has as many."""

_INDEXED_KEYPOINTS = 300  # of each gallery image, which sets the memory
_VOTING_KEYPOINTS = 500  # of a query, which sets the time
_CELL_BITS = 8  # each half of a descriptor falls in one of 256 cells
_PARTS = 8  # bytes in which what is left of it is coded
_CODE_BYTES = 2 * _CELL_BITS // 8 + _PARTS
_CENTROIDS = 256
_TRAINING_DESCRIPTORS = 12_000  # about fifty a centroid
_TRAINING_ROUNDS = 6  # of k-means
_PROBED_CELLS = 24  # for one keypoint
_SCANNED_CODES = 2500  # for one keypoint, so that a query's cost does not follow the gallery's size
_NEIGHBOURS = 2  # images that one keypoint votes for
_FORMAT = b"\x01"
_IMAGES_AT_A_TIME = 2048  # bounds the memory of loading


class Shortlist(NamedTuple):
    ids: np.ndarray
    """Best first. An image without a vote is left out."""
    votes: np.ndarray


def train_codebook(sample: Iterable[LocalFeatures]) -> bytes:
    """From any number of images, even none. The same sample gives the same codebook."""
    random = np.random.default_rng(0)
    found = [features.descriptors(_INDEXED_KEYPOINTS) for features in sample]
    descriptors = np.vstack([np.empty((0, DIMENSIONS), np.float32), *found])
    # Too few would become the centroids themselves, and leave the rest of the space uncoded.
    filler = random_descriptors(max(4 * _CENTROIDS - len(descriptors), 0), random)
    chosen = random.permutation(descriptors)[:_TRAINING_DESCRIPTORS]
    descriptors = np.vstack([chosen, filler], dtype=np.float32)
    import faiss  # slow to import

    index = _empty_index()
    cells = _cells_of(index).pq
    for quantizer in cells, index.pq:
        quantizer.cp.niter, quantizer.cp.min_points_per_centroid = _TRAINING_ROUNDS, 1
    index.train(descriptors)
    tables = [faiss.vector_to_array(quantizer.centroids) for quantizer in (cells, index.pq)]
    return _FORMAT + np.array(tables, "<f4").tobytes()


class LocalVotes:
    """The codes of a gallery's images, in memory. Any threads may vote while none changes it."""

    def __init__(self, codebook: bytes) -> None:
        self._index = _index_of(codebook)
        # The index knows an image by its slot. A removed image's slot is only marked as such.
        self._slots: dict[int, int] = {}
        self._ids: list[int] = []
        self._live = np.zeros(0, bool)

    def __len__(self) -> int:
        return len(self._slots)

    def encode(self, features: LocalFeatures) -> bytes:
        """At most 3,000 bytes, which mean something only with this codebook."""
        if not len(features):
            return b""
        return self._index.sa_encode(features.descriptors(_INDEXED_KEYPOINTS)).tobytes()

    def add(self, ids: Sequence[int] | np.ndarray, codes: Sequence[bytes]) -> None:
        """Takes what `encode` gave for each image. An id that is already there is replaced."""
        if len(ids) != len(codes):
            raise ValueError(f"{len(ids)} ids came with {len(codes)} codes.")
        if any(len(code) % _CODE_BYTES for code in codes):
            raise InputError(
                "An image's local features are damaged.",
                "Run `index rebuild` with --local_features False and then True.",
            )
        first = len(self._ids)
        if first + len(ids) > len(self._live):
            self._live = np.pad(self._live, (0, first + len(ids)))
        for start in range(0, len(codes), _IMAGES_AT_A_TIME):
            some = codes[start : start + _IMAGES_AT_A_TIME]
            counts = [len(code) // _CODE_BYTES for code in some]
            slots = np.repeat(first + start + np.arange(len(some), dtype=np.int64), counts)
            rows = np.frombuffer(b"".join(some), np.uint8).reshape(-1, _CODE_BYTES)
            self._index.add_sa_codes(rows, slots)
        for slot, image in enumerate(map(int, ids), first):
            self._forget(image)
            self._slots[image], self._live[slot] = slot, True
            self._ids.append(image)
        self._free_removed()

    def remove(self, ids: Iterable[int]) -> None:
        """Ids that are not there are passed over."""
        for image in ids:
            self._forget(image)
        self._free_removed()

    def vote(
        self,
        query: LocalFeatures,
        count: int,
        allowed: Iterable[int] | None = None,
        excluded: Iterable[int] = (),
        keypoints: int = _VOTING_KEYPOINTS,
    ) -> Shortlist:
        """The `count` best images. Those not searched neither get votes nor weaken any."""
        import faiss

        searched = self._live.copy() if allowed is None else self._marked(allowed)
        searched &= ~self._marked(excluded)
        if not len(query) or not searched.any():
            return Shortlist(np.empty(0, np.int64), np.empty(0))
        limits, selector = faiss.SearchParametersIVF(), _selector(searched)
        limits.sel, limits.nprobe, limits.max_codes = selector, _PROBED_CELLS, _SCANNED_CODES
        distances, slots = self._index.search(
            query.descriptors(keypoints), _NEIGHBOURS + 1, params=limits
        )
        voted, votes = _tally(np.minimum(distances, UNRELATED_DISTANCE), slots)
        best = np.argsort(-votes, kind="stable")[:count]
        return Shortlist(np.array([self._ids[slot] for slot in voted[best]], np.int64), votes[best])

    def _marked(self, ids: Iterable[int]) -> np.ndarray:
        marks = np.zeros(len(self._live), bool)
        marks[[self._slots[image] for image in ids if image in self._slots]] = True
        return marks

    def _forget(self, image: int) -> None:
        if image in self._slots:
            self._live[self._slots.pop(image)] = False

    def _free_removed(self) -> None:
        """Waits until a fifth of the slots are such, so that a removal's mean cost is flat."""
        import faiss

        if 5 * len(self._slots) >= 4 * len(self._ids):
            return
        lists = self._index.invlists
        self._index.remove_ids(_selector(~self._live))
        new_slots = np.cumsum(self._live) - 1
        for cell in range(lists.nlist):
            if size := lists.list_size(cell):
                slots = faiss.rev_swig_ptr(lists.get_ids(cell), size)
                slots[:] = new_slots[slots]
        self._ids = [self._ids[slot] for slot in np.flatnonzero(self._live)]
        self._slots = {image: slot for slot, image in enumerate(self._ids)}
        self._live = np.ones(len(self._ids), bool)


def _tally(distances: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slots that got votes, and their sums. The last neighbour only sets the margin."""
    margins, slots = distances[:, -1:] - distances[:, :-1], slots[:, :-1]
    for rank in range(1, _NEIGHBOURS):  # one vote an image from each keypoint
        margins[(slots[:, :rank] == slots[:, rank, None]).any(axis=1), rank] = 0
    cast = margins > 0
    voted, voters = np.unique(slots[cast], return_inverse=True)
    return voted, np.bincount(voters, margins[cast], len(voted))


def _selector(slots: np.ndarray) -> Any:
    import faiss

    return faiss.IDSelectorBitmap(np.packbits(slots, bitorder="little"))  # type: ignore[call-arg, arg-type]


def _cells_of(index: Any) -> Any:
    import faiss

    return faiss.downcast_index(index.quantizer)


def _empty_index() -> Any:
    import faiss

    return faiss.index_factory(DIMENSIONS, f"IMI2x{_CELL_BITS},PQ{_PARTS}np")


def _index_of(codebook: bytes) -> Any:
    """The codebook is two plain tables, so it does not depend on faiss's own file format."""
    import faiss

    if codebook[:1] != _FORMAT or len(codebook) != 1 + 2 * _CENTROIDS * DIMENSIONS * 4:
        raise InputError(
            "The codebook of local features is damaged, or was written by a later release.",
            "Upgrade, or run `index rebuild` with --local_features False and then True.",
        )
    cells, residuals = np.frombuffer(codebook[1:], "<f4").reshape(2, -1)
    index = _empty_index()
    quantizer = _cells_of(index)
    faiss.copy_array_to_vector(cells, quantizer.pq.centroids)
    faiss.copy_array_to_vector(residuals, index.pq.centroids)
    quantizer.ntotal, quantizer.is_trained, index.is_trained = index.nlist, True, True
    index.precompute_table()
    return index
