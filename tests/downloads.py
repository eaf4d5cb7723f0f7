"""Real pretrained weights, for the tests that need them."""

import pytest

from metric_learning.models.hub import DownloadError
from metric_learning.models.pretrained import read_weights


def downloaded(name):
    """Skips only if the hub does not give the file. One that cannot be read is a failure."""
    try:
        return read_weights(name)
    except DownloadError as error:
        pytest.skip(f"needs {name} from Hugging Face: {error}")
