"""`eval` of a model, once or as its run goes on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from metric_learning.checkpoint.format import history_of
from metric_learning.checkpoint.lineage import question_of
from metric_learning.checkpoint.model import BackboneFactory
from metric_learning.config.evaluation import EvalArguments
from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.evaluation.results import Baseline, Trial, check_categories, scores_of
from metric_learning.evaluation.runs import differing_options, options_that_count
from metric_learning.evaluation.scored_part import scored_part
from metric_learning.evaluation.watch import watch
from metric_learning.inference.embedder import Embedder, model_and_options, open_embedder
from metric_learning.inference.export_format import AnyModel
from metric_learning.inference.finder import Finder
from metric_learning.metrics.comparison import DifferingOptions
from metric_learning.models.table import MODELS, Shape
from metric_learning.readers.dataset import Dataset


def opened(options: ServingOptions, backbone: BackboneFactory | None = None) -> Embedder | Finder:
    model, runtime = model_and_options(options, backbone)
    return (Finder if model.task == "find" else Embedder)(model, runtime)


def model_trials(
    options: EvalArguments,
    checkpoint: Embedder | None = None,
    data: Dataset | None = None,
    backbone: BackboneFactory | None = None,
    compare: Embedder | Sequence[Embedder | str | Path] = (),
) -> Iterator[Trial]:
    others = [*(compare if isinstance(compare, Sequence) else [compare]), *options.compare]
    are_models = all(isinstance(other, Embedder | str | Path) for other in others)
    if not (
        are_models and isinstance(checkpoint, Embedder | None) and isinstance(data, Dataset | None)
    ):
        raise InputError("give a model as a path or an Embedder, and data as a path or a Dataset.")
    models: Iterable[tuple[int | None, Embedder]] = (
        [(None, checkpoint)] if checkpoint else watch(options, options.watch_timeout, backbone)
    )
    part, baselines = None, []
    for iteration, embedder in models:
        model = embedder.model
        if part is None:
            opened = [_baseline_model(other, options, model.fit.shape) for other in others]
            part = scored_part(model, options, data)
            check_categories(part.images.query.categories, options)
            while opened:  # each is let go before the next is built
                other = opened.pop(0)
                scores = scores_of(part.embedded_by(other), options)
                differing = _differing_options(model, other.model)
                baselines.append(Baseline(other.model.description, scores, differing))
        yield Trial(
            part.embedded_by(embedder),
            model.description,
            part.description,
            baselines,
            iteration,
            question_of(part.images.query, model.data),
            part.images,
            history_of(model.checkpoint),
        )


def _differing_options(*models: AnyModel) -> DifferingOptions | None:
    both = [model.checkpoint for model in models if model.checkpoint]
    if len(both) < len(models):
        return None
    options = [options_that_count(each.config) for each in both]
    differing = differing_options(options)
    if not differing.keys() - {"seed"}:  # then whatever else sets two checkpoints apart
        for own, each in zip(options, both, strict=True):
            own |= {"iteration": each.iteration, "final": bool(each.record.data.measured)}
            own |= {"data fingerprint": each.record.data.fingerprint[:8]}
    return {name: (ours, theirs) for name, (ours, theirs) in differing_options(options).items()}


def _baseline_model(
    baseline: Embedder | str | Path, options: EvalArguments, image_shape: Shape
) -> Embedder:
    """A checkpoint keeps its own image shape; an untuned model takes this one's, if it can."""
    if isinstance(baseline, Embedder):
        return baseline
    values: dict[str, Any] = given_among(options, RuntimeOptions)
    if Path(baseline).suffix.lower() == ".npz":
        raise InputError("--compare takes an .npz file only beside --embeddings. Give a model.")
    if Path(baseline).exists():
        return open_embedder(validated(ServingOptions, values | {"checkpoint": baseline}))
    place = f"--compare {baseline} is no folder, so it should be a model's name"
    untuned = validated(ServingOptions, values | {"model": baseline}, place)
    with suppress(InputError):
        MODELS[str(untuned.model)].check_shape(image_shape)
        untuned = untuned.model_copy(update={"image_shape": image_shape})
    return open_embedder(untuned)
