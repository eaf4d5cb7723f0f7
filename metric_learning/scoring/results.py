"""What `eval` prints and writes for one scored model."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from metric_learning.config.evaluation import EvalArguments
from metric_learning.errors import InputError
from metric_learning.evaluation.comparison import compare
from metric_learning.evaluation.measure import measure
from metric_learning.evaluation.scores import Scores, aligned, metric_title
from metric_learning.evaluation.task import Task
from metric_learning.readers.wording import printable
from metric_learning.report.subject import Subject

Means = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Baseline:
    name: str
    scores: Scores


def scores_of(task: Task, arguments: EvalArguments) -> Scores:
    return measure(task, arguments.recall_k, arguments.metrics, arguments.fnmr_at)


def check_categories(categories: object, arguments: EvalArguments) -> None:
    if "category" in arguments.by and categories is None:
        raise InputError(
            "--by category: the data names no categories. Give a table with a `category` "
            "column, or an .npz file with an array `categories`."
        )


def present(
    arguments: EvalArguments,
    task: Task,
    subject: Subject,
    baseline: Baseline | None,
    iteration: int | None = None,
) -> None:
    """With an `iteration`, as one line of many."""
    scores = scores_of(task, arguments)
    comparison = compare(scores, baseline.scores, baseline.name) if baseline else None
    views = {"class": scores.by_class, "category": scores.by_category}
    means = {kind: views[kind]() for kind in arguments.by}
    if arguments.json:
        document: dict[str, Any] = {} if iteration is None else {"iteration": iteration}
        document |= scores.as_dict() | {"intervals": scores.intervals}
        document |= {f"by_{kind}": rows for kind, rows in means.items()}
        document |= {"comparison": comparison.as_dict()} if comparison else {}
        print(json.dumps(document), flush=True)
    else:
        blocks = [str(scores) if iteration is None else _log_line(scores, iteration)]
        blocks += [_table(kind, rows) for kind, rows in means.items()]
        blocks += [str(comparison)] if comparison else []
        print("\n\n".join(blocks), flush=True)
    if arguments.report:
        from metric_learning.report.page import write_report

        write_report(arguments.report, task, scores, subject, comparison)


def _log_line(scores: Scores, iteration: int) -> str:
    others = (f"{name} {value:.5f}" for name, value in scores.metrics.items() if name != "recall@1")
    return (
        f"[{datetime.now():%Y-%m-%d %H:%M:%S}] test_img_num {scores.queries}, "
        f"trainbatch {iteration}, test_recall {scores.recall[1]:.5f}, {', '.join(others)}"
    )


def _table(kind: str, means: Means) -> str:
    header = [kind, *map(metric_title, next(iter(means.values())))]
    rows = [
        [printable(name), *(f"{n}" if key == "queries" else f"{n:.4f}" for key, n in row.items())]
        for name, row in means.items()
    ]
    return aligned([header, *rows])
