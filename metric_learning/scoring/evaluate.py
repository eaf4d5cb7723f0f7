"""Scoring a model on images, for Python callers and the command alike."""

import os
from contextlib import suppress
from typing import Any

from metric_learning.checkpoint.format import METRICS, DamagedCheckpointError
from metric_learning.checkpoint.model import Model
from metric_learning.config.data import DataOptions
from metric_learning.config.evaluation import MetricOptions, ReportOption
from metric_learning.config.serving import ServingOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.evaluation.measure import measure
from metric_learning.evaluation.scores import Scores
from metric_learning.inference.embedder import Embedder, model_of, open_embedder
from metric_learning.inference.export_format import Export
from metric_learning.readers.dataset import Dataset
from metric_learning.report.page import write_report
from metric_learning.report.pictured import pictured_subject
from metric_learning.report.subject import Subject
from metric_learning.scoring.scored_part import ScoredPart, scored_part
from metric_learning.writable import check_writable


class _Options(ServingOptions, DataOptions, MetricOptions, ReportOption):
    pass


def evaluate(
    checkpoint: str | os.PathLike | Embedder | None = None,
    data: str | os.PathLike | Dataset | None = None,
    **options: Any,
) -> Scores:
    """Does what `eval` does. `options` are its flags for the model, data, metrics and report."""
    embedder = checkpoint if isinstance(checkpoint, Embedder) else None
    dataset = data if isinstance(data, Dataset) else None
    paths = {"checkpoint": None if embedder else checkpoint, "data": None if dataset else data}
    backbone = None if embedder else options.pop("backbone", None)
    chosen = validated(_Options, paths | options)
    if embedder and (fixed := options.keys() & ServingOptions.model_fields.keys()):
        raise InputError(f"{', '.join(sorted(fixed))}: give this to Embedder.load instead.")
    if chosen.report:
        check_writable(chosen.report, "report", (".html", ".htm"))
    embedder = embedder or open_embedder(chosen, backbone)
    model = model_of(embedder)
    part = scored_part(model, chosen, dataset)
    task = part.embedded_by(embedder)
    scores = measure(task, chosen.recall_k, chosen.metrics, chosen.fnmr_at)
    if chosen.report:
        write_report(chosen.report, task, scores, subject_of(model, part))
    return scores


def subject_of(model: Model | Export, part: ScoredPart) -> Subject:
    checkpoint = model.checkpoint if isinstance(model, Model) else None
    history = b""
    if checkpoint and checkpoint.has(METRICS):
        with suppress(DamagedCheckpointError):
            history = checkpoint.read(METRICS)
    return pictured_subject(model.description, part.description, part.images, history)
