"""A finder in the index, and boxes that the caller gives."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from metric_learning import Index, InputError
from tests.commands import output_of, refusal
from tests.tiny_finder import photo_with, write_bright_finder

COLOURS = {"yellow": (255, 255, 0), "cyan": (0, 255, 255), "pink": (255, 120, 255)}


@pytest.fixture
def shop(embedder, location, tmp_path):
    index = Index(location, embedder)
    index.add([Image.new("RGB", (32, 32), colour) for colour in COLOURS.values()], list(COLOURS))
    pixels, boxes = photo_with(
        [(1, 1), (5, 2), (3, 6)], colours=[COLOURS[x] for x in ("cyan", "pink", "cyan")]
    )
    Image.fromarray(pixels).save(tmp_path / "basket.png")
    Image.fromarray(0 * pixels).save(tmp_path / "empty.png")
    return index, dict(zip(boxes, ("cyan", "pink", "cyan"), strict=True))


def test_each_thing_gets_an_answer_and_the_command_counts_them(shop, location, tmp_path):
    (index, things), photos = shop, [tmp_path / "basket.png", tmp_path / "empty.png"]
    assert "index add --finder" in refusal("search", "--index", location, "--find", *photos)
    output_of("index", "add", "--index", location, "--finder", write_bright_finder(tmp_path / "f"))
    printed = json.loads(output_of("search", "--index", location, "--find", "--json", *photos))
    assert {tuple(x["box"]): x["label"] for x in printed} == things
    assert {(x["query"], 0.5 <= x["found"] <= 1) for x in printed} == {(str(photos[0]), True)}
    page = tmp_path / "page.html"
    lines = output_of("search", "--index", location, "--find", "--html", page, *photos).splitlines()
    assert lines[-4:] == [
        f"{photos[1]}: nothing was found",
        "Found 3 things:",
        "     2  cyan",
        "     1  pink",
    ]
    assert page.read_text().count("<section") == 3
    assert output_of("search", "--index", location, "--find", photos[1]).endswith(
        "Found 0 things.\n"
    )
    index.undo()
    with pytest.raises(InputError, match="has no finder"):
        index.search(photos[0], find=True)


def test_each_given_box_gets_an_answer(shop, location, tmp_path):
    (index, things), photo = shop, tmp_path / "basket.png"
    flags = [word for box in things for word in ("--box", ",".join(map(str, box)))]
    printed = json.loads(output_of("search", "--index", location, photo, "--json", *flags))
    assert [(tuple(x["box"]), x["label"]) for x in printed] == [*things.items()]
    assert [x.label for x in index.search([photo, photo], box=[*things])] == 2 * [*things.values()]
    assert "LEFT,TOP" in refusal("search", "--index", location, photo, "--box", "1,2,3")
    assert "Give one" in refusal("search", "--index", location, photo, "--find", *flags)


def test_a_finder_may_come_before_the_first_image(run, tmp_path):
    finder, place = write_bright_finder(tmp_path / "finder"), tmp_path / "index"
    output_of("index", "add", "--index", place, "--checkpoint", run.checkpoint, "--finder", finder)
    assert (len(Index(place)), bool(Index(place).info()["finder"])) == (0, True)


def test_a_photo_with_an_exif_turn_is_answered_as_the_upright_one(shop, tmp_path):
    (index, things), upright = shop, np.array(Image.open(tmp_path / "basket.png"))
    for left, top, right, _ in things:  # so that a thing's top differs from its side
        upright[top : top + 3, left:right] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    expected, found = (index.search(x, find=True) for x in (upright, tmp_path / "turned.png"))
    assert [(x.box, x.matches) for x in found] == [(x.box, x.matches) for x in expected] != []


def test_finding_and_naming_are_scored_together(shop, location, tmp_path):
    index, things = shop
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    cyan, pink, _unlisted = things
    rows = [(cyan, "cyan"), (pink, "yellow"), ((40, 0, 50, 6), "pink"), ((52, 0, 60, 6), "new")]
    lines = [f"basket.png,{label},{','.join(map(str, box))}" for box, label in rows]
    (table := tmp_path / "true.csv").write_text(
        "\n".join(["path,label,xmin,ymin,xmax,ymax", *lines])
    )
    words = "eval", "--index", location, "--find", "--data", table
    assert json.loads(output_of(*words, "--json")) == {
        **{"photos": 1, "known_things": 3, "unknown_things": 1, "unknown_named": 0},
        **{"right": 1 / 3, "wrong": 1 / 3, "unanswered": 0, "missed": 1 / 3},
        **{"false_boxes": 1, "false_boxes_named": 1},
    }
    assert "named rightly 33.3%" in output_of(*words)
