"""Lets the training classes choose the backbone, the geometry and the effort, before any step."""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from metric_learning.checkpoint.model import Model, pretrained_weights
from metric_learning.config.choices import Choices
from metric_learning.config.model import Architecture, DeviceOptions
from metric_learning.config.serving import RuntimeOptions
from metric_learning.config.training import Config
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError
from metric_learning.inference.embedder import Embedder
from metric_learning.readers.images import Images
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.training.planning.candidates import Candidate, Candidates, frame
from metric_learning.training.planning.layers import Layer
from metric_learning.training.whitening import unseen_precisions

log = logging.getLogger(__name__)
SOURCE = "that choice"
LEAST_CLASSES = 8
MEASURED_PHOTOS = 100
COSTLIER = 1.2
STANDARD_ERRORS = 1
"""By so much a costlier candidate must lead, since its gain could otherwise be chance."""


@dataclass(frozen=True)
class CandidateScore:
    candidate: Candidate
    whitening: float
    by_class: np.ndarray
    """MAP@R."""

    @property
    def score(self) -> float:
        return float(self.by_class.mean())

    def beats(self, other: "CandidateScore") -> bool:
        gains = self.by_class - other.by_class
        is_costlier = self.candidate.cost > COSTLIER * other.candidate.cost
        return gains.mean() > is_costlier * STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))


@dataclass(frozen=True)
class Choice:
    options: Layer
    chosen: Candidate
    trials: list[CandidateScore]

    def as_dict(self) -> dict[str, Any]:
        scored = [
            asdict(trial.candidate) | {"whitening": trial.whitening, "map@r": trial.score}
            for trial in self.trials
        ]
        return {"chosen": asdict(self.chosen), "candidates": scored}

    def summary(self) -> str:
        if not self.trials:
            return f"chosen: {self.chosen}, the default"
        return (
            f"chosen: {self.chosen}, which did best of {len(self.trials)} on held-out training "
            "classes (choice.json)"
        )

    def table(self) -> str:
        return "\n".join(
            f"  untuned MAP@R {trial.score:.4f}  {trial.candidate}, whitened at {trial.whitening:g}"
            for trial in self.trials
        )


def choose(choices: Choices, given: Layer, config: Config, images: Images) -> Choice:
    """`images` is the training part, and `config` the options before any choice."""
    assert images.labels is not None
    rng = np.random.default_rng(config.seed)
    measured = rng.permutation(len(images))[:MEASURED_PHOTOS].tolist()
    sizes = np.array([images.decode(row, lambda *sides: 128 / min(sides)).size for row in measured])
    candidates = Candidates(choices, given, config.model, sizes[:, 0] / sizes[:, 1])
    default = candidates.first()[0]
    sample = images.take(sample_with_positives(images.labels, choices.images, rng))
    if len(sample.class_sizes) < LEAST_CLASSES:
        log.info(
            "It takes %d training classes of two or more images to choose a model by, so this run "
            "has the default: %s.",
            *(LEAST_CLASSES, default),
        )
        return Choice(Layer("the recipe's default", _options(choices, default)), default, [])
    strengths = (given["whitening"],) if "whitening" in given else choices.whitening
    labels = np.asarray(sample.labels)
    best, trials = search(
        candidates, lambda each: trial_of(each, _vectors(each, config, sample), labels, strengths)
    )
    effort = choices.effort_for(best.score)
    chosen = candidates.at_least(best.candidate, effort.side)
    options = _options(choices, chosen) | {"whitening": best.whitening}
    options |= given_values(effort.options)
    if (times := chosen.cost / default.cost) > COSTLIER:
        # A larger model learns more from each image, and its run should not take far longer.
        epochs = options.get("epochs", config.epochs)
        options |= {"epochs": round(epochs / math.sqrt(times), 2)} if epochs else {}
    if "epochs" in options and config.iter_num_range:
        options["iter_num_range"] = config.iter_num_range
    return Choice(Layer(SOURCE, options), chosen, trials)


def search(
    candidates: Candidates, run: Callable[[Candidate], CandidateScore]
) -> tuple[CandidateScore, list[CandidateScore]]:
    """One thing at a time: weights, geometry, backbone, then the size for as long as it pays."""
    trials: list[CandidateScore] = []
    failures: list[InputError] = []

    def best_of(others: list[Candidate], best: CandidateScore | None) -> CandidateScore:
        for candidate in others:
            try:
                trials.append(run(candidate))
            except InputError as error:  # offline, with only some of the weights at hand
                failures.append(error)
                continue
            if best is None or trials[-1].beats(best):
                best = trials[-1]
        if best is None:
            raise failures[0]
        return best

    best = best_of(candidates.first(), None)
    best = best_of(candidates.geometries(best.candidate), best)
    best = best_of(candidates.other_backbones(best.candidate), best)
    for candidate in candidates.larger(best.candidate):
        if (best := best_of([candidate], best)).candidate != candidate:
            break
    for failure in failures:
        log.warning("A candidate is left out: %s", failure)
    return best, trials


def trial_of(
    candidate: Candidate, vectors: np.ndarray, labels: np.ndarray, strengths: tuple[float, ...]
) -> CandidateScore:
    """Each half of the classes is scored under the whitening of the other half."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    usable = sizes[classes] > 1
    vectors, classes = vectors[usable], np.unique(classes[usable], return_inverse=True)[1]
    trials = []
    for strength in strengths:
        precisions = np.empty(len(classes))
        for half in (classes % 2 == 0, classes % 2 == 1):
            precisions[half] = unseen_precisions(vectors, classes, half, strength)
        by_class = np.bincount(classes, precisions) / np.bincount(classes)
        trials.append(CandidateScore(candidate, strength, by_class))
    return max(trials, key=lambda trial: trial.score)


def _vectors(candidate: Candidate, config: Config, sample: Images) -> np.ndarray:
    weights = pretrained_weights(candidate.pretrained_model)
    log.info("Trying %s, on %d training images.", candidate, len(sample))
    architecture = Architecture.of(asdict(candidate), weights)
    model = Model(architecture, weights, candidate.pretrained_model, is_pretrained=True)
    return embedder_for(model, config).embed(sample)


def embedder_for(model: Model, config: Config) -> Embedder:
    """On the run's device."""
    device = {name: getattr(config, name) for name in DeviceOptions.model_fields}
    return Embedder(model, RuntimeOptions(**device, batch_size=config.test_batch_size))


def _options(choices: Choices, candidate: Candidate) -> dict[str, Any]:
    _, height, width = candidate.image_shape
    side = choices.training_scale * math.sqrt(height * width)
    stage = {"after": 0, "image_shape": frame(candidate.model, side, width / height)}
    return asdict(candidate) | {"stages": [stage]}
