"""The report's charts."""

import json
import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from metric_learning.metrics.pairs import pair_scores
from metric_learning.metrics.scores import metric_title
from metric_learning.metrics.task import Task, sample
from metric_learning.report.charts import Axis, Chart, Series, curve
from metric_learning.report.failures import Answers

_CURVES = (
    ("Loss", "Means since the log line before.", ("loss",)),
    ("Scores during training", "On the held-out images.", ("recall@1", "map@r", "ap50")),
)
_MAP_CLASSES = 20  # with more, no colour could be told from the next
_MAP_IMAGES_EACH = 15  # exact t-SNE takes the square of the images
_BINS = 60


def training_curves(history: bytes) -> Iterator[Chart]:
    """`history` is a run's metrics.jsonl."""
    rows = [json.loads(line) for line in history.splitlines()]
    for title, note, names in _CURVES:
        points: dict[str, list[tuple[float, float]]] = {}
        for row, name in product(rows, names):
            if math.isfinite(value := row.get(name, math.nan)):
                series = f"{row['part']} {metric_title(name)}"
                points.setdefault(series, []).append((row["iteration"], value))
        if points:
            yield curve(title, note, points)


def recall_against_k(answers: Answers) -> Chart:
    recall = np.maximum.accumulate(answers.right, axis=1).mean(axis=0)
    k = np.arange(1, len(recall) + 1)
    ticks = [(power, str(2**power)) for power in range(len(k).bit_length())]
    return Chart(
        "Recall against k",
        "The share of queries with a right answer among their first k.",
        Axis("k", 0, max(1, math.log2(len(k))), ticks),
        Axis.covering("", [min(recall[0], 0.95), 1]),
        [Series("recall@k", np.log2(k), recall)],
    )


def score_distributions(task: Task) -> Chart:
    pairs = pair_scores(task, most=1 << 21)
    groups = {"same class": pairs.same, "other class": pairs.other}
    groups = {name: scores for name, scores in groups.items() if len(scores)}
    x = Axis.covering("cosine similarity", [min(0.99, *map(np.min, groups.values())), 1])
    edges = np.linspace(x.low, x.high, _BINS + 1)
    series = []
    for name, scores in groups.items():
        shares = np.histogram(np.clip(scores, x.low, x.high), edges)[0] / len(scores)
        outline = np.concatenate([[0], np.repeat(shares, 2), [0]])
        series.append(Series(name, np.repeat(edges, 2), outline, "area"))
    y = Axis.covering("", [0, max(each.y.max() for each in series)])
    return Chart("Scores of pairs", "The less the two overlap, the better.", x, y, series)


def embedding_map(task: Task, rows: np.ndarray) -> Iterator[Chart]:
    """t-SNE of a few classes."""
    from sklearn.manifold import TSNE

    classes = task.query_classes[rows]
    chosen = sample(np.unique(classes), _MAP_CLASSES)
    members = [sample(rows[classes == number], _MAP_IMAGES_EACH) for number in chosen]
    vectors = task.query_vectors[np.concatenate(members)]
    if len(vectors) < 4:
        return
    perplexity = min(20, (len(vectors) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=400, init="random", method="exact", random_state=0)
    places = tsne.fit_transform(vectors)
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
    parts = np.split(places, np.cumsum([len(each) for each in members])[:-1])
    series = [
        Series(str(task.class_names[number]), part[:, 0], part[:, 1], "dots")
        for number, part in zip(chosen, parts, strict=True)
    ]
    note = f"t-SNE of {len(vectors)} queries from {len(chosen)} classes chosen at random."
    yield Chart("Map of the embeddings", note, Axis("", -0.04, 1.04), Axis("", -0.04, 1.04), series)
