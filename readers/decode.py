"""Image files, decoded to what a viewer shows: upright, 8 bits, and opaque."""

import cmath
import io
import math
import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from metric_learning.errors import InputError
from metric_learning.readers.colour import flatten

MAX_PIXELS = 500_000_000
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".avif", ".ppm", ".pgm", ".pbm", ".heic", ".heif", ".hif"),
)
UNREAD_EXTENSIONS = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".gpr", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl"),
    *(".sr2", ".srf", ".srw", ".x3f", ".jxl", ".jp2", ".j2k", ".jxr", ".svg", ".psd", ".xcf"),
    *(".tga", ".pcx", ".exr", ".hdr", ".dds", ".qoi", ".dcm", ".eps"),
)
"""Cameras' RAW files, and other pictures that must be converted first."""
VIDEO_EXTENSIONS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".mpg", ".wmv", ".3gp")
VIDEO_ADVICE = "Save its frames as images, as with `ffmpeg -i VIDEO -vf fps=1 frames/%05d.jpg`."
# Pillow knows more formats, some of which it reads by running another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
_SMALL_FILE = 1 << 20  # bytes
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit is below what phones take.
if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MAX_PIXELS:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", f".* limit of {MAX_PIXELS} ", Image.DecompressionBombWarning)
# Editors write megabytes of history into a PNG. Pillow's limit on all its text, 64 MB, remains.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
pillow_heif.register_heif_opener()

Source = str | bytes
"""A file's path, or its content."""
Box = tuple[int, ...]
"""Left, top, right and bottom, in the pixels of the upright image.

A fifth number is the angle, in degrees, by which that box is rotated clockwise about its centre.
"""
NeededScale = Callable[[int, int], float]
"""From a picture's width and height, the factor by which it may be shrunk without loss."""


class UnreadableImage(InputError):
    code = "unreadable"

    def __init__(self, path: str, reason: str) -> None:
        advice = VIDEO_ADVICE if reason == A_VIDEO else "Replace it, or leave it out of the data."
        super().__init__(f'"{path}" {reason}.', advice=advice)
        self.reason = reason


NOT_FOUND = "is not found"
A_VIDEO = "is a video, and videos are not read"
TOO_LARGE = f"has more than the limit of {MAX_PIXELS:,} pixels"


def decode(
    source: Source, box: Box | None = None, needed: NeededScale | None = None, name: str = "image"
) -> Image.Image:
    """The picture in mode L or RGB. With `needed`, a JPEG may come at a half to an eighth.

    `name` stands for bytes in an error's message.
    """
    name = source if isinstance(source, str) else name
    with _opened(source, name) as stored:
        reduction = 1
        if needed is not None and stored.format in ("JPEG", "MPO"):
            reduction = _draft(stored, box, needed)
        stored.load()
        turn = _TURN_UPRIGHT.get(_orientation(stored))
        image = flatten(stored)
    if turn is not None:
        image = image.transpose(turn)
    image.info = {}  # with its EXIF tag or its profile, it would be turned or converted again
    return image if box is None else _cut(image, box, reduction, name)


def pixel_size(source: Source, name: str = "image") -> tuple[int, int]:
    """The upright picture's width and height, from its header alone."""
    return size_and_orientation(source, name)[0]


def size_and_orientation(source: Source, name: str = "image") -> tuple[tuple[int, int], int]:
    """The upright size, and the EXIF orientation that turns the stored pixels to it."""
    with _opened(source, source if isinstance(source, str) else name) as stored:
        is_known = stored.format != "PNG" or "exif" in stored.info
        return _upright_size(stored), _orientation(stored) if is_known else 1


