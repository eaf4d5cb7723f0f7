import os
import subprocess
import sys
from pathlib import Path

import pytest

from metric_learning import InputError
from metric_learning.models import hub
from tests.downloads import downloaded

SKIPS = """
import pytest

@pytest.fixture
def database():
    pytest.skip("needs a database")

def test_fixture(database): pass
def test_body(): pytest.importorskip("no_such_package")
@pytest.mark.skipif(True, reason="needs a browser")
def test_mark(): pass
def test_allowed(): pytest.skip("needs a mount namespace")
"""


def test_every_kind_of_skip_fails_but_one_for_a_namespace(tmp_path):
    (tmp_path / "test_each.py").write_text(SKIPS)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('no_such_package')")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-ptests.no_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "1 failed, 1 skipped, 3 errors" in done.stdout


def test_downloaded_weights_that_cannot_be_read_are_no_reason_to_skip(tmp_path, monkeypatch):
    (tmp_path / hub.HUB_FILE).write_bytes(b"damaged")
    monkeypatch.setattr(hub.Repository, "weights", lambda self: tmp_path / hub.HUB_FILE)
    with pytest.raises((InputError, pytest.skip.Exception)) as raised:
        downloaded("facebook/dinov2-small")
    assert raised.type is InputError
