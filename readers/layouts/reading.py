"""What a layout is asked, and what it answers."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from metric_learning.errors import InputError
from metric_learning.readers.images import Images

Kind = Literal["benchmark", "list", "boxes", "pixels"]
Parts = dict[str, Images]
"""By their names in `Dataset.parts`. Images that nobody has split are called "train"."""


@dataclass(frozen=True)
class Listing:
    """What lies under a folder, at any depth."""

    files: list[tuple[str, str]]
    """Each file, sorted, and the path of its folder from there."""
    loops: list[str]
    """Links that lead in a circle."""
    refusals: list[InputError]
    """For the folders that may not be read."""


@dataclass(frozen=True)
class Reading:
    labelled: bool
    """For training or scoring. Otherwise all the images are wanted, in their order."""
    image_root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    ignore_annotations: bool = False
    boxed: bool = False
    """For a finder, which wants the parts but needs no labels."""
    remarks: list[str] = field(default_factory=list)
    """What was left out or assumed. The layouts add to it, and to what follows."""
    used: set[str] = field(default_factory=set)
    """The absolute paths of the lists and annotation files that were read."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """By absolute path, why a file was not taken for the folder's layout."""
    empty_photos: dict[str, list[str]] = field(default_factory=dict)
    """For each part, the photos that were annotated as holding nothing."""
    listings: dict[Path, Listing] = field(default_factory=dict)
    """The files under each folder that was searched, so that none is searched twice."""

    @property
    def in_parts(self) -> bool:
        return self.labelled or self.boxed

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def use(self, file: str | Path) -> None:
        self.used.add(os.path.abspath(file))
