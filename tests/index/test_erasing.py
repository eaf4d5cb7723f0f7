"""What a purge or the expiry takes leaves no byte, and nothing else is taken."""

import io
import shutil
import threading
import time

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from metric_learning import Index, InputError, RunError
from metric_learning.index.changes.editing import Purge, Remove, Restore
from metric_learning.store import postgres as postgres_store
from metric_learning.store import sqlite
from metric_learning.store.files import OriginalTable
from metric_learning.store.opening import open_store
from tests.commands import output_of
from tests.index.checks import bytes_held, png, samples_of
from tests.postgres import PASSWORD

DAY = 24 * 3600


def marked(seed, text):
    (metadata := PngInfo()).add_text("GPS", text)
    Image.open(io.BytesIO(png(seed))).save(file := io.BytesIO(), "PNG", pnginfo=metadata)
    return file.getvalue()


@pytest.fixture
def travel(monkeypatch):
    """Sets the clock so many days from now."""
    now = time.time()
    return lambda days: monkeypatch.setattr(time, "time", lambda: now + days * DAY)


def test_purge_leaves_no_byte_of_a_removed_upload(index, location, request):
    private = ("private-name.png", marked(1, "private-place"))
    (id,) = index.add(private, "mug", attributes={"owner": "private-owner"}, key="k").ids
    (whole,), (part,) = index.add(png(2)).ids, index.add(png(2), box=[0, 0, 9, 9]).ids
    index.add(private, "cup", key="skipped, and so named in a reply", attributes={"a": "b"})
    vector = index.vectors(id).astype("<f4").tobytes()[:32]
    traces = b"private-place", b"private-name", b"private-owner", vector
    index.remove(ids=[id, part])
    held = bytes_held(location, request)
    assert all(trace in held for trace in traces)
    assert "2 erased" in output_of("index", "purge", "--index", location)
    held = bytes_held(location, request)
    assert [trace for trace in traces if trace in held] == []
    assert (index.trash(), index.picture(whole).size) == ([], (16, 16))
    with pytest.raises(KeyError):
        index.restore(id)
    with pytest.raises(InputError, match="purge"):
        index.undo()


def test_a_purged_label_leaves_no_name_sample_or_source(index, photos, location, tmp_path, request):
    (folder := tmp_path / "private-folder").mkdir()
    (folder / "private-file.png").write_bytes(png(1))
    index.add(folder, "private-first-name", attributes={"owner": "private-owner"})
    index.add_samples(("private-sample.png", marked(2, "private-place")), "private-first-name")
    index.add_samples(png(3), "class 1")
    index.update(1, label="private-first-name")
    index.update(1, label="class 0")
    index.rename("private-first-name", "private-name")
    index.rename("class 2", "private-class")
    for label in ("private-name", "private-class"):
        index.remove(label=label)
    assert b"private-place" in bytes_held(location, request)
    index.purge()
    assert b"private-" not in bytes_held(location, request)
    assert samples_of(index) == ["class 1"]
    (photos / "class 2/new.png").write_bytes(png(4))
    assert (index.sync().new, len(index)) == (0, 54)


def test_only_what_was_shown_is_erased(index):
    index.remove(ids=[1, 2])
    shown = [each["id"] for each in index.trash()]
    index.remove(ids=[3, 4])
    index.restore(2)
    receipt = index.apply(Purge(shown))
    assert (receipt.details["ids"], receipt.details["skipped"][0]["id"]) == ([1], 2)
    assert (index.apply(Purge([])).change, index.info()["trash"]) == (None, 2)


def test_a_reply_after_a_purge_says_what_happened(index):
    removed = index.apply(Remove([1, 2])).change
    index.restore(2)
    index.purge()
    for receipt in (index.undo(removed), index.apply(Restore([1, 2]))):
        assert receipt.change is None and receipt.summary.startswith("Nothing was changed.")
        assert "erased" in {each["code"] for each in receipt.details["skipped"]}


def test_a_purge_that_cannot_erase_fails_and_can_be_repeated(index, location, request, monkeypatch):
    monkeypatch.setattr(sqlite, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(postgres_store, "_PATIENCE_SECONDS", 0.2)
    index.remove(ids=index.add(marked(1, "private-place")).ids)
    with open_store(location).reading() as tables, pytest.raises(RunError, match="not erased"):
        tables.images.listed()
        index.purge()
    assert index.purge() == 0
    assert b"private-place" not in bytes_held(location, request)


def test_a_role_that_does_not_own_the_tables_is_told_so(embedder, postgres):
    Index(location := postgres.new_database(), embedder).add([png(1), png(2)])
    roles = "pg_read_all_data, pg_write_all_data"
    postgres.execute(f"CREATE USER clerk PASSWORD '{PASSWORD}' IN ROLE {roles}")
    (clerk := Index(location.replace("owner", "clerk"), embedder)).remove(ids=1)
    with pytest.raises(RunError, match=r"not erased.* owns the tables"):
        clerk.purge()


def test_a_copy_is_whole_although_someone_purges(index, tmp_path, monkeypatch):
    ids, get = index.add([png(1), png(2)], "mug").ids, OriginalTable.get
    index.remove(ids=ids)
    purging = threading.Thread(target=index.purge)

    def interrupted(table, digest):
        if purging.ident is None:
            purging.start()
            while index.trash():
                time.sleep(0.01)
            purging.join(0.3)
        return get(table, digest)

    monkeypatch.setattr(OriginalTable, "get", interrupted)
    copy = index.copy(tmp_path / "copy")
    purging.join()
    assert (copy.restore(ids), copy.picture(ids[1]).size, index.trash()) == (2, (16, 16), [])


def test_the_history_the_trash_and_old_models_expire(index, run, location, travel):
    index.remove(ids=(upload := index.add(png(1)).ids))
    index.rebuild(run.folder / "3")
    for days, kept in ((29, True), (31, False)):
        travel(days)
        index.update(1, attributes={"day": days})
        assert [each["id"] for each in index.trash()] == upload * kept
        assert len(index.history()) == (5 if kept else 2)
        if not isinstance(location, str):
            assert len([*location.glob("originals/*"), *location.glob("model-*")]) == 1 + 2 * kept


@pytest.mark.parametrize("carry", [lambda old, new: Index(old).copy(new), shutil.copytree])
def test_an_old_backups_trash_can_be_restored(embedder, tmp_path, travel, carry):
    index = Index(tmp_path / "backup", embedder)
    index.remove(ids=(ids := index.add([png(1), png(2)], "mug").ids))
    travel(31)
    carry(tmp_path / "backup", tmp_path / "restored")
    restored = Index(tmp_path / "restored", embedder)
    assert [restored.restore(id) for id in ids] == [1, 1]
    assert (restored.picture(2).size, len(restored.history())) == ((16, 16), 4)


@pytest.mark.parametrize("wrong", [-400, 3650])
def test_one_change_under_a_wrong_clock_expires_nothing_else(embedder, tmp_path, travel, wrong):
    index = Index(tmp_path, embedder)
    index.remove(ids=index.add([png(1), png(2), png(3)], "mug").ids[0])
    travel(wrong)
    index.remove(ids=2)
    for day, entries, in_trash in ((2, 4, 2), (4, 5, 2), (29, 6, 2), (36, 2, 0)):
        travel(day)
        index.update(3, attributes={"day": day})
        assert (len(index.history()), len(index.trash())) == (entries, in_trash)
