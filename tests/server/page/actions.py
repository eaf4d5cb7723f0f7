"""What a person does in the page."""

import io
from contextlib import contextmanager

import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect

MARKUP = '<img src=x onerror="document.title=1"> & #?/'
in_firefox_too = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)


def visit(page, client, place=""):
    page.goto(f"{client.base_url}/#{place}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click(page, name):
    button(page, name).first.click()


def says(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def type_label(page, label):
    page.get_by_role("textbox", name="Label").fill(label)
    page.keyboard.press("Enter")


@contextmanager
def changing(page, index):
    """What is done inside must change the gallery, and the page must give the history's account."""
    before = index.history(limit=1)
    yield
    wait_for(page, lambda: index.history(limit=1) != before)
    says(page, index.history(limit=1)[0]["summary"])
    expect(page.locator("dialog, .waiting:visible")).to_have_count(0)


def undo(page, index):
    with changing(page, index):
        page.keyboard.press("Control+z")


def choose(page, *files):
    """Each file is its content, or its name and content."""
    named = [file if isinstance(file, tuple) else ("photo.png", file) for file in files]
    given = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in named]
    page.locator("input[multiple]").set_input_files(given)


def drop(page, *paths):
    """Files or folders, as the system hands them over."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 300, "data": data})


def spot(element, across, down):
    frame = element.bounding_box()
    return frame["x"] + across * frame["width"], frame["y"] + down * frame["height"]


def drag(page, element, start, end):
    page.mouse.move(*spot(element, *start))
    page.mouse.down()
    page.mouse.move(*spot(element, *end), steps=2)
    page.mouse.up()


def swipe(page, element, *fingers):
    """Each finger goes from one spot of the element to another, given as shares of its sides."""
    session = page.context.new_cdp_session(page)
    paths = [[spot(element, *end) for end in finger] for finger in fingers]
    for step in range(5):
        points = [
            {"x": x + (to_x - x) * step / 4, "y": y + (to_y - y) * step / 4}
            for (x, y), (to_x, to_y) in paths
        ]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def file_of(picture, format="PNG", **options):
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def held(page, pattern):
    """The requests to this route, which get no answer until the test lets them go on."""
    requests = []
    page.route(pattern, lambda route: requests.append(route))
    return requests


def wait_for(page, condition):
    for _ in range(1200):
        if condition():
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"it never happened. The page says: {page.locator('body').inner_text()}")


def first_of(page, requests):
    wait_for(page, lambda: requests)
    return requests.pop(0)
