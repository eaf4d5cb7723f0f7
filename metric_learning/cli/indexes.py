"""What the index commands and `search` share."""

from pathlib import Path

from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.index.index import Index
from metric_learning.inference.embedder import Embedder, open_model
from metric_learning.readers.wording import counted


def open_index(folder: Path, options: ServingOptions) -> Index:
    if options.names_a_model:
        return Index(folder, Embedder(open_model(options)))
    return Index(folder, **given_among(options, RuntimeOptions))


def holdings(folder: Path, index: Index) -> str:
    facts = index.info()
    images, classes = counted(facts["images"], "image"), counted(facts["classes"], "class")
    return f"{folder} holds {images} of {classes}."
