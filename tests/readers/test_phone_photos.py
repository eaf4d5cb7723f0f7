"""HEIC, colour profiles and what editors leave in a file."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from metric_learning.readers.decode import decode, pixel_size
from metric_learning.readers.layouts import read_images
from tests.readers.pictures import photo

# Linear RGB to XYZ under D50, as each space's usual profile has it.
SRGB = [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
DISPLAY_P3 = [[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]]
ADOBE_RGB = [[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]]
D50, GAMMA = (0.9642, 1, 0.8249), 563 / 256


def icc_profile(to_xyz):
    """A matrix profile of ICC version 2."""

    def fixed(values):
        return struct.pack(">3i", *(round(65536 * value) for value in values))

    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(D50)}
    for channel, primary in zip((b"r", b"g", b"b"), np.transpose(to_xyz), strict=True):
        tags[channel + b"XYZ"] = b"XYZ \0\0\0\0" + fixed(primary)
        tags[channel + b"TRC"] = b"curv" + struct.pack(">4xIH6x", 1, round(256 * GAMMA))
    start = 132 + 12 * len(tags)
    table = b"".join(struct.pack(">4sII", tag, start + 20 * n, 20) for n, tag in enumerate(tags))
    fields = start + 20 * len(tags), 0x02100000, b"mntrRGB XYZ ", b"acsp", fixed(D50), len(tags)
    return struct.pack(">I4xI12s12x4s28x12s48xI", *fields) + table + b"".join(tags.values())


def in_srgb(colour, to_xyz):
    linear = np.linalg.solve(SRGB, to_xyz @ (np.array(colour) / 255) ** GAMMA).clip(0, 1)
    return 255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def shown(file):
    return np.asarray(decode(str(file))).astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
@pytest.mark.parametrize("space", [DISPLAY_P3, ADOBE_RGB], ids=["Display P3", "Adobe RGB"])
def test_a_profiles_colours_are_converted_to_srgb(tmp_path, space, suffix):
    for colour in [(200, 90, 60), (120, 180, 90)]:
        file, expected = tmp_path / f"a.{suffix}", in_srgb(colour, space)
        options = {} if suffix == "tif" else {"quality": 100}
        Image.new("RGB", (64, 64), colour).save(file, icc_profile=icc_profile(space), **options)
        assert np.abs(expected - colour).max() > 10
        assert np.abs(shown(file) - expected).max() < 5


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("CMYK", icc_profile(ADOBE_RGB)), ("L", icc_profile(ADOBE_RGB)), ("RGB", b"damaged" * 30)],
    ids=["CMYK", "grey", "damaged"],
)
def test_a_profile_that_cannot_apply_is_ignored(tmp_path, mode, profile):
    photo(0).convert(mode).save(tmp_path / "tagged.jpg", icc_profile=profile)
    photo(0).convert(mode).save(tmp_path / "plain.jpg")
    assert np.array_equal(shown(tmp_path / "tagged.jpg"), shown(tmp_path / "plain.jpg"))


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_png_with_megabytes_of_text(tmp_path, is_compressed):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "history " * 2**18, zip=is_compressed)
    photo(0).save(tmp_path / "a.png", pnginfo=text)
    assert np.array_equal(shown(tmp_path / "a.png"), photo(0))


def test_a_folder_of_heic_photos_is_read_upright(tmp_path):
    expected = []
    for orientation in range(1, 9):
        exif, picture = Image.Exif(), photo(orientation)
        exif[0x0112] = orientation
        picture.info["exif"] = exif.tobytes()
        picture.save(tmp_path / f"IMG_{orientation}.HEIC", quality=95, chroma=444)
        expected.append(ImageOps.exif_transpose(picture))
    for path, picture in zip(read_images(tmp_path).paths, expected, strict=True):
        assert pixel_size(path) == picture.size
        assert np.abs(shown(path) - picture).mean() < 6
