"""Covers that the tiny model cannot tell apart, and local features can."""

import json

import numpy as np
import pytest
from PIL import Image

from metric_learning import Index, group
from metric_learning.index.local.shortlist import CODEBOOK, CODES
from metric_learning.index.local.verification import KEYPOINTS
from tests.commands import output_of
from tests.local_features.pictures import SIZE, pattern, photo

COVERS = 8


def photo_of(number, degrees=20):
    return photo(pattern(number), degrees)[0]


@pytest.fixture
def covers(embedder, location):
    index = Index(location, embedder)
    index.add([pattern(n) for n in range(COVERS)], [f"cover {n}" for n in range(COVERS)])
    return index


def test_a_gallery_of_covers_finds_that_they_help_and_is_sure_of_a_match(
    covers, location, tmp_path
):
    assert covers.info()["local_features"]
    results = covers.search([photo_of(n) for n in (1, 6, 100)], top_k=2)
    assert [x.label for x in results] == ["cover 1", "cover 6", None]
    assert results[0].matches[0].label == "cover 1"
    assert results[0].matches[0].matched_points > 30
    for blank in (np.zeros((1, 1)), np.zeros((90, 90))):
        assert len(covers.search(blank)[0].matches) == 5

    picture, to_photo = photo(pattern(1))
    points = covers.matched_points(picture, results[0].matches[0].id)
    moved = (
        np.column_stack([np.array(points["match"]) * SIZE, np.ones(len(points["match"]))])
        @ to_photo.T
    )
    errors = moved[:, :2] / moved[:, 2:] - np.array(points["query"]) * picture.shape[::-1]
    assert np.median(np.abs(errors)) < 1.5

    Image.fromarray(picture).save(file := tmp_path / "photo.png")
    words = "search", "--index", location, file, "--json", "--html", tmp_path / "page.html"
    assert json.loads(output_of(*words))[0]["matches"][0]["matched_points"] == len(points["match"])
    assert "The matched points" in (tmp_path / "page.html").read_text()


def test_local_features_follow_every_change(covers, location):
    other = Index(location)
    assert other.search(photo_of(20))[0].label is None
    (id,) = covers.add(pattern(20), "new", attributes={"shelf": "b"}).ids
    assert other.search(photo_of(20))[0].label == "new"
    assert other.search(photo_of(2), where={"shelf": "b"})[0].candidates == ["new"]
    covers.remove(ids=id)
    assert "new" not in other.search(photo_of(20))[0].candidates
    covers.undo()
    assert other.search(photo_of(20))[0].label == "new"
    assert covers.evaluate()["unknown"]["wrong"] < 0.2


def test_the_flag_overrides_the_choice_and_a_plain_gallery_pays_nothing(
    embedder, patterns, tmp_path
):
    def stored(index):
        with index._store.reading() as tables:
            return len([*tables.features.each(KEYPOINTS)])

    index = Index(tmp_path / "index", embedder)
    index.add(patterns)
    assert (index.info()["local_features"], stored(index)) == (False, 0)
    assert (
        "matched_points" not in index.search(patterns / "class 0/0.png")[0].as_dict()["matches"][0]
    )
    output_of("index", "add", "--index", index, patterns, "--local_features", "True")
    assert (index.info()["local_features"], stored(index)) == (True, 60)
    index.rebuild(embedder, local_features=False)
    assert (index.info()["local_features"], stored(index)) == (False, 0)


def test_grouping_joins_the_photos_of_one_cover(embedder):
    pictures = [each for n in range(6) for each in (pattern(n), np.rot90(pattern(n))[20:, 10:])]
    groups = group(pictures, embedder).groups
    assert (groups[::2] == groups[1::2]).all()
    assert len(set(groups)) == 6


def test_a_purge_renews_a_small_codebook_and_a_restored_image_is_found_again(embedder, tmp_path):
    def codebook():
        with index._store.reading() as tables:
            return tables.setting(CODEBOOK)

    index = Index(tmp_path / "index", embedder)
    index.add([pattern(0), pattern(1), pattern(2)], ["a", "b", "c"])
    first = codebook()
    index.remove(label="a")
    index.purge()
    assert codebook() not in (first, None)
    (id,) = (record.id for record in index.records("b"))
    index.remove(ids=id)
    index.add([pattern(n) for n in range(3, 15)], range(3, 15))
    index.restore(id)
    with index._store.reading() as tables:
        assert tables.features.lacking(CODES) == []


def test_unlabelled_photos_of_one_thing_are_not_taken_for_impostors(embedder, tmp_path):
    index = Index(tmp_path / "index", embedder)
    index.add([each for n in range(4) for each in (pattern(n), np.rot90(pattern(n)))])
    index.add(pattern(9), "cover")
    assert index.search(photo_of(9))[0].label == "cover"


def test_samples_that_arrive_while_the_photos_are_away_change_nothing(embedder, tmp_path):
    (folder := tmp_path / "covers").mkdir()
    for n in range(COVERS):
        Image.fromarray(pattern(n)).save(folder / f"{n}.png")
    index = Index(tmp_path / "index", embedder)
    index.add(sorted(folder.iterdir()), range(COVERS))
    folder.rename(tmp_path / "away")
    numbers = [n % COVERS for n in range(12)]
    index.calibrate([photo_of(n, 10 + turn) for turn, n in enumerate(numbers)], numbers)
    assert index.info()["local_features"]
    assert [x.label for x in index.search([photo_of(n, -15) for n in (2, 5)])] == ["2", "5"]


def test_votes_bring_in_an_image_that_the_vectors_missed(covers, monkeypatch):
    monkeypatch.setattr("metric_learning.index.search.NEIGHBOURS", 1)
    results = covers.search([photo_of(n) for n in range(COVERS)], top_k=1)
    assert [x.matches[0].label for x in results] == [f"cover {n}" for n in range(COVERS)]


def test_the_review_first_shows_the_cover_that_an_unlabelled_photo_matches(covers):
    shown = dict(zip(covers.add([photo_of(2), photo_of(5)]).ids, (2, 5), strict=True))
    pairs = covers.review_queue.pending(None, 2, "")["pairs"]
    found = {each["first"]["id"]: each["second"]["label"] for each in pairs}
    assert found == {id: f"cover {number}" for id, number in shown.items()}
