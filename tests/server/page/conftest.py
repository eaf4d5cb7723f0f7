import shutil
from contextlib import contextmanager
from functools import cache

import pytest

from tests.server.servers import PATIENCE

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
DESK = {"viewport": {"width": 1000, "height": 700}}
LAUNCHES = {
    "chromium": (("chromium", "chromium-browser"), {"args": ["--disable-gpu"]}),
    "firefox": (("firefox-esr", "firefox"), {"channel": "moz-firefox"}),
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

    expect.set_options(timeout=100 * PATIENCE)
    with sync_playwright() as playwright:
        yield launched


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


@pytest.fixture(params=LAUNCHES)
def page(browsers, request):
    with watched_page(browsers(request.param), **DESK) as opened:
        yield opened


@pytest.fixture
def desk(browsers):
    """For what only Chromium lets a test do, such as to drop files or hold back a request."""
    with watched_page(browsers("chromium"), **DESK) as opened:
        yield opened


@pytest.fixture
def phone(browsers):
    with watched_page(browsers("chromium"), **PHONE) as opened:
        yield opened
