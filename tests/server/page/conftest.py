import shutil
from contextlib import contextmanager

import pytest

from tests.server.servers import PATIENCE

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=100 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def watched_page(browser, **device):
    """Fails its test on a script's error, a breach of the policy or a request elsewhere."""
    problems = []
    with browser.new_context(reduced_motion="reduce", **device) as context:
        context.set_default_timeout(100 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda to: "//127.0.0.1:" in to.url or problems.append(to.url))
        yield page
    assert not problems


@pytest.fixture
def page(browser):
    with watched_page(browser, viewport={"width": 1000, "height": 700}) as opened:
        yield opened


@pytest.fixture
def phone(browser):
    with watched_page(browser, **PHONE) as opened:
        yield opened
