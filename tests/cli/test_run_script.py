"""run.sh's choice of a Python, with stand-ins that claim a version and install nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STAND_IN = """#!{python} -S
import platform, sys
if sys.argv[1] == "-m":
    sys.exit("made the environment with {name}")
sys.version_info, code, sys.argv = {version}, sys.argv[2], sys.argv[2:]
platform.python_version = lambda: "%d.%d" % sys.version_info
platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}
exec(code)
"""


def stderr_of(folder, pythons, system="Linux", machine="x86_64", **environment):
    for name in ("run.sh", "setup.py"):
        shutil.copy(ROOT / name, folder)
    for tool in ("bash", "cksum", "dirname", "readlink"):
        (folder / tool).symlink_to(shutil.which(tool))
    for name, version in pythons.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        claims = {"name": name, "version": version, "system": system, "machine": machine}
        (folder / name).write_text(STAND_IN.format(python=sys.executable, **claims))
        (folder / name).chmod(0o755)
    environment["PATH"] = str(folder)
    done = subprocess.run([folder / "run.sh"], env=environment, capture_output=True, text=True)
    assert done.returncode == (2 if done.stderr.startswith("error") else 1)
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("pythons", "others", "expected"),
    [
        ({"python3": (3, 13), "python3.12": (3, 12)}, {}, "with python3$"),
        ({"python3": (3, 14), "python3.11": (3, 11)}, {}, "with python3.11$"),
        ({"python3": (3, 9), "python3.13": (3, 13)}, {}, "with python3.13$"),
        ({"python3": (3, 12)}, {"system": "Darwin", "machine": "arm64"}, "with python3$"),
        ({"python3": (3, 14)}, {}, "Python 3.14, but 3.10 to 3.13 is needed"),
        ({"python3": (3, 12), "new": (3, 14)}, {"PYTHON": "new"}, "Python 3.14, but"),
        ({"python3": (3, 12), ".venv/bin/python": (3, 14)}, {}, "Delete"),
        ({"python3": (3, 12)}, {"machine": "aarch64"}, "no wheel for Linux on aarch64"),
        ({"python3": (3, 12)}, {"system": "Darwin"}, "no wheel for Darwin on x86_64"),
        ({}, {}, "python3 cannot be run"),
    ],
)
def test_it_picks_a_python_or_says_why_not_in_one_line(tmp_path, pythons, others, expected):
    assert expected in stderr_of(tmp_path, pythons, **others) + "$"
