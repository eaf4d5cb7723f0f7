"""The report of one evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.metrics.comparison import Comparison
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.neighbours import NO_NEIGHBOUR
from metric_learning.metrics.scores import Scores, metric_title
from metric_learning.metrics.task import Task, sample
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.dataset import Images, Retrieval
from metric_learning.report import failures, figures
from metric_learning.report.html import Card, small_picture, thumbnail, write_page

_TABLE_ROWS = 10
_WORST_QUERIES = 12
_ANSWERS_SHOWN = 5  # beside each of those queries
_PICTURES_SHOWN = 4  # of a catalogue
_VIEWS_SHOWN = np.array([0, 1, 2, 3, 5, 6, 7])  # view 4 is the picture again


def write_report(
    path: Path,
    task: Task,
    scores: Scores,
    *,
    model: str,
    data: str,
    remarks: Sequence[str],
    images: Retrieval | None,
    history: bytes = b"",
    trained_on: Images | None = None,
    comparisons: Sequence[Comparison] = (),
) -> None:
    """Without `images`, the vectors' paths are opened. `history` is a run's metrics.jsonl."""
    answers = failures.retrieve(task, scores.rows)
    images = images or Retrieval(_files_of(task.query), _files_of(task.gallery))
    write_page(
        path,
        "report.html",
        model=model,
        data=data,
        remarks=remarks,
        scores=scores,
        made_views=_some_views(trained_on or images.query),
        gallery_size=None if task.leave_one_out else len(task.gallery),
        metric_title=metric_title,
        comparisons=comparisons,
        charts=[
            *figures.training_curves(history),
            figures.recall_against_k(answers),
            figures.score_distributions(task),
            *figures.embedding_map(task, scores.rows),
        ],
        weakest=_weakest_first(scores.by_class())[:_TABLE_ROWS],
        categories=_weakest_first(scores.by_category()),
        confusions=failures.confusions(task, answers, _TABLE_ROWS),
        worst=[
            _miss(task, images, answers, place)
            for place in failures.worst_queries(task, answers, _WORST_QUERIES)
        ],
    )


def _files_of(vectors: Embeddings) -> Images:
    return Images([] if vectors.paths is None else vectors.paths.tolist(), boxes=vectors.boxes)


def _some_views(images: Images) -> list[list[Card]]:
    """For a few pictures of a catalogue: the picture, and then some of its synthetic views."""
    if not isinstance(images, SyntheticViews) or images.pictures is None:
        return []
    pictures, shown = images.pictures.images, []
    for row in sample(np.arange(len(pictures)), _PICTURES_SHOWN).tolist():
        views = SyntheticViews.of(pictures, np.array([row]), _VIEWS_SHOWN, images.side)
        views = replace(views, pictures=images.pictures)
        label = str(np.asarray(pictures.labels)[row])
        shown.append([Card(_thumbnail(views, n), label, label) for n in range(len(views))])
    return shown


def _thumbnail(images: Images, row: int) -> str | None:
    return thumbnail(partial(small_picture, images, row)) if images else None


def _weakest_first(means: dict[str, dict[str, float]]) -> list[tuple[str, dict[str, float]]]:
    return sorted(means.items(), key=lambda item: (item[1]["recall@1"], item[1]["map@r"]))


def _miss(task: Task, images: Retrieval, answers: failures.Answers, place: int) -> dict[str, Any]:
    query, gallery = (
        int(answers.rows[place]),
        images.query if images.gallery is None else images.gallery,
    )
    shown = (each[place, :_ANSWERS_SHOWN].tolist() for each in (answers.images, answers.scores))
    retrieved = zip(*shown, answers.right[place].tolist(), strict=False)
    wanted, wanted_score, rank = failures.best_right_answer(task, query)
    return {
        "query": _card(task.query, images.query, query),
        "retrieved": [
            _card(task.gallery, gallery, *answer)
            for answer in retrieved
            if answer[0] != NO_NEIGHBOUR
        ],
        "wanted": _card(task.gallery, gallery, wanted, wanted_score, True),
        "rank": rank,
    }


def _card(
    vectors: Embeddings,
    images: Images,
    row: int,
    score: float | None = None,
    right: bool | None = None,
) -> Card:
    path = f"row {row}" if vectors.paths is None else vectors.boxed_path(row)
    return Card(_thumbnail(images, row), str(vectors.labels[row]), path, score, right)
