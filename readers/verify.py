"""Finds the images that cannot be read, before any long work starts."""

import logging
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import counted, quoted
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.decode import A_VIDEO, NOT_FOUND, VIDEO_ADVICE, UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import locate
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.photos import BoxedPhotos

Data = TypeVar("Data", Dataset, Images)
_SHOWN = 20  # files in a message


@dataclass(frozen=True)
class BadFile:
    images: Images
    index: int
    reason: str

    def __str__(self) -> str:
        path = quoted(self.images.paths[self.index])
        return f"{self.images.place(self.index)}{path} {self.reason}"


def bad_files(images: Images) -> list[BadFile]:
    """Decodes every file to its end, since only that shows a truncation; JPEGs at an eighth."""

    def fault(index: int) -> BadFile | None:
        try:
            images.decode(index, lambda width, height: 0.0)
        except UnreadableImage as error:
            return BadFile(images, index, error.reason)
        return None

    if images.arrays is not None:
        return []
    return [bad for bad in for_each_image(fault, len(images), "checking images") if bad]


def verified(data: Data, skip_unreadable: bool) -> Data:
    """The data without its unreadable images if they may be skipped, else an error naming them."""
    parts = {"data": data} if isinstance(data, Images) else data.parts()
    faults = {name: bad_files(part) for name, part in parts.items()}
    bad = [file for files in faults.values() for file in files]
    if not bad:
        return data
    emptied = [name for name, part in parts.items() if len(faults[name]) == len(part)]
    if emptied or not skip_unreadable:
        fix = "Replace or remove them, or pass --skip_unreadable to leave them out."
        # A file that was named among others is all of its part, and may still be skipped.
        if emptied and (skip_unreadable or not isinstance(data, Images)):
            fix = f"That leaves no image in the {emptied[0]}{'' if 'data' in parts else ' part'}."
        if any(file.reason == A_VIDEO for file in bad):
            fix = VIDEO_ADVICE
        if any(locate.is_link(file.images.paths[file.index]) for file in bad):
            fix += "\nNo link is fetched. Download the pictures into the table's folder, or "
            fix += "into --image_root, under the names that their links have."
        elif any(
            file.reason == NOT_FOUND and (file.images.listed_in or file.images.boxes is not None)
            for file in bad
        ):
            fix += "\nPaths are relative to the list's folder; --image_root sets another, "
            fix += "in which paths from another machine are also sought."
        cause = f"{counted(len(bad), 'image')} cannot be read:\n{_listing(bad)}"
        refusal = InputError(cause, advice=f"\n{fix}")
        refusal.code = UnreadableImage.code
        raise refusal
    logging.getLogger(__name__).warning(
        "Skipped %s:\n%s", counted(len(bad), "unreadable image"), _listing(bad)
    )
    kept = {
        name: part.take(np.delete(np.arange(len(part)), [file.index for file in faults[name]]))
        for name, part in parts.items()
    }
    if isinstance(data, Images):
        return kept["data"]
    readable = Dataset.from_parts(data.layout, kept)
    return replace(data, train=readable.train, validation=readable.validation, test=readable.test)


def verified_photos(part: BoxedPhotos, skip_unreadable: bool) -> BoxedPhotos:
    readable = set(verified(part.photos, skip_unreadable).paths)
    return part.take([path in readable for path in part.photos.paths])


def _listing(bad: list[BadFile]) -> str:
    lines = [f"  {file}" for file in bad[:_SHOWN]]
    if len(bad) > _SHOWN:
        lines.append(f"  and {len(bad) - _SHOWN:,} more; `metric-learning check --json` lists all")
    return "\n".join(lines)
