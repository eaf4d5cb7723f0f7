"""`eval --embeddings`, which needs neither Paddle nor an image library."""

from pathlib import Path
from typing import TYPE_CHECKING

from metric_learning.config.evaluation import EvalArguments
from metric_learning.evaluation.comparison import in_order_of
from metric_learning.evaluation.embeddings import Embeddings, load_embeddings
from metric_learning.evaluation.task import Task
from metric_learning.report.subject import OpenImage, Subject
from metric_learning.scoring.results import Baseline, check_categories, present, scores_of

if TYPE_CHECKING:
    from PIL.Image import Image


def score_vectors(arguments: EvalArguments) -> None:
    query_file, gallery_file = arguments.embeddings, arguments.gallery_embeddings
    assert query_file is not None
    query = load_embeddings(query_file)
    check_categories(query.categories, arguments)
    # The same file twice is leave-one-out, also when it has no paths to show that.
    is_own_gallery = gallery_file is None or gallery_file.resolve() == query_file.resolve()
    gallery = load_embeddings(gallery_file) if gallery_file and not is_own_gallery else None
    task = Task(query, gallery)
    baseline = None
    if arguments.compare:
        other = Task(
            _counterpart(query, Path(arguments.compare)),
            _counterpart(gallery, arguments.compare_gallery)
            if gallery and arguments.compare_gallery
            else None,
        )
        baseline = Baseline(arguments.compare, scores_of(other, arguments))
    subject = Subject("Vectors", str(query_file), _opener(query), _opener(task.gallery))
    present(arguments, task, subject, baseline)


def _counterpart(reference: Embeddings, file: Path) -> Embeddings:
    return in_order_of(reference, load_embeddings(file), str(file))


def _opener(embeddings: Embeddings) -> OpenImage | None:
    def open_image(row: int) -> "Image":
        from metric_learning.readers.decode import decode

        return decode(str(embeddings.paths[row]))

    return None if embeddings.paths is None else open_image
