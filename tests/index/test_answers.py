"""The rule in a stored gallery: calibrating it, filters, measuring it and comparing models."""

import json

import numpy as np
import pytest
from PIL import Image

from metric_learning import Embedder, Index, InputError
from metric_learning.config.search import MatchOptions
from metric_learning.index.decision.calibration_data import CalibrationData
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.inference.inputs import as_parts
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.filters import NO_FILTER
from tests.commands import output_of, refusal, run_command
from tests.index.test_decisions import KEPT, kept, photos_of
from tests.local_features.pictures import noisy, pattern


def split(photos):
    """Four photos each of nine classes, and all the others."""
    files = sorted(photos.glob("*/*.png"))
    stored = [x for x in files if x.parent.name != "class 9" and int(x.stem) < 4]
    return stored, sorted(set(files) - set(stored))


def labels_of(files):
    return [file.parent.name for file in files]


@pytest.fixture
def small(embedder, photos, tmp_path):
    index, (stored, _) = Index(tmp_path / "small", embedder), split(photos)
    index.add(stored, labels_of(stored))
    return index


def test_eval_gives_the_shares_that_search_gives(embedder, photos, location):
    index, (stored, asked) = Index(location, embedder), split(photos)
    index.add(stored, labels_of(stored))
    out, err = run_command("eval", "--index", location, "--data", photos, "--json")
    assert "Left out 36 queries" in err
    found, given = json.loads(out), dict(zip(asked, index.search(asked), strict=True))
    known = [given[x].label == x.parent.name for x in asked if x.parent.name != "class 9"]
    assert (found["queries"], found["right"]) == (18, pytest.approx(np.mean(known)))
    unknown = [given[x] for x in asked if x.parent.name == "class 9"]
    own = found["unknown"]["by_label"]["class 9"]
    assert own["unanswered"] == pytest.approx(np.mean([x.label is None for x in unknown]))
    assert own["no_match"] == pytest.approx(np.mean([x.verdict == "no_match" for x in unknown]))
    estimate = index.evaluate()
    assert estimate["estimated"] and estimate["unknown"]["queries"] == 36
    assert sum(estimate[kind] for kind in ("right", "wrong", "unanswered")) == pytest.approx(1)
    assert "Estimated from" in output_of("eval", "--index", location)
    assert "leave out --recall_k" in refusal("eval", "--index", location, "--recall_k=1")


def test_the_stored_decision_holds_everywhere_until_a_flag_or_an_undo(small, photos, run):
    asked = split(photos)[1]

    def verdicts(*flags):
        printed = json.loads(output_of("search", "--index", small, "--json", *flags, *asked))
        assert all(x["matched"] == (x["verdict"] == "match") == bool(x["label"]) for x in printed)
        return [answer["verdict"] for answer in printed]

    usual = verdicts()
    assert set(usual) != {"match"}
    assert "always a match" in output_of("index", "calibrate", "--index", small, "--closed_set")
    assert set(verdicts()) == {x.verdict for x in small.search(asked)} == {"match"}
    assert verdicts("--closed_set", "False") == verdicts("--false_match_rate=0.05") == usual
    small.undo()
    assert verdicts() == usual
    small.calibrate(false_match_rate=0.6)
    assert verdicts().count("match") > usual.count("match")
    small.rebuild(run.folder / "3")
    with small._store.reading() as tables:
        assert policy_of(tables, MatchOptions()).false_match_rate == 0.6
    assert "Give one" in refusal(
        "search", "--index", small, "--closed_set", "--threshold=0", *asked
    )


