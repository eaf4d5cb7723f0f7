"""What int8 costs in recall, measured where labelled images are at hand."""

import logging
from collections.abc import Callable

import numpy as np

from metric_learning.checkpoint.model import AnyModel
from metric_learning.errors import InputError
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.neighbours import nearest
from metric_learning.metrics.task import Task, sample
from metric_learning.models.table import MODELS

ALLOWED_LOSS = 0.005
LEAST_IMAGES = round(1 / ALLOWED_LOSS)
_MOST_QUERIES, _QUERIES_A_CLOSE_CALL = 5000, 50

logger = logging.getLogger(__name__)


def require_int8_layers(model: AnyModel) -> None:
    if MODELS[model.name].family != "transformer":
        raise InputError(
            f"--precision int8 is for transformers, and would gain nothing with {model.name}. "
            "Leave it out."
        )


def loss_on_close_calls(
    embeddings: Embeddings, in_floats: Callable[[np.ndarray], np.ndarray]
) -> float | None:
    """The recall@1 that these int8 vectors lose, each searching the others; None without answers.

    Rounding can change an answer only where the best right and the best wrong image nearly tie. So
    `in_floats` is asked for just the rows of the closest calls, and int8 keeps most of its gain.
    """
    task = Task(embeddings)
    queries = sample(np.flatnonzero(task.answer_counts), _MOST_QUERIES)
    vectors, classes = task.query_vectors, task.query_classes
    if len(np.unique(classes[queries])) < 2:
        return None
    is_unlabelled = embeddings.labels == NO_LABEL
    right, wrong = (
        nearest(vectors[queries], vectors, excluded=excluded)
        for excluded in (
            lambda i, j: (classes[queries[i]] != classes[j]) | task.excluded(queries[i], j),
            lambda i, j: (classes[queries[i]] == classes[j]) | is_unlabelled[j],
        )
    )
    margins = (right.scores - wrong.scores)[:, 0]
    close = np.argsort(np.abs(margins))[: -(-len(queries) // _QUERIES_A_CLOSE_CALL)]
    triplets = np.stack([queries[close], right.indices[close, 0], wrong.indices[close, 0]])
    rows, places = np.unique(triplets, return_inverse=True)
    query, positive, negative = in_floats(rows)[places.reshape(triplets.shape)]
    is_right = np.einsum("ij,ij->i", query, positive - negative) > 0
    return float(is_right.sum() - (margins[close] > 0).sum()) / len(queries)


def report_loss(loss: float, measured_on: str) -> None:
    change = f"int8 {'gains' if loss < 0 else 'loses'} {abs(loss):.4f} of recall@1 on {measured_on}"
    if loss > ALLOWED_LOSS:
        logger.warning("%s, more than %g. Leave out --precision int8.", change, ALLOWED_LOSS)
    else:
        logger.info("%s.", change)
