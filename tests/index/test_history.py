"""One history for all changes: undo, the trash, stale requests and repeated ones."""

import json

import numpy as np
import pytest

from metric_learning import Embedder, Index, InputError
from metric_learning.errors import Conflict
from metric_learning.index.changes.editing import Remove, Rename, Restore, Update
from tests.commands import output_of, refusal
from tests.index.checks import assert_searches_like_brute_force, png


def labels(index):
    return {record.id: record.label for record in index.records()}


def test_each_change_is_one_entry_with_its_values(index, location):
    index.update([1, 2], label="mug", attributes={"a": "b"})
    index.update([1, 2], label="mug")
    output_of("index", "rename", "--index", location, "mug", "class 3")
    index.review(1, 9, False)
    entries = json.loads(output_of("index", "history", "--index", location, "--json"))
    assert [(x["id"], x["action"], x["images"]) for x in entries] == [
        *((4, "review", 0), (3, "merge", 2), (2, "update", 2), (1, "add", 60))
    ]
    edit = index.change(2)["edits"][0]
    assert (edit["subject"], edit["before"]["label"], edit["after"]["attributes"]) == (
        *(1, "class 0", {"a": "b"}),
    )
    assert "Undid change 3" in output_of("index", "undo", "--index", location, 3)
    assert "(undone by 5)" in output_of("index", "history", "--index", location)
    assert "undo change 5" in refusal("index", "undo", "--index", location, 3)
    assert index.get(1).label == "mug"
    index.undo()
    assert (index.get(1).label, index.change(3)["undone_by"]) == ("class 3", None)
    assert "no change 99" in refusal("index", "undo", "--index", location, 99)


def test_undoing_a_rename_leaves_what_another_moved_there(index):
    before = labels(index)
    renamed = index.apply(Rename("class 0", "citrus")).change
    index.update([7, 8, 9], label="citrus")
    assert index.undo(renamed).details["skipped"] == []
    assert labels(index) == before | dict.fromkeys([7, 8, 9], "citrus")


def test_undo_says_what_it_skipped_and_does_not_jam(index):
    before = labels(index)
    earlier = index.apply(Update(60, attributes={"a": "1", "b": "1"})).change
    moved = index.apply(Update(range(1, 11), "mug")).change
    index.remove(ids=4)
    index.update(60, attributes={"b": "2"})
    (skipped,) = index.undo(moved).details["skipped"]
    assert (skipped["id"], skipped["reason"]) == (4, '"3.png" was deleted since.')
    assert labels(index) == {id: label for id, label in before.items() if id != 4}
    assert '"b"' in index.undo(earlier).details["skipped"][0]["reason"]
    assert index.get(60).attributes == {"b": "2"}


def test_after_an_undone_rename_a_sync_knows_nothing_of_it(index, photos):
    renamed = index.apply(Rename("class 0", "citrus")).change
    (photos / "class 0/during.png").write_bytes(png(1))
    assert index.sync().labels.count("citrus") == 7
    index.undo(renamed)
    (photos / "class 0/after.png").write_bytes(png(2))
    index.sync()
    assert (len(index.records("class 0")), index.records("citrus")) == (8, [])


def test_a_deleted_photo_returns_under_its_labels_new_name(index):
    deleted = index.apply(Remove(1)).change
    renamed = index.apply(Rename("class 0", "citrus")).change
    index.undo(deleted)
    assert index.get(1).label == "citrus"
    index.undo(renamed)
    assert len(index.records("class 0")) == 6


def test_undoing_an_add_or_a_retirement_holds_through_a_sync(index, tmp_path):
    index.remove(label="class 1")
    index.undo()
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.png").write_bytes(png(1))
    index.undo(index.add(tmp_path / "more", "mug").change)
    (tmp_path / "more/b.png").write_bytes(png(2))
    assert str(index.sync()) == "0 new, 60 unchanged"


