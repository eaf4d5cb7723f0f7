"""An index follows its files, and keeps the decisions that were made in it."""

import contextlib
import shutil
from pathlib import Path

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from metric_learning import Index, InputError
from metric_learning.readers.layouts import read_images
from tests.commands import output_of, refusal, run_command
from tests.index.checks import assert_searches_like_brute_force, png


def ids_by_path(index):
    return {Path(record.path): record.id for record in index.records()}


def test_after_sync_only_the_new_state_answers(index, embedder, photos, location, embedded):
    before = ids_by_path(index)
    (photos / "class 0/0.png").unlink()
    renamed = (photos / "class 1/0.png").rename(photos / "class 1/other.png")
    moved = (photos / "class 2/0.png").rename(photos / "class 3/stray.png")
    (changed := photos / "class 4/0.png").write_bytes(png(1))
    (new := photos / "class 5/new.png").write_bytes(png(2))
    said = output_of("index", "sync", "--index", location)
    assert "1 new, 1 changed, 56 unchanged, 2 moved, 1 removed" in said
    assert embedded == [str(changed), str(new)]
    after = ids_by_path(index)
    assert [after[renamed], after[moved], after[changed], after[new]] == [
        *(before[photos / f"class {number}/0.png"] for number in (1, 2, 4)),
        61,
    ]
    assert_searches_like_brute_force(index, embedder, photos)
    assert str(index.sync()) == "0 new, 60 unchanged"


def test_until_a_sync_add_says_what_is_stale(index, photos, location):
    (photos / "class 0/3.png").unlink()
    (photos / "class 1/0.png").rename(photos / "class 2/stray.png")
    out, err = run_command("index", "add", "--index", location, "--data", photos)
    assert "0 new" in out
    assert all(text in err for text in ("3.png", "index sync", "moved"))
    assert len(index) == 60


def test_a_file_that_was_added_alone_is_followed_to_the_next_folder(embedder, photos, location):
    index = Index(location, embedder)
    index.add([photos / "class 0/0.png", photos / "class 0/1.png"], "class 0")
    moved = (photos / "class 0/0.png").rename(photos / "class 1/stray.png")
    assert index.sync().moved == 1
    assert [(x.path, x.label) for x in index.records(limit=1)] == [(str(moved), "class 1")]


def test_renamed_and_retired_labels_stay_so_when_their_folders_come_again(index, photos, location):
    place = "--index", location
    assert "renamed" in output_of("index", "rename", *place, "class 0", "mug")
    assert "merged" in output_of("index", "rename", *place, "class 1", "mug")
    assert "6 removed" in output_of("index", "remove", *place, "--label", "class 2")
    (photos / "class 0/new.png").write_bytes(png(1))
    (photos / "class 2/new.png").write_bytes(png(2))
    for words in (["add", "--data", photos], ["sync"]):
        out, err = run_command("index", *words, *place)
        sizes = {each["label"]: each["images"] for each in index.labels()}
        assert sizes == {"mug": 13} | {f"class {number}": 6 for number in range(3, 10)}
        assert ("1 retired" if words == ["sync"] else "7 retired") in out  # sync knew six of them
        if words[0] == "add":
            assert all(text in err for text in ("class 0 -> mug", "retired", "class 2"))
    index.add(photos / "class 2/0.png", "class 2")
    assert index.add(photos).new == 6
    assert "Did you mean class 3?" in refusal("index", "rename", *place, "clas 3", "cup")


def test_corrections_and_removals_outlast_a_sync(index, photos):
    index.update(1, label="class 5", attributes={"seen": "yes"})
    index.remove(ids=[2])
    index.remove(photos / "class 9")
    index.sync()
    assert (len(index), index.get(1).label) == (53, "class 5")
    index.add(photos)
    assert (len(index), index.get(1).label) == (60, "class 5")
    assert index.get(1).attributes == {"seen": "yes"}


def test_a_disk_that_is_not_mounted_empties_nothing(index, photos, tmp_path):
    away = photos.rename(tmp_path / "away")
    with pytest.raises(InputError, match="mount"):
        index.sync()
    assert str(index.add(away)) == "0 new, 60 moved"


