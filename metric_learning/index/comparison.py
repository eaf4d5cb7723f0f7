"""Whether another model would serve this gallery better. It changes nothing."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from metric_learning.checkpoint.lineage import trained_photos
from metric_learning.errors import InputError
from metric_learning.index.decision.cases import Cases
from metric_learning.index.decision.judging import WEIGHTS
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.evaluation import current_spellings
from metric_learning.inference.embedder import Embedder
from metric_learning.messages import counted, examples, printable
from metric_learning.metrics.bootstrap import intervals
from metric_learning.metrics.comparison import Difference
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.scores import aligned
from metric_learning.metrics.task import sample
from metric_learning.readers.images import Images
from metric_learning.readers.near_duplicates import photo_digests
from metric_learning.readers.stored import StoredImages, require_unreplaced
from metric_learning.readers.verify import verified
from metric_learning.store.base import Store

_MOST_QUERIES, _ENOUGH_SAMPLES = 5000, 30
_TITLES = {"first_right": "first candidate right", "named_rightly": "named rightly"}

logger = logging.getLogger(__name__)


def compare_models(
    store: Store, own: Embedder, others: Sequence[Embedder], queries: list[Images], rate: float
) -> list[dict[str, Any]]:
    """On `queries`, else on the sample queries, joined by the gallery's images if those are few."""
    with store.searching() as tables:
        rows = [row for row in tables.images.listed() if row.label != NO_LABEL]
        vectors, samples = tables.vectors([row.id for row in rows]), tables.samples.listed()
        asks_itself = not queries and len(samples) < _ENOUGH_SAMPLES
        queries = queries or [StoredImages.of(store, [each.as_row() for each in samples])]
        spelt = current_spellings(tables, set(_labels_of(queries)))
    require_unreplaced(rows)
    images = verified(StoredImages.of(store, rows), False)
    labels = np.array([row.label for row in rows], str)
    seen = set().union(*(trained_photos(each.model.data) for each in (own, *others)))
    given = sum(map(len, queries)) + len(images) * asks_itself
    queries = [part.take(_unseen(part, np.arange(len(part)), seen)) for part in queries]
    truth = [spelt[label] for label in _labels_of(queries)]
    asking = _unseen(images, np.arange(len(images) * asks_itself), seen)
    if left_out := given - len(truth) - len(asking):
        logger.warning("Left out %s that a model was trained on.", counted(left_out, "photo"))
    asking, findable = sample(asking, _MOST_QUERIES), list[np.ndarray]()

    def outcomes(embedder: Embedder, vectors: np.ndarray) -> tuple[np.ndarray, dict]:
        nonlocal findable
        gallery = ProbedGallery(vectors, labels, 1)
        asked = embedder.embed(queries) if truth else vectors[:0]
        probes = [
            *gallery.probes(Embeddings(asked, truth)),
            *gallery.probes(Embeddings(vectors[asking], labels[asking]), are_its_own=True),
        ]
        findable = findable or [probe.own for probe in probes]  # the same for every model
        probes = [x._replace(own=rows) for x, rows in zip(probes, findable, strict=True)]
        known, unknown = (Cases.of(gallery, probes, as_known) for as_known in (True, False))
        if not (len(known) and len(unknown)):
            raise InputError(
                "there are no queries to compare the models on, since a photo that a model was "
                "trained on cannot judge it. Give new labelled photos of the gallery's things as "
                "--data, or store them with `index calibrate --data`."
            )
        scores, is_right = known.first(WEIGHTS)
        is_named = is_right & (scores > np.quantile(unknown.first(WEIGHTS)[0], 1 - rate))
        return known.labels, {"first_right": is_right * 1.0, "named_rightly": is_named * 1.0}

    asked_labels, before = outcomes(own, vectors)
    return [
        _compared(each.model.description, asked_labels, before, outcomes(each, each(images))[1])
        for each in others
    ]


def _labels_of(parts: Sequence[Images]) -> list[str]:
    return [label for part in parts if part.labels is not None for label in part.labels.tolist()]


def _unseen(images: Images, rows: np.ndarray, seen: set) -> np.ndarray:
    if not (seen and len(rows)):
        return rows
    return rows[[digest not in seen for digest in photo_digests(images.take(rows))]]


def _compared(model: str, labels: np.ndarray, before: dict, after: dict) -> dict[str, Any]:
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
