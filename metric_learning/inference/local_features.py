"""The extractor of local features: SIFT keypoints with RootSIFT descriptors, and their bytes.

No other file knows which features these are. To the matcher and the votes they are oriented
points with unit descriptors.
"""

import struct
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.readers.images import Images

MOST_KEYPOINTS = 800
DIMENSIONS = 128
DESCRIBED_PIXELS = 400 * 300
"""Pictures are described at this area, which sets the cost."""
UNRELATED_DISTANCE = 0.5
"""The squared distance at which two descriptors have nothing in common."""

_MOST_ENLARGEMENT = 1.5  # more only spreads the same detail over more pixels
_LEAST_SIDE = 16  # pixels; a descriptor needs as many
_MOST_SIDE = 4096  # pixels; bounds a long strip
_PIXEL_CENTRE = 0.25  # a half, less the quarter by which OpenCV's doubling shifts its keypoints
_LEVELS_IN_ONE = 60
"""RootSIFT's values seldom pass a quarter, so sixteen levels of a sixtieth cover them."""
_COLOUR_SIDE = 32  # pixels of the thumbnail that keeps the colours
_MIRRORED_BINS = np.arange(DIMENSIONS).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
"""A mirror reverses a descriptor's rows of cells, and the directions within each cell."""

_COLOUR_BYTES = {1: 0, 2: 3 * _COLOUR_SIDE**2}
"""By the format's version."""
_HEADER = struct.Struct("<BHH")
_RECORD = np.dtype(
    [("point", "<u2", 2), ("size", "<f2"), ("angle", "u1"), ("levels", "u1", DIMENSIONS // 2)]
)
_POINT_STEPS = 65535
_ANGLE_STEPS = 256


@dataclass(frozen=True, eq=False)
class LocalFeatures:
    """Keypoints, most prominent first. They are held as they are stored, at 71 bytes each."""

    size: tuple[int, int]
    """The width and height at which the picture was described."""
    records: np.ndarray
    thumbnail: bytes = b""
    """RGB. Format 1 has none."""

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
        """float32 [N, DIMENSIONS] of unit length, for the `most` first keypoints."""
        levels = _unpacked(self.records["levels"][:most]).astype(np.float32)
        levels /= np.sqrt(np.einsum("ij,ij->i", levels, levels)).clip(1)[:, None]
        return levels

    def colours_at(self, points: np.ndarray) -> np.ndarray:
        """[N, 3] in RGB from 0 to 1, around points that are shares of the width and height."""
        columns, rows = (points * _COLOUR_SIDE).astype(int).clip(0, _COLOUR_SIDE - 1).T
        return (
            np.frombuffer(self.thumbnail, np.uint8).reshape(_COLOUR_SIDE, -1, 3)[rows, columns]
            / 255
        )

    def mirrored(self) -> "LocalFeatures":
        """Those of the picture's mirror image, without describing it again."""
        records = self.records.copy()
        records["point"][:, 0] = _POINT_STEPS - records["point"][:, 0]
        records["angle"] = np.uint8(_ANGLE_STEPS // 2) - records["angle"]
        records["levels"] = _packed(_unpacked(records["levels"])[:, _MIRRORED_BINS])
        pixels = np.frombuffer(self.thumbnail, np.uint8).reshape(-1, _COLOUR_SIDE, 3)
        return replace(self, records=records, thumbnail=pixels[:, ::-1].tobytes())

    def to_bytes(self) -> bytes:
        version = 2 if self.thumbnail else 1
        return _HEADER.pack(version, *self.size) + self.thumbnail + self.records.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "LocalFeatures":
        is_known = stored and stored[0] in _COLOUR_BYTES
        start = _HEADER.size + _COLOUR_BYTES[stored[0]] if is_known else np.inf
        if len(stored) < start or (len(stored) - start) % _RECORD.itemsize:
            raise InputError(
                "An image's local features are damaged, or were written by a later release.",
                "Upgrade, or run `index rebuild` with --local_features False and then True.",
            )
        _, width, height = _HEADER.unpack_from(stored)
        records = np.frombuffer(stored, _RECORD, offset=int(start))
        return cls((width, height), records, stored[_HEADER.size : int(start)])


def local_features_of(images: Images, row: int) -> LocalFeatures:
    return describe_locally(images.decode(row, lambda x, y: (DESCRIBED_PIXELS / (x * y)) ** 0.5))


def describe_locally(picture: Image.Image) -> LocalFeatures:
    """For a picture that is upright and cut to its box. A blank or tiny one has no keypoints."""
    import cv2  # slow to import, and most galleries never need it

    area = max(picture.width * picture.height, 1)
    scale = (DESCRIBED_PIXELS / area) ** 0.5
    scale = min(scale, _MOST_ENLARGEMENT, _MOST_SIDE / max(*picture.size, 1))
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
    thumbnail = picture.convert("RGB").resize((_COLOUR_SIDE,) * 2, Image.Resampling.BOX)
    records = _records([keypoints[row] for row in kept], histograms[kept], size)
    return LocalFeatures(size, records, thumbnail.tobytes())


def random_descriptors(count: int, random: np.random.Generator) -> np.ndarray:
    """Spread over the space in which real ones lie."""
    return random.dirichlet([0.5] * DIMENSIONS, count) ** 0.5


def _records(keypoints: list, histograms: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    records = np.empty(len(keypoints), _RECORD)
    shares = (np.array([point.pt for point in keypoints]) + _PIXEL_CENTRE) / size
    records["point"] = np.round(shares.clip(0, 1) * _POINT_STEPS)
    records["size"] = [point.size for point in keypoints]
    records["angle"] = [round(p.angle / 360 * _ANGLE_STEPS) % _ANGLE_STEPS for p in keypoints]
    root_sift = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
    records["levels"] = _packed(np.round(root_sift * _LEVELS_IN_ONE).clip(0, 15).astype(np.uint8))
    return records


def _packed(levels: np.ndarray) -> np.ndarray:
    high, low = np.hsplit(levels, 2)
    return high << 4 | low


def _unpacked(packed: np.ndarray) -> np.ndarray:
    return np.hstack([packed >> 4, packed & 15])
