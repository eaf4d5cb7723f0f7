import shutil
from contextlib import contextmanager
from functools import cache

import pytest

from tests.server.servers import PATIENCE

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
DESK = {"viewport": {"width": 1000, "height": 700}}
# Without a screen, Firefox says that it has no mouse. 6 is a fine pointer that can hover.
MOUSE = {"ui.primaryPointerCapabilities": 6, "ui.allPointerCapabilities": 6}
LAUNCHES = {
    "chromium": (("chromium", "chromium-browser"), {"args": ["--disable-gpu"]}),
    "firefox": (
        ("firefox-esr", "firefox"),
        {"channel": "moz-firefox", "firefox_user_prefs": MOUSE},
    ),
}


@pytest.fixture(scope="package")
def browsers():
    """Gives the system's own browser of a name, started on first use."""
    from playwright.sync_api import expect, sync_playwright

    @cache
    def launched(name):
        programs, options = LAUNCHES[name]
        if not (path := next(filter(None, map(shutil.which, programs)), None)):
            pytest.skip(f"needs {name} on the PATH")
        return getattr(playwright, name).launch(executable_path=path, **options)

    expect.set_options(timeout=200 * PATIENCE)
    with sync_playwright() as playwright:
        yield launched


@contextmanager
def watched_page(browser, **device):
    """Fails its test on a script's error, a breach of the policy or a request elsewhere."""
    problems = []
    with browser.new_context(reduced_motion="reduce", **device) as context:
        context.set_default_timeout(200 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda to: "//127.0.0.1:" in to.url or problems.append(to.url))
        yield page
    assert not problems


@pytest.fixture
def page(browsers, request):
    with watched_page(browsers(getattr(request, "param", "chromium")), **DESK) as opened:
        yield opened


@pytest.fixture
def phone(browsers):
    with watched_page(browsers("chromium"), **PHONE) as opened:
        yield opened
