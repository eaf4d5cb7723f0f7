"""Scores a model on held-out images, or vectors from anywhere.

Without --data, a checkpoint is scored on the part that its run held out.
"""

from metric_learning.config.evaluation import EvalArguments

Arguments = EvalArguments


def run(arguments: Arguments) -> None:
    arguments.check_combination()
    from metric_learning.writable import check_writable

    if arguments.report:
        check_writable(arguments.report, "--report", (".html", ".htm"))
    if arguments.embeddings:
        from metric_learning.scoring.vectors import score_vectors

        score_vectors(arguments)
    else:
        from metric_learning.scoring.models import score_images

        score_images(arguments)
