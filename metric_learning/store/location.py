"""Where an index is: a folder, or a database's URL, whose password is never shown or stored."""

import hashlib
import os
import re
from pathlib import Path

DATABASE_FILE = "index.sqlite"
FORMAT_1_FILE = "index.json"
# A Path keeps only one of the two slashes.
_SCHEME = re.compile(r"postgres(?:ql)?://?", re.IGNORECASE)


def is_url(location: str | os.PathLike) -> bool:
    return _SCHEME.match(os.fspath(location)) is not None


def without_password(location: str | os.PathLike) -> str:
    text = os.fspath(location)
    if not is_url(text):
        return text
    text = re.sub(r"(?<=[?&])(?:ssl)?password=[^&]*&?", "", text).rstrip("?&")
    return re.sub(r"^([^/]*/+[^:/]*):.*@", r"\1@", text, flags=re.DOTALL)


def without_passwords(message: str) -> str:
    """For text that quotes what was typed, where a URL may stand in the wrong place."""
    return re.sub(rf"(?i){_SCHEME.pattern}\S+", lambda url: without_password(url[0]), message)


def as_path(location: str | os.PathLike) -> Path:
    """The URL as an option that is printed and saved. `full_url` gives its password back.

    The password stays in the environment, where a run's other processes find it too.
    """
    url = os.fspath(location)
    path = Path(without_password(url).replace(":///", "://@/", 1))
    if without_password(url) != url:
        os.environ[_variable(path)] = url
    return path


def full_url(location: str | os.PathLike) -> str:
    url = os.environ.get(_variable(location), os.fspath(location))
    return _SCHEME.sub("postgresql://", url, count=1)


def _variable(location: str | os.PathLike) -> str:
    return f"METRIC_LEARNING_URL_{hashlib.sha256(os.fsencode(location)).hexdigest()[:16]}"
