import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from metric_learning.errors import InputError
from metric_learning.metrics import neighbours, ranking, task
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import score, score_task
from tests.metrics.brute_force import (
    clustered,
    metrics_by_definition,
    retrieval_tests,
    tied_vectors,
)


@settings(max_examples=120)
@given(retrieval_tests(), st.sampled_from([3, 16, 99]), st.sampled_from([2, 5, 64]), st.booleans())
def test_every_query_scores_as_by_definition(test, tile, depth, whole_ranking):
    expected = metrics_by_definition(*test, (1, 3, 20))
    assume(expected)
    with (
        patch.object(neighbours, "TILE", tile),
        patch.object(ranking, "SHALLOW_DEPTH", depth),
        patch.object(task, "BLOCK_CELLS", tile * 10),
    ):
        scores = score_task(task.Task(*test), (3, 20), ["map", "mrr"] * whole_ranking)
    assert scores.queries_without_match == len(test[0]) - len(expected)
    assert ("map" in scores.metrics) == whole_ranking
    for name, values in scores.per_query.items():
        assert values == pytest.approx([float(row[name]) for row in expected]), name


@given(st.integers(1, 40), st.integers(1, 12), st.sampled_from([1, 7, 64]), st.booleans())
def test_neighbours_are_those_of_a_stable_sort(count, k, tile, mirrored):
    rng = np.random.default_rng(count)
    query = tied_vectors(rng, count)
    gallery = query if mirrored else tied_vectors(rng, 23)
    with patch.object(neighbours, "TILE", tile):
        found = neighbours.nearest(4 * query, None if mirrored else gallery, k)
    for i, row in enumerate(query @ gallery.T):
        order = [j for j in np.argsort(-row, kind="stable") if not (mirrored and j == i)][:k]
        assert found.indices[i].tolist() == order + [-1] * (k - len(order))
        assert found.scores[i].tolist() == list(row[order]) + [-np.inf] * (k - len(order))


def test_a_duplicate_answers_but_the_query_itself_does_not():
    twins = Embeddings([[1, 0], [1, 0], [0, 1], [0.1, 1]], ["a", "b", "b", "a"], list("wxyz"))
    assert score(twins).recall[1] == 0
    assert score(twins, twins).recall[1] == 0
    assert score(Embeddings(twins.vectors, list("aabb"))).recall[1] == 1


def test_bare_file_names_that_repeat_between_classes_are_different_pictures():
    vectors = [[1, 0], [0, 1], [1, 0], [0, 1]]
    assert score(Embeddings(vectors, list("aabb"), ["1.jpg", "2.jpg"] * 2)).recall[1] == 0
    assert score(Embeddings(vectors, list("abab"), ["1.jpg"] * 2 + ["2.jpg"] * 2)).recall[1] == 1


def test_images_without_a_label_are_only_distractors():
    scores = score(Embeddings([[1, 0], [1, 1], [1, 0.1], [-1, 0]], ["a", "a", "", ""]))
    assert (scores.queries, scores.queries_without_match, scores.recall[1]) == (2, 2, 0)


@pytest.mark.parametrize("classes", [2, 4000])
def test_memory_stays_far_below_the_similarity_matrix(classes):
    embeddings = clustered(classes, 12000 // classes, noise=0.1, width=4)
    if classes == 2:  # few queries are enough to fill several blocks of whole rows
        embeddings.labels[np.arange(12000) % 8 > 0] = ""
    tracemalloc.start()
    score(embeddings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12000**2 * 4 / 3


@pytest.mark.parametrize(
    ("query", "gallery", "message"),
    [
        (Embeddings(np.eye(2), ["a", "b"]), None, "no class has two"),
        (Embeddings(np.eye(2)), None, "no labels"),
        (Embeddings(np.zeros((0, 2)), []), None, "no queries"),
        (Embeddings(np.eye(2), [1, 2]), Embeddings(np.eye(3), [1, 2, 3]), "2 dimensions"),
        (Embeddings([[1]], [1], model="a"), Embeddings([[1]], [1], model="b"), "different models"),
    ],
)
def test_what_cannot_be_scored_is_explained(query, gallery, message):
    with pytest.raises(InputError, match=message):
        score(query, gallery)
