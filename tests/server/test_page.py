"""The page's main paths, in Chromium, on the gallery that `serve` makes without --index."""

import base64
import re
import shutil

import pytest

from tests.server.servers import PATIENCE, noise, ok, send, serve_command, serving

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytest.importorskip("playwright", reason="needs Playwright")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium on the PATH")

from playwright.sync_api import expect, sync_playwright  # noqa: E402

MARKUP = '<img src=x onerror="document.title=1"> & #?/'
expect.set_options(timeout=1000 * PATIENCE / 5)


@pytest.fixture(scope="module")
def demo():
    with serve_command() as (_, client):
        yield client


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, a breach of the policy or a request elsewhere."""
    problems = []
    with browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE / 5)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda to: "//127.0.0.1:" in to.url or problems.append(to.url))
        yield page
    assert not problems


def visit(page, client, place=""):
    page.goto(f"{client.base_url}/#{place}")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def says(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def type_label(page, label):
    page.get_by_role("textbox", name="Label").fill(label)
    page.keyboard.press("Enter")


def undo(page):
    click(page, "Undo")
    says(page, "Undone")


def hand_over(page, event, content):
    """Drops or pastes a file."""
    script = """([event, bytes]) => {
      const data = new DataTransfer();
      data.items.add(new File([new Uint8Array(bytes)], "handed.png", { type: "image/png" }));
      const init = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      document.body.dispatchEvent(new (event === "drop" ? DragEvent : ClipboardEvent)(event, init));
    }"""
    page.evaluate(script, [event, list(content)])


def gallery(client):
    return ok(client.get("/v1/images?limit=1000"))


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("confidence", "tone", "words"), [(0.31, "unsure", "Only 31% sure"), (1, "found", "99% sure")]
)
def test_a_label_is_shown_with_no_more_certainty_than_it_has(page, demo, confidence, tone, words):
    known = base64.b64decode(ok(demo.get("/page/settings"))["examples"][0])
    (answer,) = ok(send(demo, "search", known))
    page.route("**/v1/search", lambda to: to.fulfill(json=[answer | {"confidence": confidence}]))
    visit(page, demo)
    click(page, "Example 1")
    expect(page.locator(f".verdict.{tone} p")).to_contain_text(words)


def test_search_compare_draw_a_box_and_file(page, demo):
    before = gallery(demo)
    known, *_, unknown = map(base64.b64decode, ok(demo.get("/page/settings"))["examples"])
    label = ok(send(demo, "search", known))[0]["label"]
    visit(page, demo)
    click(page, "Example 1")
    answer = page.locator(".verdict h1")
    expect(answer).to_have_text(label)
    page.locator(".candidate .tile").first.click()
    expect(page.locator("dialog .view img")).to_have_count(2)
    picture = page.locator("dialog .view img").first
    width = picture.bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").first.click()
    assert picture.bounding_box()["width"] == pytest.approx(1.5 * width, abs=1)
    click(page, f"Add under “{label}”")
    says(page, "Added 1 photo")
    assert gallery(demo)[-1] | {"id": 0} == before[0] | {
        "id": 0,
        "path": "example-1.png",
        "label": label,
    }
    undo(page)

    hand_over(page, "drop", b"no image")
    expect(page.get_by_role("alert")).to_contain_text("is not an image")
    hand_over(page, "paste", unknown)
    expect(answer).to_have_text(re.compile("Not sure: one of these|Not in the gallery"))
    shown = page.locator(".boxable img").bounding_box()
    page.mouse.move(shown["x"] + shown["width"] / 4, shown["y"] + shown["height"] / 4)
    page.mouse.down()
    page.mouse.move(shown["x"] + shown["width"] + 5, shown["y"] + shown["height"] * 3 / 4)
    with page.expect_response("**/v1/search") as search:
        page.mouse.up()
    assert search.value.json()[0]["box"] == pytest.approx([96, 72, 384, 216], abs=2)
    page.keyboard.press("ArrowLeft")
    with page.expect_response("**/v1/search") as search:
        page.keyboard.press("Enter")
    box = search.value.json()[0]["box"]
    assert box == pytest.approx([81, 72, 369, 216], abs=2)
    page.get_by_role("button", name=re.compile("Add under (another|a new) label")).click()
    type_label(page, MARKUP)
    says(page, MARKUP)
    assert (gallery(demo)[-1]["label"], gallery(demo)[-1]["box"]) == (MARKUP, box)
    undo(page)
    assert gallery(demo) == before


def test_every_change_to_the_gallery_can_be_undone(page, demo):
    before = gallery(demo)
    first, second = (row["label"] for row in ok(demo.get("/v1/labels?offset=3&limit=2")))
    visit(page, demo, "gallery")
    page.get_by_role("searchbox").fill("no such")
    expect(page.get_by_text("No label contains")).to_be_visible()
    page.get_by_role("searchbox").fill(first)
    expect(page.locator(".label")).to_have_count(1)
    page.locator(".label").click()
    expect(page.get_by_role("heading", name=first)).to_be_visible()

    files = [{"name": "<b>.png", "mimeType": "image/png", "buffer": x} for x in (noise(0), b"no")]
    page.locator("input[type=file]").set_input_files(files)
    says(page, "1 file failed")
    page.get_by_role("checkbox", name="<b>.png").check()
    click(page, "Attributes…")
    page.get_by_role("textbox", name="Name").fill("price")
    page.get_by_role("textbox", name="Value").fill(MARKUP)
    click(page, "Save")
    says(page, "Saved")
    assert gallery(demo)[-1]["attributes"] == {"price": MARKUP}
    page.get_by_role("checkbox", name="<b>.png").check()
    click(page, "Move…")
    type_label(page, second)
    says(page, "Moved 1 photo")
    assert gallery(demo)[-1]["label"] == second
    page.get_by_role("checkbox").first.check()
    click(page, "Delete")
    says(page, "Deleted 1 photo")
    for name, done in ((MARKUP, "Renamed"), (second, "Merged")):
        click(page, "Rename or merge…")
        type_label(page, name)
        says(page, done)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
    click(page, "Delete label")
    says(page, "Deleted")
    assert not {first, second, MARKUP} & {record["label"] for record in gallery(demo)}
    for done in (f"Deleted “{second}", "Merged", "Renamed", "Deleted 1", "Moved", "Saved", "Added"):
        page.keyboard.press("Control+z")
        says(page, f"Undone: {done}")
    assert gallery(demo) == before


def test_the_matches_stay_put_when_the_focus_leaves_the_photo(page, demo):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, demo)
    page.get_by_role("button", name="Example 1").press("Enter")
    match, keys = page.locator(".candidate .tile").first, page.locator(".by-keys")
    page.locator(".boxable").focus()
    expect(keys).to_be_visible()
    match.click()
    expect(page.locator("dialog .view img")).to_have_count(2)


def test_review_by_keys_on_a_phone(page, demo):
    page.set_viewport_size({"width": 360, "height": 700})
    start = ok(demo.get("/v1/review"))
    assert all(start["left"].values())
    visit(page, demo, "review")

    def press(key, decided):
        expect(page.locator(".pair img")).to_have_count(2)
        with page.expect_response(re.compile(r"v1/review\?")):
            page.keyboard.press(key)
        expect(page.locator(".progress")).to_contain_text(f"{decided} decided")

    press("s", 1)
    expect(page.locator(".progress")).to_contain_text(f"{start['identities'] + 1} identities")
    press("u", 0)
    assert ok(demo.get("/v1/review")) == start
    shown = page.locator(".pair").inner_text()
    press("k", 0)
    assert page.locator(".pair").inner_text() != shown
    press("d", 1)
    assert ok(demo.get("/v1/review"))["unlabelled"] == start["unlabelled"]
    assert fits_the_screen(page)
    with page.expect_download() as download:
        click(page, "Download CSV")
    assert download.value.path().read_bytes() == demo.get("/v1/images.csv").content
    for place, content in (("gallery", ".label"), ("gallery?label=", ".photo"), ("", ".dropzone")):
        visit(page, demo, place)
        expect(page.locator(content).first).to_be_visible()
        assert fits_the_screen(page)


def test_a_token_many_labels_read_only_and_a_server_that_is_gone(page, index):
    index.add([noise(seed) for seed in range(150)], [f"thing {seed:03}" for seed in range(150)])
    with serving(index, "the-right-token", read_only=True) as client:
        visit(page, client, "gallery")
        page.get_by_label("Token").fill("a-wrong-one")
        click(page, "Open")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        page.get_by_label("Token").fill("the-right-token")
        click(page, "Open")
        expect(page.locator(".label img").first).to_be_visible()
        expect(page.locator(".label")).to_have_count(60)
        page.locator(".label").last.scroll_into_view_if_needed()
        expect(page.locator(".label")).to_have_count(120)
        expect(page.get_by_role("button", name="Add photos")).to_have_count(0)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
