"""The built-in networks in NumPy, which has a few vectors ready before Paddle is even imported.

Each follows its Paddle twin step by step, and the tests hold the two together.
"""

from collections.abc import Mapping
from itertools import count, pairwise, takewhile

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from metric_learning.models.positions import resizing_matrix
from metric_learning.models.table import (
    CONV4_PIXELS,
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    MODELS,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    TransformerVariant,
)

_HEAD_WIDTH = 64
# Abramowitz and Stegun's formula 26.2.19, from the highest power down.
_NORMAL_TAIL = 5.383e-6, 4.88906e-5, 3.80036e-5, 3.2776263e-3, 2.11410061e-2, 4.9867347e-2, 1
_ROWS_IN_THE_CACHE = 32


class _Layers:
    """The weights under one prefix, and the layers that they make."""

    def __init__(self, weights: Mapping[str, np.ndarray], prefix: str = "") -> None:
        self._weights, self._prefix = weights, prefix

    def __getitem__(self, name: str) -> np.ndarray:
        return self._weights[self._prefix + name]

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._weights

    def under(self, name: str) -> "_Layers":
        return _Layers(self._weights, f"{self._prefix}{name}.")

    def numbered(self, pattern: str, first: int = 0) -> list[int]:
        return list(takewhile(lambda number: pattern.format(number) in self, count(first)))

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self[f"{name}.weight"].reshape(-1, x.shape[1]).T + self[f"{name}.bias"]

    def layer_norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(axis=1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)
        return x * self[f"{name}.weight"] + self[f"{name}.bias"]

    def batch_norm(self, name: str, x: np.ndarray) -> np.ndarray:
        scale = self[f"{name}.weight"] / np.sqrt(self[f"{name}.running_var"] + 1e-5)
        return x * scale + (self[f"{name}.bias"] - self[f"{name}.running_mean"] * scale)

    def conv(self, name: str, norm: str, x: np.ndarray, stride: int = 1) -> np.ndarray:
        weight = self[f"{name}.weight"]
        size = weight.shape[-1]
        padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, (size, size), axis=(0, 1))[::stride, ::stride]
        rows = windows.reshape(-1, weight[0].size) @ weight.reshape(len(weight), -1).T
        return self.batch_norm(norm, rows).reshape(*windows.shape[:2], -1)


def embedding_in_numpy(
    model: str,
    weights: Mapping[str, np.ndarray],
    pixels: np.ndarray,
    pooling: str = "average",
    blocks: int | None = None,
    kept_tokens: float = 1,
) -> np.ndarray:
    """One uint8 image, [height, width, channels], to its unit vector."""
    layers, variant = _Layers(weights), MODELS[model].variant
    backbone, usual = layers.under("backbone"), (IMAGENET_MEAN, IMAGENET_DEVIATION)
    if variant:
        x = _normalised(layers, pixels, variant.mean, variant.deviation)
        x = _transformer(backbone, x, variant, blocks, kept_tokens)
    elif model == "Conv4":
        x = _conv4(backbone, _normalised(layers, pixels, *CONV4_PIXELS[pixels.shape[2]]))
    else:
        x = _resnet(backbone, _normalised(layers, pixels, *usual))
        x = x.reshape(-1, x.shape[2])
        x = np.cbrt((x.clip(min=1e-6) ** 3).mean(axis=0)) if pooling == "gem" else x.mean(axis=0)
    if "neck.projection.weight" in layers:
        x = x @ layers["neck.projection.weight"] + layers["neck.projection.bias"]
    if "neck.bn.weight" in layers:
        x = layers.batch_norm("neck.bn", x)
    if "whitening.matrix" in layers:
        x = (_unit(x) - layers["whitening.mean"]) @ layers["whitening.matrix"]
    return _unit(x)


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x), 1e-12)


def _normalised(
    layers: _Layers, pixels: np.ndarray, mean: tuple[float, ...], deviation: tuple[float, ...]
) -> np.ndarray:
    own = (layers[PIXEL_MEAN], layers[PIXEL_DEVIATION]) if PIXEL_MEAN in layers else None
    centre, spread = own or (mean, deviation)
    return ((pixels / 255 - centre) / spread).astype(np.float32)


