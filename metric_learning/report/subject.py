"""What a report needs to know beyond the vectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image

    from metric_learning.checkpoint.lineage import Question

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
    question: "Question | None" = None
    """None for vectors from anywhere, of which nobody knows what they were trained on."""
    made_views: Sequence[tuple[str, Sequence[Callable[[], "Image"]]]] = ()
    """For a few labels of a catalogue: its picture, and then some of the views made from it."""
