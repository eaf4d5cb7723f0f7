import shutil
import subprocess
import sys
from pathlib import Path

from tests.runs import finish, start, tiny_flags

ROOT = Path(__file__).parents[2]


def test_a_wheel_trains_beside_a_users_own_losses_py(patterns, tmp_path, monkeypatch):
    leave_out = shutil.ignore_patterns(
        ".*", "__pycache__", "build", "*.egg-info", "output", "output[0-9]*"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=leave_out)
    site, work = tmp_path / "site", tmp_path / "work"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    assert not (site / "losses").exists()
    for folder in ("metric_learning", "losses", "readers"):
        installed = site / "metric_learning" / folder.removeprefix("metric_learning")
        files = [path.relative_to(source / folder) for path in (source / folder).rglob("*")]
        assert files
        assert [file for file in files if not (installed / file).exists()] == []

    work.mkdir()
    for name in ("losses.py", "readers.py"):
        (work / name).write_text("raise SystemExit('the wrong module was imported')")
    monkeypatch.chdir(work)
    out, _ = finish(start(tiny_flags(patterns, "output"), PYTHONPATH=str(site)))
    assert "Trained for 6" in out
    assert "commit" not in out  # which the checkout's code would print
