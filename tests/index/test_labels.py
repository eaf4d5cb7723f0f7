"""A label is a thing: its images, samples and history follow it, whatever it is called."""

import pytest

from metric_learning import InputError
from metric_learning.index.changes.editing import Remove, Rename, Update
from tests.commands import output_of
from tests.index.checks import png, samples_of


def labels(index):
    return {record.id: record.label for record in index.records()}


@pytest.mark.parametrize("names", [{n: n + 1 for n in range(10)}, {0: 1, 1: 0}])
def test_samples_uploads_and_corrections_follow_renamed_folders(index, photos, names):
    index.add_samples([png(1), png(2)], ["class 0", "class 1"])
    index.add(png(3), "class 0")
    index.update(1, label="class 1")
    before = labels(index)
    for old in names:
        (photos / f"class {old}").rename(photos / f"moving {old}")
    for old, new in names.items():
        (photos / f"moving {old}").rename(photos / f"class {new}")
    (photos / "class 1/new.png").write_bytes(png(4))
    renamed = {f"class {old}": f"class {new}" for old, new in names.items()}
    done = index.sync()
    assert done.as_dict()["renamed"] == renamed
    assert labels(index) == {id: renamed.get(x, x) for id, x in before.items()} | {62: "class 1"}
    assert samples_of(index) == [renamed["class 0"], renamed["class 1"]]
    index.undo(done.change)
    assert index.sync().change is None
    assert (labels(index), samples_of(index)) == (before, ["class 0", "class 1"])


def test_a_renamed_folders_name_is_free_for_another_class(index, photos, location):
    (photos / "class 0").rename(photos / "mug")
    index.sync()
    (photos / "class 0").mkdir()
    (photos / "class 0/0.png").write_bytes(png(1))
    assert 'New labels: "class 0".' in output_of("index", "sync", "--index", location)
    assert (len(index.records("mug")), len(index.records("class 0"))) == (6, 1)


def test_a_rename_blocks_no_earlier_undo(index):
    moved = index.apply(Update(1, "class 1"))
    assert moved.summary == 'Moved "0.png" from "class 0" to "class 1".'
    index.rename("class 1", "cup")
    index.rename("class 0", "plate")
    assert index.undo(moved.change).summary.endswith('moved "0.png" from "cup" to "plate".')
    assert index.get(1).label == "plate"


@pytest.mark.parametrize(("renamed", "size"), [(True, 6), (False, 7)])
def test_a_retired_label_returns_as_itself(index, renamed, size):
    index.add_samples(png(2), "class 0")
    retired = index.apply(Remove(label="class 0")).change
    index.add(png(1), "class 0")
    if renamed:
        index.rename("class 0", "saucer")
    assert samples_of(index) == []
    undone = index.undo(retired).change
    assert (len(index.records("class 0")), samples_of(index)) == (size, ["class 0"])
    index.undo(undone)
    assert (len(index.records("class 0")), samples_of(index)) == (size - 6, [])


def test_a_synced_file_stays_with_its_folders_label(index, photos):
    index.rename("class 0", "cup")
    (photos / "class 0/new.png").write_bytes(png(1))
    index.sync()
    index.add(png(2), "class 0")
    index.undo()
    index.undo()
    (photos / "class 0/newer.png").write_bytes(png(3))
    index.sync()
    assert (len(index.records("cup")), [x.id for x in index.records("class 0")]) == (8, [62])


def test_an_undo_never_merges_two_labels_of_one_name(index):
    renamed = index.apply(Rename("class 0", "cup")).change
    index.add(png(1), "class 0")
    before = labels(index)
    receipt = index.undo(renamed)
    assert (receipt.change, labels(index)) == (None, before)
    assert 'Another label is called "class 0" now.' in receipt.summary


def test_a_folder_that_is_uploaded_again_keeps_its_corrections(index):
    def upload(batch):
        folders = {"a": range(3), "b": range(3, 6)}
        named = {label: [(f"{n}.png", png(n)) for n in own] for label, own in folders.items()}
        return [index.add(own, label, batch=batch) for label, own in named.items()]

    first, second = upload("one")
    assert (first.change, index.history()[0]["images"]) == (second.change, 6)
    assert second.receipt.summary.startswith("Added 6 images (")
    index.rename("a", "cup")
    index.update(second.ids[0], label="cup")
    index.update(second.ids[1], attributes={"price": 3})
    index.remove(ids=second.ids[1])
    before = index.records()
    renamed, corrected = upload("two")
    assert (index.records(), renamed.change, corrected.change) == (before, None, None)
    skipped = [(x["code"], x["name"], x["label"]) for x in corrected.as_dict()["skipped"]]
    assert skipped == [("held", "3.png", "cup"), ("deleted", "4.png", "b")]
    assert index.add(png(9), "a", batch="three").labels == ["cup"]
    assert index.add([png(3), png(4)], "b", move=True).labels == ["b", "b"]
    assert index.get(second.ids[1]).attributes == {"price": "3"}


def test_one_upload_of_a_folder_has_one_undo_and_can_be_repeated(index):
    changes = {index.add(png(n), f"label {n}", batch="folder").change for n in range(3)}
    index.undo(*changes)
    assert len(index) == 60
    assert index.add(png(1), "mug", batch="folder").change not in changes


def test_one_file_in_two_classes_is_named(index):
    added = index.add([("x.png", png(1)), ("y.png", png(1))], ["a", "b"])
    assert added.labels == ["a", "a"]
    assert '"y.png" is given as "a" and as "b"' in added.receipt.summary


def test_adding_a_file_again_reverts_a_correction_only_when_told_to(index, photos, location):
    words = "index", "add", "--index", location, photos / "class 0/0.png", "--label", "class 0"
    index.update(1, label="mug")
    assert "was not moved" in output_of(*words) and index.get(1).label == "mug"
    assert "1 relabelled" in output_of(*words, "--move") and index.get(1).label == "class 0"


def test_samples_in_other_names_than_the_gallerys_are_asked_about(index):
    with pytest.raises(InputError, match=r'"7".*"class 0"'):
        index.calibrate([png(1), png(2)], [7, 8])
    assert samples_of(index) == []
    index.calibrate([png(1), png(2)], [7, 8], all_unknown=True)
    assert samples_of(index) == ["7", "8"]


def test_a_box_is_redrawn_in_one_entry(index):
    (old,) = index.add(png(1), "mug", box=[0, 0, 9, 9], attributes={"a": "b"}).ids
    for box in ([2, 2, 12, 12], [0, 0, 9, 9], [2, 2, 12, 12]):
        (old,) = index.add(png(1), "mug", box=box, replaces=old).ids
    (sample,) = index.add_samples(png(1), "mug", box=[1, 1, 8, 8]).details["ids"]
    index.add_samples(png(1), "", box=[3, 3, 8, 8], replaces=sample)
    (image,), (sample,) = index.stored(png(1)).values()
    assert (image.box, image.attributes) == ([2, 2, 12, 12], {"a": "b"})
    assert (sample["box"], sample["label"]) == ([3, 3, 8, 8], None)


def test_the_lists_are_searched_and_labels_sort_as_people_count(index):
    index.add([(f"IMG_{n}.png", png(n)) for n in range(5)], [f"sku {n}" for n in (10, 2, 1, 2, 2)])
    index.remove(ids=[1, 65])
    assert [each["label"] for each in index.labels("SKU")] == ["sku 1", "sku 2", "sku 10"]
    assert [each["id"] for each in index.history("img_3")] == [2]
    assert [each["id"] for each in index.history("Class 0")] == [3, 1]
    assert [each["id"] for each in index.trash("img")] == [65]
