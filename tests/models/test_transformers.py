import json

import numpy as np
import pytest

from metric_learning.errors import InputError
from tests.downloads import downloaded
from tests.models.network_program import NetworkProgram
from tests.models.transformer_cases import EVERY, VECTORS, images


@pytest.mark.parametrize(
    ("model", "source", "shape", "expected"),
    [pytest.param(*case, id=f"{case[1]}-{case[2]}") for case in json.loads(VECTORS.read_text())],
)
def test_the_vectors_are_those_of_transformers(model, source, shape, expected):
    weights = downloaded(source)
    for kernels in ("stock", "auto"):
        network = NetworkProgram(model, tuple(shape), weights, kernels)
        np.testing.assert_allclose(network(images(shape))[:, ::EVERY], expected, atol=1e-3)
    np.testing.assert_allclose(network(images(shape)[1:])[0, ::EVERY], expected[1], atol=1e-3)


def test_a_side_that_the_patches_do_not_divide_is_refused():
    with pytest.raises(InputError, match="Try 3,126,126"):
        NetworkProgram("DINOv2-small", (3, 128, 128), {})
