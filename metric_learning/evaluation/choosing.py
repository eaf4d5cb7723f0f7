"""Lets the user's photos choose among untuned backbones, for a gallery and for training alike."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from metric_learning.checkpoint.model import load_model
from metric_learning.config.images import ResizeMode
from metric_learning.config.model import ModelChoice
from metric_learning.config.serving import RuntimeOptions
from metric_learning.errors import InputError
from metric_learning.inference.batches import embeddings_of
from metric_learning.inference.embedder import Embedder
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.neighbours import Neighbours, nearest
from metric_learning.metrics.scores import score
from metric_learning.metrics.whitening import USUAL_STRENGTH, fit_whitening
from metric_learning.models.table import MODELS, Shape
from metric_learning.readers.dataset import Images, Retrieval
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.readers.sightings import grouped

log = logging.getLogger(__name__)
BACKBONES = ("SigLIP2-base", "DINOv2-small")
"""The first knows products, print and makes, and is the default. The second knows individuals."""
SAMPLED_IMAGES = 240
"""For each candidate: a quarter of a minute on one core."""
LEAST_CLASSES = 8
"""Of two or more images. With fewer, a score says more of chance than of the backbone."""
LEAST_UNLABELLED_IMAGES = 20
"""Fewer have too few neighbours to compare."""
FAR_NEIGHBOUR = 10
"""The rank of a neighbour that most likely shows another thing."""
NEAR_CHANCE = 0.3
"""A MAP@R below which only a long tuning tells the classes apart, as with animals' markings."""


@dataclass(frozen=True)
class Candidate:
    model: str
    pretrained_model: str
    image_shape: Shape
    resize_mode: ResizeMode = "stretch"

    @classmethod
    def usual(cls, model: str) -> "Candidate":
        return cls(model, str(MODELS[model].pretrained), MODELS[model].image_shape)

    def __str__(self) -> str:
        _, height, width = self.image_shape
        return f"{self.pretrained_model}, {self.resize_mode} to {width} x {height}"


@dataclass
class Choice:
    """The best of the candidates so far. `compare` puts more against it."""

    images: Images
    options: RuntimeOptions
    rows: np.ndarray
    """The sample of `images` that each candidate embeds."""
    is_guess: bool
    """Too few labels were there to score by."""
    trials: dict[Candidate, float] = field(default_factory=dict)
    """MAP@R, or for a guess, how far each photo's nearest neighbour stands out."""
    chosen: Candidate = field(init=False)
    embedder: Embedder = field(init=False)
    vectors: np.ndarray = field(init=False)
    """The chosen one's, of the sample."""
    _values: np.ndarray = field(init=False)

    @property
    def scores(self) -> dict[str, float]:
        """The best of each backbone."""
        names = [candidate.model for candidate in self.trials]
        return {x: max(y for each, y in self.trials.items() if each.model == x) for x in names}

    @property
    def summary(self) -> str:
        model = self.chosen.model
        if self.is_guess:
            return (
                f"Using {model} as a guess. It takes {LEAST_CLASSES} labels with two or more "
                "photos each to measure the backbones."
            )
        listed = ", ".join(f"{name} {value:.2f}" for name, value in self.scores.items())
        return f"Using {model}, by MAP@R on {len(self.rows)} of the photos: {listed}."

    def compare(self, candidates: Iterable[Candidate]) -> None:
        """Those whose weights cannot be had are left out, unless none is left."""
        failures = []
        for candidate in candidates:
            if not (self._is_open or len(self.rows)):
                break
            try:
                model = load_model(ModelChoice(**asdict(candidate)))
            except InputError as error:  # offline, with only some of the weights at hand
                failures.append((candidate, error))
            else:
                self._try(candidate, Embedder(model, self.options))
        if self._is_open:
            raise failures[0][1]
        for candidate, failure in failures:
            log.warning("%s is left out of the choice: %s", candidate.model, failure)

    @cached_property
    def _sample(self) -> Images:
        """Photos of one sighting do not answer each other."""
        sample = self.images.take(self.rows)
        return sample if self.is_guess else grouped(Retrieval(sample)).query

    @property
    def _is_open(self) -> bool:
        return not hasattr(self, "chosen")

    def _try(self, candidate: Candidate, embedder: Embedder) -> None:
        vectors, values = np.empty((0, 0), np.float32), np.empty(0)
        if len(self.rows):
            log.info("Trying %s, on %d photos.", candidate, len(self.rows))
            vectors = embedder.embed(self._sample)
            values = (
                contrasts(vectors) if self.is_guess else class_precisions(self._sample, vectors)
            )
            self.trials[candidate] = float(values.mean())
        if self._is_open or self._wins(candidate, vectors, values - self._values):
            self.chosen, self.embedder = candidate, embedder
            self.vectors, self._values = vectors, values

    def _wins(self, candidate: Candidate, vectors: np.ndarray, gains: np.ndarray) -> bool:
        """A later candidate must lead by more than chance, and for a guess by much more.

        Near chance, an untuned score says little of the long tuning that must follow. Larger
        weights then lose, and others win unless they are clearly worse: DINOv2-small tunes at the
        least cost, and far better with registers.
        """
        ours, theirs = (MODELS[each.model].variant for each in (candidate, self.chosen))
        is_other = candidate.pretrained_model != self.chosen.pretrained_model
        if self.is_guess:
            # A neighbour that both backbones give most likely shows the same thing.
            is_pair = np.equal(*(_neighbours(x).indices[:, 0] for x in (vectors, self.vectors)))
            standard_errors, gains = 3, gains[is_pair]
        elif is_other and max(self.trials.values()) < NEAR_CHANCE:
            if not (ours and theirs and ours.width <= theirs.width):
                return False
            standard_errors = -2
        else:
            standard_errors = 1
        return len(gains) > 2 and gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5


