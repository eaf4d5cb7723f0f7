"""What a layout is asked, and what it answers."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Literal, TypeVar

from metric_learning.messages import examples
from metric_learning.readers.decode import Box
from metric_learning.readers.images import Images, Omission

Kind = Literal["benchmark", "list", "boxes", "pixels"]
Parts = dict[str, Images]
"""By their names in `Dataset.parts`. Images that nobody has split are called "train"."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class Reading:
    labelled: bool
    """For training or scoring. Otherwise all the images are wanted, in their order."""
    image_root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    ignore_label: Iterable = ()
    encoding: str | None = None
    ignore_annotations: bool = False
    boxed: bool = False
    """For a finder, which wants the parts but needs no labels."""
    remarks: list[str] = field(default_factory=list)
    """What was left out or assumed. The layouts add to it, and to what follows."""
    used: set[str] = field(default_factory=set)
    """The absolute paths of the lists and annotation files that were read."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """By absolute path, why a file of annotations was not taken for the folder's layout."""
    empty_photos: dict[str, list[str]] = field(default_factory=dict)
    """For each part, the photos that were annotated as holding nothing."""
    crowds: dict[str, list[Box]] = field(default_factory=dict)
    """By a photo's path, the regions that are full of unmarked things."""
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def in_parts(self) -> bool:
        return self.labelled or self.boxed

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def leave_out(self, what: str, places: Sequence[str], fix: str = "") -> None:
        """Whatever is not read is counted and named here."""
        if places:
            text = f"Left out each {what}: {len(places):,} ({examples(places)}). {fix}"
            self.remark(Omission(text.rstrip()))

    def use(self, file: str | Path) -> None:
        self.used.add(os.path.abspath(file))


def once_a_folder(look: Callable[[Path, Reading], Result]) -> Callable[[Path, Reading], Result]:
    """Keeps what was found on disk until the reading ends."""

    @wraps(look)
    def cached(folder: Path, reading: Reading) -> Result:
        if (look, folder) not in reading.cache:
            reading.cache[look, folder] = look(folder, reading)
        return reading.cache[look, folder]

    return cached
