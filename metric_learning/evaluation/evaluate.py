"""`eval`, for Python callers and the command alike."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.config.data import DataOptions
from metric_learning.config.evaluation import (
    EvalArguments,
    EvalOptions,
    MetricOptions,
    ReportOption,
)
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


class _Options(ServingOptions, DataOptions, MetricOptions, EvalOptions, ReportOption):
    pass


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
    # This refuses the flags that only the command has.
    limit_threads(validated(_Options, flags).threads)
    flags.pop("threads", None)
    if objects and "embeddings" in flags:
        raise InputError(f"embeddings holds finished vectors, so leave out {min(objects)}.")
    of_loading = (flags.keys() & ServingOptions.model_fields.keys()) | (
        objects.keys() & {"backbone"}
    )
    if "checkpoint" in objects and of_loading:
        raise InputError(f"{', '.join(sorted(of_loading))}: give this to Embedder.load instead.")
    return run_evaluation(validated(EvalArguments, flags), list(callbacks), **objects)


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
    if not (options.embeddings or options.watch):
        from metric_learning.evaluation import finders, models  # vectors need no image library

        model = objects.get("checkpoint") or models.opened(options, objects.get("backbone"))
        if isinstance(model, finders.Finder):
            if others := objects.keys() - {"checkpoint"}:
                raise InputError(f"{min(others)}: with a finder, give only --data, as a path.")
            scores = finders.evaluate_finder(model, options)
            for callback in callbacks:
                callback(scores)
            return scores
        objects["checkpoint"] = model
    for trial in _trials(options, objects):
        result = evaluation_of(trial, options)
        answers = [callback(result) for callback in callbacks]
        if options.report:
            from metric_learning.report.page import write_report

            asked = [result.question.sentence] if result.question else []
            subject = replace(trial.subject, remarks=[*asked, *result.notes])
            write_report(options.report, trial.task, result, subject, result.comparisons)
        if any(answer is True or answer is np.True_ for answer in answers):
            break
    return result


def _trials(options: EvalArguments, objects: dict[str, Any]) -> Iterable[Trial]:
    """At least one."""
    if options.embeddings:
        return [vector_trial(options)]
    from metric_learning.evaluation.models import model_trials  # vectors need no image library

    return model_trials(options, **objects)
