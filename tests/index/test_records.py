"""Ids, attributes, kept pictures, copies, and the gallery as training data."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from metric_learning import Index, InputError
from tests.commands import output_of, refusal, run_command
from tests.index.checks import png
from tests.runs import tiny_flags

ODD = "a'\"; -- %s ? \0 猫 \udce9"


def test_attributes_come_from_flags_and_columns_and_filter_a_search(embedder, photos, location):
    rows = [f"class {number}/0.png,{number},{'AB'[number % 2]}" for number in range(10)]
    (photos / "stock.csv").write_text("\n".join(["path,label,shelf", *rows]))
    Index(location, embedder).add(photos / "class 1/1.png", "1", attributes={"shelf": "A"})
    output_of("index", "add", "--index", location, "--data", photos / "stock.csv", "--set=shop=7")
    words = "search", "--index", location, photos / "class 1/1.png", "--top_k=99", "--json"
    (answer,) = json.loads(output_of(*words, "--where", "shelf=A", "--where", "shop=7"))
    assert sorted(match["label"] for match in answer["matches"]) == list("02468")
    assert set(answer["candidates"]) <= set("02468")
    assert answer["matches"][0]["attributes"] == {"shelf": "A", "shop": "7"}
    out, err = run_command(*words, "--where=shelf=Z")
    assert (json.loads(out)[0]["matched"], "shelf=Z" in err) == (False, True)
    assert "KEY=VALUE" in refusal(*words, "--where=shelf")


def test_any_text_stays_text(index):
    (id,) = index.add((ODD, png(1)), ODD, attributes={ODD: ODD}).ids
    (match,) = index.search(png(2), where={ODD: ODD})[0].matches
    assert (match.id, match.path, match.label, match.attributes) == (id, ODD, ODD, {ODD: ODD})
    assert [each["label"] for each in index.labels("%S")] == [ODD]
    assert index.remove(label=ODD) == 1


@pytest.mark.parametrize(
    "wrong",
    [
        {"labels": "x" * 2001},
        {"labels": ["one", "two"]},
        {"attributes": {"a": ["list"]}},
        {"attributes": "a=b"},
        {"attributes": {"a": "x" * 10_001}},
        {"box": (5, 5, 1, 1)},
        {"label_column": "name"},
        {"colour": "red"},
    ],
)
def test_a_wrong_argument_adds_nothing(embedder, tmp_path, wrong):
    index = Index(tmp_path, embedder)
    with pytest.raises(InputError):
        index.add(png(1), **wrong)
    assert len(index) == 0


def test_an_empty_index_can_be_made(embedder, location):
    Index(location, embedder).add([])
    index = Index(location)
    assert (index.info()["images"], index.labels(), index.records()) == (0, [], [])
    assert index.embed([]).shape == (0, embedder.width)


def test_bytes_are_kept_shown_and_embedded_again(index, run):
    box = [2, 2, 12, 14]
    ids = index.add(png(1), "mug", attributes={"a": 1}).ids + index.add(png(1), "lid", box=box).ids
    assert index.add(png(1)).ids == ids[:1]
    before, whole = index.records(), Image.open(io.BytesIO(png(1)))
    index.rebuild(run.folder / "3")
    assert index.records() == before
    for id, picture in zip(ids, (whole, whole.crop(box)), strict=True):
        np.testing.assert_array_equal(index.picture(id), picture)
        np.testing.assert_allclose(index.vectors(id), index.embed(picture), atol=1e-4)


def test_labels_are_listed_with_the_one_that_they_resemble(index, photos, location):
    index.add([file.read_bytes() for file in (photos / "class 4").iterdir()], "twin")
    listed = json.loads(output_of("index", "labels", "--index", location, "--json"))
    assert [each["images"] for each in listed] == [6] * 11
    assert (listed[-1]["label"], listed[-1]["confused_with"]) == ("twin", "class 4")
    assert output_of("index", "labels", "--index", location).split()[-4:-2] == ["twin", "6"]


def test_training_on_an_index_learns_its_corrections(index, location, tmp_path):
    index.rename("class 0", "mug")
    index.remove(label="class 1")
    index.update(60, label="")
    index.add([png(seed) for seed in range(4)], "sent")
    out = output_of(*tiny_flags(location, tmp_path / "run", test_fraction=0, total_iter_num=2))
    assert "57 images" in out
    record = json.loads((tmp_path / "run/Conv4/2/checkpoint.json").read_text())
    assert record["data"]["classes"] == [*(f"class {n}" for n in range(2, 10)), "mug", "sent"]
    output_of("index", "rebuild", "--index", location, "--checkpoint", tmp_path / "run/Conv4")
    assert Index(location).search(png(2))[0].matches[0].label == "sent"


def test_a_copy_is_the_same_gallery(index, photos, location, new_location, tmp_path):
    index.add(("sent.png", png(1)), "mug", attributes={"a": "b"}, approximate=True)
    index.rename("class 0", "cup")
    index.remove(ids=index.add(png(2)).ids)
    index.review(1, 2, True)
    there, back = tmp_path / "there", new_location()
    assert "61 images" in output_of("index", "copy", "--index", location, "--output", there)
    assert "already" in refusal("index", "copy", "--index", there, "--output", location)
    copy = Index(there).copy(back)
    for ask in (Index.records, Index.labels, Index.reviews, Index.info):
        assert ask(copy) == ask(index)
    np.testing.assert_array_equal(copy.vectors(range(1, 62)), index.vectors(range(1, 62)))
    assert copy.picture(61) == index.picture(61)
    assert copy.restore(62) == 1
    (photos / "class 0/new.png").write_bytes(png(3))
    assert (copy.sync().new_ids, copy.get(63).label) == ([63], "cup")


def test_poor_photos_are_named_unless_most_are_like_that(embedder, tmp_path, caplog):
    index = Index(tmp_path, embedder)
    index.add([png(seed) for seed in range(4)], "tiny")
    assert "Too" not in caplog.text
    Image.new("RGB", (64, 64), (5, 5, 5)).save(file := io.BytesIO(), "PNG")
    index.add(("night.png", file.getvalue()), "dark")
    assert 'Too dark to be recognised well: 1 image, such as "night.png"' in caplog.text
