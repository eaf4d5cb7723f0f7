"""How often the review's first suggestions hold all the wrong labels that were planted.

    python benchmarks/suspects.py query.npz gallery.npz

The files are those of `embed`. Each trial draws a gallery of 150 photos, with 3 to 15 a label, and
gives five of them another of its labels.
"""

import argparse

import numpy as np

from metric_learning.metrics.embeddings import load_embeddings
from metric_learning.metrics.suspects import suspects

PHOTOS, FEWEST, MOST, PLANTED, SUGGESTIONS = 150, 3, 15, 5, 15


def trial(labels, rng):
    """The rows of a gallery, its labels, and the places of the wrong ones."""
    sizes = []
    while sum(sizes) != PHOTOS:
        sizes = [*sizes, rng.integers(FEWEST, MOST + 1)] if sum(sizes) < PHOTOS else []
    names, counts = np.unique(labels, return_counts=True)
    chosen = rng.choice(names[counts >= MOST], len(sizes), replace=False)
    rows = np.concatenate(
        [
            rng.choice(np.flatnonzero(labels == name), size, replace=False)
            for name, size in zip(chosen, sizes, strict=True)
        ]
    )
    given, planted = labels[rows], rng.choice(PHOTOS, PLANTED, replace=False)
    given[planted] = [rng.choice(chosen[chosen != label]) for label in given[planted]]
    return rows, given, planted


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("embeddings", nargs="+")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts = [load_embeddings(file) for file in options.embeddings]
    vectors = np.concatenate([part.vectors for part in parts])
    labels = np.concatenate([part.labels for part in parts])
    rng, found, asked = np.random.default_rng(options.seed), [], []
    for _ in range(options.trials):
        rows, given, planted = trial(labels, rng)
        rows_suspected = [each.row for each in suspects(vectors[rows], given, PHOTOS)]
        found.append(np.isin(planted, rows_suspected[:SUGGESTIONS]))
        asked.append(len(rows_suspected))
    print(
        f"All {PLANTED} were among the first {SUGGESTIONS} suggestions in "
        f"{np.all(found, axis=1).sum()} of {options.trials} galleries; {np.mean(found):.1%} of "
        f"the wrong labels were. A gallery got {np.mean(asked):.1f} suggestions."
    )


if __name__ == "__main__":
    main()
