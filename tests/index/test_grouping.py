import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from metric_learning import group
from metric_learning.index.review.grouping import group_vectors
from metric_learning.readers.layouts import read_images
from tests.commands import output_of, refusal


def test_distinct_identities_of_any_size_are_found_and_counted():
    rng = np.random.default_rng(0)
    truth = np.arange(30).repeat(rng.integers(1, 25, 30))
    vectors = rng.normal(size=(30, 64))[truth] + 0.4 * rng.normal(size=(len(truth), 64))
    found = group_vectors(vectors.astype(np.float32))
    assert adjusted_rand_score(truth, found.groups) == 1
    assert 22 <= found.identities <= 30


@given(st.integers(0, 30), st.integers(1, 3), st.integers(0, 9))
def test_groups_are_numbered_by_size_and_copies_stay_together(count, copies, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 32)).astype(np.float32)
    groups = group_vectors(vectors.repeat(copies, axis=0)).groups
    assert (np.diff(np.bincount(groups)) <= 0).all()
    assert (groups.reshape(count, copies) == groups[::copies, None]).all()


def test_the_table_of_unlabelled_photos_is_valid_data(run, photos, tmp_path):
    (loose := tmp_path / "loose").mkdir()
    for file in photos.glob("*/*.png"):
        file.rename(loose / f"{file.parent.name}, {file.name}")
    for command in ("train", "check"):
        assert "metric-learning group" in refusal(command, "--data", loose)
    table = tmp_path / "groups.csv"
    printed = output_of("group", "--checkpoint", run.checkpoint, "--data", loose, "--output", table)
    assert printed.startswith("60 photos in")
    assert "--overwrite" in refusal("group", "--data", loose, "--output", table)
    images = read_images(table)
    assert images.paths == sorted(map(str, loose.iterdir()))
    assert images.labels.tolist() == group(loose, run.checkpoint).labels
    by_name = "--model", "Conv4", "--local_features", "False", "--output", tmp_path / "other.csv"
    assert output_of("group", "--data", loose, *by_name).startswith("60 photos in")
    assert adjusted_rand_score([path.split(",")[0] for path in images.paths], images.labels) > 0.5
