"""An evaluation with the costly metrics, each computed only when it is asked for."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL
from metric_learning.metrics.pairs import pair_scores
from metric_learning.metrics.scores import Scores, score_task
from metric_learning.metrics.task import Task

# k-means++ places centres one at a time, which takes many minutes for thousands of them.
_MOST_CAREFUL_CLUSTERS = 1000


def measure(
    task: Task,
    recall_k: Iterable[int],
    metrics: Collection[str] = (),
    false_match_rates: Collection[float] = (),
) -> Scores:
    """`metrics` may hold "map", "mrr" and "nmi"."""
    whole_ranking = {"map", "mrr"}
    scores = score_task(task, recall_k, whole_ranking=bool(whole_ranking & set(metrics)))
    unasked = whole_ranking - set(metrics)
    per_query = {name: each for name, each in scores.per_query.items() if name not in unasked}
    overall = {"nmi": _clustering_agreement(task)} if "nmi" in metrics else {}
    if false_match_rates:
        pairs = pair_scores(task)
        for rate in false_match_rates:
            overall[f"fnmr@fmr={rate:g}"] = pairs.false_non_match_rate(rate)
    return replace(scores, per_query=per_query, overall=overall)


def _clustering_agreement(task: Task) -> float:
    """NMI between the queries' labels and k-means with one cluster for each class."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import normalized_mutual_info_score

    labelled = task.query.labels != NO_LABEL
    classes = task.query_classes[labelled]
    count = len(np.unique(classes))
    effort = {"n_init": 3} if count <= _MOST_CAREFUL_CLUSTERS else {"init": "random", "n_init": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates leave clusters empty
        k_means = KMeans(count, max_iter=50, random_state=0, **effort)
        clusters = k_means.fit_predict(task.query_vectors[labelled])
    return float(normalized_mutual_info_score(classes, clusters))