def test_a_stale_request_changes_nothing(index):
    index.update([1, 7], label="class 2", attributes={"a": "new"})
    index.remove(ids=3)
    index.rename("class 5", "five")
    before = index.records(), index.history()
    for stale in (
        Remove(range(1, 3), expected={"label": "class 0"}),
        Update([2, 3], "mug", expected={"label": "class 0"}),
        Update(1, attributes={"a": "mine"}, expected={"attributes": {"a": None}}),
        Remove(label="class 2", label_ids=range(13, 19)),
        Rename("class 5", "six", ids=range(31, 37)),
        Update(2, "class 5", label_exists=True),
        Rename("class 0", "five", merge=False),
    ):
        with pytest.raises(Conflict):
            index.apply(stale)
    with pytest.raises(Conflict, match="five"):
        index.add(png(1), "class 5", label_exists=True)
    assert (index.records(), index.history()) == before


def test_a_request_sent_twice_takes_effect_once(index):
    moved, added = index.apply(Update(1, "mug"), "k1"), index.add(png(1), "mug", key="k2")
    index.update([1, *added.ids], label="cup")
    again = index.add(png(1), "mug", key="k2")
    assert (index.apply(Update(1, "mug"), "k1"), again.change) == (moved, added.change)
    assert (again.new_ids, len(index.records("cup"))) == (added.ids, 2)
    assert index.undo(key="k3") == index.undo(key="k3")
    with pytest.raises(Conflict, match="another request"):
        index.apply(Update(2, "mug"), "k1")


def test_labels_that_look_the_same_are_one(index, tmp_path, caplog):
    index.update(1, label="Class\u00a0 1")
    assert index.add(png(1), "CLASS 1").labels == ["class 1"] == [index.get(1).label]
    for typed in ("Class 1", "class 1\u00a0"):
        with pytest.raises(Conflict, match="merge"):
            index.rename("class 2", typed)
    assert index.apply(Rename("class 1", "Class 1")).details["merged"] is False
    assert index.add([png(2), png(3)], ["a", "A"]).labels == ["a", "A"]
    assert "tells them apart" in caplog.text


def test_attributes_cannot_creep_past_their_limit(index, photos):
    index.update(1, attributes=dict.fromkeys(map(str, range(200)), "x"))
    with pytest.raises(InputError, match="200"):
        index.update(1, attributes={"more": "x"})
    with pytest.raises(InputError, match="200"):
        index.add(photos / "class 0/0.png", attributes={"more": "x"})
    index.update(1, attributes={"more": "x", "0": None})


def test_the_trash_and_the_history_survive_a_rebuild_and_a_copy(index, run, new_location):
    (upload,) = index.add(png(1), "mug", attributes={"a": "b"}).ids
    removed = index.apply(Remove([1, upload])).change
    index.rebuild(run.folder / "3")
    copy = index.copy(new_location())
    assert (copy.history(), copy.trash()) == (index.history(), index.trash())
    copy.undo(removed)
    assert (copy.get(upload).label, copy.get(upload).attributes) == ("mug", {"a": "b"})
    np.testing.assert_allclose(copy.vectors(upload), index.embed(png(1)), atol=1e-4)


def test_a_rebuild_is_undone_and_redone_without_either_run(
    index, embedder, run, photos, location, tmp_path
):
    away = (photos / "class 0/0.png").rename(tmp_path / "away")
    index.rebuild(run.folder / "3", skip_unreadable=True, approximate=True)
    rebuilt = index.history()[0]["id"]
    (photos / "class 1/new.png").write_bytes(png(1))
    index.sync()
    assert "while its file is away" in index.apply(Restore(1)).summary
    output_of("index", "undo", "--index", location, rebuilt)
    away.rename(photos / "class 0/0.png")
    assert_searches_like_brute_force(back := Index(location), embedder, photos)
    assert back.info()["search"] == "exact"
    (photos / "class 0/0.png").unlink()
    back.undo()
    assert_searches_like_brute_force(back, Embedder.load(run.folder / "3"), photos)
