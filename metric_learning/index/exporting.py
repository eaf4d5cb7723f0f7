"""A gallery and its rule as plain arrays, with which an export answers as the index does."""

import io
import logging

import numpy as np

from metric_learning.config.search import PolicyOptions
from metric_learning.config.serving import ExportOptions, given_among
from metric_learning.errors import InputError
from metric_learning.index.decision.evidence import MOST_A_LABEL, LabelSummary
from metric_learning.index.decision.impostors import bar_at
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.index.decision.verdict import Policy, least_confidence
from metric_learning.index.local.shortlist import LocalUse
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.export import Exported, ShippedGallery, export_model
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.task import rows_by_class
from metric_learning.store.base import Store

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


def export_index(store: Store, embedder: Embedder, rule: Rule, options: ExportOptions) -> Exported:
    with store.searching() as tables:
        policy = policy_of(tables, PolicyOptions(**given_among(options, PolicyOptions)))
        (_, vectors, labels), use = tables.everything(), LocalUse.read(tables)
    images = Embeddings(vectors, labels)
    images = images.take(np.flatnonzero(images.labels != NO_LABEL))
    if not len(images):
        raise InputError(
            f"{store.name} has too few labelled images to answer with. Add some, or export the "
            "checkpoint without the index."
        )
    if use.weight:
        logger.warning(
            "The index also matches local features, and an export does not. It keeps the false "
            "match rate, but may name far fewer queries."
        )
    rate, model = policy.false_match_rate, embedder.model
    gallery = ShippedGallery(
        _gallery_file(images, rule, policy), len(images), rule.threshold(rate), rate
    )
    return export_model(model, options, model.calibration, gallery)


def _gallery_file(images: Embeddings, rule: Rule, policy: Policy) -> bytes:
    """An .npz without pickles. docs/export.md names its arrays."""
    names, classes = np.unique(images.labels, return_inverse=True)
    arrays = {"format_version": FORMAT_VERSION, "vectors": images.vectors, "classes": classes}
    arrays |= {"labels": names, "closed_set": policy.closed_set}
    arrays["least_confidence"] = least_confidence(policy)
    for kind, judge in {"usual": rule.usual, "plain": rule.plain or rule.usual}.items():
        groups = (images.vectors[rows[-MOST_A_LABEL:]] for rows in rows_by_class(classes))
        summaries = (LabelSummary.of(judge.correction.of_gallery(x), judge.scale) for x in groups)
        columns = (np.array(column, np.float32) for column in zip(*summaries, strict=True))
        own = judge.as_arrays() | dict(
            zip(("means", "tightness", "allowances"), columns, strict=True)
        )
        own["bar"] = np.array(bar_at(own.pop("bars"), policy.false_match_rate))
        del own["sparseness"], own["expected"]
        arrays |= {f"{kind}.{name}": array for name, array in own.items()}
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()
