"""`group` against k-means that is told the true count, on vectors whose labels are hidden.

metric-learning embed --model DINOv2-small --data DATA/test.txt --output test.npz
python benchmarks/grouping.py birds=test.npz grocery=query.npz,gallery.npz

The photos are read from the paths in those files, for their local features.
"""

import argparse

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import pair_confusion_matrix

from metric_learning.index.review.grouping import group_embedded, group_vectors
from metric_learning.metrics.embeddings import load_embeddings
from metric_learning.readers.images import Images


def precision_and_recall(labels, groups):
    (_, wrong), (missed, right) = pair_confusion_matrix(labels, groups)
    return f"{right / (right + wrong):.2f} / {right / (right + missed):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="NAME=FILE[,FILE]")
    parser.add_argument("--local_features", choices=["True", "False"], default="True")
    options = parser.parse_args()
    print("| | Photos | Identities | Estimated | Groups | Precision / recall of pairs | k-means |")
    print("| --- " * 7 + "|")
    for name, files in (each.split("=") for each in options.sets):
        parts = [load_embeddings(file) for file in files.split(",")]
        vectors = np.concatenate([part.vectors for part in parts])
        labels = np.concatenate([part.labels for part in parts])
        photos = [Images(part.paths.tolist(), boxes=part.boxes) for part in parts]
        count, is_local = len(set(labels)), options.local_features == "True"
        found = group_embedded(photos, vectors) if is_local else group_vectors(vectors)
        k_means = KMeans(count, n_init=3, random_state=0).fit_predict(vectors)
        sizes = len(labels), count, found.identities, found.groups.max() + 1
        scores = (precision_and_recall(labels, groups) for groups in (found.groups, k_means))
        print("|", " | ".join(map(str, (name, *sizes, *scores))), "|")


if __name__ == "__main__":
    main()
