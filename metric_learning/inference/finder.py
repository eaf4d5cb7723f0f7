"""A finder in use: it gives boxes around things, whatever their class."""

import logging
import os
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from metric_learning.config.serving import ServingOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.inference.embedder import LoadedModel, model_and_options
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.inference.tiles import LEAST_SCORE, MOST_THINGS, find_things
from metric_learning.metrics.boxes import LEAST_OVERLAP, Found
from metric_learning.readers.images import Images

__all__ = ["Finder", "Found"]
logger = logging.getLogger(__name__)


class Finder(LoadedModel):
    """Finds the things in photos, for any number of threads. Make one with `Finder.load`."""

    _task = "find"
    _refusal = (
        "is an embedding model: it gives vectors, and this needs boxes. Give a finder, which "
        "`train --task find` makes."
    )

    @classmethod
    def load(cls, checkpoint: str | os.PathLike, **options: Any) -> "Finder":
        """A checkpoint, a run's folder or an export. `options` are precision, threads and so on."""
        chosen = validated(ServingOptions, {"checkpoint": checkpoint, **options})
        return cls(*model_and_options(chosen))

    @property
    def threshold(self) -> float:
        """The score from which a box counts. The run chose it on held-out photos."""
        return self.model.box_threshold

    def find(
        self, images: Pictures, *, least_score: float | None = None, overlap: float = LEAST_OVERLAP
    ) -> list[Found]:
        """The things in each photo, best first. A photo that a table lists twice counts once.

        `least_score` replaces `threshold`. Of two boxes that overlap by more than `overlap`
        only the better is kept, so a higher value keeps alternatives.
        """
        least = self.threshold if least_score is None else least_score
        if not (0 <= least <= 1 and 0 <= overlap <= 1):
            raise InputError("least_score and overlap are shares. Give numbers from 0 to 1.")
        parts = [x if x.boxes is None else _whole_photos(x) for x in as_parts(images)]
        photos = [(part, index) for part in parts for index in range(len(part))]
        bar = tqdm(photos, "finding", leave=False, disable=None, delay=1)
        return [self._in_photo(*photo, max(least, LEAST_SCORE), overlap) for photo in bar]

    def _in_photo(self, photos: Images, index: int, least_score: float, overlap: float) -> Found:
        run, shape = self.runtime.run, self.model.fit.shape
        found = find_things(run, shape, photos, index, least_score, overlap)
        if len(found) > MOST_THINGS and found.scores[-1] >= self.threshold:
            logger.warning(
                "%s holds more than %d things, so only the best are given. Photograph it in parts.",
                *(photos.paths[index], MOST_THINGS),
            )
        return found.take(slice(MOST_THINGS))


def _whole_photos(things: Images) -> Images:
    photos = replace(things, boxes=None)
    return photos.take([*{photos.key(row): row for row in range(len(photos))}.values()])
