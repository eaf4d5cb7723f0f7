"""How many mirrored and cropped copies `check` finds among real photos, and what else it flags.

    python benchmarks/altered_copies.py LIST_OR_FOLDER... [--model ResNet18]

Each kind of copy is planted for 25 of the photos, at 80% of the size and JPEG quality 75.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from metric_learning import Dataset, Embedder, check
from metric_learning.readers.layouts import read_images

EACH = 25
# Whether it is mirrored, and the least and the most that it keeps of each side.
KINDS = {
    "mirrored": (True, 1.0, 1.0),
    "85-100% of each side": (False, 0.85, 1.0),
    "70-85% of each side": (False, 0.7, 0.85),
    "mirrored, 70-100%": (True, 0.7, 1.0),
}


def altered(photo: Image.Image, kind: str, rng: np.random.Generator) -> Image.Image:
    mirrored, least, most = KINDS[kind]
    size = np.rint(photo.size * rng.uniform(least, most, 2))
    corner = np.rint((photo.size - size) * rng.random(2))
    copy = photo.crop((*corner, *(corner + size))).resize([round(0.8 * side) for side in size])
    return ImageOps.mirror(copy) if mirrored else copy


def measure(data: str, model: Embedder, folder: Path) -> str:
    images, rng, planted = read_images(data), np.random.default_rng(0), {}
    for number, row in enumerate(rng.permutation(len(images))[: EACH * len(KINDS)]):
        path, kind = str(folder / f"{number}.jpg"), list(KINDS)[number % len(KINDS)]
        altered(images.open(row), kind, rng).save(path, quality=75)
        planted[path] = images.paths[row], kind
    paths = [*images.paths, *planted]
    findings = check(Dataset.from_paths(paths, ["all"] * len(paths)), model, test_fraction=0)
    found: Counter[str] = Counter()
    others = []
    for problem in findings.problems:
        copies = [planted[path] for path in problem.paths if path in planted]
        found.update(kind for original, kind in copies if original in problem.paths)
        if len(problem.paths) - len(copies) > 1 and "cropped" in problem.detail:
            others.append("  " + " ".join(problem.paths))
    shares = ", ".join(f"{kind}: {found[kind]} of {EACH}" for kind in KINDS)
    return "\n".join([f"{data}, {len(images):,} photos. {shares}; {len(others)} others", *others])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="ResNet18")
    options = parser.parse_args()
    model = Embedder.load(model=options.model)
    for data in options.data:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(data, model, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
