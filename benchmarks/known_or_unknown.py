"""How many known queries get the right label, and how many unknown ones get any.

    metric-learning embed --checkpoint RUN --data DATA/test.txt --output test.npz
    python benchmarks/known_or_unknown.py cars=test.npz grocery=query.npz,gallery.npz

With one file, every other image is the gallery. Each draw leaves a quarter of the classes out of
the gallery, fits the rule to what is left, and asks every query at the default false match rate.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from metric_learning.config.serving import DecisionOptions
from metric_learning.index.deciding.decision import decide
from metric_learning.index.deciding.evidence import MOST_A_LABEL, NEIGHBOURS, Neighbourhood
from metric_learning.index.deciding.fitting import fit_rule
from metric_learning.metrics.embeddings import load_embeddings
from metric_learning.metrics.neighbours import nearest
from metric_learning.metrics.task import rows_by_class


def query_and_gallery(files):
    parts = [load_embeddings(file) for file in files.split(",")]
    rows = np.arange(len(parts[0]))
    return parts if len(parts) == 2 else (parts[0].take(rows[1::2]), parts[0].take(rows[::2]))


def drawn(gallery, rng, most):
    """Three quarters of the classes, with at most so many images each."""
    members = rows_by_class(np.unique(gallery.labels, return_inverse=True)[1])
    kept = rng.permutation(len(members))[len(members) // 4 :]
    return gallery.take(np.concatenate([rng.permutation(members[n])[:most] for n in kept]))


def decisions(rule, queries, gallery):
    own = {x: gallery.vectors[gallery.labels == x][-MOST_A_LABEL:] for x in set(gallery.labels)}
    found = nearest(queries.vectors, gallery.vectors, min(NEIGHBOURS, len(gallery))).indices
    options = DecisionOptions()
    for query, rows in zip(queries.vectors, found, strict=True):
        around = Neighbourhood(query, gallery.labels[rows].tolist(), gallery.vectors[rows], own.get)
        yield decide(rule, around, options)


def shares(rule, queries, gallery):
    """Of known queries the right and the wrong, of unknown ones the labelled, and confidence's
    mean distance from the share that was right, in ten bins."""
    found = list(decisions(rule, queries, gallery))
    answers, is_known = (
        np.array([x.label or "" for x in found]),
        np.isin(queries.labels, gallery.labels),
    )
    is_right, is_labelled = answers == queries.labels, answers != ""
    confidence = np.array([x.confidence for x in found])
    misses = confidence - (np.array([x.candidates[0] for x in found]) == queries.labels)
    gap = np.abs(np.bincount((10 * confidence).astype(int), misses)).sum() / len(found)
    return (
        is_right[is_known].mean(),
        (is_labelled & ~is_right)[is_known].mean(),
        is_labelled[~is_known].mean(),
        gap,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", metavar="NAME=FILE[,GALLERY]")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--images_a_label", type=int, help="at most so many in the gallery")
    options = parser.parse_args()
    print(
        "| | Known: right | Known: wrong | Unknown: labelled | Calibration error "
        "| The cosine alone: right, labelled |"
    )
    print("| --- " * 6 + "|")
    means = []
    for name, files in (each.split("=") for each in options.sets):
        (queries, whole), rng = query_and_gallery(files), np.random.default_rng(0)
        rows, rules = [], Counter()
        for _ in range(options.draws):
            gallery = drawn(whole, rng, options.images_a_label)
            rule = fit_rule(gallery.vectors, gallery.labels)
            plain = shares(replace(rule, judge=None), queries, gallery)
            rows.append([*shares(rule, queries, gallery), plain[0], plain[2]])
            rules[str(rule)] += 1
        means.append(np.mean(rows, axis=0))
        print_row(name, means[-1], f" {dict(rules)}")
    print_row("Mean", np.mean(means, axis=0))


def print_row(name, cells, note=""):
    print(
        "| {} | {:.1%} | {:.1%} | {:.1%} | {:.3f} | {:.1%}, {:.1%} |".format(name, *cells) + note,
        flush=True,
    )


if __name__ == "__main__":
    main()