def choose_backbone(
    images: Images,
    options: RuntimeOptions | None = None,
    candidates: Iterable[Candidate] | None = None,
    sampled: int = SAMPLED_IMAGES,
    seed: int = 0,
) -> Choice:
    """The first candidate is the default. The images may have few labels, or none."""
    rng, is_guess = np.random.default_rng(seed), not can_score(images.labels)
    if not is_guess:
        labelled = np.flatnonzero(images.labels != NO_LABEL)
        rows = labelled[sample_with_positives(np.asarray(images.labels)[labelled], sampled, rng)]
    else:
        # Where each photo is known to show another thing, near neighbours are no good sign.
        may_hold_pairs = len(images) - len(images.class_sizes) >= LEAST_UNLABELLED_IMAGES
        count = sampled if may_hold_pairs else 0
        rows = np.sort(rng.permutation(len(images))[:count])
    choice = Choice(images, options or RuntimeOptions(), rows, is_guess)
    choice.compare(map(Candidate.usual, BACKBONES) if candidates is None else candidates)
    return choice


def can_score(labels: np.ndarray | None) -> bool:
    names, sizes = np.unique([NO_LABEL] if labels is None else labels, return_counts=True)
    return bool(((sizes > 1) & (names != NO_LABEL)).sum() >= LEAST_CLASSES)


def class_precisions(images: Images, vectors: np.ndarray) -> np.ndarray:
    """MAP@R of each class. Each half of the classes is scored under the other half's whitening."""
    embeddings = embeddings_of(images, vectors)
    classes = np.unique(embeddings.labels, return_inverse=True)[1]
    precisions = np.full(len(classes), np.nan)
    for half in (classes % 2 == 0, classes % 2 == 1):
        precisions[half] = unseen_precisions(embeddings, half)[half]
    is_scored = ~np.isnan(precisions)
    counts = np.bincount(classes[is_scored])
    return np.bincount(classes[is_scored], precisions[is_scored])[counts > 0] / counts[counts > 0]


def unseen_precisions(
    embeddings: Embeddings, is_unseen: np.ndarray, strength: float = USUAL_STRENGTH
) -> np.ndarray:
    """MAP@R of each image, whitened by the seen ones alone; NaN where it has no right answer.

    The seen images stay in the gallery, since a few classes by themselves are too easy.
    """
    seen, vectors = embeddings.take(~is_unseen), embeddings.vectors
    if whitening := fit_whitening(seen.vectors, seen.labels, strength):
        vectors = whitening(vectors)
    scores = score(Embeddings(vectors, embeddings.labels, groups=embeddings.groups))
    precisions = np.full(len(vectors), np.nan)
    precisions[scores.rows] = scores.per_query["map@r"]
    return precisions


def contrasts(vectors: np.ndarray) -> np.ndarray:
    """For each image, how much nearer its nearest neighbour is than a far one: Lowe's ratio."""
    distances = 1 - _neighbours(vectors).scores
    return 1 - distances[:, 0] / distances[:, -1].clip(min=1e-6)


def _neighbours(vectors: np.ndarray) -> Neighbours:
    return nearest(vectors - vectors.mean(axis=0), k=FAR_NEIGHBOUR)
