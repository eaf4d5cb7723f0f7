"""What a person does in the page."""

import io
import time
from weakref import WeakKeyDictionary

import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect

MARKUP = '<img src=x onerror="document.title=1"> & #?/'
DOUBLE_TAP_SECONDS = 0.5
_clicked_at = WeakKeyDictionary()


def visit(page, client, place=""):
    page.goto(f"{client.base_url}/#{place}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click(page, name):
    """No sooner after the last than a person would, since the page drops half of a double tap."""
    time.sleep(max(0, _clicked_at.get(page, 0) + DOUBLE_TAP_SECONDS - time.monotonic()))
    button(page, name).first.click()
    _clicked_at[page] = time.monotonic()


def says(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def type_label(page, label):
    page.get_by_role("textbox", name="Label").fill(label)
    page.keyboard.press("Enter")


def undo(page):
    page.keyboard.press("Control+z")
    says(page, "Undone")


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


def first_of(page, requests):
    for _ in range(600):
        if requests:
            return requests.pop(0)
        page.wait_for_timeout(50)
    raise AssertionError("no request came")
