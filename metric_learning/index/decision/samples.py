"""What sample queries and made views add to a gallery's cases, and the correction they teach."""

from dataclasses import replace

import numpy as np

from metric_learning.index.decision.cases import Cases, independent_shares
from metric_learning.index.decision.correction import Correction
from metric_learning.index.decision.evidence import MOST_A_LABEL, remoteness
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.task import rows_by_class

_SAMPLES_TO_HALVE_STAND_INS, _GAP, _FOLDS = 8, (0.02, 0.07), 10
_ENOUGH_LABELS = 100


def with_samples(
    gallery: ProbedGallery, own: Cases, samples: Embeddings, views: Embeddings
) -> tuple[ProbedGallery, Cases]:
    """As far as the samples differ from the gallery, they replace its images and views."""
    count = independent_shares(samples.labels).sum()
    gap = float(np.interp(_gap(gallery, samples), _GAP, [0, 1]))
    stand_in_worth = 1 / (1 + (count / _SAMPLES_TO_HALVE_STAND_INS) ** 2)
    own = own.scaled(1 - gap + gap * stand_in_worth)
    made = Cases.both_ways(gallery, views).weighted(stand_in_worth)
    made = replace(made, is_real=np.zeros(len(made), bool))
    if not (strength := gap * _coverage(gallery, samples)):
        return gallery, Cases.joined([own, made, Cases.both_ways(gallery, samples)])
    corrected = gallery.corrected(_correction(gallery, samples, strength))
    return corrected, Cases.joined([own, made, _asked_corrected(gallery, samples, strength)])


def _gap(gallery: ProbedGallery, samples: Embeddings) -> float:
    """How far the samples lie from the gallery as a whole, or to one side of their labels."""
    known = _differences(gallery, samples)
    names, classes = np.unique(known.labels, return_inverse=True)
    if (count := len(names)) < 2:
        return remoteness(gallery.scale, samples.vectors)
    means = np.stack([known.vectors[rows].mean(axis=0) for rows in rows_by_class(classes)])
    shared = ((means.sum(axis=0) ** 2).sum() - (means**2).sum()) / (count * (count - 1))
    return max(remoteness(gallery.scale, samples.vectors), shared / gallery.scale.spread)


def _differences(gallery: ProbedGallery, samples: Embeddings) -> Embeddings:
    """The known samples, less their labels' means."""
    known = samples.take(np.flatnonzero([label in gallery.members for label in samples.labels]))
    means = [gallery.vectors[gallery.members[x][-MOST_A_LABEL:]].mean(axis=0) for x in known.labels]
    return replace(known, vectors=known.vectors - np.reshape(means, known.vectors.shape))


def _coverage(gallery: ProbedGallery, samples: Embeddings) -> float:
    """A correction fitted on a few labels would draw the others' queries to those."""
    covered = len(gallery.members.keys() & set(samples.labels.tolist()))
    wanted = min(max(len(gallery.members), 3), _ENOUGH_LABELS)
    return float(np.interp(covered / wanted, [0.45, 0.85], [0, 1]))


def _correction(gallery: ProbedGallery, samples: Embeddings, strength: float) -> Correction:
    known = _differences(gallery, samples)
    shares = independent_shares(known.labels)
    shares *= strength / max(shares.sum(), 1)
    return Correction.fitted(known.vectors, shares, gallery.scale.spread)


def _asked_corrected(gallery: ProbedGallery, samples: Embeddings, strength: float) -> Cases:
    """Each asks under a correction that was fitted without it; as unknown, without its label."""
    probes, found = list(gallery.probes(samples)), []
    by_label = np.unique(samples.labels, return_inverse=True)[1]
    for as_known, folds in ((True, np.arange(len(samples)) % 3), (False, by_label % _FOLDS)):
        for fold in np.unique(folds):
            correction = _correction(gallery, samples.take(np.flatnonzero(folds != fold)), strength)
            asking = [probes[row] for row in np.flatnonzero(folds == fold)]
            found.append(Cases.of(gallery.corrected(correction), asking, as_known))
    return Cases.joined(found).weighted()