def test_a_file_that_comes_back_is_what_it_was(index, photos, tmp_path):
    index.update(1, label="mug")
    away = (photos / "class 0/0.png").rename(tmp_path / "away.bin")
    assert index.sync().removed == 1
    away.rename(photos / "class 0/0.png")
    index.sync()
    assert index.get(1).label == "mug"


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("inside", ["index", "photos/index"])
def test_it_is_moved_together_with_its_photos(
    embedder, patterns, tmp_path, embedded, carry, inside
):
    old, new = tmp_path / "old", tmp_path / "far/away"
    Index(old / inside, embedder).add(shutil.copytree(patterns, old / "photos"))
    new.parent.mkdir()
    carry(old, new)
    index = Index(new / inside, embedder)
    assert_searches_like_brute_force(index, embedder, new / "photos")
    embedded.clear()
    assert str(index.add(new / "photos")) == str(index.sync()) == "0 new, 60 unchanged"
    assert (embedded, index.picture(1).size) == ([], (20, 20))
    assert index.remove(new / "photos/class 0") == 6


def test_it_is_moved_alone_and_later_with_its_photos(embedder, patterns, tmp_path):
    photos = shutil.copytree(patterns, tmp_path / "a/photos")
    Index(tmp_path / "index", embedder).add(photos)
    Index((tmp_path / "index").rename(tmp_path / "a/index"), embedder).sync()
    home = (tmp_path / "a").rename(tmp_path / "b")
    assert_searches_like_brute_force(Index(home / "index", embedder), embedder, home / "photos")


def test_photos_without_a_label_in_a_labelled_gallery_are_pointed_out(index, location, tmp_path):
    (tmp_path / "loose").mkdir()
    (tmp_path / "loose/a.png").write_bytes(png(1))
    assert "--label" in run_command("index", "add", "--index", location, tmp_path / "loose")[1]
    assert index.info()["unlabelled"] == 1


def labels_by_content(index):
    return {Path(x.path).read_bytes(): (x.id, x.label, x.attributes) for x in index.records()}


def loose_photos(folder, count=8):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number}.png").write_bytes(png(number))
    return folder


@pytest.mark.parametrize("how", ["folder", "table", "files"])
@pytest.mark.parametrize("stem", ["", "renamed "])
def test_renumbered_files_keep_their_own_labels(embedder, location, tmp_path, embedded, how, stem):
    folder, index = loose_photos(tmp_path / "all/loose"), Index(location, embedder)
    rows = "".join(f"{number}.png,thing {number},{number}\n" for number in range(8))
    (table := tmp_path / "all/table.csv").write_text(f"path,label,n\n{rows}")
    if how == "table":
        index.add(table, image_root=folder)
    else:
        for id in index.add(folder if how == "folder" else sorted(folder.iterdir())).ids:
            index.update(id, label=f"thing {id}", attributes={"n": id})
    expected = labels_by_content(index)
    (folder / "2.png").unlink()
    for number in range(3, 8):
        (folder / f"{number}.png").rename(folder / f"{stem}{number - 1}.png")
    with contextlib.nullcontext() if stem else pytest.raises(InputError, match="index sync"):
        read_images(location)
    embedded.clear()
    done = index.sync()
    assert str(done) == "0 new, 2 unchanged, 5 moved, 1 removed"
    deleted = expected.pop(png(2))
    assert (labels_by_content(index), embedded) == (expected, [])
    assert (index.sync().change, labels_by_content(index)) == (None, expected)
    index.undo(done.change)
    assert (3, index.get(3).label, index.get(3).attributes) == deleted


def resave(file, target):
    """The same pixels with other metadata."""
    (metadata := PngInfo()).add_text("Rating", "5")
    picture = Image.open(file).copy()
    file.unlink()
    picture.save(target, pnginfo=metadata)


def test_a_label_follows_a_photo_that_was_renamed_and_saved_anew(index, photos):
    index.update(1, label="mug")
    resave(photos / "class 0/0.png", photos / "class 0/rated.png")
    index.sync()
    assert (Path(index.get(1).path).name, index.get(1).label) == ("rated.png", "mug")


def test_another_photo_under_an_old_name_does_not_inherit_a_correction(index, photos):
    index.update([1, 2], label="mug")
    (photos / "class 7/0.png").replace(photos / "class 0/0.png")
    resave(photos / "class 0/0.png", photos / "class 0/0.png")
    resave(photos / "class 0/1.png", photos / "class 0/1.png")
    index.sync()
    assert [record.id for record in index.records("mug")] == [2]
    assert [(x["id"], x["label"]) for x in index.trash()] == [(1, "mug")]


def test_a_removed_photo_stays_removed_when_its_file_is_edited_or_renamed(index, photos):
    index.remove(ids=[1, 2])
    index.purge()
    resave(photos / "class 0/0.png", photos / "class 0/0.png")
    (photos / "class 0/1.png").rename(photos / "class 0/other.png")
    index.sync()
    resave(photos / "class 0/other.png", photos / "class 0/other.png")
    assert (index.sync().new, len(index)) == (0, 58)


