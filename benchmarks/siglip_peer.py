"""The script to beat: PyTorch embeds with untuned SigLIP 2 in bf16, and whitens the vectors.

    python -m venv peer && peer/bin/pip install torch transformers pillow
    peer/bin/python benchmarks/siglip_peer.py DATA

DATA holds the lists `train`, and `test` or `query` and `gallery`: each a .txt of "path label", or
a .csv with the columns path, label, xmin, ymin, xmax and ymax. Without `train`, the gallery fits
the whitening. It prints recall@1, without the whitening and with it, as JSON.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import SiglipVisionModel

MODEL = "google/siglip2-base-patch16-224"
SIDE = 224
BATCH = 32
STRENGTH = 0.3  # of the whitening; 0.1 to 0.7 give nearly the same


def read_list(path):
    """A path, a label and a box or None, for each photo."""
    with path.open(newline="") as file:
        if path.suffix == ".txt":
            return [(*line.strip().rsplit(" ", 1), None) for line in file]
        return [
            (name, label, tuple(map(float, box)) if box[0] else None)
            for name, label, *box in list(csv.reader(file))[1:]
        ]


def pixels(path, box):
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    return np.asarray((photo.crop(box) if box else photo).resize((SIDE, SIDE), Image.BILINEAR))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@torch.inference_mode()
def embed(model, folder, rows):
    vectors = []
    for start in range(0, len(rows), BATCH):
        batch = np.stack([pixels(folder / name, box) for name, _, box in rows[start:][:BATCH]])
        inputs = (torch.from_numpy(batch).permute(0, 3, 1, 2) / 127.5 - 1).bfloat16()
        vectors.append(model(pixel_values=inputs).pooler_output.double().numpy())
    return unit(np.concatenate(vectors)), np.array([label for _, label, _ in rows])


def fit_whitening(vectors, labels):
    means = {label: vectors[labels == label].mean(axis=0) for label in set(labels)}
    residuals = vectors - np.array([means[label] for label in labels])
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    scales = (STRENGTH * variances / max(variances.mean(), 1e-12) + 1 - STRENGTH) ** -0.5
    return lambda others: unit((others - vectors.mean(axis=0)) @ (axes * scales))


def recall(query, gallery, transform):
    similarities = transform(query[0]) @ transform(gallery[0]).T
    if query is gallery:
        np.fill_diagonal(similarities, -np.inf)
    return float((gallery[1][similarities.argmax(axis=1)] == query[1]).mean())


def main(folder):
    model = SiglipVisionModel.from_pretrained(MODEL, dtype=torch.bfloat16).eval()
    parts = {
        path.stem: embed(model, folder, read_list(path))
        for name in ("train", "test", "query", "gallery")
        for path in (folder / f"{name}.txt", folder / f"{name}.csv")
        if path.exists()
    }
    query, gallery = (parts.get(name, parts.get("test")) for name in ("query", "gallery"))
    whitening = fit_whitening(*parts.get("train", gallery))
    scores = {
        "untuned": recall(query, gallery, unit),
        "whitened": recall(query, gallery, whitening),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
