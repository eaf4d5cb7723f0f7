import json

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from metric_learning import Embedder, InputError
from metric_learning.config.serving import RuntimeOptions
from metric_learning.inference.bundle import read_bundle, write_bundle
from metric_learning.inference.finder import Finder
from metric_learning.inference.inputs import HeldImages
from metric_learning.inference.tiles import MOST_THINGS, find_things
from metric_learning.metrics.boxes import matched
from tests.commands import output_of, refusal
from tests.tiny_finder import photo_with, write_bright_finder

PHOTO, BOXES = photo_with([(1, 1), (5, 2)], side=128)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_bright_finder(tmp_path_factory.mktemp("finder") / "bright")


@pytest.fixture(scope="module")
def finder(folder):
    return Finder.load(folder)


def boxes_of(found):
    return sorted(map(tuple, found.boxes.tolist()))


def test_boxes_are_in_the_upright_photo(finder, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PHOTO)).save(tmp_path / "turned.png", exif=exif)
    turned, plain, empty = finder.find([tmp_path / "turned.png", PHOTO, 0 * PHOTO])
    assert boxes_of(turned) == boxes_of(plain) == BOXES
    assert len(empty) == 0


@pytest.mark.parametrize("kind", ["bundle", "paddle", "onnx"])
def test_a_copy_finds_the_same(finder, tmp_path, kind):
    if kind == "onnx":
        pytest.importorskip("paddle2onnx")
    if kind == "bundle":
        write_bundle(finder, tmp_path / "copy")
    else:
        finder.export(tmp_path / "copy", format=kind)
    copy = Finder(read_bundle(tmp_path / "copy"), RuntimeOptions())
    assert (copy.threshold, boxes_of(copy.find(PHOTO)[0])) == (0.5, BOXES)
    with pytest.raises(InputError, match="is a finder"):
        Embedder.load(tmp_path / "copy")


def test_an_embedding_model_is_no_finder(run):
    with pytest.raises(InputError, match="train --task find"):
        Finder.load(run.checkpoint)


def test_eval_and_check_draw_the_found_beside_the_true(folder, tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    rows = [f"a.png,{','.join(map(str, box))}" for box in (BOXES[0], (100, 100, 120, 120))]
    (table := tmp_path / "boxes.csv").write_text("\n".join(["path,xmin,ymin,xmax,ymax", *rows]))
    given = "--checkpoint", folder, "--data", table
    for command in ("check", "eval"):
        printed = output_of(command, *given, "--report", tmp_path / "page.html", "--json")
        page = (tmp_path / "page.html").read_text()
        assert all(f'<polygon class="{x}"' in page for x in ("true", "missed", "right", "wrong"))
    assert (json.loads(printed)["precision"], json.loads(printed)["recall"]) == (0.5, 0.5)
    assert "this is a finder" in refusal("eval", *given, "--recall_k", "3")


def find_blobs(pixels):
    """With a model that sees every blob of three pixels a side or more. Also counts its passes."""
    passes = []

    def forward(views):
        passes.append(1)
        stats = cv2.connectedComponentsWithStats((views[0, ..., 0] > 127).astype(np.uint8))[2][1:]
        seen = stats[stats[:, 2:4].min(axis=1) >= 3]
        boxes = np.hstack([seen[:, :2], seen[:, :2] + seen[:, 2:4]]) / 128
        return {"boxes": np.column_stack([boxes, np.full(len(boxes), 0.9)])[None]}

    return find_things(forward, (1, 128, 128), HeldImages.of([pixels]), 0), len(passes)


def grid_of_things(columns, rows, size=(2400, 1800), side=36):
    pixels = np.zeros(size[::-1], np.uint8)
    xs, ys = (
        np.linspace(20, a - 100, n).astype(int) for a, n in zip(size, (columns, rows), strict=True)
    )
    boxes = [(x, y, x + side, y + side) for x in xs for y in ys]
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 255
    return pixels, boxes


def test_tiles_find_each_of_many_small_things_once():
    pixels, boxes = grid_of_things(24, 16)
    found, _ = find_blobs(pixels)
    assert sorted(matched(found.boxes, boxes)) == list(range(24 * 16))


def test_a_large_thing_among_small_ones_survives_the_tiles():
    pixels, boxes = grid_of_things(12, 2, side=80)
    pixels[400:1400, 300:2100] = 255
    found, _ = find_blobs(pixels)
    assert sorted(matched(found.boxes, [*boxes, (300, 400, 2100, 1400)])) == list(range(25))


def test_large_things_take_one_pass_and_an_empty_photo_a_few():
    pixels = np.zeros((1800, 2400), np.uint8)
    assert find_blobs(pixels)[1] == 5
    pixels[200:900, 300:1200] = 255
    assert find_blobs(pixels)[1] == 1


def test_the_things_in_a_photo_are_limited():
    assert len(find_blobs(grid_of_things(40, 30)[0])[0]) == MOST_THINGS + 1
