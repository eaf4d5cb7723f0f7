import csv
import hashlib
import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from metric_learning import Embedder, Index, InputError
from metric_learning.checkpoint.model import Model, load_model
from metric_learning.config.model import Architecture, ModelChoice
from metric_learning.evaluation import choosing
from tests.commands import output_of, refusal, run_command
from tests.index.checks import assert_searches_like_brute_force, png
from tests.runs import finish, start


def test_adding_again_embeds_only_what_is_new_or_changed(
    index, embedder, photos, embedded, monkeypatch
):
    changed, new = photos / "class 1" / "0.png", photos / "class 1" / "new.png"
    Image.open(changed).rotate(90).save(new)
    Image.open(changed).rotate(180).save(changed)
    os.utime(photos / "class 2" / "0.png", (5, 5))
    assert str(index.add(photos)) == "1 new, 1 changed, 59 unchanged"
    monkeypatch.chdir(photos)
    assert str(index.add(".")) == "0 new, 61 unchanged"
    assert embedded == [str(changed), str(new)]
    assert_searches_like_brute_force(index, embedder, photos)


def test_a_new_label_needs_no_embedding_and_no_label_keeps_the_old(index, photos, embedded):
    file = photos / "class 1" / "0.png"
    assert index.add(file, "cup").relabelled == 1
    assert index.add(file).unchanged == 1
    assert embedded == []
    assert index.search(file)[0].label == "cup"


def test_files_and_folders_are_removed_even_when_gone(index, embedder, photos, location):
    words = "index", "remove", "--index", location
    shutil.rmtree(photos / "class 3")
    (photos / "class 1" / "2.png").unlink()
    assert "nothing was removed" in refusal(*words, photos / "class 3", photos / "class")
    assert "nothing was removed" in refusal(*words, "")
    assert "7 removed" in output_of(*words, photos / "class 3", photos / "class 1" / "2.png")
    assert_searches_like_brute_force(index, embedder, photos)
    assert index.remove(photos) == 53
    with pytest.raises(InputError, match="empty"):
        index.search(photos)
    assert index.add(photos).new == 53


def test_it_carries_its_model_and_refuses_another(run, photos, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "Conv4")
    output_of("index", "add", "--index", tmp_path / "a", "--checkpoint", copy, "--data", photos)
    shutil.rmtree(copy)
    place = "--index", (tmp_path / "a").rename(tmp_path / "b")
    query = photos / "class 5" / "1.png"
    (result,) = json.loads(output_of("search", *place, "--json", query))
    assert (result["query"], result["label"], len(result["matches"])) == (str(query), "class 5", 5)
    assert result["matches"][0]["score"] == pytest.approx(1, abs=1e-4)
    for other in (
        ["--checkpoint", run.folder / "3"],
        ["--checkpoint", run.checkpoint, "--image_shape=3,14,14"],
    ):
        assert "index rebuild" in refusal("search", *place, *other, query)
        assert "index rebuild" in refusal("index", "add", *place, *other, "--data", photos)
    assert json.loads(output_of("index", "info", *place, "--json"))["images"] == 60


def test_rebuild_moves_it_to_another_model(index, run, photos, location):
    words = "index", "rebuild", "--index", location, "--checkpoint", run.folder / "3"
    (photos / "class 0" / "0.png").unlink()
    assert "0.png" in refusal(*words)
    assert len(index) == 60
    output_of(*words, "--skip_unreadable")
    assert_searches_like_brute_force(Index(location), Embedder.load(run.folder / "3"), photos)
    assert isinstance(location, str) or len(list(location.glob("model-*"))) == 2  # for an undo
    with pytest.raises(InputError, match="index rebuild"):
        index.add(photos)


def test_an_unreadable_image_stops_an_add_unless_it_may_be_skipped(index, photos):
    (photos / "class 0" / "broken.png").write_bytes(b"no")
    with pytest.raises(InputError, match="broken"):
        index.add(photos)
    assert str(index.add(photos, skip_unreadable=True)) == "0 new, 60 unchanged, 1 skipped"