def test_sample_queries_are_kept_apart_and_outlast_their_files(small, photos, run, tmp_path):
    asked = split(photos)[1]
    (listed := tmp_path / "samples.txt").write_text(
        "".join(f"{x}\t{x.parent.name.upper()}\n" for x in asked)
    )
    words = "index", "calibrate", "--index", small, "--json"
    expected = json.loads(output_of(*words, "--data", listed))
    assert expected["samples"] == small.info()["samples"] == 24
    assert sum(expected[kind] for kind in ("right", "wrong", "unanswered")) == pytest.approx(1)
    assert len(small) == 36
    with pytest.raises(InputError, match="need labels"):
        small.calibrate(asked[0])
    for file in asked:
        file.unlink()
    small.rebuild(run.folder / "3")
    assert "24 sample queries" in small.info()["calibrated_on"]
    assert json.loads(output_of(*words, "--clear_samples"))["samples"] == 0


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    """An index whose images are numbers, which stand for the rows of a table of vectors."""
    gallery, queries = kept(photos_of(5, seed=1)), photos_of(4, seed=2)
    vectors = np.vstack([gallery.vectors, queries.vectors])
    pictures = [np.array([divmod(row, 256)], np.uint8) for row in range(len(vectors))]

    def looked_up(self, parts):
        pixels = [
            np.asarray(x.open(n).convert("L"), int)[0]
            for x in as_parts(parts)
            for n in range(len(x))
        ]
        return vectors[[256 * high + low for high, low in pixels]]

    monkeypatch.setattr(Embedder, "embed", looked_up)
    index = Index(tmp_path / "index", Embedder.load(model="Conv4", embedding_size=64))
    numbers = gallery.labels.astype(int)
    shelves = [{"shelf": n // 3, "kind": n % 2 if n < KEPT // 4 else 2} for n in numbers]
    index.add(pictures[: len(gallery)], gallery.labels, attributes=shelves, local_features=False)
    return index, pictures[len(gallery) :], queries.labels


@pytest.mark.parametrize("where", [{"shelf": 0}, {"shelf": 7}, {"kind": 0}, {"kind": 1}])
def test_under_a_filter_the_false_match_rate_holds(made_up, where):
    index, pictures, truth = made_up
    is_known = np.isin(truth, [record.label for record in index.records(where=where)])
    labels = np.array([each.label or "" for each in index.search(pictures, where=where)])
    assert (labels == truth)[is_known].mean() > 0.6
    assert (labels != "")[~is_known].mean() < 0.1


def test_comparing_models_changes_nothing_and_leaves_out_what_they_trained_on(small, photos, run):
    revision, other = small.revision, run.folder / "3"
    words = "eval", "--index", small, "--compare", run.checkpoint, "--compare", other
    out, err = run_command(*words, "--json")
    same, earlier = json.loads(out)
    assert "that a model was trained on" in err
    assert 0 < same["queries"] == earlier["queries"] < 36
    assert same["first_right"]["index"] == pytest.approx(same["first_right"]["model"])
    assert same["better"] == same["worse"] == []
    gain = earlier["first_right"]["model"] - earlier["first_right"]["index"]
    assert gain == 0 or earlier["better" if gain > 0 else "worse"]
    assert "first candidate right" in output_of(*words, "--data", photos)
    assert small.revision == revision


def test_a_page_of_matches_claims_nothing_about_being_right(index, photos, location, tmp_path):
    output_of("search", "--index", location, "--html", tmp_path / "out.html", photos / "class 0")
    assert not {"✓", "✗"} & set((tmp_path / "out.html").read_text())


def test_samples_and_trained_labels_follow_a_rename_and_an_undo_takes_samples_out(
    embedder, photos, tmp_path
):
    index = Index(tmp_path / "index", embedder)
    index.add(photos)
    before = index.info()
    assert "7 of them trained on" in before["calibrated_on"]
    index.calibrate(np.eye(20), "class 1")
    assert "1 sample query" in index.info()["calibrated_on"]
    index.undo()
    assert index.info() == before

    index.calibrate(np.eye(20), "class 1")
    (photos / "class 1").rename(photos / "mug")
    index.sync()
    with index._store.reading() as tables:
        assert [sample.label for sample in tables.samples.listed()] == ["mug"]
    trained = index.calibrate()["calibrated_on"]
    index.rename("class 0", "cup")
    assert index.calibrate()["calibrated_on"] == trained


def test_a_picture_under_two_labels_is_unsure_and_without_one_is_itself(small, tmp_path):
    small.add(np.eye(20))
    (found,) = small.search(np.eye(20))
    assert (found.verdict, found.label, found.confidence) == ("match", None, 1)
    for label in "ab":
        Image.fromarray(255 * np.tri(20, dtype=np.uint8)).save(tmp_path / f"{label}.png")
        small.add(tmp_path / f"{label}.png", label)
    (found,) = small.search(tmp_path / "a.png")
    assert (found.verdict, found.candidates) == ("unsure", ["a", "b"])


def test_a_search_never_fits_and_opens_the_store_once(made_up, monkeypatch):
    index, pictures, _ = made_up
    reopened = Index(str(index), index.embedder)
    monkeypatch.setattr(CalibrationData, "fit", None)
    for shelf in range(3):
        assert reopened.search(pictures[0], where={"shelf": shelf})[0].candidates
    opened, snapshot = [], reopened._store._snapshot
    monkeypatch.setattr(
        reopened._store, "_snapshot", lambda **how: opened.append(how) or snapshot(**how)
    )
    reopened._querying._searcher.search(as_parts(pictures[0]), MatchOptions(), NO_FILTER)
    assert len(opened) == 1


def test_absent_lapses_once_its_thing_is_filed(made_up):
    index, pictures, truth = made_up
    new = [str(number) for number in range(KEPT, KEPT + 3)]
    asked = [[pictures[row] for row in np.flatnonzero(truth == label)] for label in new]
    index.add_samples([picture for own in asked for picture in own[:2]], "")

    def candidates_of_the_samples():
        with index._store.searching() as tables:
            data = CalibrationData.read(tables, index.embedder.model)
            probes = data.probes(tables, index._rule.shortlister)
        return [x.evidence.candidates[0] for x in probes if data.sample_at(x.row)]

    assert len(candidates_of_the_samples()) == 6
    for label, own in zip(new, asked, strict=True):
        index.add(own[2:], label)
    left = candidates_of_the_samples()
    assert len(left) <= 3
    assert not set(left) & set(new)


def test_eval_leaves_out_the_samples(small, photos, caplog):
    asked = split(photos)[1]
    small.calibrate(asked[:6], labels_of(asked[:6]))
    found = small.evaluate(asked, labels_of(asked))
    assert found["queries"] + found["unknown"]["queries"] == len(asked) - 6
    assert "Left out 6 queries that the rule was calibrated on" in caplog.text


def test_an_estimate_says_when_each_label_has_one_sighting(embedder, photos, tmp_path, caplog):
    index, (stored, _) = Index(tmp_path / "index", embedder), split(photos)
    index.add(stored, labels_of(stored), attributes=[{"burst": x} for x in labels_of(stored)])
    assert index.calibrate()["right"] is None
    assert index.evaluate()["queries"] == len(stored)
    assert "only one sighting" in caplog.text


@pytest.fixture
def with_dark_photos(embedder, tmp_path):
    index = Index(tmp_path / "index", embedder)
    index.add([pattern(n) for n in range(6)], list("abcdef"), local_features=False)
    index.add([pattern(n) // 20 for n in (10, 11)], "a")
    return index


@pytest.mark.parametrize("policy", [{}, {"closed_set": True}])
def test_a_poor_picture_gets_no_name_and_is_no_evidence(with_dark_photos, policy):
    index = with_dark_photos
    dark, blank, dim = index.search(
        [pattern(20) // 20, np.ones((50, 50)), pattern(21) // 7], **policy
    )
    assert [(x.verdict, x.flaw) for x in (dark, blank)] == [("unsure", "dark"), ("unsure", "blank")]
    assert dim.matches[0].id > 6  # it is nearest to the dark ones, and they do not count
    index.remove(ids=[7, 8])
    (without,) = index.search(pattern(21) // 7, **policy)
    assert (dim.candidates, dim.confidence) == (
        without.candidates,
        pytest.approx(without.confidence),
    )
    assert index.search(pattern(20) // 20, threshold=-1)[0].label


def test_one_poor_frame_does_not_spoil_the_others(with_dark_photos):
    good = noisy(pattern(3), 0)
    photos = [good // 20, good]  # one batch for both, since its size may change a vector's last bit
    (_, alone), (both,) = (with_dark_photos.search(photos, together=x) for x in (False, True))
    assert (both.candidates, both.confidence) == (alone.candidates, alone.confidence)
    assert (len(both.queries), both.flaw) == (2, None)


def test_its_own_photo_is_recognised_whatever_its_vector(small, photos, monkeypatch):
    own, other = photos / "class 2/0.png", photos / "class 5/5.png"
    vector = small.embed(other)
    monkeypatch.setattr(Embedder, "embed", lambda self, images: vector)
    for given in (own, own.read_bytes()):
        (found,) = small.search(given)
        assert (found.label, found.confidence, found.matches[0].path) == ("class 2", 1, str(own))


def test_queries_far_from_the_gallery_are_remarked_on_once(made_up, monkeypatch, caplog):
    index, pictures, _ = made_up
    index.remove(ids=range(101, len(index) + 1))
    index.search(pictures[:20])
    assert "index calibrate" not in caplog.text
    space = index._rule.current().space
    away = unit_length(np.linalg.svd(space.cohort)[2][-1:] @ np.linalg.inv(space.matrix))
    along = float(away[0] @ space.mean)
    far = space.mean + (np.sqrt(along**2 + 1 - space.mean @ space.mean) - along) * away
    monkeypatch.setattr(Embedder, "embed", lambda self, parts: far)
    index.search(pictures[0])
    index.search(pictures[1])
    assert caplog.text.count("`index calibrate --data`") == 1
