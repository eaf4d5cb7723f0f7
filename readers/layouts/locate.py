"""Finds the images that a file lists, which are seldom where it says."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from metric_learning.messages import quoted
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.layouts.reading import Reading

_SAMPLE, _MOST_DROPPED = 20, 32
_FROM_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|\w+://")
_OF_A_TOOL = re.compile(r"\.\./|data/|images/+\d+/|.*/upload/")
_LINK = re.compile(r"(https?://[^?#]*).*")
_LABEL_STUDIO_LOCAL = re.compile(r"(?:.*/)?data/local-files/\?d=(.+)")
_LABEL_STUDIO_UPLOAD = re.compile(r".*/upload/(?:\d+/)?[0-9a-f]{4,8}-([^/]+)")


@dataclass(frozen=True)
class _Rule:
    """One way from a listed name to a path. A file gets one, so no image takes another's place."""

    prefix: str
    dropped: int = 0
    """Leading folders of the name."""
    suffix: str = ""
    as_uploaded: bool = False
    """Undoes Label Studio's renaming, or drops a link's query."""

    def __call__(self, name: str) -> str:
        for form in (_LABEL_STUDIO_LOCAL, _LABEL_STUDIO_UPLOAD, _LINK) if self.as_uploaded else ():
            if match := form.fullmatch(name):
                name = unquote(match[1])
                break
        if self.dropped:
            name = name.split("/", self.dropped)[-1]
        return self.prefix + name + self.suffix


def located(
    names: Sequence[str], file: Path, reading: Reading, folders: Sequence[Path] = ()
) -> list[str]:
    """The paths that `file` lists, as they can be opened from the working directory.

    They start from --image_root or the file's folder. Only if a sample of them leads nowhere are
    `folders`, and the usual ones beside the file, tried.
    """
    names = [name.strip().replace("\\", "/").removeprefix("./") for name in names]
    root = reading.image_root or file.parent
    usual = [root / name for name in (file.stem, f"{file.stem}_images", "images")]
    usual += [root / "images" / file.stem, root / file.stem / file.stem]
    others = usual if reading.image_root else [*folders, *usual]
    prefixes = [_prefix(root), *(_prefix(other) for other in others if os.path.isdir(other))]
    foreign = [bool(_FROM_ELSEWHERE.match(name)) for name in names]
    rules = {}
    for kind in set(foreign):
        alike = [name for name, other in zip(names, foreign, strict=True) if other == kind]
        sample = alike[:: -(-len(alike) // _SAMPLE)]
        as_written = _Rule("" if kind else prefixes[0])
        is_moved = kind or bool(_OF_A_TOOL.match(sample[0]))
        rules[kind] = rule = _best_rule(sample, as_written, prefixes, is_moved, set(alike))
        if rule != as_written and not (folders and rule == _Rule(rule.prefix)):
            reading.remark(f"{file}: {quoted(sample[0])} is read as {quoted(rule(sample[0]))}.")
    return [rules[kind](name) for name, kind in zip(names, foreign, strict=True)]


def _prefix(folder: Path) -> str:
    return "" if folder == Path() else os.path.join(folder, "")


def _best_rule(
    sample: list[str], as_written: _Rule, prefixes: list[str], foreign: bool, names: set[str]
) -> _Rule:
    def hits(rule: _Rule) -> int:
        return sum(os.path.isfile(path) for path in set(map(rule, sample)))

    if hits(as_written):
        return as_written
    depth = min(max(name.count("/") for name in sample), _MOST_DROPPED) if foreign else 0
    bare = not sample[0].lower().endswith(EXTENSIONS)
    suffixes = ["", *EXTENSIONS, *map(str.upper, EXTENSIONS)] if bare else [""]
    rules = [
        _Rule(prefix, dropped, suffix, as_uploaded)
        for as_uploaded in ((False, True) if foreign else (False,))
        for dropped in range(depth + 1)
        for prefix in prefixes
        for suffix in suffixes
    ]
    best = max(rules, key=hits)
    keeps_apart = len(set(map(best, names))) == len(names)
    return best if keeps_apart and 2 * hits(best) >= len(set(sample)) else as_written
