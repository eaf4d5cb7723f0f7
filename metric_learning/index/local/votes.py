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
from metric_learning.threads import faiss_threads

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
_LEAST_LIVE_SHARE = 0.8  # of the images in memory; so a removal's mean cost stays flat


class Tally(NamedTuple):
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
        # By id. A removed image is only marked, since taking its codes out reads all the others.
        self._held, self._live = np.zeros(0, bool), np.zeros(0, bool)

    def __len__(self) -> int:
        return int(self._live.sum())

    def encode(self, features: LocalFeatures) -> bytes:
        """At most 3,000 bytes, which mean something only with this codebook."""
        if not len(features):
            return b""
        return self._index.sa_encode(features.descriptors(_INDEXED_KEYPOINTS)).tobytes()

    def add(self, ids: Sequence[int] | np.ndarray, codes: Sequence[bytes]) -> None:
        """Takes what `encode` gave for each image. An id that is already there is replaced."""
        if any(len(code) % _CODE_BYTES for code in codes):
            raise InputError(
                "An image's local features are damaged.",
                "Run `index rebuild` with --local_features False and then True.",
            )
        ids = np.asarray(ids, np.int64)
        more = 0, max(0, ids.max(initial=0) + 1 - len(self._live))
        self._held, self._live = np.pad(self._held, more), np.pad(self._live, more)
        self._live[ids] = False
        if self._held[ids].any():
            self._free_removed()
        counts = np.array([len(code) // _CODE_BYTES for code in codes], int)
        rows = np.frombuffer(b"".join(codes), np.uint8).reshape(-1, _CODE_BYTES)
        self._index.add_sa_codes(rows, ids.repeat(counts))
        self._held[ids] = self._live[ids] = True

    def remove(self, ids: Iterable[int]) -> None:
        """Ids that are not there are passed over."""
        self._live[[id for id in ids if id < len(self._live)]] = False
        if len(self) < _LEAST_LIVE_SHARE * self._held.sum():
            self._free_removed()

    def vote(
        self,
        query: LocalFeatures,
        count: int,
        passing: np.ndarray | None = None,
        excluded: Iterable[int] = (),
        keypoints: int = _VOTING_KEYPOINTS,
    ) -> Tally:
        """The `count` best images. Those not searched neither get votes nor weaken any.

        `passing` is a mask by id.
        """
        import faiss

        searched = self._live.copy()
        if passing is not None:
            searched &= np.pad(passing, (0, len(searched)))[: len(searched)]
        searched[[id for id in excluded if id < len(searched)]] = False
        if not len(query) or not searched.any():
            return Tally(np.empty(0, np.int64), np.empty(0))
        limits, selector = faiss.SearchParametersIVF(), _selector(searched)
        limits.sel, limits.nprobe, limits.max_codes = selector, _PROBED_CELLS, _SCANNED_CODES
        descriptors = query.descriptors(keypoints)
        with faiss_threads():
            distances, ids = self._index.search(descriptors, _NEIGHBOURS + 1, params=limits)
        voted, votes = _tally(np.minimum(distances, UNRELATED_DISTANCE), ids)
        best = np.argsort(-votes, kind="stable")[:count]
        return Tally(voted[best], votes[best])

    def _free_removed(self) -> None:
        self._index.remove_ids(_selector(~self._live))
        self._held = self._live.copy()


def _tally(distances: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids that got votes, and their sums. The last neighbour only sets the margin."""
    margins, ids = distances[:, -1:] - distances[:, :-1], ids[:, :-1]
    for rank in range(1, _NEIGHBOURS):  # one vote an image from each keypoint
        margins[(ids[:, :rank] == ids[:, rank, None]).any(axis=1), rank] = 0
    cast = margins > 0
    voted, voters = np.unique(ids[cast], return_inverse=True)
    return voted, np.bincount(voters, margins[cast], len(voted))


def _selector(mask: np.ndarray) -> Any:
    import faiss

    return faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))  # type: ignore[call-arg, arg-type]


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
