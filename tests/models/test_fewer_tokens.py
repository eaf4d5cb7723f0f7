"""A block that passes on only the most attended tokens, against a whole block and NumPy."""

import numpy as np
import pytest
from scipy.special import erf, softmax

from metric_learning.checkpoint.model import Model
from metric_learning.config.model import Architecture
from metric_learning.config.serving import RuntimeOptions
from metric_learning.inference.embedder import Embedder
from metric_learning.models.positions import resizing_matrix
from metric_learning.models.table import MODELS
from tests.models.small_transformers import shrunk


def by_numpy(weights, pixels, depth, kept_tokens):
    """One image of 4 x 4 patches, with one head and two registers."""

    def tensor(name):
        return weights[f"backbone.{name}"].astype(float)

    def linear(x, name):
        return x @ tensor(f"{name}.weight").reshape(-1, x.shape[1]).T + tensor(f"{name}.bias")

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * tensor(f"{name}.weight") + tensor(f"{name}.bias")

    pixels = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    patches = pixels.reshape(4, 14, 4, 14, 3).transpose(0, 2, 4, 1, 3).reshape(16, -1)
    table = tensor("embeddings.position_embeddings")[0]
    resize = np.kron(*[resizing_matrix(37, 4, True)] * 2)
    x = linear(patches, "embeddings.patch_embeddings.projection") + resize @ table[1:]
    first = tensor("embeddings.cls_token")[0] + table[0]
    x = np.vstack([first, tensor("embeddings.register_tokens")[0], x])
    for number in range(depth):
        at = f"encoder.layer.{number}"
        normed = norm(x, f"{at}.norm1")
        q, k, v = (
            linear(normed, f"{at}.attention.attention.{n}") for n in ("query", "key", "value")
        )
        attention = softmax(q @ k.T / 8, axis=1)
        mixed = linear(attention @ v, f"{at}.attention.output.dense")
        x = x + tensor(f"{at}.layer_scale1.lambda1") * mixed
        hidden = linear(norm(x, f"{at}.norm2"), f"{at}.mlp.fc1")
        hidden = hidden * (1 + erf(hidden / 2**0.5)) / 2
        x = x + tensor(f"{at}.layer_scale2.lambda1") * linear(hidden, f"{at}.mlp.fc2")
        if number in (depth // 4, depth // 2, depth * 3 // 4):
            count = int(np.ceil((len(x) - 3) * kept_tokens))
            x = x[[0, 1, 2, *(3 + np.argsort(-attention[0, 3:])[:count])]]
    return norm(x, "layernorm")[0]


@pytest.mark.parametrize("kernels", ["stock", "auto"])
@pytest.mark.parametrize("kept_tokens", [1, 0.6])
def test_the_most_attended_tokens_go_on(monkeypatch, kernels, kept_tokens):
    entry, weights = shrunk("DINOv2-small", depth=8, registers=2)
    monkeypatch.setitem(MODELS, "DINOv2-small", entry)
    options = {"model": "DINOv2-small", "image_shape": (3, 56, 56), "kept_tokens": kept_tokens}
    model = Model(Architecture.of(options, weights), weights, "made up")
    embedder = Embedder(model, RuntimeOptions(kernels=kernels, precision="fp32"))
    images = np.random.default_rng(0).integers(256, size=(3, 56, 56, 3), dtype=np.uint8)
    expected = [by_numpy(weights, pixels, 8, kept_tokens) for pixels in images]
    np.testing.assert_allclose(embedder.runtime.run(images)["features"], expected, atol=1e-3)


def test_models_that_keep_other_tokens_have_other_fingerprints():
    models = [Model(Architecture(kept_tokens=share), {}, "none") for share in (1, 0.7, 0.5)]
    assert len({model.fingerprint for model in models}) == 3
