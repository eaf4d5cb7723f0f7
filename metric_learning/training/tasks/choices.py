"""Lets the training classes choose the backbone, the frame and the effort, before any step."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from metric_learning.checkpoint.format import DataRecord
from metric_learning.config.choices import Choices, Effort
from metric_learning.config.model import DeviceOptions
from metric_learning.config.serving import RuntimeOptions
from metric_learning.config.training import Config
from metric_learning.config.validation import given_values
from metric_learning.evaluation.choosing import Candidate, choose_backbone
from metric_learning.models.table import MODELS, Shape
from metric_learning.readers.dataset import Dataset
from metric_learning.training.planning.layers import Layer

MEASURED_PHOTOS = 100
"""Whose proportions give the frame's."""
WIDEST = 3
"""A frame is at most this many times as wide as it is high, or the other way round."""
NOTICEABLE = math.log(1.2)
"""Proportions that differ by less than this give nearly the same picture."""
UNKNOWN_SCORE = 0.5
"""The MAP@R that sets the effort where too few classes are there to measure it."""


class Chosen(NamedTuple):
    options: Layer
    summary: str
    record: dict[str, Any]
    """For choice.json."""


def choose(
    choices: Choices, given: Layer, stated: Config, dataset: Dataset, data: DataRecord
) -> Chosen:
    """By the training part alone. What the user has set stays as it is in every candidate."""
    images = dataset.train
    assert images is not None
    rows = np.random.default_rng(stated.seed).permutation(len(images))[:MEASURED_PHOTOS].tolist()
    sizes = np.array([images.decode(row, lambda *sides: 128 / min(sides)).size for row in rows])
    aspects = np.log(sizes[:, 0] / sizes[:, 1])
    is_free = not given.keys() & {"model", "pretrained_model"}
    firsts = _firsts(choices, given, [*choices.sides] if is_free else [stated.model], aspects)
    choice = choose_backbone(images, runtime_options(stated), firsts, choices.images, stated.seed)
    if not choice.is_guess and "pretrained_model" not in given:
        others = MODELS[choice.chosen.model].other_weights
        choice.compare(replace(choice.chosen, pretrained_model=each) for each in others)
    if not choice.is_guess and choices.tries_crop and "resize_mode" not in given:
        choice.compare(_cropped(choice.chosen, given, aspects))

    chosen = choice.chosen
    score = UNKNOWN_SCORE if choice.is_guess else choice.trials[chosen]
    effort = choices.effort_for(chosen.model, score, data.is_catalogue)
    _, height, width = chosen.image_shape
    if effort.side and "image_shape" not in given:
        chosen = replace(chosen, image_shape=frame(chosen.model, effort.side, width / height))
    options = asdict(chosen) | _options_of(effort, stated)
    if effort.training_scale < 1 and "image_shape" not in given:
        side = effort.training_scale * math.sqrt(math.prod(chosen.image_shape[1:]))
        options["stages"] = [{"after": 0, "image_shape": frame(chosen.model, side, width / height)}]
    choice.embedder.choose_precision(images)
    if choice.embedder.precision == "int8":
        options["precision"] = "int8"  # for the layers that need no gradient
    name = "contrast" if choice.is_guess else "map@r"
    tried = [asdict(each) | {name: value} for each, value in choice.trials.items()]
    record = {"chosen": asdict(chosen), "candidates": tried}
    return Chosen(Layer("that choice", options), choice.summary, record)


def usual_effort(choices: Choices, stated: Config, data: DataRecord) -> Layer:
    """For a run whose model is settled by the checkpoint that it starts from."""
    effort = choices.effort_for(stated.model, UNKNOWN_SCORE, data.is_catalogue)
    return Layer(f"the recipe's effort for {stated.model}", _options_of(effort, stated))


def _options_of(effort: Effort, stated: Config) -> dict[str, Any]:
    options = given_values(effort.options)
    return {"iter_num_range": stated.iter_num_range} | options if "epochs" in options else options


def frame(model: str, side: float, aspect: float) -> Shape:
    """Whole patches, no more than a square of this side holds, about `aspect` times as wide."""
    patch = MODELS[model].side_multiple
    patches = max(1, round(side / patch)) ** 2
    rows = max(1, round(math.sqrt(patches / min(max(aspect, 1 / WIDEST), WIDEST))))
    return 3, rows * patch, max(1, patches // rows) * patch


def runtime_options(config: Config) -> RuntimeOptions:
    device = {name: getattr(config, name) for name in DeviceOptions.model_fields}
    return RuntimeOptions(**device, batch_size=config.test_batch_size)


def _firsts(
    choices: Choices, given: Layer, models: list[str], aspects: np.ndarray
) -> Iterator[Candidate]:
    """Each backbone on the whole photo, in the photos' usual proportions if it knows others."""
    for model in models:
        entry, side = MODELS[model], choices.sides.get(model, min(choices.sides.values()))
        shape = frame(model, side, math.exp(np.median(aspects)))
        shape = given.get("image_shape", entry.image_shape if entry.knows_one_shape else shape)
        if not any(length % entry.side_multiple for length in shape[1:]):
            weights = str(given.get("pretrained_model", entry.pretrained))
            yield Candidate(model, weights, shape, given.get("resize_mode", "stretch"))


def _cropped(best: Candidate, given: Layer, aspects: np.ndarray) -> list[Candidate]:
    """The photo's centre square, where that is another picture."""
    side = math.sqrt(math.prod(best.image_shape[1:]))
    square = given.get("image_shape", frame(best.model, side, 1))
    is_other = np.quantile(np.abs(aspects - math.log(square[2] / square[1])), 0.75) > NOTICEABLE
    is_tried = is_other and not MODELS[best.model].knows_one_shape
    return [replace(best, image_shape=square, resize_mode="crop")] * bool(is_tried)
