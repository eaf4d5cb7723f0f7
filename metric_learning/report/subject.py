"""What a report needs to know beyond the vectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image

OpenImage = Callable[[int], "Image"]


@dataclass(frozen=True)
class Subject:
    model: str
    data: str
    open_query: OpenImage | None = None
    open_gallery: OpenImage | None = None
    history: Sequence[Mapping[str, Any]] = ()
    """The rows of the run's metrics.jsonl."""
    remarks: Sequence[str] = ()
    """Sentences on what the score shows, and what it does not."""
    made_views: Sequence[tuple[str, Sequence[Callable[[], "Image"]]]] = ()
    """For a few labels of a catalogue: its picture, and then some of the views made from it."""
