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
    tried_best: bool = False
    """Whether the model came from the recipe `best`, which the report then does not advise."""
