"""How near the real false match rate of `search` comes to the chosen one.

    metric-learning embed --checkpoint RUN --data DATA --output all.npz
    python benchmarks/false_matches.py --data DATA --embeddings all.npz

DATA has train, query and gallery parts, and RUN was trained on the first. Each draw leaves a
quarter of the test classes out of the gallery and of the calibration; their queries are the
strangers, and should get "no match".
"""

import argparse

import numpy as np

from metric_learning.evaluation.calibration import calibrate
from metric_learning.evaluation.embeddings import load_embeddings
from metric_learning.evaluation.pairs import pair_scores
from metric_learning.evaluation.task import Task
from metric_learning.index.gallery import Gallery, Item
from metric_learning.readers.layouts import read_dataset

RATES = (0.01, 0.05, 0.1)


def draw(everything, rows, rng):
    """For each kind of gallery and each rate: the real rate, and the share labelled rightly."""
    labels = everything.labels
    classes = np.unique(labels[rows["query"]])
    absent = np.isin(labels, rng.choice(classes, len(classes) // 4, replace=False))
    strangers = everything.take(rows["query"] & absent)
    known = everything.take(rows["query"] & ~absent)
    held_out = rows["gallery"] & ~absent
    models_own = calibrate(Task(known, everything.take(held_out)))
    trained = set(labels[rows["train"]])
    galleries = {
        "held-out classes": held_out,
        "held-out and trained classes": held_out | rows["train"],
        "trained classes": rows["train"],
    }
    outcomes = {}
    for name, members in galleries.items():
        stored = everything.take(members)
        items = [
            Item(path, path, label) for path, label in zip(stored.paths, stored.labels, strict=True)
        ]
        gallery = Gallery(stored.vectors, items).calibrated(trained, models_own, known)
        thresholds = {name: [gallery.calibration.threshold(rate) for rate in RATES]}
        if name == "held-out classes":
            other = pair_scores(Task(stored)).other
            thresholds["the same, with a threshold for pairs"] = np.quantile(
                other, 1 - np.array(RATES)
            )
        best = gallery.search(strangers.vectors, 1).scores
        found = gallery.search(known.vectors, 1)
        right = stored.labels[found.indices] == known.labels[:, None]
        for title, levels in thresholds.items():
            outcomes[title] = (best >= levels).mean(0), (right & (found.scores >= levels)).mean(0)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--embeddings", required=True)
    parser.add_argument("--draws", type=int, default=30)
    options = parser.parse_args()
    everything = load_embeddings(options.embeddings)
    parts = read_dataset(options.data).parts()
    rows = {name: np.isin(everything.identities, part.identities) for name, part in parts.items()}
    rng = np.random.default_rng(0)
    draws = [draw(everything, rows, rng) for _ in range(options.draws)]
    for title in draws[0]:
        print(f"gallery of {title}")
        for place, rate in enumerate(RATES):
            real, right = np.array([each[title] for each in draws])[:, :, place].T
            low, high = np.quantile(real, [0.1, 0.9])
            labelled = f"; known queries labelled rightly {right.mean():.1%}" * bool(right.any())
            print(
                f"  chosen {rate:.0%}: real {real.mean():.1%} ({low:.1%} to {high:.1%} in 8 draws "
                f"of 10){labelled}"
            )


if __name__ == "__main__":
    main()
