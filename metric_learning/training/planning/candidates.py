"""The backbones, weights and geometries among which a run may choose."""

import math
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from metric_learning.config.choices import Choices
from metric_learning.config.images import ResizeMode
from metric_learning.models.table import MODELS, Shape
from metric_learning.training.planning.layers import Layer

WIDEST = 3
"""A frame is at most this many times as wide as it is high, or the other way round."""
NOTICEABLE = math.log(1.2)
"""Proportions that differ by less than this give nearly the same picture."""


@dataclass(frozen=True)
class Candidate:
    model: str
    pretrained_model: str
    image_shape: Shape
    resize_mode: ResizeMode

    @property
    def cost(self) -> float:
        """In proportion to the arithmetic of embedding one image."""
        variant = MODELS[self.model].variant
        assert variant is not None
        return (
            math.prod(self.image_shape[1:]) * variant.depth * (variant.width / variant.patch) ** 2
        )

    def __str__(self) -> str:
        _, height, width = self.image_shape
        return f"{self.pretrained_model}, {self.resize_mode} to {width} x {height}"


def frame(model: str, side: float, aspect: float) -> Shape:
    """Whole patches, no more than a square of this side holds, about `aspect` times as wide."""
    patch = MODELS[model].side_multiple
    patches = max(1, round(side / patch)) ** 2
    rows = max(1, round(math.sqrt(patches / min(max(aspect, 1 / WIDEST), WIDEST))))
    return 3, rows * patch, max(1, patches // rows) * patch


class Candidates:
    """What the user has set stays as it is in every one."""

    def __init__(self, choices: Choices, given: Layer, model: str, aspects: np.ndarray) -> None:
        """`model` is the recipe's or the user's. `aspects` are the photos' widths over heights."""
        self._choices, self._given, self._model = choices, given, model
        self._log_aspects = np.log(aspects)
        self._usual_aspect = float(np.exp(np.median(self._log_aspects)))

    def first(self) -> list[Candidate]:
        """The first backbone's weights, on the whole photo. The first of these is the default."""
        return self._weights_of(self._model, self._usual_aspect, "stretch")

    def geometries(self, best: Candidate) -> list[Candidate]:
        """The photo's centre square, where that is another picture."""
        if not self._choices.tries_geometries or "resize_mode" in self._given:
            return []
        square = self._given.get("image_shape", frame(best.model, self._sides(best.model)[0], 1))
        misfits = np.abs(self._log_aspects - math.log(square[2] / square[1]))
        is_other = np.quantile(misfits, 0.75) > NOTICEABLE
        return [replace(best, image_shape=square, resize_mode="crop")] if is_other else []

    def other_backbones(self, best: Candidate) -> list[Candidate]:
        """In the geometry that suited the first, where trying geometries costs least."""
        if self._given.keys() & {"model", "pretrained_model"}:
            return []
        _, height, width = best.image_shape
        others = [model for model in self._choices.sides if model != self._model]
        found = [self._weights_of(model, width / height, best.resize_mode) for model in others]
        return sorted(chain(*found), key=lambda candidate: candidate.cost)

    def larger(self, best: Candidate) -> list[Candidate]:
        _, height, width = best.image_shape
        sides = () if "image_shape" in self._given else self._sides(best.model)[1:]
        return [replace(best, image_shape=frame(best.model, s, width / height)) for s in sides]

    def at_least(self, best: Candidate, side: int) -> Candidate:
        if "image_shape" in self._given or side not in self._sides(best.model):
            return best
        _, height, width = best.image_shape
        enlarged = replace(best, image_shape=frame(best.model, side, width / height))
        return max(best, enlarged, key=lambda candidate: candidate.cost)

    def _weights_of(self, model: str, aspect: float, mode: ResizeMode) -> list[Candidate]:
        entry, given = MODELS[model], self._given
        if entry.knows_one_shape:
            aspect, mode = 1, "stretch"
        shape = given.get("image_shape", frame(model, self._sides(model)[0], aspect))
        if any(side % entry.side_multiple for side in shape[1:]):
            return []
        named = given.get("pretrained_model")
        return [
            Candidate(model, str(weights), shape, given.get("resize_mode", mode))
            for weights in ([named] if named else [entry.pretrained, *entry.other_weights])
        ]

    def _sides(self, model: str) -> tuple[int, ...]:
        usual = next(iter(self._choices.sides.values()))[:1]
        return self._choices.sides.get(model, usual)
