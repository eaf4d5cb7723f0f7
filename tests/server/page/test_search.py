"""Asking about a photo, and acting on the answer."""

import io
import re

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.server.page.actions import (
    MARKUP,
    button,
    choose,
    click,
    drag,
    drop,
    expect,
    file_of,
    fits_the_screen,
    says,
    spot,
    swipe,
    type_label,
    undo,
    visit,
)
from tests.server.servers import noise, ok, send, serve_command
from tests.tiny_finder import photo_with, write_bright_finder


def answer(page):
    return page.locator(".answer > .verdict:not([inert]) h1")


def ask(page, client, photo):
    visit(page, client)
    choose(page, photo)
    expect(answer(page)).to_be_visible()


def answer_with(page, client, **changes):
    """The page gets the server's own answer to `noise(0)`, with these changes."""
    (real,) = ok(send(client, "search", noise(0), top_k=48))
    page.route("**/v1/search", lambda route: route.fulfill(json=[real | changes]))
    return real


def colour_of(image):
    return np.asarray(Image.open(io.BytesIO(image)).convert("RGB")).mean(axis=(0, 1))


def test_each_verdict_is_shown_with_no_more_certainty_than_it_has(page, client):
    visit(page, client)
    for verdict, label, confidence, tone, words in [
        ("match", "class 1", 1, "found", "class 199% sure"),
        ("match", "class 1", 0.31, "unsure", "Only 31% sure"),
        ("unsure", None, 0.9, "unsure", "Not sure"),
        ("no_match", None, 0.9, "absent", "Not in the gallery"),
    ]:
        answer_with(page, client, verdict=verdict, label=label, confidence=confidence)
        choose(page, noise(0))
        expect(page.locator(f".verdict.{tone}")).to_contain_text(words)


def test_yes_and_no_keep_a_sample_and_leave_the_gallery_alone(page, client, index):
    answer_with(page, client, verdict="match", label="class 1")
    ask(page, client, noise(0))
    click(page, "Yes, that is it")
    says(page, "Noted that this is “class 1”")
    assert (index.info()["samples"], len(index)) == (1, 60)
    undo(page)
    assert index.info()["samples"] == 0
    expect(button(page, "Yes, that is it")).to_be_visible()
    for reply, shown in ((lambda: type_label(page, "CLASS 2"), "class 2"), (None, "Not in the")):
        click(page, "No, it is…")
        reply() if reply else click(page, "It is not in the gallery")
        expect(answer(page)).to_contain_text(shown)
    (edit,) = index.change(index.history(limit=1)[0]["id"])["edits"]
    assert (edit["before"]["label"], edit["after"]["label"], len(index)) == ("class 2", "", 60)


@pytest.mark.parametrize("format", ["WEBP", "TIFF", "HEIF"])
def test_the_box_that_is_shown_is_the_box_that_is_filed(page, client, index, format):
    stored = Image.new("RGB", (160, 80), "blue")
    stored.paste("red", (0, 0, 80, 80))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6  # upright, the red half is on top
    ask(page, client, (f"turned.{format}", file_of(stored, format, exif=exif.tobytes())))
    photo = page.locator(".boxable img")
    frame = photo.bounding_box()
    assert frame["height"] == pytest.approx(2 * frame["width"], abs=2)
    top = page.screenshot(clip=frame | {"height": frame["height"] / 3})
    assert colour_of(top) == pytest.approx((255, 0, 0), abs=20)
    drag(page, photo, (0.25, 0.1), (0.75, 0.4))
    page.keyboard.press("ArrowLeft")
    click(page, "Add to the gallery…")
    type_label(page, MARKUP)
    says(page, f"Added 1 photo under “{MARKUP}”")
    (filed,) = index.records(MARKUP)
    assert filed.box == pytest.approx([17, 16, 57, 64], abs=1)
    assert colour_of(file_of(index.picture(filed.id))) == pytest.approx((255, 0, 0), abs=20)


def test_a_photo_that_the_gallery_holds_is_corrected_and_not_added(page, client, index, patterns):
    before = index.records()
    ask(page, client, (patterns / "class 0/0.png").read_bytes())
    expect(answer(page)).to_have_text("This very photo is in the gallery")
    expect(page.locator(".verdict")).not_to_contain_text("sure")
    click(page, "Correct its label…")
    type_label(page, "mug")
    expect(page.locator(".verdict")).to_contain_text("filed under “mug”")
    assert (len(index), index.get(1).label) == (60, "mug")
    expect(button(page, "Correct its label…")).to_be_focused()
    undo(page)
    assert index.records() == before


def test_an_old_answer_does_not_bring_a_renamed_label_back(page, client, index):
    ask(page, client, noise(0))
    old = page.locator(".candidate h2").first.inner_text()
    index.rename(old, "renamed")
    click(page, f"Add here, under {old}")
    says(page, 'was renamed to "renamed"')
    click(page, "Add here, under renamed")
    says(page, "Added 1 photo")
    assert (len(index.records(old)), len(index.records("renamed"))) == (0, 7)


def test_several_photos_are_answered_in_turn_and_a_paste_works(page, client, patterns):
    visit(page, client)
    expect(button(page, "Choose a photo")).to_be_visible()
    drop(page, patterns / "class 1/0.png", patterns / "class 2/0.png")
    expect(page.locator(".verdict")).to_contain_text("“class 1”")
    click(page, "Next photo")
    expect(page.locator(".verdict")).to_contain_text("“class 2”")
    page.evaluate("""() => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File(["words"], "pasted.png"));
      document.body.dispatchEvent(new ClipboardEvent("paste", { bubbles: true, clipboardData }));
    }""")
    expect(page.get_by_role("alert")).to_contain_text('"pasted.png" is not an image')


