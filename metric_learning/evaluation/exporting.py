"""An export with what labelled images add to it: a threshold, and the recall that int8 loses."""

import logging
from collections.abc import Callable

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import ExportOptions
from metric_learning.errors import InputError
from metric_learning.evaluation.scored_part import ScoredPart, scored_part
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.export import Exported, check_export, export_model
from metric_learning.inference.export_format import AnyModel, read_export
from metric_learning.metrics.calibration import Calibration, calibrate_on_held_out
from metric_learning.metrics.scores import score_task
from metric_learning.metrics.task import Task

logger = logging.getLogger(__name__)
_ALLOWED_LOSS = 0.005
"""Of recall@1."""


def export_measured(
    embedder: Embedder,
    options: ExportOptions,
    data: DataOptions,
    write: Callable[[], Exported] | None = None,
) -> Exported:
    """`write`, if given, makes the export. Otherwise the model alone is written."""
    model = embedder.model
    check_export(model, options)
    part = _labelled_images(embedder, options, data)
    task = part.embedded_by(embedder) if part else None
    exported = (
        write() if write else export_model(model, options, _calibration(model, task, options, data))
    )
    if part and task and options.precision == "int8":
        rounded = part.embedded_by(Embedder(read_export(options.output)))
        _report_loss(_recall(task) - _recall(rounded), part.description)
    return exported


def _calibration(
    model: AnyModel, task: Task | None, options: ExportOptions, data: DataOptions
) -> Calibration | None:
    is_given = task and data.model_fields_set
    found = (
        calibrate_on_held_out(task, model.data.classes) if task and is_given else model.calibration
    )
    if found is None and (data.data or "false_match_rate" in options.model_fields_set):
        raise InputError(
            "there is nothing to calibrate a threshold on. Give --data with labelled images of "
            "several classes that the model was not trained on."
        )
    return found


def _labelled_images(
    embedder: Embedder, options: ExportOptions, data: DataOptions
) -> ScoredPart | None:
    if not data.model_fields_set and options.precision != "int8":
        return None
    try:
        return scored_part(embedder.model, data)
    except InputError:
        if data.model_fields_set:
            raise
        logger.warning("The recall that int8 loses is not measured. Give labelled --data for that.")
        return None


def _report_loss(loss: float, measured_on: str) -> None:
    change = f"int8 {'gains' if loss < 0 else 'loses'} {abs(loss):.4f} of recall@1 on {measured_on}"
    if loss > _ALLOWED_LOSS:
        logger.warning("%s, more than %g. Leave out --precision int8.", change, _ALLOWED_LOSS)
    else:
        logger.info("%s.", change)


def _recall(task: Task) -> float:
    return float(score_task(task, [1]).per_query["recall@1"].mean())
