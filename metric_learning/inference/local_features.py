"""A picture's SIFT keypoints and their RootSIFT descriptors, and how they are stored."""

import struct
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from metric_learning.errors import InputError

MOST_KEYPOINTS = 800
DIMENSIONS = 128

_PIXELS = 400 * 300
"""Pictures are described at this area, which sets the cost."""
_MOST_ENLARGEMENT = 1.5
_LEAST_SIDE, _MOST_SIDE = 16, 4096
_PIXEL_CENTRE = 0.25  # a half, less the quarter by which OpenCV's doubling shifts its keypoints
_LEVELS_IN_ONE = 60
"""RootSIFT's values seldom pass a quarter, so sixteen levels of a sixtieth cover them."""

_FORMAT = 1
_HEADER = struct.Struct("<BHH")
_RECORD = np.dtype(
    [("point", "<u2", 2), ("size", "<f2"), ("angle", "u1"), ("levels", "u1", DIMENSIONS // 2)]
)
_POINT_STEPS, _ANGLE_STEPS = 65535, 256


@dataclass(frozen=True, eq=False)
class LocalFeatures:
    """Keypoints, most prominent first. They are held as they are stored, at 71 bytes each."""

    size: tuple[int, int]
    """The width and height at which the picture was described."""
    records: np.ndarray

    def __len__(self) -> int:
        return len(self.records)

    @property
    def points(self) -> np.ndarray:
        """float32 [N, 2]: shares of the picture's width and height, from its top left corner."""
        return self.records["point"].astype(np.float32) / _POINT_STEPS

    @property
    def pixels(self) -> np.ndarray:
        """float32 [N, 2]: the points in a picture of `size`."""
        return self.points * np.array(self.size, np.float32)

    @property
    def diameters(self) -> np.ndarray:
        return self.records["size"].astype(np.float32)

    @property
    def angles(self) -> np.ndarray:
        """In radians, clockwise as the picture is seen."""
        return self.records["angle"] * np.float32(2 * np.pi / _ANGLE_STEPS)

    def descriptors(self, most: int = MOST_KEYPOINTS) -> np.ndarray:
        """float32 [N, 128] of unit length, for the `most` first keypoints."""
        packed = self.records["levels"][:most]
        levels = np.hstack([packed >> 4, packed & 15]).astype(np.float32)
        levels /= np.sqrt(np.einsum("ij,ij->i", levels, levels)).clip(1)[:, None]
        return levels

    def to_bytes(self) -> bytes:
        return _HEADER.pack(_FORMAT, *self.size) + self.records.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "LocalFeatures":
        if len(stored) % _RECORD.itemsize != _HEADER.size or stored[0] != _FORMAT:
            raise InputError(
                "An image's local features are damaged, or were written by a later release. "
                "Upgrade, or run `index rebuild` with --local_features False and then True."
            )
        _, width, height = _HEADER.unpack_from(stored)
        return cls((width, height), np.frombuffer(stored, _RECORD, offset=_HEADER.size))


def describe_locally(picture: Image.Image) -> LocalFeatures:
    """For a picture that is upright and cut to its box. A blank or tiny one has no keypoints."""
    area = max(picture.width * picture.height, 1)
    scale = min((_PIXELS / area) ** 0.5, _MOST_ENLARGEMENT, _MOST_SIDE / max(*picture.size, 1))
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    if min(size) < _LEAST_SIDE:
        return LocalFeatures(size, np.empty(0, _RECORD))
    grey = np.asarray(picture.convert("L").resize(size, Image.Resampling.BICUBIC))
    grey = cv2.createCLAHE(2.0, (4, 4)).apply(grey)
    # Describing more than are kept costs less than building the scale pyramid a second time.
    sift = cv2.SIFT.create(nfeatures=3 * MOST_KEYPOINTS // 2, contrastThreshold=0.03)
    keypoints, histograms = sift.detectAndCompute(grey, None)
    if not keypoints:
        return LocalFeatures(size, np.empty(0, _RECORD))
    # Large keypoints are the ones that are found again in a blurred or distant photo.
    prominence = np.array([point.response * point.size**0.5 for point in keypoints])
    kept = np.argsort(-prominence, kind="stable")[:MOST_KEYPOINTS]
    return LocalFeatures(size, _records([keypoints[i] for i in kept], histograms[kept], size))


def _records(
    keypoints: list[cv2.KeyPoint], histograms: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    records = np.empty(len(keypoints), _RECORD)
    shares = (np.array([point.pt for point in keypoints]) + _PIXEL_CENTRE) / size
    records["point"] = np.round(shares.clip(0, 1) * _POINT_STEPS)
    records["size"] = [point.size for point in keypoints]
    records["angle"] = [round(p.angle / 360 * _ANGLE_STEPS) % _ANGLE_STEPS for p in keypoints]
    root_sift = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
    high, low = np.hsplit(np.round(root_sift * _LEVELS_IN_ONE).clip(0, 15).astype(np.uint8), 2)
    records["levels"] = high << 4 | low
    return records
