"""Which images a model is scored on."""

import logging
import os
from dataclasses import dataclass

from metric_learning.checkpoint.model import Model
from metric_learning.config.data import DataOptions
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError
from metric_learning.inference.embedder import Embedder, embed_with_labels, model_of
from metric_learning.inference.export_format import Export
from metric_learning.metrics.task import Task
from metric_learning.readers.dataset import Dataset, Retrieval
from metric_learning.readers.digits import embedded_digits
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import Split, apply_split
from metric_learning.readers.verify import verified
from metric_learning.readers.wording import counted, examples

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredPart:
    images: Retrieval
    description: str

    def embedded_by(self, embedder: Embedder) -> Task:
        model, query, gallery = model_of(embedder), self.images.query, self.images.gallery
        if seen := sorted(query.class_sizes.keys() & set(model.data.classes)):
            logger.warning(
                "%s was trained on %s of the %d scored here (%s). If they name the same classes, "
                "expect lower scores on new ones.",
                model.description,
                counted(len(seen), "label"),
                len(query.class_sizes),
                examples(seen),
            )
        return Task(
            *(embed_with_labels(embedder, side) for side in (query, gallery) if side is not None)
        )


def scored_part(
    model: Model | Export, options: DataOptions, given: Dataset | None = None
) -> ScoredPart:
    """The test part; of one pile, the classes that the model's run held out, or else all of it."""
    dataset, name = _dataset(model, options, given)
    for remark in dataset.remarks:
        logger.warning("%s", remark)
    split = Split.from_dict(model.data.split)
    is_held_out = bool(split.test or split.validation) and not dataset.test
    if is_held_out and dataset.fingerprint() == model.data.fingerprint:
        dataset = apply_split(dataset, split)
    if dataset.test or dataset.validation:
        role = "test" if dataset.test else "validation"
        part, description = dataset.test or dataset.validation, f"the {role} part of {name}"
    else:
        assert dataset.train is not None
        part, description = Retrieval(dataset.train), f"all of {name}"
    part = verified(Dataset(dataset.layout, test=part), options.skip_unreadable).test
    assert part is not None
    logger.info("Scoring %s.", description)
    return ScoredPart(part, description)


def _dataset(
    model: Model | Export, options: DataOptions, given: Dataset | None
) -> tuple[Dataset, str]:
    reading = {name: x for name, x in given_values(options).items() if name in options.reading()}
    if given is not None:
        if reading:
            raise InputError(f"a Dataset is already read, so leave out {min(reading)}.")
        return given, "the given images"
    config = model.checkpoint.config if isinstance(model, Model) and model.checkpoint else None
    path = options.data or (config.data if config else None)
    if path is not None:
        # The run's own data is read as the run read it, or its split would not be recognised.
        is_own = config and config.data and os.path.realpath(config.data) == os.path.realpath(path)
        defaults = config if config and is_own else options
        return read_dataset(path, **defaults.reading() | reading), str(path)
    if model.data.fingerprint and not options.image_root:
        digits = embedded_digits()
        if digits.fingerprint() == model.data.fingerprint:
            return digits, "the embedded digits"
    raise InputError("which images? Give --data with a folder or a list of labelled images.")
