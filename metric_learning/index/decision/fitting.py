"""Fits a gallery's rule: from the model's prior, by way of its own images, to sample queries."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metric_learning.index.decision.cases import Cases
from metric_learning.index.decision.impostors import RISE, ImpostorScores
from metric_learning.index.decision.judging import WEIGHTS, fit_judge
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.decision.rule import Basis, Judge, Rule
from metric_learning.index.decision.samples import with_samples
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.task import sample

MOST_PROBES, _PROBES_UNDER_A_FILTER = 1000, 300
_LEAST_PROBES, _MOST_PAIRS = 500, 5 * 10**8  # each probe searches the whole gallery
_PRIOR_PROBES, _PRIOR_WORTH, _HELD_OUT_PROBES = 200, 0.5, 400
_TRAINED_ALLOWANCE, _ALLOWANCE_WORTH = 0.06, 8


@dataclass(frozen=True)
class ModelPrior:
    """What the model knows before there is a gallery."""

    spread: float
    """The cosine distance of pictures of different things, rather too low than too high."""
    held_out: Embeddings | None = None
    """Vectors of classes that it was not trained on."""
    is_comparable: bool = True
    """False if `held_out` is from a sibling model, and tells only how scores are distributed."""
    trained_classes: Collection[str] = ()


class Samples(NamedTuple):
    """Queries as they really come."""

    photos: Embeddings
    is_plain: np.ndarray
    """Whether each has a plain background. Only a catalogue asks."""


class Views(NamedTuple):
    """Made from those of the gallery's pictures that have a plain background."""

    photos: Embeddings
    share: float
    """Of the pictures that were looked at, those that have one."""


def fit_rule(
    images: Embeddings,
    model: ModelPrior,
    samples: Samples | None = None,
    views: Views | None = None,
    filtered_out: Embeddings | None = None,
) -> Rule:
    """Under a filter, `filtered_out` are some of the gallery's other images."""
    most_probes = MOST_PROBES if filtered_out is None else _PROBES_UNDER_A_FILTER
    own_probes = min(most_probes, max(_LEAST_PROBES, _MOST_PAIRS // max(len(images), 1)))
    nothing = images.take(np.arange(0))
    real, is_plain = samples or (nothing, np.zeros(0, bool))
    made, plain_share = views or (nothing, 0.0)
    gallery = ProbedGallery(images.vectors, images.labels, model.spread)
    prior, own = (
        _prior(gallery, model),
        Cases.both_ways(gallery, gallery.images(own_probes), are_its_own=True),
    )
    own, allowance = _allowing_for_training(gallery, own, model)
    inner = prior
    if filtered_out:
        outer = Cases.of(gallery, gallery.probes(filtered_out), as_known=False).weighted()
        allowances = allowance * np.isin(outer.labels, list(model.trained_classes))
        inner = prior.updated(outer.first(WEIGHTS)[0] + allowances, outer.weights)

    def judge(rows: np.ndarray, made: Embeddings, own_worth: float) -> Judge:
        asking = _at_most(real.take(np.flatnonzero(rows)), most_probes)
        corrected, cases = with_samples(gallery, own.scaled(own_worth), asking, made)
        is_trained = np.isin(cases.labels, list(model.trained_classes))
        # The filtered-out images stand for queries only where the gallery's own do.
        is_like_own = own_worth > 0.5 and not len(corrected.correction.damped)
        return fit_judge(corrected, cases, inner if is_like_own else prior, allowance * is_trained)

    is_plain = is_plain & bool(made)
    usual = judge(~is_plain, made, (1 - plain_share) ** 2)
    trained = len(gallery.members.keys() & set(model.trained_classes))
    counts = trained, len(real), len(made), len(model.held_out or ())
    return Rule(
        usual,
        judge(is_plain, nothing, 1) if made else None,
        _cosine_bars(gallery, own, inner, allowance * bool(trained)),
        Basis(len(images), len(gallery.members), *counts),
    )


def _at_most(queries: Embeddings, most: int) -> Embeddings:
    return queries.take(sample(np.arange(len(queries)), most))


def _prior(gallery: ProbedGallery, model: ModelPrior) -> ImpostorScores:
    """The impostors' scores in galleries of this shape that are drawn from the held-out vectors.

    Classes that the gallery has are left out, since its own probes count them already.
    """
    labels = len(gallery.members) or len(gallery.vectors)
    usual, held_out = ImpostorScores.usual(labels, gallery.scale.sparseness), model.held_out
    if not held_out or not gallery.members:
        return usual
    held_out = held_out.take(np.flatnonzero([x not in gallery.members for x in held_out.labels]))
    members = list(ProbedGallery(held_out.vectors, held_out.labels, 1).members.values())
    if (drawn := min(labels, len(members) - 1)) < 1:
        return usual
    size, rng, found = round(gallery.scale.sparseness**-2), np.random.default_rng(0), []
    for _ in range(draws := -(-20 // drawn)):
        order = rng.permutation(len(members))
        rows = np.concatenate([rng.permutation(members[x])[:size] for x in order[: drawn + 1]])
        small = ProbedGallery(held_out.vectors[rows], held_out.labels[rows], model.spread)
        queries = held_out.take(rng.permutation(len(held_out))[: _PRIOR_PROBES // draws])
        found.append(Cases.of(small, small.probes(queries), as_known=False))
    cases = Cases.joined(found).weighted(_PRIOR_WORTH)
    scores = cases.first(WEIGHTS)[0] + RISE * math.log(labels / drawn)
    return replace(usual.updated(scores, cases.weights), count=0)


def _allowing_for_training(
    gallery: ProbedGallery, own: Cases, model: ModelPrior
) -> tuple[Cases, float]:
    """Training has pushed its classes apart, so a new class comes nearer to them than they do.

    The held-out vectors are such classes, and ask in their place. What is left of the trained
    ones gets an allowance, which is returned too.
    """
    is_trained = ~own.is_known & np.isin(own.labels, list(model.trained_classes))
    if not (is_trained.any() and model.held_out and model.is_comparable):
        return own, _TRAINED_ALLOWANCE
    held_out = _at_most(model.held_out, _HELD_OUT_PROBES)
    # How near they come to each other says nothing of the training, so they meet only trained ones.
    is_trained_image = np.isin(gallery.labels, list(model.trained_classes))
    probes = (
        x._replace(unknown=x.unknown[is_trained_image[x.unknown]]) for x in gallery.probes(held_out)
    )
    new = Cases.of(gallery, probes, as_known=False)
    if not len(new):
        return own, _TRAINED_ALLOWANCE
    high, low = (x.first(WEIGHTS)[0].mean() for x in (new, own.take(is_trained)))
    doubt = _ALLOWANCE_WORTH / (_ALLOWANCE_WORTH + len(set(new.labels.tolist())))
    allowance = doubt * _TRAINED_ALLOWANCE + (1 - doubt) * max(float(high - low), 0)
    share = is_trained.sum() / (~own.is_known).sum()
    return Cases.joined(
        [own.scaled(np.where(is_trained, doubt, 1)), new.weighted(share)]
    ), allowance


def _cosine_bars(
    gallery: ProbedGallery, cases: Cases, prior: ImpostorScores, allowance: float
) -> np.ndarray:
    unknown, scale = cases.take(~cases.is_known), gallery.scale
    prior = replace(prior, mean=prior.mean + RISE)  # the nearest image is nearer than a mean
    bars = prior.updated(scale.closeness(unknown.cosines) + allowance, unknown.weights).bars
    return np.minimum(1 - (1 - bars) * scale.spread, 1)
