"""What the index commands and `search` share."""

from pathlib import Path

from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.index.index import Index
from metric_learning.inference.embedder import open_embedder
from metric_learning.messages import counted


def open_index(location: str | Path, options: ServingOptions) -> Index:
    if options.names_a_model:
        return Index(location, open_embedder(options))
    return Index(location, **given_among(options, RuntimeOptions))


def holdings(index: Index) -> str:
    facts = index.info()
    images, classes = counted(facts["images"], "image"), counted(facts["classes"], "class")
    return f"{index} holds {images} of {classes}."
