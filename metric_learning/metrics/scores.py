"""The results of one evaluation, which the log line, the JSON and the report all print."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.metrics.bootstrap import Interval, intervals
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.pairs import pair_scores
from metric_learning.metrics.ranking import query_metrics
from metric_learning.metrics.task import Task

_ENOUGH_CLASSES = 20  # with fewer, an interval spans a third of the scale
_MOST_CAREFUL_CLUSTERS = 1000  # k-means++ takes many minutes to place more centres
_TITLES = {"map@r": "MAP@R", "r_precision": "R-precision", "map": "mAP", "mrr": "MRR", "nmi": "NMI"}


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("fnmr@fmr=", "FNMR at FMR "))


def aligned(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Retrieval metrics, as means over the queries that have a right answer in the gallery."""

    per_query: dict[str, np.ndarray]
    rows: np.ndarray
    """Which of the queries were scored. `labels` and `categories` are theirs."""
    labels: np.ndarray
    categories: np.ndarray | None
    queries_without_match: int
    overall: dict[str, float] = field(default_factory=dict)
    """The figures that are no mean over queries."""

    @property
    def queries(self) -> int:
        return len(self.rows)

    @cached_property
    def classes(self) -> int:
        return len(np.unique(self.labels))

    @cached_property
    def metrics(self) -> dict[str, float]:
        return {name: float(each.mean()) for name, each in self.per_query.items()} | self.overall

    @property
    def recall(self) -> dict[int, float]:
        return {
            int(name.removeprefix("recall@")): value
            for name, value in self.metrics.items()
            if name.startswith("recall@")
        }

    @property
    def map_at_r(self) -> float:
        return self.metrics["map@r"]

    @property
    def r_precision(self) -> float:
        return self.metrics["r_precision"]

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """95% intervals of the means, from a bootstrap over classes."""
        return intervals(self.per_query, self.labels)

    def by_class(self) -> dict[str, dict[str, float]]:
        """For each label, the number of its queries and their means."""
        return self._means_by(self.labels)

    def by_category(self) -> dict[str, dict[str, float]]:
        """The same for each category; empty when the data names none."""
        return {} if self.categories is None else self._means_by(self.categories)

    def _means_by(self, column: np.ndarray) -> dict[str, dict[str, float]]:
        names, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
        means = {name: np.bincount(codes, each) / sizes for name, each in self.per_query.items()}
        return {
            str(name): {"queries": int(sizes[i])} | {key: float(means[key][i]) for key in means}
            for i, name in enumerate(names)
        }

    def as_dict(self) -> dict[str, Any]:
        counts = {"queries": self.queries, "queries_without_match": self.queries_without_match}
        return self.metrics | counts

    def __str__(self) -> str:
        width = max(len(metric_title(name)) for name in self.metrics)
        lines = []
        for name, value in self.metrics.items():
            line = f"{metric_title(name):<{width}}  {value:.4f}"
            if name in self.intervals:
                line += "  (95%: {:.4f} to {:.4f})".format(*self.intervals[name])
            lines.append(line)
        counts = f"{self.queries} queries of {self.classes} classes"
        if self.queries_without_match:
            counts += f"; {self.queries_without_match} more had no right answer and were left out"
        return "\n".join([*lines, counts, *(f"note: {note}" for note in self.notes)])

    @property
    def notes(self) -> list[str]:
        if self.classes >= _ENOUGH_CLASSES:
            return []
        few = f"{self.classes} {'class is' if self.classes == 1 else 'classes are'} too few"
        return [f"{few} for a reliable score. Test on {_ENOUGH_CLASSES} or more."]

    def headline(self) -> str:
        """recall@1 in plain words."""
        text = f"The first answer is right for {_percent(self.recall[1])} of the queries"
        if interval := self.intervals.get("recall@1"):
            text += " (likely {} to {} on other such classes)".format(*map(_percent, interval))
        return f"{text}."

    def __repr__(self) -> str:
        return f"Scores({self.as_dict()})"


def _percent(share: float) -> str:
    """100% and 0% are kept for all and none."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def score(
    query: Embeddings, gallery: Embeddings | None = None, recall_k: Iterable[int] = (1, 2, 4, 8)
) -> Scores:
    """recall@k, MAP@R and R-precision against a gallery or, without one, leave-one-out."""
    return score_task(Task(query, gallery), recall_k)


def score_task(
    task: Task,
    recall_k: Iterable[int],
    metrics: Collection[str] = (),
    false_match_rates: Collection[float] = (),
) -> Scores:
    """`metrics` may ask for the costly ones: "map", "mrr" and "nmi"."""
    rows = np.flatnonzero(task.answer_counts)
    if not len(rows):
        raise InputError(
            "no query has a right answer: "
            + (
                "no class has two images that may answer each other. Give at least two a class."
                if task.leave_one_out
                else "the gallery has no other image with a query's label. Label both alike."
            )
        )
    overall = {"nmi": _clustering_agreement(task)} if "nmi" in metrics else {}
    if false_match_rates:
        pairs = pair_scores(task)
        overall |= {f"fnmr@fmr={x:g}": pairs.false_non_match_rate(x) for x in false_match_rates}
    categories = task.query.categories
    return Scores(
        query_metrics(task, rows, sorted({1, *recall_k}), metrics),
        rows,
        task.query.labels[rows],
        None if categories is None else categories[rows],
        len(task.query) - len(rows),
        overall,
    )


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
