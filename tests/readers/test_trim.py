import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from metric_learning.readers import loader
from metric_learning.readers.images import Images
from metric_learning.readers.transforms import Augment, Fit

GREY, COLOUR = Fit((1, 12, 12), "trim"), Fit((3, 12, 12), "trim")


def letter(side, paper=255, ink=0):
    """An L with a dot beside it, on a grid of ten by ten."""
    cells = np.zeros((10, 10), bool)
    cells[:, 0] = cells[9, :6] = cells[0, 9] = True
    marked = cells.repeat(side // 10, 0).repeat(side // 10, 1)
    return np.where(marked[..., None], ink, paper).astype(np.uint8).squeeze()


def on_paper(drawing, top, left, size=(200, 300)):
    sheet = np.full((*size, *drawing.shape[2:]), drawing[1, -len(drawing) // 2], np.uint8)
    sheet[top : top + len(drawing), left : left + len(drawing)] = drawing
    return sheet


def framed(paper=255, ink=0):
    return on_paper(letter(10, paper, ink), 1, 1, (12, 12))


@given(
    st.sampled_from([10, 30, 100]),
    st.integers(0, 100),
    st.integers(0, 200),
    st.sampled_from([(255, 0), (0, 255), (200, 170)]),
)
def test_a_drawing_fills_the_frame_whatever_its_place_size_and_ink(side, top, left, colours):
    image = Image.fromarray(on_paper(letter(side, *colours), top, left))
    assert np.array_equal(GREY(image)[..., 0], framed(*colours))


def test_ink_may_differ_from_the_paper_by_colour_alone():
    colours = (200, 100, 100), (100, 151, 100)
    image = Image.fromarray(on_paper(letter(30, *colours), 20, 50))
    assert np.array_equal(COLOUR(image), framed(*colours))


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_single_thin_stroke_stays_on_its_paper(width):
    sheet = np.full((100, 100), 255, np.uint8)
    sheet[20:70, 40 : 40 + width] = 0
    ink = (255 - Fit((1, 60, 60), "trim")(Image.fromarray(sheet))) / 255
    assert ink.sum() == 50 * width == ink[5:55, 27:33].sum()


def test_grain_and_dust_are_not_ink():
    sheet = on_paper(letter(100, 220, 60), 50, 100) + np.random.default_rng(0).normal(
        0, 8, (200, 300)
    )
    sheet[5:7, 5:7] = sheet[190:192, 280:282] = 0
    fitted = GREY(Image.fromarray(sheet.clip(0, 255).astype(np.uint8)))
    assert np.abs(fitted[..., 0].astype(int) - framed(220, 60)).max() < 20


@pytest.mark.parametrize("for_training", [False, True])
def test_a_small_drawing_in_a_large_jpeg_keeps_its_detail(for_training, tmp_path):
    path = tmp_path / "scan.jpg"
    Image.fromarray(on_paper(letter(50), 301, 403, (800, 800))).save(path, quality=95)
    images, first = Images([str(path)]), np.zeros(1, int)
    if for_training:
        augment = Augment(GREY, rotation=1e-9)
        (batch,) = loader.training_batches(images, first, lambda _: first, augment, 0, [0], 0, None)
        pixels = batch.images
    else:
        (pixels,) = loader.test_batches(images, GREY, 1, 0)
    assert np.abs(pixels[0, ..., 0].astype(int) - framed()).mean() < 8
