"""`eval --embeddings`, which needs neither Paddle nor an image library."""

from pathlib import Path
from typing import TYPE_CHECKING

from metric_learning.config.evaluation import EvalArguments
from metric_learning.evaluation.results import Baseline, Trial, check_categories, scores_of
from metric_learning.metrics.comparison import in_order_of
from metric_learning.metrics.embeddings import Embeddings, load_embeddings
from metric_learning.metrics.task import Task
from metric_learning.report.subject import OpenImage, Subject

if TYPE_CHECKING:
    from PIL.Image import Image


def vector_trial(options: EvalArguments) -> Trial:
    query_file, gallery_file = options.embeddings, options.gallery_embeddings
    assert query_file is not None
    query = load_embeddings(query_file)
    check_categories(query.categories, options)
    # The same file twice is leave-one-out, also when it has no paths to show that.
    gallery = load_embeddings(gallery_file) if gallery_file else None
    if gallery_file and gallery_file.samefile(query_file):
        gallery = None
    task = Task(query, gallery)
    baselines = []
    for place, name in enumerate(options.compare):
        other = Task(
            _counterpart(query, Path(name)),
            _counterpart(gallery, options.compare_gallery[place]) if gallery else None,
        )
        baselines.append(Baseline(name, scores_of(other, options)))
    subject = Subject("Vectors", str(query_file), _opener(query), _opener(task.gallery))
    return Trial(task, subject, baselines)


def _counterpart(reference: Embeddings, file: Path) -> Embeddings:
    return in_order_of(reference, load_embeddings(file), str(file))


def _opener(embeddings: Embeddings) -> OpenImage | None:
    def open_image(row: int) -> "Image":
        from metric_learning.readers.decode import decode

        return decode(str(embeddings.paths[row]), embeddings.box(row))

    return None if embeddings.paths is None else open_image