@contextmanager
def _opened(source: Source, name: str) -> Iterator[Image.Image]:
    """The image with its header read. Whatever fails in the block is an UnreadableImage."""
    try:
        with _stream(source, name) as file:
            stored = Image.open(file, formats=_FORMATS)
            if stored.width * stored.height > MAX_PIXELS:
                raise UnreadableImage(name, TOO_LARGE)
            yield stored
        return
    except (UnreadableImage, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError):
        reason = NOT_FOUND
    except Image.DecompressionBombError:
        reason = TOO_LARGE
    except UnidentifiedImageError:
        reason = f"is not an image in a known format ({', '.join(_FORMATS)})"
    except Exception as error:  # a damaged file raises nearly any type in Pillow's parsers
        reason = f"cannot be read ({getattr(error, 'strerror', None) or error})"
    is_video = reason != NOT_FOUND and name.lower().endswith(VIDEO_EXTENSIONS)
    raise UnreadableImage(name, A_VIDEO if is_video else reason)


def _stream(source: Source, name: str) -> BinaryIO:
    """A small file is read at once: each system call hands the GIL to another worker and back."""
    if isinstance(source, str):
        status = os.stat(source)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableImage(name, "is not a file")
        # Many RAW files open as a TIFF, whose first picture is a thumbnail.
        if source.lower().endswith(UNREAD_EXTENSIONS):
            raise UnreadableImage(name, "is in a format that must be converted to JPEG or PNG")
        if status.st_size > _SMALL_FILE:
            return open(source, "rb")
        with open(source, "rb", buffering=0) as file:
            source = file.read(status.st_size)
    if not source:
        raise UnreadableImage(name, "is empty")
    return io.BytesIO(source)


def _upright_size(stored: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF's size itself, and would decode a PNG to seek EXIF after its pixels.
    if stored.format == "TIFF" or (stored.format == "PNG" and "exif" not in stored.info):
        return stored.size
    return (stored.height, stored.width) if _orientation(stored) in range(5, 9) else stored.size


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError):  # viewers show a photo whose EXIF is damaged
        return 1


def _draft(jpeg: Image.Image, box: Box | None, needed: NeededScale) -> int:
    """Asks the decoder for the smallest size that will do, and returns what it divides by."""
    width, height = jpeg.size
    if box is not None:
        scale = needed(box[2] - box[0], box[3] - box[1])
    else:
        scale = needed(*_upright_size(jpeg))
    drafted = jpeg.draft(None, (int(width * scale) + 1, int(height * scale) + 1))
    return round(width / drafted[1][2]) if drafted else 1


def corners(box: Sequence[float]) -> list[tuple[float, float]]:
    """The box's four corners in the image, clockwise from its own top left."""
    left, top, right, bottom = box[:4]
    centre = complex(left + right, top + bottom) / 2
    turn = cmath.rect(1, math.radians(box[4])) if len(box) > 4 else 1
    level = ((left, top), (right, top), (right, bottom), (left, bottom))
    points = (centre + (complex(x, y) - centre) * turn for x, y in level)
    return [(round(point.real, 6), round(point.imag, 6)) for point in points]


def bounds(box: Box) -> Box:
    """The level box around a rotated one."""
    xs, ys = zip(*corners(box), strict=True)
    return math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys))


def _cut(image: Image.Image, box: Box, reduction: int, path: str) -> Image.Image:
    level = bounds(box) if len(box) > 4 else box
    left, top = (max(0, edge // reduction) for edge in level[:2])
    right, bottom = (-(-edge // reduction) for edge in level[2:])
    right, bottom = min(right, image.width), min(bottom, image.height)
    if left >= right or top >= bottom:
        where = f"x {box[0]} to {box[2]}, y {box[1]} to {box[3]}"
        raise UnreadableImage(path, f"does not reach to its box ({where})")
    if not any(box[4:]):
        return image.crop((left, top, right, bottom))
    size = [max(1, round((box[side + 2] - box[side]) / reduction)) for side in (0, 1)]
    if max(size) > 2 * math.hypot(*image.size):
        raise UnreadableImage(path, f"is far smaller than its rotated box {list(box)}")
    # Pillow takes the corners anticlockwise. What lies outside the photo is white.
    first, *others = corners(box)
    quad = [value / reduction for point in (first, *others[::-1]) for value in point]
    return image.transform(
        (size[0], size[1]), Image.Transform.QUAD, quad, Image.Resampling.BICUBIC, fillcolor="white"
    )
