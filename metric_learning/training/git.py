"""The state of a git checkout: this package's, or the user's own project's."""

import shutil
import subprocess
from pathlib import Path


def commit_of(folder: Path) -> str:
    """Empty without git, outside a checkout, and before its first commit."""
    return _git(folder, "rev-parse", "--verify", "HEAD").decode().strip()


def changes_of(folder: Path) -> bytes:
    """To the tracked files, for `git apply` whatever the user's own settings for diffs."""
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--binary")
    return _git(folder, "diff", *plain, "--src-prefix=a/", "--dst-prefix=b/", "HEAD", "--")


def snapshot_of(folder: Path) -> bytes:
    """A patch, under the commit that it applies to and the names of the untracked files."""
    listing = ("ls-files", "--others", "--exclude-standard", "--directory", "--full-name", ":/")
    untracked = [b"untracked " + name for name in _git(folder, *listing).splitlines()]
    return b"\n".join([f"commit {commit_of(folder)}".encode(), *untracked, b"", changes_of(folder)])


def _git(folder: Path, *arguments: str) -> bytes:
    if not shutil.which("git"):
        return b""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, check=False)
    return b"" if done.returncode else done.stdout
