"""What a store keeps beside the gallery: features, settings, sample queries and a finder."""

import numpy as np
import pytest

from metric_learning.config.search import PolicyOptions
from metric_learning.index.changes.editing import SetFinder
from metric_learning.index.changes.samples import Calibrate
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.store.opening import open_store
from tests.index.checks import png


@pytest.fixture
def store(index, location):
    yield (opened := open_store(location))
    opened.close()


def read(location, ask):
    with open_store(location).reading() as tables:
        return ask(tables)


def test_features_follow_their_images(index, store, photos, run, new_location):
    def features():
        with store.reading() as tables:
            return dict(tables.features.each("points")), tables.features.changes("points", seen)

    contents = {id: bytes([id]) * (65_536 if id == 1 else 10) for id in (1, 2, 3, 4)}
    with store.writing() as tables:
        tables.features.put("points", contents)
        tables.features.put("words", {1: b"w"})
        with pytest.raises(ValueError, match="65536"):
            tables.features.put("points", {5: bytes(65_537)})
    seen = index.revision
    assert features() == (contents, ([], []))
    index.remove(ids=[1, 2])
    (photos / "class 0/2.png").write_bytes(png(1))
    index.sync()
    assert features() == ({4: contents[4]}, ([], [1, 2, 3]))
    index.restore(1)
    index.rebuild(run.folder / "3")
    index.copy(copy := new_location()).restore(2)
    assert read(copy, lambda x: x.features.by_id("points", [2, 3])) == {2: contents[2]}
    index.purge()
    index.add(photos)
    assert features() == ({1: contents[1], 4: contents[4]}, ([1], [2, 3]))
    with store.writing() as tables:
        assert tables.features.lacking("points")[:3] == [3, 5, 6]
        tables.features.drop_kind("points")
        assert tables.features.by_id("words", [1]) == {1: b"w"}
    assert features() == ({}, ([], [1, 2, 3, 4]))


def test_settings_last_as_they_were_told_to(index, store, location, run, new_location):
    def settings(place):
        return read(
            place,
            lambda tables: [
                *map(tables.setting, ("large", "fit")),
                policy_of(tables).false_match_rate,
            ],
        )

    codebook = np.random.default_rng(0).bytes(3_000_000)
    with store.writing() as tables:
        tables.set_setting("large", codebook, lasting=True)
        tables.set_setting("fit", b"1")
    chosen = index.apply(Calibrate(PolicyOptions(false_match_rate=0.01))).change
    index.copy(copy := new_location())
    index.rebuild(run.folder / "3")
    assert settings(copy) == [codebook, b"1", 0.01]
    assert settings(location) == [codebook, None, 0.01]
    index.undo(chosen)
    assert settings(location) == [codebook, None, 0.05]


def test_sample_queries_stay_out_of_the_gallery_and_follow_it(
    index, store, location, run, tmp_path, new_location
):
    def add(images, labels, box=None):
        return index.add_samples(images, labels, box=box)

    def samples(place=location):
        return [(x.label, x.box) for x in read(place, lambda tables: tables.samples.listed())]

    (file := tmp_path / "phone.png").write_bytes(png(1))
    add([file, png(1), png(2)], ["class 1", "class 0", "unknown"])
    index.undo(add(png(2), "class 3").change)
    add(png(1), "Class 1", [0, 0, 9, 9])
    file.unlink()
    index.rename("class 0", "mug")
    expected = [("mug", None), ("unknown", None), ("class 1", [0, 0, 9, 9])]
    assert (samples(), len(index)) == (expected, 60)
    cleared = index.apply(Calibrate(PolicyOptions(), clears_samples=True)).change
    assert samples() == []
    index.rebuild(run.folder / "3")
    index.copy(copy := new_location()).undo(cleared)
    assert samples(copy) == expected
    vectors = read(copy, lambda tables: tables.samples.vectors([1, 2]))
    np.testing.assert_allclose(vectors, index.embed([png(1), png(2)]), atol=1e-4)
    assert index.purge() == 3
    assert read(location, lambda tables: tables.originals.names()) == {}


def test_a_finder_is_kept_copied_and_taken_back(index, tmp_path, new_location):
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        (folder / "weights").write_text(name)
        index.apply(SetFinder(folder, name, name))
    assert index.apply(SetFinder(folder, name, name)).change is None
    copy = index.copy(place := new_location())
    store = open_store(place)
    for name in ("second", "first", "second"):
        assert (store.bundle_folder(store.state().finder_name) / "weights").read_text() == name
        copy.undo()
