"""Fits a square table of position vectors to another grid of patches."""

import math

import numpy as np
import paddle
from paddle.pir import Value


def resized_grid(table: Value, rows: int, columns: int) -> Value:
    """[1, side * side, width] to [1, rows * columns, width], by PyTorch's bicubic interpolation.

    It is linear, and separable: two small products with constants, which any runtime can fold.
    """
    _, cells, width = table.shape
    side = math.isqrt(cells)
    fewer_rows = paddle.matmul(_bicubic_matrix(side, rows), table.reshape([side, side * width]))
    grid = paddle.matmul(_bicubic_matrix(side, columns), fewer_rows.reshape([rows, side, width]))
    return grid.reshape([1, rows * columns, width])


def _bicubic_matrix(old: int, new: int) -> Value:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, a = np.abs(taps - centres), -0.75  # Keys' cubic convolution kernel
    weights = np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    constant = paddle.to_tensor(matrix)
    constant.stop_gradient = True
    return constant
