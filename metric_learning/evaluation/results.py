"""From embedded images to the result that `eval` prints and `evaluate` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from metric_learning.config.evaluation import EvalArguments
from metric_learning.errors import InputError
from metric_learning.messages import printable
from metric_learning.metrics.comparison import Comparison, DifferingOptions, compare
from metric_learning.metrics.scores import Scores, aligned, metric_title, score_task
from metric_learning.metrics.task import Task

if TYPE_CHECKING:
    from metric_learning.checkpoint.lineage import Question
    from metric_learning.readers.dataset import Retrieval

Means = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Baseline:
    name: str
    scores: Scores
    options: DifferingOptions | None = None


@dataclass(frozen=True)
class Trial:
    """One model's vectors, ready to be scored."""

    task: Task
    model: str
    data: str
    baselines: Sequence[Baseline] = ()
    iteration: int | None = None
    question: "Question | None" = None
    images: "Retrieval | None" = None
    history: bytes = b""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scores):
    comparisons: tuple[Comparison, ...] = ()
    """One for each baseline."""
    iteration: int | None = None
    """The checkpoint's, when a run is watched."""
    question: "Question | None" = None
    """What the score says about the model. Vectors from anywhere have none."""
    sightings: Mapping[str, float] = field(default_factory=dict)
    """recall@1 if photos of one sighting may answer each other, and across different days."""
    _sighting_notes: Sequence[str] = ()
    _by: tuple[str, ...] = ()

    @property
    def comparison(self) -> Comparison | None:
        """With the first baseline."""
        return next(iter(self.comparisons), None)

    @property
    def notes(self) -> list[str]:
        return [*self._sighting_notes, *super().notes]

    def as_dict(self) -> dict[str, Any]:
        document = {} if self.iteration is None else {"iteration": self.iteration}
        scores = {**super().as_dict(), **self.sightings}
        views = {f"by_{kind}": means for kind, means in self._views().items()}
        compared = [each.as_dict() for each in self.comparisons]
        comparison = {"comparison": compared[0], "comparisons": compared} if compared else {}
        question = {"question": self.question.kind} if self.question else {}
        return {**document, **scores, **question, **views, **comparison}

    def __str__(self) -> str:
        blocks = [super().__str__() if self.iteration is None else self._log_line()]
        if self.question and self.iteration is None:
            blocks[0] += f"\n{self.question.sentence}"
        blocks += [_table(kind, means) for kind, means in self._views().items()]
        return "\n\n".join([*blocks, *map(str, self.comparisons)])

    def _views(self) -> dict[str, Means]:
        views = {"class": self.by_class, "category": self.by_category}
        return {kind: views[kind]() for kind in self._by}

    def _log_line(self) -> str:
        others = (f"{name} {x:.5f}" for name, x in self.metrics.items() if name != "recall@1")
        return (
            f"[{datetime.now():%Y-%m-%d %H:%M:%S}] test_img_num {self.queries}, "
            f"trainbatch {self.iteration}, test_recall {self.recall[1]:.5f}, {', '.join(others)}"
        )


def as_document(result: Any) -> dict[str, Any]:
    """What `--json` prints."""
    if not isinstance(result, Evaluation):
        return result.as_dict()
    reliability = {"intervals": result.intervals, "classes": result.classes, "notes": result.notes}
    return result.as_dict() | reliability


def scores_of(task: Task, options: EvalArguments) -> Scores:
    return score_task(task, options.recall_k, options.metrics, options.fnmr_at)


def evaluation_of(trial: Trial, options: EvalArguments) -> Evaluation:
    scores = scores_of(trial.task, options)
    result = Evaluation(
        **{each.name: getattr(scores, each.name) for each in fields(Scores)},
        comparisons=tuple(compare(scores, x.scores, x.name, x.options) for x in trial.baselines),
        iteration=trial.iteration,
        question=trial.question,
        _by=options.by,
    )
    if trial.images is None:
        return result
    from metric_learning.evaluation.sightings import effects  # vectors need no image library

    figures, notes = effects(trial.images, trial.task, scores)
    return replace(result, sightings=figures, _sighting_notes=notes)


def check_categories(categories: object, options: EvalArguments) -> None:
    if "category" in options.by and categories is None:
        raise InputError(
            "--by category: the data names no categories. Give a table with a `category` "
            "column, or an .npz file with an array `categories`."
        )


def _table(kind: str, means: Means) -> str:
    header = [kind, *map(metric_title, next(iter(means.values())))]
    rows = [
        [printable(name), *(f"{n}" if key == "queries" else f"{n:.4f}" for key, n in row.items())]
        for name, row in means.items()
    ]
    return aligned([header, *rows])
