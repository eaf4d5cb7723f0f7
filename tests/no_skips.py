"""With `pytest -p tests.no_skips` a skip fails, for machines that have all that the tests need."""

import re

import pytest

MAY_SKIP = re.compile(r"needs .*\bnamespace\b")
"""The right to make one comes from the kernel, and cannot be installed."""


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not MAY_SKIP.search(reason):
            report.outcome, report.longrepr = "failed", f"Nothing may be skipped here. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
