"""How many altered copies `check` finds among real photos, and what else it flags.

    python benchmarks/altered_copies.py LIST_OR_FOLDER... [--model ResNet18]

Each kind of copy is planted for 25 of the photos, at 80% of the size and JPEG quality 75.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from metric_learning import Dataset, Embedder, check
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import read_images

EACH = 25
Rng = np.random.Generator


def cropped(least: float, most: float, photo: Image.Image, rng: Rng) -> Image.Image:
    size = np.rint(photo.size * rng.uniform(least, most, 2))
    corner = np.rint((photo.size - size) * rng.random(2))
    return photo.crop((*corner, *(corner + size)))


def badged(photo: Image.Image, rng: Rng) -> Image.Image:
    """A sticker near a corner, or a banner along the top or the bottom."""
    shares = (1, rng.uniform(0.08, 0.16)) if rng.random() < 0.3 else rng.uniform(0.12, 0.33, 2)
    size, photo = np.multiply(photo.size, shares), photo.copy()
    corner = (photo.size - size) * rng.choice([0, 0.04, 0.96, 1], 2)
    draw = ImageDraw.Draw(photo)
    draw.rounded_rectangle((*corner, *(corner + size)), 6, tuple(rng.integers(256, size=3)))
    draw.text(tuple(corner + size / 2), "SALE", "white", anchor="mm", font_size=size.min() / 3)
    return photo


def relit(photo: Image.Image, rng: Rng) -> Image.Image:
    return ImageEnhance.Brightness(photo).enhance(rng.uniform(1.15, 1.5) ** rng.choice([-1, 1]))


KINDS = {
    "badge": badged,
    "brightness": relit,
    "both": lambda photo, rng: badged(relit(photo, rng), rng),
    "mirrored": lambda photo, rng: ImageOps.mirror(photo),
    "85-100% of each side": partial(cropped, 0.85, 1),
    "70-85% of each side": partial(cropped, 0.7, 0.85),
    "mirrored, 70-100%": lambda photo, rng: ImageOps.mirror(cropped(0.7, 1, photo, rng)),
}


def measure(data: str, model: Embedder | None, folder: Path) -> str:
    images = Images(list(dict.fromkeys(read_images(data).paths)))  # whole, without boxes
    rng, planted = np.random.default_rng(0), {}
    for number, row in enumerate(rng.permutation(len(images))[: EACH * len(KINDS)]):
        path, kind = str(folder / f"{number}.jpg"), list(KINDS)[number % len(KINDS)]
        copy = KINDS[kind](images.open(row), rng)
        copy.resize([round(0.8 * side) for side in copy.size]).save(path, quality=75)
        planted[path] = images.paths[row], kind
    paths = [*images.paths, *planted]
    findings = check(Dataset.from_paths(paths, ["all"] * len(paths)), model, test_fraction=0)
    found: Counter[str] = Counter()
    others = []
    for problem in (each for each in findings.problems if each.kind == "duplicate"):
        copies = [planted[path] for path in problem.paths if path in planted]
        found.update(kind for original, kind in copies if original in problem.paths)
        if len(problem.paths) - len(copies) > 1 and ";" in problem.detail:
            others.append("  " + " ".join(problem.paths))
    shares = ", ".join(f"{kind}: {found[kind]} of {EACH}" for kind in KINDS)
    return "\n".join([f"{data}, {len(images):,} photos. {shares}; {len(others)} others", *others])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", help="without one, mirrored and cropped copies are not sought")
    options = parser.parse_args()
    model = Embedder.load(model=options.model) if options.model else None
    for data in options.data:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(data, model, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
