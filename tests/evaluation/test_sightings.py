"""Photos of one sighting never answer each other, and never lie on both sides of a split."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scipy.sparse import csgraph

from metric_learning import Index, evaluate
from metric_learning.checkpoint.format import DataRecord
from metric_learning.checkpoint.lineage import question_of
from metric_learning.readers.digests import photo_digests
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.sightings import components, find_sightings
from metric_learning.readers.split import apply_split, choose_split
from tests.commands import output_of
from tests.runs import tiny_run

CLASSES, FRAMES = 8, 3
START = datetime(2026, 3, 1, 8)


def write_sightings(folder, kind, each=3):
    """Each sighting is a colour and a scene of its own, so only its frames look alike.

    Unless they are `near-duplicates`, so much noise lies on them that pixels do not join them.
    """
    rng, rows = np.random.default_rng(0), ["path,label,encounter"]
    for label, number in np.ndindex(CLASSES, each):
        coarse = Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8))
        scene = np.array(coarse.resize((52, 52), Image.Resampling.BICUBIC), float)
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        for frame in range(FRAMES):
            noise = rng.normal(0, 2 if kind == "near-duplicates" else 40, (12, 12, 1))
            pixels = scene[frame : frame + 48, :48] + noise.repeat(4, 0).repeat(4, 1)
            name, exif = f"{label}/{label}{number}_{frame}.jpg", Image.Exif()
            if kind == "copies":
                name = f"{label}/{label}{number}_jpg.rf.{rng.bytes(16).hex()}.jpg"
            if kind == "times":
                time = START + timedelta(hours=10 * number, minutes=frame)
                tags = exif.get_ifd(ExifTags.IFD.Exif)
                tags[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name, exif=exif)
            rows.append(f"{name},{label},{number}")
    if kind != "column":
        return folder
    (folder / "table.csv").write_text("\n".join(rows))
    return folder / "table.csv"


def true_sightings(images):
    return np.array([path.rpartition("/")[2][:2] for path in images.paths])


def recall_by_brute_force(embedder, images, groups):
    vectors = embedder.embed(images)
    scores = np.where(groups[:, None] == groups, -2, vectors @ vectors.T)
    return (images.labels[scores.argmax(axis=1)] == images.labels).mean()


@pytest.mark.parametrize("kind", ["times", "copies", "column", "near-duplicates"])
def test_a_sighting_neither_answers_itself_nor_straddles_a_split(kind, embedder, tmp_path):
    data = write_sightings(tmp_path, kind)
    dataset = read_dataset(data)
    images, result = dataset.train, evaluate(embedder, data)
    honest = recall_by_brute_force(embedder, images, true_sightings(images))
    inflated = recall_by_brute_force(embedder, images, np.arange(len(images)))
    assert result.recall[1] == pytest.approx(honest) and honest < 0.4 < inflated
    assert result.as_dict()["recall@1_ungrouped"] == pytest.approx(inflated)
    assert str(result).count(f"{inflated:.4f}") == 1
    held = apply_split(dataset, choose_split(dataset, 0.3, 0, 0, "photos"))
    assert len(held.test.query) == CLASSES * FRAMES
    assert set(true_sightings(held.train)).isdisjoint(true_sightings(held.test.query))


@pytest.mark.parametrize("kind", ["column", "times"])
def test_an_index_and_its_dump_score_as_their_data_does(kind, embedder, tmp_path):
    data = write_sightings(tmp_path / "data", kind)
    Index(tmp_path / "index", embedder).add(data)
    output_of("index", "dump", "--index", tmp_path / "index", "--output", tmp_path / "dump")
    first, *others = (evaluate(embedder, x) for x in (data, tmp_path / "index", tmp_path / "dump"))
    for other in others:
        assert other.as_dict() == pytest.approx(first.as_dict())


def test_pictures_held_out_of_a_catalogue_are_not_called_real_queries(patterns):
    images = read_dataset(patterns).train
    split = {"test_photos": photo_digests(images.take([0, 6]))}
    data = DataRecord(fingerprint="", classes=[], split=split, photos="x" * 8, is_catalogue=True)
    assert "no real queries" in question_of(images.take([0, 6]), data).sentence
    assert "no real queries" not in question_of(images.take([1, 7]), data).sentence


def test_photos_with_dates_are_also_scored_across_days(embedder, tmp_path):
    images = read_dataset(write_sightings(tmp_path, "times")).train
    days = np.array([f"{name[0]}{name[1] == '2'}" for name in true_sightings(images)])
    across = evaluate(embedder, tmp_path).as_dict()["recall@1_across_days"]
    assert across == pytest.approx(recall_by_brute_force(embedder, images, days))


@pytest.mark.parametrize("split", ["classes", "photos"])
def test_one_sitting_a_class_still_gets_a_score_that_says_so(split, tmp_path, capsys):
    data = write_sightings(tmp_path / "data", "times", each=1)
    assert tiny_run(data, tmp_path / "out", split=split).recall > 0.5
    assert capsys.readouterr().out.count("has only one sighting") == 1


def test_training_and_eval_give_one_score_even_on_a_few_batches(tmp_path):
    data = write_sightings(tmp_path / "data", "times")
    result = tiny_run(data, tmp_path / "all", test_fraction=0.5)
    printed = json.loads(output_of("eval", "--checkpoint", result.checkpoint, "--json"))
    assert printed["recall@1"] == pytest.approx(result.recall)
    assert printed["recall@1_ungrouped"] > result.recall + 0.3
    cut = tiny_run(data, tmp_path / "cut", test_fraction=0.5, max_test_count=1, test_batch_size=8)
    assert cut.recall < 0.6


def test_classes_that_were_seen_twice_are_held_out_first(tmp_path):
    dataset = read_dataset(write_sightings(tmp_path, "times"))
    kept = [name[1] == "0" or name[0] in "25" for name in true_sightings(dataset.train)]
    dataset = replace(dataset, train=dataset.train.take(np.array(kept)))
    assert choose_split(dataset, 0.25, 0, 0).test == ("2", "5")


def test_a_benchmark_keeps_its_protocol(embedder, tmp_path):
    dataset = replace(read_dataset(write_sightings(tmp_path, "times")), is_benchmark=True)
    inflated = recall_by_brute_force(embedder, dataset.train, np.arange(len(dataset.train)))
    assert evaluate(embedder, dataset).recall[1] == pytest.approx(inflated)


def test_cameras_and_classes_part_photos_of_one_moment_and_later_ones_join(tmp_path):
    rng, paths = np.random.default_rng(0), [str(tmp_path / f"{n}.jpg") for n in range(5)]
    for second, (path, camera) in enumerate(zip(paths, "ABAAA", strict=True)):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = camera
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2026:03:01 08:00:0{second}" if second < 4 else "0000:00:00 00:00:00"
        )
        Image.fromarray(rng.integers(256, size=(40, 40, 3), dtype=np.uint8)).save(path, exif=exif)
    images = Images(paths, np.array([*"xxxyx"]))
    ids, taken = find_sightings(images)
    assert ids[0] == ids[2] and len(set(ids)) == 4
    assert (taken[1], taken[4]) == ("2026-03-01T08:00:01", "")
    earlier = replace(images.take([0]), paths=["gone.jpg"], groups=np.array(["z"]), taken=taken[:1])
    assert find_sightings(images.take([2]), earlier).ids.tolist() == ["z"]


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_components_are_scipys(pairs):
    links, graph = np.array(pairs, int).reshape(-1, 2).T, np.zeros((30, 30))
    graph[tuple(links)] = 1
    expected = csgraph.connected_components(graph, directed=False)[1]
    assert components([links], 30).tolist() == expected.tolist()
