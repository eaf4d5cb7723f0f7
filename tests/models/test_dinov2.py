import json

import numpy as np
import pytest

from metric_learning.errors import InputError
from metric_learning.models.pretrained import read_weights
from tests.models.dinov2_cases import EVERY, VECTORS, images
from tests.models.network_program import NetworkProgram


@pytest.fixture(scope="module")
def weights():
    try:
        return read_weights("facebook/dinov2-small")
    except InputError:
        pytest.skip("needs facebook/dinov2-small from Hugging Face")


@pytest.mark.parametrize("kernels", ["stock", "auto"])
@pytest.mark.parametrize(("shape", "expected"), json.loads(VECTORS.read_text()))
def test_the_vectors_are_those_of_transformers(weights, kernels, shape, expected):
    network = NetworkProgram("DINOv2-small", tuple(shape), weights, kernels)
    np.testing.assert_allclose(network(images(shape))[:, ::EVERY], expected, atol=1e-3)
    np.testing.assert_allclose(network(images(shape)[1:])[0, ::EVERY], expected[1], atol=1e-3)


def test_a_side_that_the_patches_do_not_divide_is_refused():
    with pytest.raises(InputError, match="Try 3,126,126"):
        NetworkProgram("DINOv2-small", (3, 128, 128), {})
