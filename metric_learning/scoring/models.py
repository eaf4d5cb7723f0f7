"""`eval` of a model, once or as its run goes on."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from metric_learning.config.evaluation import EvalArguments
from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.inference.embedder import Embedder, model_of, open_embedder
from metric_learning.models.table import MODELS, Shape
from metric_learning.scoring.evaluate import subject_of
from metric_learning.scoring.results import Baseline, check_categories, present, scores_of
from metric_learning.scoring.scored_part import scored_part
from metric_learning.scoring.watch import watch


def score_images(arguments: EvalArguments) -> None:
    models = (
        watch(arguments, arguments.watch_timeout)
        if arguments.watch
        else [(None, open_embedder(arguments))]
    )
    part, baseline = None, None
    for iteration, embedder in models:
        model = model_of(embedder)
        if part is None:
            other = _baseline_model(arguments, model.fit.shape)
            part = scored_part(model, arguments)
            check_categories(part.images.query.categories, arguments)
            if other:
                scores = scores_of(part.embedded_by(other), arguments)
                baseline = Baseline(model_of(other).description, scores)
        present(arguments, part.embedded_by(embedder), subject_of(model, part), baseline, iteration)


def _baseline_model(arguments: EvalArguments, image_shape: Shape) -> Embedder | None:
    """A checkpoint keeps its own image shape; an untuned model takes this one's, if it can."""
    if arguments.compare is None:
        return None
    values: dict[str, Any] = given_among(arguments, RuntimeOptions)
    if Path(arguments.compare).suffix == ".npz":
        raise InputError("--compare takes an .npz file only beside --embeddings. Give a model.")
    if Path(arguments.compare).exists():
        return open_embedder(validated(ServingOptions, values | {"checkpoint": arguments.compare}))
    place = f"--compare {arguments.compare} is no folder, so it should be a model's name"
    options = validated(ServingOptions, values | {"model": arguments.compare}, place)
    with suppress(InputError):
        MODELS[str(options.model)].check_shape(image_shape)
        options = options.model_copy(update={"image_shape": image_shape})
    return open_embedder(options)
