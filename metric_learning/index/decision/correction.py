"""A correction between two kinds of picture, such as phone photos and a catalogue's."""

from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import unit_length

_DIRECTIONS, _STRENGTH = 64, 400.0


class Correction(NamedTuple):
    """It removes the mean difference of queries from their labels, and damps the rest of it."""

    shift: np.ndarray
    damped: np.ndarray
    """[directions, D]. A vector loses its product with this and with its transpose."""

    @classmethod
    def none(cls, width: int) -> "Correction":
        return cls(np.zeros(width, np.float32), np.zeros((0, width), np.float32))

    @classmethod
    def fitted(cls, differences: np.ndarray, shares: np.ndarray, spread: float) -> "Correction":
        """From queries less their labels' means. `shares` add up to 1, or less for doubt."""
        if not shares.any():
            return cls.none(differences.shape[1])
        shift = shares @ differences
        rest = (differences - shift / shares.sum()) * np.sqrt(shares)[:, None]
        _, singular, directions = np.linalg.svd(rest.astype(np.float32), full_matrices=False)
        kept = (1 + _STRENGTH / spread * singular[:_DIRECTIONS] ** 2) ** -0.5
        damped = np.sqrt(1 - kept)[:, None] * directions[:_DIRECTIONS]
        return cls(shift.astype(np.float32), damped.astype(np.float32))

    def of_queries(self, queries: np.ndarray) -> np.ndarray:
        return self.of_gallery(queries - self.shift) if len(self.damped) else queries

    def of_gallery(self, vectors: np.ndarray) -> np.ndarray:
        if not len(self.damped):
            return vectors
        return unit_length(vectors - vectors @ self.damped.T @ self.damped)
