"""Indexes of earlier formats, with what users did to them, in both stores."""

import gzip
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metric_learning import Index
from metric_learning.store.tables import Tables
from tests.compatibility.test_stored import EXACTLY, INDEXES, assert_matches
from tests.compatibility.write_used import uploads
from tests.index.checks import samples_of
from tests.postgres import PASSWORD


def place_used(version, location, request):
    """Puts what that release wrote at the location, and gives one for who may only read it."""
    used = Path(__file__).with_name(f"used_format_{version}")
    if not isinstance(location, str):
        return shutil.copytree(used / "index", location)
    server, onlooker = request.getfixturevalue("postgres"), f"onlooker{version}"
    server.execute(gzip.decompress((used / "postgres.sql.gz").read_bytes()).decode(), location)
    server.execute(f"CREATE USER {onlooker} PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    return location.replace("owner", onlooker)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_whole(index):
    images, labels = uploads()
    labels = ["renamed" if label == "002" else label for label in labels]
    assert [(x.id, x.label, x.attributes) for x in index.records()] == [
        *((id, label, {"shelf": "A3"}) for id, label in enumerate(labels, 1) if id != 2),
        (10, "part", {}),
    ]
    assert (index.reviews(), index.get(10).box) == ({(1, 4): False}, [0, 0, 32, 16])
    assert [(each["id"], each["label"]) for each in index.trash()] == [(2, "renamed")]
    np.testing.assert_array_equal(
        index.picture(5), Image.open(io.BytesIO(images[4][1])).convert("RGB")
    )
    best = index.search(images[4], where={"shelf": "A3"})[0].matches[0]
    assert (best.id, best.score) == (5, pytest.approx(1, abs=1e-4))


def test_format_2_is_read_as_it_is_and_migrated_by_its_first_change(location, request):
    to_read = place_used(2, location, request)
    before = contents(Path(location))
    assert_whole(Index(to_read, **EXACTLY))
    assert contents(Path(location)) == before
    index, reader = Index(location, **EXACTLY), Index(location, **EXACTLY)
    assert len(reader) == 9
    assert index.restore(2) == 1
    np.testing.assert_allclose(reader.vectors(2), index.embed(uploads()[0][1]), atol=1e-4)
    index.undo()
    assert_whole(reader)
    assert reader.info()["search"] == "approximate"
    if not isinstance(location, str):
        originals = contents(location / "originals").values()
        assert sorted(originals) == sorted(content for _, content in uploads()[0])
        assert b"PNG" not in (location / "index.sqlite").read_bytes()


@pytest.mark.parametrize("version", [3, 4])
def test_the_history_trash_samples_and_decisions_come_along(version, location, request):
    def state(index):
        labels = {x.id: x.label for x in index.records()}
        return labels, {x["id"]: x["label"] for x in index.trash()}, samples_of(index)

    labels = {1: "renamed", 3: "renamed", 11: "identity 11", 12: "identity 11"}
    held = labels | dict.fromkeys(range(4, 10), "070"), {2: "renamed", 10: "part"}, ["070", ""]
    onlooker, index = Index(place_used(version, location, request)), Index(location, **EXACTLY)
    assert (state(onlooker), len(onlooker.history())) == (held, 13)
    assert onlooker.reviews() == {(1, 4): False, (11, 12): True}
    assert onlooker.change(6)["edits"][0]["after"]["label"] == "147"
    for change in range(13, 2, -1):
        receipt = index.undo(change)
        assert receipt.change and not receipt.details["skipped"], receipt.summary
    labels = dict(enumerate([*uploads()[1], "part"], 1))
    assert state(onlooker) == (labels, {11: None, 12: None}, [])
    assert (index.get(5).attributes, index.reviews()) == ({"shelf": "A3"}, {})
    np.testing.assert_allclose(index.vectors(2), index.embed(uploads()[0][1]), atol=1e-4)
    for change in range(24, 13, -1):
        index.undo(change)
    assert state(index) == held


@pytest.mark.parametrize("name", INDEXES)
def test_a_migration_that_fails_leaves_the_index_as_it_was(stored, name, monkeypatch):
    def stopped(tables):
        if tables.files.root == stored / name:
            raise KeyboardInterrupt
        finish(tables)

    finish = Tables.finish
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Tables, "finish", stopped)
        Index(stored / name, **EXACTLY).update(1, attributes={"a": "b"})
    assert_matches(index := Index(stored / name, **EXACTLY), stored, name)
    index.update(1, attributes={"a": "b"})
    assert_matches(Index(stored / name, **EXACTLY), stored, name)
    left = {file.name.partition("-")[0] for file in (stored / name).iterdir()}
    assert left - {"originals", "writer.lock"} == {"index.sqlite", "model"}
