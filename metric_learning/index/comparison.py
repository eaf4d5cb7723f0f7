"""Whether another model would serve this gallery better. It changes nothing."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from metric_learning.checkpoint.lineage import trained_photos
from metric_learning.errors import InputError
from metric_learning.index.decision.calibration_data import current_spellings
from metric_learning.index.decision.fitting import fit_rule
from metric_learning.index.decision.probes import Gallery
from metric_learning.index.decision.rule import Policy
from metric_learning.inference.embedder import Embedder
from metric_learning.messages import counted, examples, printable
from metric_learning.metrics.bootstrap import intervals
from metric_learning.metrics.comparison import Difference
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.scores import aligned
from metric_learning.readers.digests import photo_digests
from metric_learning.readers.images import Images
from metric_learning.readers.stored import StoredImages, require_unreplaced
from metric_learning.readers.verify import verified
from metric_learning.store.base import Store

_MOST_QUERIES = 5000
_ENOUGH_SAMPLES = 30  # with fewer, the gallery's own images are queries too
_TITLES = {"first_right": "first candidate right", "named_rightly": "named rightly"}

logger = logging.getLogger(__name__)


def compare_models(
    store: Store, own: Embedder, others: Sequence[Embedder], queries: list[Images], rate: float
) -> list[dict[str, Any]]:
    """On `queries`, else on the sample queries, joined by the gallery's images if those are few."""
    with store.searching() as tables:
        rows = [row for row in tables.images.listed() if row.label != NO_LABEL]
        vectors, samples = tables.vectors([row.id for row in rows]), tables.samples.listed()
        needs_gallery = not queries and len(samples) < _ENOUGH_SAMPLES
        queries = queries or [StoredImages.of(store, [each.as_row() for each in samples])]
        spelt = current_spellings(tables, set(_labels_of(queries)))
    require_unreplaced(rows)
    images = verified(StoredImages.of(store, rows), False)
    labels, sightings = [row.label for row in rows], [row.sighting for row in rows]
    truth = [spelt[label] for label in _labels_of(queries)]
    seen = set().union(*(trained_photos(each.model.data) for each in (own, *others)))
    is_fair = np.concatenate([_are_unseen(part, seen) for part in (images, *queries)])
    is_query = needs_gallery | (np.arange(len(is_fair)) >= len(images))
    if left_out := int((is_query & ~is_fair).sum()):
        logger.warning("Left out %s that a model was trained on.", counted(left_out, "photo"))

    def outcomes(embedder: Embedder, vectors: np.ndarray) -> dict[int, tuple[str, bool, bool]]:
        """By a known probe's row: its label, whether that came first, and whether it was named."""
        embedded = Embeddings(embedder.embed(queries), truth) if truth else None
        gallery = Gallery.of(Embeddings(vectors, labels, groups=sightings), embedded)
        probes = [x for x in gallery.probes(_MOST_QUERIES) if is_fair[x.row] and is_query[x.row]]
        rule, found = fit_rule(gallery, probes), {}
        for row, label, _, evidence in (probe for probe in probes if probe.is_known):
            decision = rule.decide(evidence, Policy(rate))
            found[row] = label, decision.candidates[0] == label, decision.label == label
        return found

    if not (before := outcomes(own, vectors)):
        raise InputError(
            "there are no queries to compare the models on, since a photo that a model was "
            "trained on cannot test it. Give new labelled photos of the gallery's things as "
            "--data, or store them with `index calibrate --data`."
        )
    return [_compared(x.model.description, before, outcomes(x, x.embed([images]))) for x in others]


def _labels_of(parts: Sequence[Images]) -> list[str]:
    return [label for part in parts if part.labels is not None for label in part.labels.tolist()]


def _are_unseen(images: Images, seen: set) -> np.ndarray:
    if not (seen and len(images)):
        return np.ones(len(images), bool)
    return np.array([digest not in seen for digest in photo_digests(images)])


def _compared(model: str, old: dict[int, tuple], new: dict[int, tuple]) -> dict[str, Any]:
    rows = sorted(old.keys() & new.keys())
    labels = np.array([old[row][0] for row in rows])
    before, after = (
        dict(zip(_TITLES, np.array([each[row][1:] for row in rows], float).T, strict=True))
        for each in (old, new)
    )
    gains = {name: after[name] - before[name] for name in before}
    spans, metrics = intervals(gains, labels, paired=True), {}
    for name in gains:
        found = Difference(float(after[name].mean()), float(before[name].mean()), spans.get(name))
        metrics[name] = {"index": found.baseline, "model": found.value}
        metrics[name] |= {"interval": found.interval, "verdict": found.verdict}  # type: ignore[dict-item]
    names, classes = np.unique(labels, return_inverse=True)
    changes = np.bincount(classes, gains["first_right"])
    order = np.argsort(-abs(changes), kind="stable")
    better, worse = (names[order[sign * changes[order] > 0]].tolist() for sign in (1, -1))
    return {"model": model, "queries": len(labels), **metrics, "better": better, "worse": worse}


def comparison_text(found: dict[str, Any]) -> str:
    table = [["", "the index", "this model", "95% interval of the gain", "this model is"]]
    for name, title in _TITLES.items():
        each = found[name]
        span = "{:+.1%} to {:+.1%}".format(*each["interval"]) if each["interval"] else ""
        table.append([title, f"{each['index']:.1%}", f"{each['model']:.1%}", span, each["verdict"]])
    lines = [
        f"{printable(found['model'])}, on {counted(found['queries'], 'query')}:",
        aligned(table),
    ]
    for side in ("better", "worse"):
        if found[side]:
            lines.append(printable(f"Labels that get {side}: {examples(found[side], 8)}."))
    return "\n".join(lines)
