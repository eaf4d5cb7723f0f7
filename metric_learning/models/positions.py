"""Fits a square table of position vectors to another grid of patches."""

import numpy as np


def resizing_matrix(old: int, new: int, antialias: bool) -> np.ndarray:
    """[new, old]: PyTorch's bicubic interpolation along one side.

    It is linear, and separable: two small products with constants, which any runtime can fold.
    """
    return (_antialiased_matrix if antialias else _bicubic_matrix)(old, new).astype(np.float32)


def _cubic(distances: np.ndarray, a: float) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    t = np.abs(distances).clip(max=2)
    return np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2)


def _centres(old: int, new: int) -> np.ndarray:
    return (np.arange(new)[:, None] + 0.5) * old / new - 0.5


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """Four taps each. Past the edge, the edge is repeated."""
    centres = _centres(old, new)
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    matrix = np.zeros((new, old), np.float32)
    cells = np.arange(new)[:, None], taps.clip(0, old - 1)
    np.add.at(matrix, cells, _cubic(taps - centres, a=-0.75))
    return matrix


def _antialiased_matrix(old: int, new: int) -> np.ndarray:
    """The kernel widens as the grid shrinks. Past the edge, it is cut off."""
    weights = _cubic((np.arange(old) - _centres(old, new)) / max(1, old / new), a=-0.5)
    return weights / weights.sum(axis=1, keepdims=True)
