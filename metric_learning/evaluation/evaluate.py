"""`eval`, for Python callers and the command alike."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.config.evaluation import EvalArguments, GalleryOptions
from metric_learning.config.serving import ServingOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.evaluation.results import Evaluation, Trial, evaluation_of
from metric_learning.evaluation.vectors import vector_trial
from metric_learning.threads import limit_threads
from metric_learning.writable import check_writable

if TYPE_CHECKING:
    from metric_learning.evaluation.finders import BoxScores
    from metric_learning.inference.embedder import Embedder
    from metric_learning.inference.finder import Finder
    from metric_learning.readers.dataset import Dataset

Callback = Callable[[Any], object]
"""Is given an `Evaluation`, or for a finder its `BoxScores`."""


def evaluate(
    checkpoint: "str | os.PathLike | Embedder | Finder | None" = None,
    data: "str | os.PathLike | Dataset | None" = None,
    *,
    callbacks: Iterable[Callback] = (),
    **options: Any,
) -> "Evaluation | BoxScores":
    """Does what `eval` does; `options` are its flags.

    Each callback gets each result. That matters with `watch=True`, which ends when one returns
    True, and returns the last result.
    """
    options = {"checkpoint": checkpoint, "data": data} | options
    objects = {
        name: value
        for name in ("checkpoint", "data", "backbone", "compare")
        if not _is_named(name, value := options.get(name))
    }
    flags = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if value is not None and name not in objects
    }
    if idle := flags.keys() & {"json", *GalleryOptions.model_fields}:
        raise InputError(f"{min(idle)} is not an option here. For a gallery, call Index.evaluate.")
    arguments = validated(EvalArguments, flags)
    limit_threads(arguments.threads)
    if objects and "embeddings" in flags:
        raise InputError(f"embeddings holds finished vectors, so leave out {min(objects)}.")
    of_loading = {*flags, *objects} & {"backbone", *ServingOptions.model_fields} - {
        "checkpoint",
        "threads",
    }
    if "checkpoint" in objects and arguments.watch:
        raise InputError("watch follows a run. Give its folder as a path.")
    if "checkpoint" in objects and of_loading:
        raise InputError(f"{', '.join(sorted(of_loading))}: give this to Embedder.load instead.")
    return run_evaluation(arguments, list(callbacks), **objects)


def _is_named(option: str, value: object) -> bool:
    several = value if option == "compare" and isinstance(value, list | tuple) else [value]
    return all(isinstance(each, str | os.PathLike | None) for each in several)


def run_evaluation(
    options: EvalArguments, callbacks: list[Callback], **objects: Any
) -> "Evaluation | BoxScores":
    """`objects` are the options that a Python caller gave as objects rather than as paths."""
    options.check_combination()
    if options.report:
        check_writable(options.report, "--report", (".html", ".htm"))
    if options.embeddings:
        trials: Iterable[Trial] = [vector_trial(options)]
    else:
        from metric_learning.evaluation import finders, models  # vectors need no image library

        if not (options.watch or objects.get("checkpoint")):
            objects["checkpoint"] = models.opened(options, objects.get("backbone"))
        if isinstance(finder := objects.get("checkpoint"), finders.Finder):
            if others := objects.keys() - {"checkpoint"}:
                raise InputError(f"{min(others)}: with a finder, give only --data, as a path.")
            scores = finders.evaluate_finder(finder, options)
            for callback in callbacks:
                callback(scores)
            return scores
        trials = models.model_trials(options, **objects)
    for trial in trials:
        result = evaluation_of(trial, options)
        answers = [callback(result) for callback in callbacks]
        if options.report:
            from metric_learning.report.page import write_report

            write_report(
                options.report,
                trial.task,
                result,
                model=trial.model,
                data=trial.data,
                remarks=[*([trial.question.sentence] if trial.question else []), *result.notes],
                images=trial.images,
                history=trial.history,
                comparisons=result.comparisons,
            )
        if any(answer is True or answer is np.True_ for answer in answers):
            break
    return result
