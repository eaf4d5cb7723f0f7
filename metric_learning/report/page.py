"""The report of one evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metric_learning.metrics.comparison import Comparison
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.neighbours import NO_NEIGHBOUR
from metric_learning.metrics.scores import Scores, metric_title
from metric_learning.metrics.task import Task
from metric_learning.report import failures, figures
from metric_learning.report.html import Card, thumbnail, write_page
from metric_learning.report.subject import OpenImage, Subject

_TABLE_ROWS = 10
_WORST_QUERIES = 12
_ANSWERS_SHOWN = 5  # beside each of those queries


def write_report(
    path: Path, task: Task, scores: Scores, subject: Subject, comparisons: Sequence[Comparison] = ()
) -> None:
    answers = failures.retrieve(task, scores.rows)
    write_page(
        path,
        "report.html",
        subject=subject,
        scores=scores,
        made_views=[
            [Card(thumbnail(each), label, label) for each in openers]
            for label, openers in subject.made_views
        ],
        gallery_size=None if task.leave_one_out else len(task.gallery),
        metric_title=metric_title,
        comparisons=comparisons,
        charts=[
            *figures.training_curves(subject.history),
            figures.recall_against_k(answers),
            figures.score_distributions(task),
            *figures.embedding_map(task, scores.rows),
        ],
        weakest=_weakest_first(scores.by_class())[:_TABLE_ROWS],
        categories=_weakest_first(scores.by_category()),
        confusions=failures.confusions(task, answers, _TABLE_ROWS),
        worst=[
            _miss(task, subject, answers, place)
            for place in failures.worst_queries(task, answers, _WORST_QUERIES)
        ],
    )


def _weakest_first(means: dict[str, dict[str, float]]) -> list[tuple[str, dict[str, float]]]:
    return sorted(means.items(), key=lambda item: (item[1]["recall@1"], item[1]["map@r"]))


def _miss(task: Task, subject: Subject, answers: failures.Answers, place: int) -> dict[str, Any]:
    query = int(answers.rows[place])
    shown = (each[place, :_ANSWERS_SHOWN].tolist() for each in (answers.images, answers.scores))
    retrieved = zip(*shown, answers.right[place].tolist(), strict=False)
    wanted, wanted_score, rank = failures.best_right_answer(task, query)
    return {
        "query": _card(task.query, subject.open_query, query),
        "retrieved": [
            _card(task.gallery, subject.open_gallery, *answer)
            for answer in retrieved
            if answer[0] != NO_NEIGHBOUR
        ],
        "wanted": _card(task.gallery, subject.open_gallery, wanted, wanted_score, True),
        "rank": rank,
    }


def _card(
    images: Embeddings,
    open_image: OpenImage | None,
    row: int,
    score: float | None = None,
    right: bool | None = None,
) -> Card:
    picture = thumbnail(lambda: open_image(row)) if open_image else None
    path = f"row {row}" if images.paths is None else images.boxed_path(row)
    return Card(picture, str(images.labels[row]), path, score, right)
