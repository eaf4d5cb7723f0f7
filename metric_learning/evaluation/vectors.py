"""`eval --embeddings`, which needs neither Paddle nor an image library."""

from pathlib import Path

from metric_learning.config.evaluation import EvalArguments
from metric_learning.evaluation.results import Baseline, Trial, check_categories, scores_of
from metric_learning.metrics.comparison import in_order_of
from metric_learning.metrics.embeddings import Embeddings, load_embeddings
from metric_learning.metrics.task import Task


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
    return Trial(task, "Vectors", str(query_file), baselines)


def _counterpart(reference: Embeddings, file: Path) -> Embeddings:
    return in_order_of(reference, load_embeddings(file), str(file))