def test_on_a_phone(phone, client, index):
    ask(phone, client, noise(0, (30, 150)))
    photo = phone.locator(".boxable img")
    frame = photo.bounding_box()
    assert frame["height"] == pytest.approx(5 * frame["width"], rel=0.02)
    assert fits_the_screen(phone)
    button(phone, "Draw a box").tap()
    swipe(phone, photo, ((0.2, 0.2), (0.8, 0.6)))
    expect(outline := phone.locator(".outline")).to_be_visible()
    drawn = outline.get_attribute("style")
    expect(answer(phone)).to_be_visible()
    swipe(phone, photo, ((0.2, 0.9), (0.4, 0.3)))
    phone.wait_for_function("() => scrollY > 20")
    assert outline.get_attribute("style") == drawn

    phone.locator(".candidate .tile").first.click()
    view = phone.locator("dialog .view").first
    width = view.locator("img").bounding_box()["width"]
    swipe(phone, view, ((0.4, 0.5), (0.2, 0.5)), ((0.6, 0.5), (0.8, 0.5)))
    assert view.locator("img").bounding_box()["width"] == pytest.approx(3 * width, rel=0.05)
    phone.go_back()
    expect(phone.locator("dialog")).to_have_count(0)
    expect(phone.locator(".candidate .tile").first).to_be_focused()

    add = phone.get_by_role("button", name="Add here").first
    add.scroll_into_view_if_needed()
    place = spot(add, 0.5, 0.5)
    for _ in range(2):
        phone.touchscreen.tap(*place)
    expect(answer(phone)).to_have_text("This very photo is in the gallery")
    assert (len(index), len(index.history())) == (61, 2)
    button(phone, "Undo").tap()
    says(phone, "Undone")
    assert len(index) == 60


def test_the_comparison_draws_the_matched_points(page, client):
    (real,) = ok(send(client, "search", noise(0), top_k=48))
    answer_with(page, client, matches=[x | {"matched_points": 2} for x in real["matches"]])
    points = {"query": [[0.25, 0.5], [0.5, 0.1]], "match": [[0.75, 0.25], [0.1, 0.1]]}
    page.route("**/v1/matched_points", lambda route: route.fulfill(json=points))
    ask(page, client, noise(0, (400, 200)))
    page.get_by_text("2 points").first.click()
    expect(page.locator("dialog circle")).to_have_count(4)
    for side, (ends, ratio) in enumerate(zip(points.values(), (2, 1), strict=True)):
        view = page.locator("dialog .view").nth(side)
        frame, (x, y) = view.bounding_box(), spot(view, 0.5, 0.5)
        width = min(frame["width"], frame["height"] * ratio)
        wanted = x + (ends[0][0] - 0.5) * width, y + (ends[0][1] - 0.5) * width / ratio
        assert spot(view.locator("circle").first, 0.5, 0.5) == pytest.approx(wanted, abs=2)
    page.get_by_label("Show the 2 matched points").uncheck()
    expect(page.locator("dialog circle").first).to_be_hidden()


def test_found_things_are_opened_corrected_removed_and_filed(phone, client, index, tmp_path):
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    colours = [(255, 255, 0), (0, 255, 255), (255, 0, 255)]
    pixels, boxes = photo_with([(1, 1), (4, 2), (6, 6)], colours=colours)
    ask(phone, client, file_of(np.zeros_like(pixels)))
    expect(answer(phone)).to_have_text("Nothing was found in this photo")
    choose(phone, original := file_of(pixels))
    expect(answer(phone)).to_have_text("3 things found")
    photo = phone.locator(".boxable img")

    def tap(column, row):
        photo.scroll_into_view_if_needed()
        phone.touchscreen.tap(*spot(photo, (column + 0.5) / 8, (row + 0.5) / 8))
        expect(button(phone, "Remove this box")).to_be_visible()

    tap(6, 6)
    click(phone, "Remove this box")
    expect(answer(phone)).to_have_text("2 things found")
    tap(1, 1)
    phone.get_by_role("button", name=re.compile("it is…", re.IGNORECASE)).click()
    type_label(phone, "lemon")
    expect(phone.locator(".thing", has_text="lemon")).to_be_visible()
    tap(4, 2)
    click(phone, "Draw a box")
    swipe(phone, photo, ((0.5, 0.25), (0.75, 0.5)))
    click(phone, "Add to the gallery…")
    type_label(phone, "ice")
    says(phone, "Added 1 photo")
    phone.get_by_role("button", name="All things").click()
    click(phone, "Add 1 named thing to the gallery")
    says(phone, "under “lemon”")
    (ice,), (lemon,) = index.records("ice"), index.records("lemon")
    assert [*lemon.box, *ice.box] == pytest.approx([*boxes[0], 128, 64, 192, 128], abs=2)
    index.dump(tmp_path / "dump")
    assert original in [path.read_bytes() for path in (tmp_path / "dump").rglob("*.png")]


def test_the_demonstration_says_what_it_is_and_has_work_in_it(page):
    with serve_command() as (_, demo):
        visit(page, demo)
        expect(page.get_by_text("Nothing that you add or change will be kept")).to_be_visible()
        click(page, "Example 1")
        expect(page.locator(".verdict.found h1")).to_have_text(re.compile(r"^\d+$"))
        assert all(ok(demo.get("/v1/review"))["left"].values())