@pytest.mark.parametrize("how", ["gone", "empty", "listed", "mounted inside"])
def test_one_disk_that_is_away_loses_nothing(index, photos, location, tmp_path, how):
    disk = photos / "disk" if how == "mounted inside" else tmp_path / "disk"
    folder = loose_photos(disk / "mugs")
    (listed := tmp_path / "list.txt").write_text("".join(f"{x} mug\n" for x in folder.iterdir()))
    index.add({"listed": listed, "mounted inside": photos}.get(how, disk))
    shutil.rmtree(disk)
    if how != "gone":
        disk.mkdir()
    shutil.rmtree(photos / "class 0")
    out, err = run_command("index", "sync", "--index", location)
    assert ("6 removed, 8 away" in out, str(folder) in err, len(index)) == (True, True, 62)


def test_other_photos_at_the_same_relative_paths_are_not_its_own(embedder, tmp_path):
    own = loose_photos(tmp_path / "a/photos")
    Index(tmp_path / "a/index", embedder).add(own, "mug")
    others = loose_photos(tmp_path / "b/photos")
    for number, file in enumerate(others.iterdir()):
        file.write_bytes(png(100 + number))
    index = Index((tmp_path / "a/index").rename(tmp_path / "b/index"), embedder)
    assert {Path(record.path).parent for record in index.records()} == {own}
    assert str(index.sync()) == "0 new, 8 unchanged"


def test_the_gallery_follows_a_table(embedder, location, tmp_path):
    folder, index = loose_photos(tmp_path / "shop", 3), Index(location, embedder)

    def held():
        return [(x.id, x.label, x.box, x.attributes) for x in index.records()]

    head = "path,label,xmin,ymin,xmax,ymax,price,colour\n"
    rows = "0.png,a,0,0,10,10,1,red\n1.png,b,0,0,8,8,2,red\n2.png,c,0,0,8,8,3,red\n"
    (table := folder / "table.csv").write_text(head + rows)
    index.add(table, attributes={"shop": "north"})
    index.update(1, label="mug", attributes={"price": 9, "note": "mine"})
    table.write_text(f"{head}0.png,a,1,1,12,12,1,\n1.png,b,0,0,8,8,5,red\n")
    assert str(index.sync()) == "0 new, 1 changed, 1 updated, 1 removed"
    assert held() == [
        (1, "mug", [1, 1, 12, 12], {"price": "9", "note": "mine", "shop": "north"}),
        (2, "b", [0, 0, 8, 8], {"price": "5", "colour": "red", "shop": "north"}),
    ]
    assert index.vectors(1) == pytest.approx(index.embed(index.picture(1)), abs=1e-4)
    assert index.sync().change is None
    table.write_text(head + rows)
    assert index.sync().new_ids == [3]


def test_an_unreadable_table_removes_nothing(embedder, location, tmp_path):
    folder, index = loose_photos(tmp_path / "shop", 2), Index(location, embedder)
    (table := folder / "table.csv").write_text("path,label,price\n0.png,a,1\n1.png,b,2\n")
    index.add(table)
    table.write_text("")
    assert index.sync().change is None


@pytest.mark.parametrize("bin", ["#recycle", ".Trash"])
def test_a_recycle_bin_and_a_folder_of_links_are_no_classes(index, photos, bin):
    for name in (bin, "a favourites", "favourites"):
        (photos / name).mkdir()
    (photos / "class 0/0.png").rename(photos / bin / "0.png")
    (photos / "a favourites/0.png").symlink_to(photos / "class 1/0.png")
    (photos / "favourites/0.png").symlink_to(photos / "class 2/0.png")
    assert str(index.sync()) == "0 new, 59 unchanged, 1 removed"
    assert len(index.labels()) == 10


def test_a_photo_that_was_renamed_and_retouched_keeps_its_correction(index, photos):
    index.update(1, label="mug")
    picture = Image.open(file := photos / "class 0/0.png").point(lambda value: value + 2)
    file.unlink()
    picture.save(photos / "class 0/brighter.png")
    index.sync()
    assert (Path(index.get(1).path).name, index.get(1).label) == ("brighter.png", "mug")


def test_an_image_whose_file_missed_a_rebuild_is_restored_once_it_is_back(index, photos, run):
    index.remove(ids=1)
    away = (file := photos / "class 0/0.png").rename(photos.parent / "away")
    index.rebuild(run.folder / "3")
    assert index.restore(1) == 0
    away.rename(file)
    assert index.restore(1) == 1
    assert index.vectors(1) == pytest.approx(index.embed(file), abs=1e-4)
