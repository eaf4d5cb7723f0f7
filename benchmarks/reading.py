"""How reading a list and searching for copies scale, at one size and at ten times it.

    python benchmarks/reading.py [list] [table] [search] [neighbours] [check]

Each measurement runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from metric_learning import check
from metric_learning.audit.copies import similar_pairs
from metric_learning.audit.likeness import SIGNATURE_SIZE
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.metrics.neighbours import nearest
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import apply_split, choose_split

Result = tuple[float, str]


def read_and_split(name: str, header: str, separator: str, count: int, folder: Path) -> Result:
    """All that training does with a list, short of opening the images."""
    classes = count // 10
    with open(folder / name, "w") as file:
        file.write(header)
        for row in range(count):
            label = f"product_{row * 7919 % classes:06d}"
            file.write(f"images/{label}/photo_{row:07d}.jpg{separator}{label}\n")
    start = time.perf_counter()
    unsplit = read_dataset(folder / name)
    dataset = apply_split(unsplit, choose_split(unsplit, 0.2, 0, 0))
    dataset.describe(), dataset.notes()
    found = sum(len(part.class_sizes) for part in dataset.parts().values())
    return time.perf_counter() - start, f"{found:,} classes"


def search_signatures(count: int, folder: Path) -> Result:
    """The search alone. One row in a hundred is a copy, turned as far as a poor thumbnail is."""
    rng, copies = np.random.default_rng(0), count // 100
    directions = rng.standard_normal((count, SIGNATURE_SIZE), np.float32)
    directions /= np.sqrt(np.arange(1, SIGNATURE_SIZE + 1))  # coarse waves dominate, as in photos
    directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions))[:, None]
    turned = directions[:copies] + rng.normal(
        0, 0.1 / SIGNATURE_SIZE**0.5, (copies, SIGNATURE_SIZE)
    )
    directions[-copies:] = turned / np.linalg.norm(turned, axis=1, keepdims=True)
    start = time.perf_counter()
    pairs = similar_pairs(directions)
    found = np.sum(pairs[:, 1] - pairs[:, 0] == count - copies)
    return time.perf_counter() - start, f"{found:,} of {copies:,} copies found"


def search_neighbours(count: int, folder: Path) -> Result:
    """What suspect labels and cropped copies need, on vectors in classes of twenty."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count // 20, 64), np.float32).repeat(20, axis=0)
    vectors = rng.permutation(vectors + rng.standard_normal(vectors.shape, np.float32) / 2)
    start = time.perf_counter()
    found = nearest_others(vectors, 10).indices
    seconds = time.perf_counter() - start
    exact = nearest(vectors[:500], vectors, 11).indices[:, 1:]
    share = (exact[:, :, None] == found[:500, None]).any(axis=2).mean()
    return seconds, f"{share:.1%} of the 10 nearest found"


def check_files(count: int, folder: Path) -> Result:
    """The whole check on small JPEGs. One in a hundred is a resized copy under another label."""
    rng, copies = np.random.default_rng(0), count // 100
    for row in range(count - copies):
        blotches = Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8))
        picture = blotches.resize((128, 96), Image.Resampling.BILINEAR)
        picture.save(folder / f"{row}.jpg")
        if row < copies:
            picture.resize((80, 60)).save(folder / f"{count - 1 - row}.jpg", quality=60)
    (folder / "train.txt").write_text("".join(f"{row}.jpg {row // 10}\n" for row in range(count)))
    start = time.perf_counter()
    found = sum(problem.kind == "conflict" for problem in check(read_dataset(folder)).problems)
    return time.perf_counter() - start, f"{found:,} conflicts for {copies:,} copies"


CASES: dict[str, tuple[Callable[[int, Path], Result], int]] = {
    "list": (partial(read_and_split, "all.txt", "", " "), 100_000),
    "table": (partial(read_and_split, "all.csv", "path,label\n", ","), 100_000),
    "search": (search_signatures, 100_000),
    "neighbours": (search_neighbours, 25_000),
    "check": (check_files, 2_000),
}


def measure(case: str, count: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        seconds, outcome = CASES[case][0](count, Path(folder))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{case:11}{count:>10,} images {seconds:6.2f} s {megabytes:5.0f} MB  {outcome}"


def main() -> None:
    cases = sys.argv[1:] or list(CASES)
    if not set(cases) <= set(CASES):
        sys.exit(__doc__)
    for case in cases:
        for count in (CASES[case][1], 10 * CASES[case][1]):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(measure, case, count).result(), flush=True)


if __name__ == "__main__":
    main()
