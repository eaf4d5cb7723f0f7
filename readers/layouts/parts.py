"""The names that people give to parts, and which parts go together."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.images import Images, Omission
from metric_learning.readers.labels import with_classes

File = TypeVar("File", str, Path)
PART_NAMES = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "val": "validation",
    "valid": "validation",
    "test": "test",
    "testing": "test",
    "query": "query",
    "queries": "query",
    "gallery": "gallery",
}


def by_part(named: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Those files or folders whose names are parts' names, in the usual order of the parts."""
    found: dict[str, Path] = {}
    for name, path in named:
        part = PART_NAMES.get(name.lower())
        if part in found:
            raise InputError(f"{found[part]} and {path} are both the {part} part. Move one away.")
        if part:
            found[part] = path
    return {part: found[part] for part in PART_NAMES.values() if part in found}


def part_in(name: str) -> str | None:
    """The part that a name such as instances_val2017 speaks of."""
    words = re.findall("[a-z]+", name.lower())
    return next((PART_NAMES[word] for word in words if word in PART_NAMES), None)


def one_for_each_part(files: list[Path], source: Path, kind: str) -> dict[str, list[Path]]:
    """By the part that each file's name, or else its folder's, speaks of."""
    named = [(part_in(file.stem) or file.parent.name, file) for file in files]
    chosen = by_part(named) if len(files) > 1 else {"train": files[0]}
    if len(chosen) < len(files):
        names = ", ".join(os.path.relpath(file, source) for file in files)
        raise InputError(
            f"{source} holds several {kind} files ({names}). Give --data the one to read, or put "
            "train, val or test in each one's name."
        )
    return {part: [file] for part, file in chosen.items()}


def grouped_by_part(files: Iterable[File], top: Path) -> dict[str, list[File]]:
    """By the first folder under `top` that names a part. Files in none are for training."""
    parts: dict[str, list[File]] = {}
    for file in files:
        steps = os.path.relpath(file, top).split(os.sep)[:-1]
        parts.setdefault(next(filter(None, map(part_in, steps)), "train"), []).append(file)
    return {part: parts[part] for part in PART_NAMES.values() if part in parts}


def assemble(
    layout: str, parts: dict[str, Images], place: Path, remarks: Iterable[str] = ()
) -> Dataset:
    """A training part with nothing beside it counts as data that has not been split."""
    parts, unclassed = with_classes(parts)
    remarks = [*remarks, *unclassed]
    if parts.keys() == {"train"}:
        return Dataset(layout, parts["train"], has_parts=False, remarks=tuple(remarks))
    for prefix in ("", "validation_"):
        for there, absent in (("query", "gallery"), ("gallery", "query")):
            if prefix + there in parts and prefix + absent not in parts:
                raise InputError(
                    f"{place} has a {there} part but no {absent} part. Add one, or make the "
                    f"{there} the test part, in which each image is sought among the others."
                )
    if "test" in parts and "query" in parts:
        remarks = [
            *remarks,
            Omission(f"{place}: query and gallery are the test, and `test` is left out."),
        ]
    return Dataset.from_parts(layout, parts, remarks)
