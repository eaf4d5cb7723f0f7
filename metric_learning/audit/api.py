"""`check`, for the command and for Python."""

import logging
import os
from collections.abc import Callable
from statistics import median_low
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.audit import labels
from metric_learning.audit.files import Files
from metric_learning.audit.findings import Findings
from metric_learning.config.audit import CheckOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.readers.catalogue import looks_like_catalogue
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.labels import catch_all_notes
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import apply_split, choose_split

if TYPE_CHECKING:
    from metric_learning.inference.embedder import Embedder


def check(
    data: Dataset | str | os.PathLike,
    model: "Embedder | str | os.PathLike | None" = None,
    **options: Any,
) -> Findings:
    """Says what `data` holds and what is wrong with it, as the command does.

    `model`, an Embedder or a checkpoint's folder, adds the search for wrong labels and for
    mirrored or cropped copies. `options` are those of training for reading and splitting the data.
    """
    chosen = validated(CheckOptions, options)
    if not isinstance(data, Dataset):
        data = read_dataset(data, **chosen.reading())
    elif given := [name for name, value in chosen.reading().items() if value]:
        raise InputError(f"{given[0]} is for reading files, not for a Dataset. Leave it out.")
    if model is None:
        return check_dataset(data, chosen)
    from metric_learning.inference.embedder import as_embedder  # slow to import

    return check_dataset(data, chosen, as_embedder(model).embed)


def check_dataset(
    dataset: Dataset, options: CheckOptions, embed: Callable[[Images], np.ndarray] | None = None
) -> Findings:
    """Checks the parts that training would use, so data without parts is split first."""
    if dataset.has_parts and "test_fraction" in options.model_fields_set:
        raise InputError("--test_fraction: the data has parts of its own. Leave the option out.")
    if options.seed:
        logging.getLogger(__name__).warning("--seed does not change the split. --split_seed does.")
    is_catalogue = dataset.train is not None and looks_like_catalogue(dataset.train)
    by = "photos" if is_catalogue and "split" not in options.model_fields_set else options.split
    fractions = options.test_fraction, options.validation_fraction
    try:
        split = choose_split(dataset, *fractions, options.split_seed, by, is_catalogue)
    except InputError as error:
        trained, remark = dataset, f"Training would stop: {' '.join(str(error).splitlines())}"
    else:
        trained = apply_split(dataset, split)
        remark = split.describe() and f"Split as training would: {split.describe()}."
    # Leaks are sought between the data's own parts. Our split is not the user's fault.
    files = Files(dataset.parts(), options.num_workers, thumbnails=embed is not None)
    vectors = embed(files.images) if embed is not None and len(files.images) else None
    problems = [*files.faults, *files.repeats(vectors, with_bursts=not dataset.is_benchmark)]
    problems += labels.problems(trained, files.images, vectors)
    notes = [*filter(None, [remark]), *trained.notes(), *catch_all_notes(dataset.parts().values())]
    sizes = {name: _sizes(part) for name, part in trained.parts().items()}
    return Findings(dataset.layout, sizes, problems, notes)


def _sizes(part: Images) -> dict[str, int]:
    sizes = list(part.class_sizes.values())
    return {
        "images": len(part),
        "classes": len(sizes),
        "smallest_class": min(sizes, default=0),
        "median_class": median_low(sizes or [0]),
        "largest_class": max(sizes, default=0),
    }