def test_pixels_from_memory_are_added_found_and_removed(embedder, location):
    pixels = np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    index = Index(location, embedder)
    assert index.add([*pixels, pixels[0]], ["a", "b", 7, "a"]).new == 3
    best = index.search(Image.fromarray(pixels[2]), top_k=9)[0].matches
    assert (len(best), best[0].label) == (3, "7")
    assert index.remove(best[0].path) == 1


def test_an_absent_class_gets_no_match(index, photos):
    index.remove(photos / "class 9")
    strict, loose = (
        index.search(photos / "class 9", false_match_rate=rate) for rate in (0.05, 0.95)
    )
    assert sum(result.matched for result in strict) < sum(result.matched for result in loose)
    refused = next(result for result in strict if not result.matched)
    assert refused.label is None
    assert "no match" in str(refused)
    assert all(result.label for result in index.search(photos / "class 9", threshold=-1))


def test_a_rate_that_cannot_be_kept_is_not_promised(index, photos, location, tmp_path):
    words = "search", photos / "class 0" / "0.png", "--false_match_rate=1e-4", "--index"
    assert "too small to show a false match rate of 0.0001" in run_command(*words, location)[1]
    assert "Give one" in refusal(*words, location, "--threshold=0.5")
    bare = "--index", tmp_path / "bare", "--model=Conv4", "--image_shape=3,16,16"
    output_of("index", "add", *bare, "--data", photos / "class 0")
    assert "its threshold is an extrapolation" in run_command(*words, tmp_path / "bare")[1]


def test_csv_and_html_keep_labels_as_text(index, photos, location, tmp_path):
    label = '=HYPERLINK("x"),<b>猫'
    index.add(photos / "class 0", label)
    (photos / "queries.txt").write_text("class 0/1.png\nclass 4/1.png\n")
    files = "--csv", tmp_path / "out.csv", "--html", tmp_path / "out.html"
    output_of("search", "--index", location, "--top_k=2", *files, photos / "queries.txt")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["answer"] for row in rows] == [f"'{label}"] * 2 + ["class 4"] * 2
    page = (tmp_path / "out.html").read_text()
    assert "&lt;b&gt;猫" in page
    assert "<b>猫" not in page
    assert page.count("data:image/jpeg") == 6


def test_a_folder_of_other_files_does_not_become_an_index(embedder, photos, tmp_path):
    with pytest.raises(InputError, match="other files"):
        Index(photos, embedder).add(photos)
    assert "not an index" in refusal("index", "info", "--index", tmp_path / "new")


def test_a_models_fingerprint_is_what_stored_indexes_expect():
    architecture = Architecture(model="Conv4", image_shape="3,16,16")
    model = Model(
        architecture, {"b": np.ones(2, np.float32), "a": np.zeros(1, np.float32)}, "weights"
    )
    hashed = b'["Conv4", [3, 16, 16], "crop", 0, "average", false]a\0\0\0\0b' + b"\0\0\x80?" * 2
    assert model.fingerprint == hashlib.sha256(hashed).hexdigest()[:32]


def test_rebuild_obeys_its_options(index, run, photos, location):
    before = index.records()
    index.rebuild(run.folder / "3", approximate=True, image_shape="3,18,18")
    wanted = Embedder.load(run.folder / "3", image_shape="3,18,18")
    assert Index(location).info()["search"] == "approximate"
    np.testing.assert_allclose(index.vectors(range(1, 61)), wanted.embed(photos), atol=1e-4)
    assert index.records() == before
    with pytest.raises(InputError, match="batch_sise"):
        index.rebuild(run.checkpoint, batch_sise=3)
    with pytest.raises(InputError, match=r"Embedder\.load"):
        index.rebuild(wanted, batch_size=3)


def test_search_may_skip_a_broken_file_that_is_named_directly(index, photos, location, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"no")
    words = "search", "--index", location, "--json", broken
    assert "--skip_unreadable" in refusal(*words, photos / "class 1")
    out, err = run_command(*words, "--skip_unreadable", photos / "class 1")
    assert (len(json.loads(out)), "broken.jpg" in err) == (6, True)
    assert "broken.jpg" in refusal(*words, "--skip_unreadable")


