"""Asking about a photo, and acting on the answer."""

import io
import re
from itertools import pairwise

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.server.page.actions import (
    MARKUP,
    button,
    changing,
    choose,
    click,
    drag,
    drop,
    expect,
    file_of,
    first_of,
    fits_the_screen,
    held,
    in_firefox_too,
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


@in_firefox_too
def test_yes_and_no_keep_a_sample_and_leave_the_gallery_alone(page, client, index):
    answer_with(page, client, verdict="match", label="class 1")
    ask(page, client, noise(0))
    with changing(page, index):
        click(page, "Yes, that is it")
    assert (index.info()["samples"], len(index)) == (1, 60)
    undo(page, index)
    assert index.info()["samples"] == 0
    expect(button(page, "Yes, that is it")).to_be_visible()
    for reply, shown in ((lambda: type_label(page, "CLASS 2"), "class 2"), (None, "Not in the")):
        click(page, "No, it is…")
        reply() if reply else click(page, "It is not in the gallery")
        expect(answer(page)).to_contain_text(shown)
    assert ([x["label"] or "" for x in index.stored(noise(0))["samples"]], len(index)) == ([""], 60)
    undo(page, index)
    expect(answer(page)).to_have_text("class 2")
    click(page, "Add to the gallery…")
    expect(page.locator("dialog .suggestion").first).to_have_text("class 2")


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
    with changing(page, index):
        type_label(page, MARKUP)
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
    undo(page, index)
    assert index.records() == before


def test_an_old_answer_does_not_bring_a_renamed_label_back(page, client, index):
    ask(page, client, noise(0))
    old = page.locator(".candidate h2").first.inner_text()
    index.rename(old, "renamed")
    click(page, f"Add here, under {old}")
    says(page, '"renamed"')
    with changing(page, index):
        click(page, "Add here, under renamed")
    assert (len(index.records(old)), len(index.records("renamed"))) == (0, 7)


def test_several_photos_are_answered_in_turn_and_a_paste_works(page, client, patterns):
    visit(page, client)
    expect(button(page, "Choose a photo")).to_be_visible()
    drop(page, patterns / "class 1/0.png", patterns / "class 2/0.png")
    expect(page.locator(".verdict")).to_contain_text("“class 1”")
    click(page, "Correct its label…")
    type_label(page, "mug")
    says(page, "mug")
    click(page, "Next photo")
    expect(page.locator(".notice:visible")).to_have_count(0)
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
    phone.mouse.click(*place)
    expect(answer(phone)).to_have_text("This very thing is in the gallery")
    phone.mouse.move(*spot(phone.get_by_role("button", name="Move here").first, 0.5, 0.5))
    phone.mouse.down(click_count=2)  # the second half of a double tap, on what is there now
    phone.mouse.up(click_count=2)
    expect(answer(phone)).to_have_text("This very thing is in the gallery")
    assert (len(index), len(index.history())) == (61, 2)
    with changing(phone, index):
        button(phone, "Undo").tap()
    assert len(index) == 60
    phone.go_back()
    expect(button(phone, "Choose a photo")).to_be_visible()


@in_firefox_too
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
    dot = view.locator("circle").first
    width = dot.bounding_box()["width"]
    view.dblclick()
    assert dot.bounding_box()["width"] == pytest.approx(width, abs=1.5)
    page.get_by_label("Show the 2 matched points").uncheck()
    expect(page.locator("dialog circle").first).to_be_hidden()


def test_found_things_are_opened_corrected_removed_and_filed(phone, client, index, tmp_path):
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    colours = [(255, 255, 0), (0, 255, 255), (255, 0, 255)]
    pixels, boxes = photo_with([(1, 1), (4, 2), (6, 6)], colours=colours)
    ask(phone, client, file_of(np.zeros_like(pixels)))
    expect(answer(phone)).to_have_text("Nothing was found in this photo")
    click(phone, "Use the whole photo")
    expect(phone.locator(".verdict")).to_contain_text("The photo is too dark")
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
    expect(phone.locator(".tag", has_text="lemon")).to_be_visible()
    tap(4, 2)
    click(phone, "Draw this box again")
    swipe(phone, photo, ((0.5, 0.25), (0.75, 0.5)))
    click(phone, "Add to the gallery…")
    with changing(phone, index):
        type_label(phone, "ice")
    phone.get_by_role("button", name="All things").click()
    expect(answer(phone)).to_have_text("2 things, 1 of them filed")
    with changing(phone, index):
        click(phone, "Add 1 named thing to the gallery")
    (ice,), (lemon,) = index.records("ice"), index.records("lemon")
    assert [*lemon.box, *ice.box] == pytest.approx([*boxes[0], 128, 64, 192, 128], abs=2)
    index.dump(tmp_path / "dump")
    assert original in [path.read_bytes() for path in (tmp_path / "dump").rglob("*.png")]


@in_firefox_too
def test_drawn_boxes_add_up_and_filed_ones_come_back_and_follow_edits(page, client, index):
    def filed():
        return {x.label: x.box for x in index.stored(content)["images"]}

    content = noise(0, (200, 200))
    ask(page, client, content)
    photo = page.locator(".boxable img")
    for label, left in (("cup", 0.1), ("a saucer with a long name", 0.2)):
        drag(page, photo, (left, 0.1 + left), (left + 0.05, 0.15 + left))
        click(page, "Add to the gallery…")
        with changing(page, index):
            type_label(page, label)
    for left in (0.5, 0.7):
        drag(page, photo, (left, 0.6), (left + 0.1, 0.8))
    expect(page.locator(".thing")).to_have_count(4)

    page.reload()
    choose(page, content)
    expect(answer(page)).to_have_text("2 things, 2 of them filed")
    expect(page.locator(".tag:visible")).to_have_count(2)
    expect(page.locator(".tag", has_text="a saucer with a long name")).to_be_visible()
    click(page, "✓ cup")
    expect(answer(page)).to_have_text("This very thing is in the gallery")
    before = filed()
    with changing(page, index):
        page.locator(".handle").first.hover()
        page.mouse.down()
        page.mouse.move(*spot(photo, 0.02, 0.05), steps=2)
        page.mouse.up()
    assert filed()["cup"] == pytest.approx([4, 10, *before["cup"][2:]], abs=1) and len(index) == 62
    undo(page, index)
    assert filed() == before
    click(page, "✓ cup")
    with changing(page, index):
        click(page, "Remove this box")
    assert list(filed()) == ["a saucer with a long name"]
    expect(page.locator(".thing")).to_have_count(1)


def test_names_of_boxes_are_whole_and_cover_no_other(page, client, index):
    content = noise(0, (400, 400))
    for number in range(8):
        index.add([content], f"long item {number}", box=(40 * number, 50, 40 * number + 35, 90))
    ask(page, client, content)
    tags = [(x.inner_text(), x.bounding_box()) for x in page.locator(".tag:visible").all()]
    tags.sort(key=lambda tag: tag[1]["x"])
    assert [text for text, _ in tags] == [*"1234567", "✓ long item 7"]
    assert all(a["x"] + a["width"] <= b["x"] for (_, a), (_, b) in pairwise(tags))


@in_firefox_too
def test_photos_ask_together_with_filters_and_by_example(page, client, index):
    for id in range(1, 13):
        index.update(id, attributes={"price": 5 * id})
    visit(page, client)
    choose(page, noise(0), noise(1))
    page.get_by_label("How to answer").select_option("together")
    expect(page.locator(".query")).to_contain_text("2 photos")
    click(page, "Filter…")
    page.get_by_role("textbox", name="Attribute").fill("price")
    page.get_by_label("Comparison").select_option("<=")
    page.get_by_role("textbox", name="Value").fill("40")
    click(page, "Filter")
    page.get_by_label("One photo a label").check()
    (wanted,) = index.search(
        [noise(0), noise(1)], where=["price<=40"], together=True, one_per_label=True
    )
    expect(page.locator(".match strong")).to_have_text([x.label for x in wanted.matches])
    click(page, "It is…" if wanted.verdict == "unsure" else "No, it is…")
    with changing(page, index):
        type_label(page, "class 1")
    assert index.info()["samples"] == 2
    page.get_by_label("One photo a label").uncheck()
    visit(page, client, "gallery?label=class+0")
    click(page, "Enlarge 0.png")
    expect(page.locator("dialog dd")).to_have_text("5")
    click(page, "Find similar")
    expect(page.get_by_role("heading", name="Like 0.png")).to_be_visible()
    expect(page.locator(".match")).to_have_count(7)


def test_words_are_asked_where_the_model_knows_them(page, client):
    facts, answers = ok(client.get("/v1/index")), ok(send(client, "search", noise(0)))
    page.route("**/v1/index", lambda route: route.fulfill(json=facts | {"text_search": True}))
    searches = held(page, "**/v1/search")
    visit(page, client)
    page.get_by_role("searchbox").fill(MARKUP)
    click(page, "Search")
    route = first_of(page, searches)
    assert f'name="text"\r\n\r\n{MARKUP}\r\n' in route.request.post_data
    route.fulfill(json=answers)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Like “{MARKUP}”")
    expect(page.locator(".match strong")).to_have_text([x["label"] for x in answers[0]["matches"]])


def test_a_close_runner_up_stands_beside_the_answer(page, client):
    visit(page, client)
    for score, count in ((0.88, 1), (0.5, 0)):
        first = {"id": 1, "path": "a.png", "label": "class 0", "score": 0.9, "attributes": {}}
        second = first | {"id": 7, "label": "class 1", "score": score}
        verdict = {"verdict": "match", "matched": True, "label": "class 0", "threshold": 0.8}
        answer_with(page, client, first=first, runner_up=second, confidence=score, **verdict)
        choose(page, noise(0))
        expect(page.locator(".verdict")).to_contain_text(f"{score:.0%} sure")
        expect(page.locator(".runner-up", has_text="class 1")).to_have_count(count)


def test_the_demonstration_says_what_it_is_and_has_work_in_it(page):
    with serve_command() as (_, demo):
        visit(page, demo)
        expect(page.get_by_text("Nothing that you add or change will be kept")).to_be_visible()
        click(page, "Example 1")
        expect(page.locator(".verdict.found h1")).to_have_text(re.compile(r"^\d+$"))
        assert all(ok(demo.get("/v1/review"))["left"].values())
