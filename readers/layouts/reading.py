"""What a layout is asked, and what it answers."""

from dataclasses import dataclass, field
from pathlib import Path

from metric_learning.readers.images import Images

Parts = dict[str, Images]
"""By their names in `Dataset.parts`. One pile that nobody has split is called "train"."""


@dataclass(frozen=True)
class Reading:
    labelled: bool
    """For training or scoring. Otherwise all the images are wanted, in their order."""
    image_root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    ignore_annotations: bool = False
    remarks: list[str] = field(default_factory=list)
    """What was left out or assumed. The layouts add to it."""

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