def test_a_querys_box_shows_in_every_output(index, photos, location, tmp_path):
    (table := photos / "boxes.csv").write_text("path,xmin,ymin,xmax,ymax\nclass 0/1.png,1,2,13,14")
    words = "search", "--index", location, table
    assert "1.png [1,2,13,14]" in output_of(*words, "--csv", tmp_path / "out.csv")
    (answer,) = json.loads(output_of(*words, "--json"))
    assert answer["box"] == [1, 2, 13, 14]
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert {row["query_box"] for row in rows} == {"1,2,13,14"}
    cut = Image.open(photos / "class 0/1.png").crop(answer["box"])
    assert answer["matches"][0]["score"] == pytest.approx(index.search(cut)[0].matches[0].score)


def test_labels_that_differ_in_bytes_that_are_no_utf8_stay_apart(index, photos, location, tmp_path):
    index.update(1, label=b"caf\xe9")
    index.update(2, label=b"caf\xe8")
    files = photos / "class 0/0.png", photos / "class 0/1.png"
    output_of("search", "--index", location, "--top_k=1", "--csv", tmp_path / "out.csv", *files)
    _, first, second = (tmp_path / "out.csv").read_bytes().splitlines()
    assert (b"caf\xe9" in first, b"caf\xe8" in second) == (True, True)


def test_a_first_search_imports_only_what_it_needs(embedder, patterns, tmp_path):
    Index(tmp_path, embedder).add(patterns)
    code = "import sys; from metric_learning.cli.main import main; main(); print(*sys.modules)"
    words = "search", "--index", tmp_path, patterns / "class 0/0.png"
    out, _ = finish(start(words, launcher=[sys.executable, "-c", code]))
    assert "class 0" in out
    assert not {"faiss", "sklearn", "scipy", "psycopg", "jinja2", "matplotlib"} & set(out.split())


@pytest.fixture
def two_backbones(monkeypatch):
    """Tiny ones for the photos to choose between. Returns the shapes of those that were loaded."""
    shapes, loaded = {"SigLIP2-base": "3,16,16", "DINOv2-small": "3,20,20"}, []

    def load(choice):
        loaded.append(shapes[choice.model])
        return load_model(ModelChoice(model="Conv4", image_shape=loaded[-1]))

    monkeypatch.setattr(choosing, "load_model", load)
    return loaded


def test_the_photos_choose_the_first_model_and_no_later_one(two_backbones, photos, location):
    said = output_of("index", "add", "--index", location, "--data", photos)
    assert ("60 new" in said, len(two_backbones)) == (True, 2)
    index = Index(location)
    assert_searches_like_brute_force(index, index.embedder, photos)
    index.add(png(1), "mug")
    assert (len(two_backbones), index.info()["advice"]) == (2, None)


def test_a_guessed_model_stays_until_a_rebuild(two_backbones, photos, location):
    index = Index(location)
    index.add([])
    assert (index.info()["model"], index.labels(), index.embed([]).size) == (None, [], 0)
    index.add(png(1), "mug")
    guessed = index.info()
    index.add(photos)
    assert (guessed["advice"], index.info()["fingerprint"]) == (None, guessed["fingerprint"])
    assert "rebuild" in index.info()["advice"]
    two_backbones.clear()
    output_of("index", "rebuild", "--index", location)
    assert (len(two_backbones), Index(location).info()["advice"]) == (2, None)


def test_naming_its_model_again_keeps_the_stored_resize_mode(photos, tmp_path):
    words = "index", "add", "--index", tmp_path / "index", "--model=Conv4", "--image_shape=3,16,16"
    output_of(*words, "--resize_mode=crop", photos / "class 0")
    assert "6 new" in output_of(*words, photos / "class 1")
    assert "index rebuild" in refusal(*words, "--resize_mode=stretch", photos / "class 2")