def _pooled(x: np.ndarray, size: int) -> np.ndarray:
    """A ReLU, and max pooling that halves each side, rounding up."""
    padded = np.pad(x.clip(min=0), [((size - 1) // 2, 1)] * 2 + [(0, 0)])
    return sliding_window_view(padded, (size, size), axis=(0, 1))[::2, ::2].max(axis=(3, 4))


def _conv4(layers: _Layers, x: np.ndarray) -> np.ndarray:
    for block in (layers.under(f"blocks.{number}") for number in range(4)):
        for number in block.numbered("before.{}.0.weight"):
            x = block.conv(f"before.{number}.0", f"before.{number}.1", x).clip(min=0)
        x = _pooled(block.conv("conv", "bn", x), 2)
    return x.ravel()


def _resnet(layers: _Layers, x: np.ndarray) -> np.ndarray:
    x = _pooled(layers.conv("conv1", "bn1", x, 2), 3)
    for level in range(1, 5):
        for position in layers.numbered(f"layer{level}.{{}}.conv1.weight"):
            block, shortcut = layers.under(f"layer{level}.{position}"), x
            stride, convs = 1 + (level > 1 and not position), block.numbered("conv{}.weight", 1)
            if "downsample.0.weight" in block:
                shortcut = block.conv("downsample.0", "downsample.1", x, stride)
            for number in convs:
                x = block.conv(
                    f"conv{number}", f"bn{number}", x, stride if number == convs[-2] else 1
                )
                x = (x + shortcut if number == convs[-1] else x).clip(min=0)
    return x


def _transformer(
    layers: _Layers, x: np.ndarray, variant: TransformerVariant, blocks: int | None, kept: float
) -> np.ndarray:
    shape, patches = (3, x.shape[0], x.shape[1]), x.shape[0] * x.shape[1] // variant.patch**2
    x = _patch_tokens(layers.under("embeddings"), x, variant)
    leading = len(x) - patches
    counts = variant.token_counts(shape, leading - variant.has_class_token, blocks, kept)
    for number, (taken, given) in enumerate(pairwise(counts)):
        block = layers.under(f"encoder.layer.{number}")
        normed = block.layer_norm("norm1", x)
        asking = np.arange(given)
        if 1 < given < taken:
            attention = _attention_weights(block, normed[:1], normed).sum(axis=(0, 1))
            attention[:leading] = np.inf
            asking = np.sort(np.argsort(-attention)[:given])
        x = x[asking] + _scaled(block, 1, _attention(block, normed[asking], normed))
        x += _scaled(block, 2, _perceptron(block, block.layer_norm("norm2", x), variant))
    x = layers.layer_norm("layernorm", x)
    if not variant.has_class_token:
        head = layers.under("head")
        x = _attention(head, head["probe"][0], x)
        x += _perceptron(head, head.layer_norm("layernorm", x), variant)
    return x[0]


def _patch_tokens(layers: _Layers, x: np.ndarray, variant: TransformerVariant) -> np.ndarray:
    size, side = variant.patch, variant.stored_grid
    rows, columns = x.shape[0] // size, x.shape[1] // size
    patches = x.reshape(rows, size, columns, size, 3).transpose(0, 2, 4, 1, 3)
    tokens = layers.linear("patch_embeddings.projection", patches.reshape(rows * columns, -1))
    table, has_registers = layers["position_embeddings"][0], "register_tokens" in layers
    down, across = (resizing_matrix(side, new, has_registers) for new in (rows, columns))
    grid = across @ (down @ table[-(side**2) :].reshape(side, -1)).reshape(rows, side, -1)
    leading = [layers["cls_token"][0] + table[0]] if variant.has_class_token else []
    leading += [layers["register_tokens"][0]] if has_registers else []
    return np.concatenate([*leading, tokens + grid.reshape(tokens.shape)])


def _by_head(layers: _Layers, name: str, x: np.ndarray) -> np.ndarray:
    projected = layers.linear(f"attention.attention.{name}", x)
    return projected.reshape(len(x), -1, _HEAD_WIDTH).transpose(1, 0, 2)


def _attention_weights(layers: _Layers, asking: np.ndarray, x: np.ndarray) -> np.ndarray:
    queries = _by_head(layers, "query", asking) * _HEAD_WIDTH**-0.5
    scores = queries @ _by_head(layers, "key", x).transpose(0, 2, 1)
    scores -= scores.max(axis=2, keepdims=True)
    np.exp(scores.clip(min=-60, out=scores), out=scores)  # smaller results would be slow denormals
    scores /= scores.sum(axis=2, keepdims=True)
    return scores


def _attention(layers: _Layers, asking: np.ndarray, x: np.ndarray) -> np.ndarray:
    mixed = _attention_weights(layers, asking, x) @ _by_head(layers, "value", x)
    return layers.linear("attention.output.dense", np.hstack(list(mixed)))


def _perceptron(layers: _Layers, x: np.ndarray, variant: TransformerVariant) -> np.ndarray:
    hidden = layers.linear("mlp.fc1", x)
    for start in range(0, len(hidden), _ROWS_IN_THE_CACHE):
        rows = hidden[start : start + _ROWS_IN_THE_CACHE]
        rows[:] = _tanh_gelu(rows) if variant.tanh_gelu else _gelu(rows)
    return layers.linear("mlp.fc2", hidden)


def _scaled(block: _Layers, number: int, x: np.ndarray) -> np.ndarray:
    name = f"layer_scale{number}.lambda1"
    return x * block[name] if name in block else x


def _gelu(x: np.ndarray) -> np.ndarray:
    size = np.abs(x).clip(max=8)
    power = np.full_like(x, _NORMAL_TAIL[0])
    for coefficient in _NORMAL_TAIL[1:]:
        power *= size
        power += coefficient
    for _ in range(4):
        power *= power
    return x.clip(min=0) - 0.5 * size / power


def _tanh_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x * x * x)))
