import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from metric_learning.errors import InputError
from metric_learning.readers import loader
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.decode import UnreadableImage, decode, pixel_size
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.transforms import Fit
from metric_learning.readers.verify import verified
from tests.readers.pictures import photo, write


def shown(path):
    return np.asarray(Images([str(path)]).open(0)).astype(int)


def test_every_kind_of_png_looks_as_libpng_shows_it_on_white(shared_data):
    files = sorted((shared_data / "formats" / "pngsuite").glob("*.png"))
    assert len(files) > 100
    wrong = []
    for file in files:
        raw = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        values = np.atleast_3d(raw / np.iinfo(raw.dtype).max)
        colour, alpha = values[..., :3][..., ::-1], values[..., 3:] if values.shape[2] == 4 else 1
        data = file.read_bytes()
        if values.shape[2] == 1 and b"tRNS" in data:  # OpenCV ignores a transparent grey
            key = struct.unpack_from(">H", data, data.index(b"tRNS") + 4)[0]
            alpha = ~np.isclose(values, key / (2 ** data[24] - 1), rtol=0, atol=1e-6)
        if np.abs(shown(file) - 255 * (colour * alpha + 1 - alpha)).max() > 2:
            wrong.append(file.name)
    assert wrong == []


def test_real_photos_are_upright_in_all_eight_orientations(shared_data):
    files = sorted(map(str, (shared_data / "formats" / "exif").glob("*.jpg")))
    batch = next(loader.test_batches(Images(files), Fit((3, 40, 60)), 8, 0)).astype(int)
    assert len(batch) == 8
    assert np.abs(batch - batch[0]).mean(axis=(1, 2, 3)).max() < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif, file = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    photo(0).save(file, exif=exif, quality=95) if suffix != "tif" else photo(0).save(
        file, exif=exif
    )
    turned = photo(0)
    turned.info["exif"] = exif.tobytes()
    assert np.abs(shown(file) - ImageOps.exif_transpose(turned)).mean() < 6


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.jpg", Image.new("L", (4, 4), 90), (90, 90, 90)),
        ("bit.png", Image.new("1", (4, 4), 1), (255, 255, 255)),
        ("palette.gif", Image.new("RGB", (4, 4), (200, 0, 50)).quantize(), (200, 0, 50)),
        ("cmyk.jpg", Image.new("CMYK", (4, 4), (0, 255, 255, 0)), (255, 0, 0)),
        ("deep.png", Image.new("I;16", (4, 4), 100 * 257), (100, 100, 100)),
        ("deep.tif", Image.new("I;16B", (4, 4), 100 * 257), (100, 100, 100)),
        ("deep.pgm", Image.new("I;16", (4, 4), 100 * 257), (100, 100, 100)),
        ("float.tif", Image.new("F", (4, 4), 0.2), (51, 51, 51)),
        ("clear.png", Image.new("RGBA", (4, 4), (0, 90, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (4, 4), (0, 128)), (127, 127, 127)),
    ],
)
def test_modes(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    assert np.abs(shown(tmp_path / name) - expected).max() <= 2


def test_a_box_is_in_upright_pixels_even_when_the_jpeg_is_reduced(tmp_path):
    upright, exif = photo(1, (800, 1200)), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    box = (100, 700, 500, 1100)
    images, fit = Images([str(tmp_path / "a.jpg")], boxes=np.array([box])), Fit((3, 32, 32))
    assert images.decode(0, fit.scale).width < 100
    assert (
        np.abs(
            next(loader.test_batches(images, fit, 1, 0))[0] - fit(upright.crop(box)).astype(int)
        ).mean()
        < 4
    )
    with pytest.raises(InputError, match="does not reach to its box"):
        Images(images.paths, boxes=np.array([[900, 0, 950, 50]])).open(0)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [25_000, 100_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="limit of 500,000,000 pixels"):
        shown(tmp_path / "a.png")


@pytest.fixture
def damaged(tmp_path):
    write(tmp_path, "good.jpg", "cut.jpg", "cut.png", "cut.webp")
    for file in tmp_path.glob("cut.*"):
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>")
    os.mkfifo(tmp_path / "pipe.jpg")
    names = [
        "good.jpg",
        "cut.jpg",
        "cut.png",
        "cut.webp",
        "empty.jpg",
        "page.jpg",
        "pipe.jpg",
        "gone.jpg",
    ]
    (tmp_path / "all.txt").write_text("".join(f"{name} {name[0]}\n" for name in names))
    return read_dataset(tmp_path / "all.txt")


def test_bad_files_are_named_together_with_their_lines(damaged):
    with pytest.raises(InputError) as error:
        verified(damaged, skip_unreadable=False)
    lines = str(error.value).splitlines()
    for number, path in enumerate(damaged.train.paths[1:], 2):
        assert f'line {number}: "{path}"' in lines[number - 1]
    assert "is empty" in lines[4]
    assert "--skip_unreadable" in lines[-2]
    assert "--image_root" in lines[-1]


def test_bad_files_are_skipped_and_counted_on_request(damaged, caplog):
    kept = verified(damaged, skip_unreadable=True)
    assert (kept.train.paths, kept.has_parts) == (damaged.train.paths[:1], False)
    assert "Skipped 7 unreadable images" in caplog.text


def test_skipping_everything_is_an_error():
    with pytest.raises(InputError, match="leaves no image"):
        verified(Dataset.from_paths(["gone.jpg"], [1]), skip_unreadable=True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_bytes_decode_as_their_file_does_and_the_header_gives_the_size(tmp_path, kind, orientation):
    exif, file = Image.Exif(), tmp_path / "photo"
    exif[0x0112] = orientation
    Image.effect_noise((30, 20), 50).convert("RGB").save(file, kind, exif=exif)
    shown = decode(str(file))
    assert shown.size == ((20, 30) if orientation == 6 else (30, 20))
    assert decode(file.read_bytes()).tobytes() == shown.tobytes()
    assert pixel_size(str(file)) == pixel_size(file.read_bytes()) == shown.size
    with pytest.raises(UnreadableImage, match='"upload" is not an image'):
        decode(b"text", name="upload")


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (235, 0), (200, 255), (0, 255)])
def test_only_white_content_is_laid_on_black(tmp_path, ink, ground):
    logo = Image.new("RGBA", (20, 20))
    logo.paste((ink, ink, ink, 255), (5, 5, 15, 15))
    logo.putpixel((4, 5), (ink // 2, ink // 2, ink // 2, 128))
    logo.save(tmp_path / "a.png")
    shown = decode(str(tmp_path / "a.png"))
    assert (shown.getpixel((0, 0)), shown.getpixel((9, 9))) == ((ground,) * 3, (ink,) * 3)


@pytest.mark.parametrize("orientation", [1, 6])
def test_an_upright_picture_has_no_tag_that_would_turn_it_again(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (30, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert decode(str(tmp_path / "a.jpg")).getexif().get(0x0112, 1) == 1
