"""Makes dinov2_vectors.json. Run it with PyTorch and transformers installed:

python -m tests.models.dinov2_cases
"""

import json
from pathlib import Path

import numpy as np

VECTORS = Path(__file__).with_name("dinov2_vectors.json")
SHAPES = [(3, 112, 112), (3, 42, 154), (1, 14, 28), (3, 28, 560)]
EVERY = 16  # only every sixteenth number of a vector is kept


def images(shape):
    """Two images of coloured squares, [2, height, width, channels]."""
    channels, height, width = shape
    squares = np.random.RandomState(0).randint(256, size=(2, height // 2, width // 7, channels))
    return squares.repeat(2, axis=1).repeat(7, axis=2).astype(np.uint8)


if __name__ == "__main__":
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval().requires_grad_(False)
    rows = []
    for shape in SHAPES:
        pixels = (images(shape) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        vectors = model(torch.tensor(pixels).float().permute(0, 3, 1, 2)).pooler_output
        rows.append([shape, vectors[:, ::EVERY].double().numpy().round(4).tolist()])
    VECTORS.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
