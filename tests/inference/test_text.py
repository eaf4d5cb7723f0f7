import numpy as np
import pytest

from metric_learning.config.model import DeviceOptions
from metric_learning.inference.text import TextEmbedder
from metric_learning.models.hub import DownloadError

# Every 96th value of the unit vectors that transformers' SiglipTextModel gives in lower case.
EXPECTED = {
    "Oat  Milk": [0.0016, -0.04602, -0.02671, 0.01354, 0.01636, 0.0062, 0.01155, 0.00536],
    "grüner apfel 青苹果": [
        -0.0116,
        -0.02761,
        -0.04865,
        0.02716,
        -0.00365,
        0.01005,
        -0.01362,
        -0.02782,
    ],
    "a photo of a red mug, 2 for $5!": [
        -0.00337,
        -0.05974,
        -0.04764,
        -0.01515,
        0.00243,
        0.01775,
        0.00674,
        -0.01731,
    ],
}


def test_the_text_model_gives_the_vectors_of_transformers():
    try:
        model = TextEmbedder.pretrained("google/siglip2-base-patch16-224", DeviceOptions())
    except DownloadError as error:
        pytest.skip(f"needs SigLIP 2 from Hugging Face: {error}")
    for text, expected in EXPECTED.items():
        np.testing.assert_allclose(model.embed(text)[::96], expected, atol=2e-5)
