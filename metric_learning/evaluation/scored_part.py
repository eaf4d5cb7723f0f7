"""Which images a model is scored on."""

import logging
import os
from dataclasses import dataclass

from metric_learning.checkpoint.lineage import split_of
from metric_learning.config.data import DataOptions
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError
from metric_learning.evaluation.sightings import as_scored
from metric_learning.inference.embedder import Embedder, embed_with_labels
from metric_learning.inference.export_format import AnyModel
from metric_learning.messages import counted, examples
from metric_learning.metrics.task import Task
from metric_learning.readers.catalogue import SyntheticViews, with_catalogue_tests
from metric_learning.readers.dataset import Dataset, Retrieval
from metric_learning.readers.digits import embedded_digits
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import Split, apply_split
from metric_learning.readers.verify import verified

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredPart:
    images: Retrieval
    description: str
    is_of_trained_classes: bool = False
    """On purpose: the model's run held out photos, or trained on a catalogue."""

    def embedded_by(self, embedder: Embedder) -> Task:
        model, query, gallery = embedder.model, self.images.query, self.images.gallery
        seen = sorted(query.class_sizes.keys() & set(model.data.classes))
        if seen and not self.is_of_trained_classes:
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


def scored_part(model: AnyModel, options: DataOptions, given: Dataset | None = None) -> ScoredPart:
    """The test part; without one, what the model's run held out, or else all the images."""
    read, name = _dataset(model, options, given)
    dataset = read
    for remark in dataset.remarks:
        logger.warning("%s", remark)
    split = Split.from_dict(model.data.split)
    may_be_own = model.data.is_catalogue or (bool(split) and not dataset.test)
    is_own = may_be_own and dataset.fingerprint() == model.data.fingerprint
    if is_own and dataset.train and not dataset.test:
        dataset = apply_split(dataset, split_of(model.data, dataset.train))
    if images := dataset.train:
        is_all_alone = len(images) == len(images.class_sizes) > 1
        is_whole = not (dataset.test or dataset.validation)
        if (is_own and model.data.is_catalogue) or (is_whole and is_all_alone):
            dataset = with_catalogue_tests(verified(dataset, options.skip_unreadable))
    if part := dataset.test or dataset.validation:
        description = f"the {'test' if dataset.test else 'validation'} part of {name}"
    else:
        assert dataset.train is not None
        part, description = Retrieval(dataset.train), f"all of {name}"
    if isinstance(part.query, SyntheticViews):
        description = f"views made from the pictures of {name}"
    else:
        part = verified(Dataset(dataset.layout, test=part), options.skip_unreadable).test
    assert part is not None
    logger.info("Scoring %s.", description)
    return ScoredPart(
        as_scored(part, read), description, is_own and not (split.test or split.validation)
    )


def _dataset(model: AnyModel, options: DataOptions, given: Dataset | None) -> tuple[Dataset, str]:
    reading = {name: x for name, x in given_values(options).items() if name in options.reading()}
    if given is not None:
        if reading:
            raise InputError(f"a Dataset is already read, so leave out {min(reading)}.")
        return given, "the given images"
    config = model.checkpoint.config if model.checkpoint else None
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
