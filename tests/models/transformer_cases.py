"""Makes transformer_vectors.json. Run it with PyTorch and transformers installed:

python -m tests.models.transformer_cases
"""

import json
from pathlib import Path

import numpy as np

VECTORS = Path(__file__).with_name("transformer_vectors.json")
_SHAPES = [(3, 112, 112), (3, 42, 154), (1, 14, 28), (3, 28, 560)]
CASES = {
    ("DINOv2-small", "facebook/dinov2-small"): _SHAPES,
    ("DINOv2-small", "facebook/dinov2-with-registers-small"): _SHAPES[1::2],
    ("DINOv2-base", "facebook/dinov2-base"): [(3, 56, 84)],
    ("DINOv2-base", "facebook/dinov2-with-registers-base"): [(3, 56, 84)],
    ("SigLIP2-base", "google/siglip2-base-patch16-224"): [(3, 224, 224), (3, 48, 112)],
    ("SigLIP2-base-256", "google/siglip2-base-patch16-256"): [(3, 48, 112)],
    ("SigLIP2-base-384", "google/siglip2-base-patch16-384"): [(3, 48, 112)],
}
EVERY = 16  # only every sixteenth number of a vector is kept


def images(shape):
    """Two images of coloured squares, [2, height, width, channels]."""
    channels, height, width = shape
    squares = np.random.RandomState(0).randint(256, size=(2, height // 2, width // 7, channels))
    return squares.repeat(2, axis=1).repeat(7, axis=2).astype(np.uint8)


if __name__ == "__main__":
    import torch
    from transformers import AutoModel, SiglipVisionModel

    rows = []
    for (name, source), shapes in CASES.items():
        is_siglip = name.startswith("SigLIP")
        model = (SiglipVisionModel if is_siglip else AutoModel).from_pretrained(source)
        model.eval().requires_grad_(False)
        mean, deviation = (
            (0.5, 0.5) if is_siglip else ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        )
        options = {"interpolate_pos_encoding": True} if is_siglip else {}
        for shape in shapes:
            pixels = torch.tensor((images(shape) / 255 - mean) / deviation).float()
            vectors = model(pixels.permute(0, 3, 1, 2), **options).pooler_output
            rows.append(
                [name, source, shape, vectors[:, ::EVERY].double().numpy().round(4).tolist()]
            )
    VECTORS.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
