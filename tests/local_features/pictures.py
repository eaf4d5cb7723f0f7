"""Made pictures with sharp, unrepeated texture, and photos of them."""

from functools import cache

import cv2
import numpy as np
from PIL import Image

from metric_learning.inference.local_features import describe_locally

SIZE = 240, 200


def pattern(seed, size=SIZE):
    random = np.random.default_rng(seed)
    pixels = np.full(size[::-1], 128, np.uint8)
    for _ in range(size[0] * size[1] // 120):
        corners = random.uniform((0, 0), size) + random.normal(0, 7, (3, 2))
        shade = int(random.integers(256))
        cv2.fillConvexPoly(pixels, corners.astype(np.int32), shade, cv2.LINE_AA)
    return pixels


def pasted(pixels, part, left, top):
    pixels = pixels.copy()
    pixels[top : top + part.shape[0], left : left + part.shape[1]] = part
    return pixels


def noisy(pixels, seed):
    noise = np.random.default_rng(seed).normal(0, 3, pixels.shape)
    return (0.85 * pixels + 10 + noise).clip(0, 255).astype(np.uint8)


def photo(pixels, degrees=20, scale=0.8):
    """The picture turned and tilted on a cluttered table, and the map to it, in pixels."""
    height, width = pixels.shape
    turn = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale), [0, 0, 1]])
    matrix = np.array([[1, 0, 30], [0, 1, 30], [2e-4, 1e-4, 1]]) @ turn
    table = pattern(999, (width + 60, height + 60))
    cv2.warpPerspective(pixels, matrix, table.shape[::-1], table, borderMode=cv2.BORDER_TRANSPARENT)
    return noisy(table, 0), matrix


def described(pixels):
    return describe_locally(Image.fromarray(pixels))


@cache
def scan(seed):
    return described(pattern(seed))


@cache
def photo_of(seed):
    return described(photo(pattern(seed))[0])
