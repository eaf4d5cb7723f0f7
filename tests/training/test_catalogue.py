"""One picture a class."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from metric_learning import Dataset, evaluate
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.readers.catalogue import looks_like_catalogue, training_views
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.synthetic_views import cut_out, synthetic_view
from tests.commands import output_of
from tests.runs import tensor_bytes, tiny_run

COLOURS = [(220, 20, 20), (20, 190, 20), (20, 20, 220), (230, 220, 20), (200, 20, 210)]


def picture(colour, radius=14):
    return cv2.circle(np.full((40, 40, 3), 255, np.uint8), (20, 20), radius, colour, cv2.FILLED)


def write_photos(folder, each):
    for number, colour in enumerate(COLOURS):
        (folder / f"item {number}").mkdir(parents=True, exist_ok=True)
        for index in range(each):
            rng = np.random.default_rng([number, index])
            photo = synthetic_view(cut_out(picture(colour)), (40, 40), rng)
            Image.fromarray(photo).save(folder / f"item {number}" / f"photo{index}.png")


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    for number, colour in enumerate(COLOURS):
        (folder / f"item {number}").mkdir()
        Image.fromarray(picture(colour)).save(folder / f"item {number}" / "studio.png")
    return folder


def test_every_class_trains_and_the_score_is_said_to_be_of_views(catalogue, tmp_path, capsys):
    options = {"total_iter_num": 40, "test_iter_step": 40, "save_iter_step": 38, "final": True}
    run = tiny_run(catalogue, tmp_path, train_batch_size=16, **options)
    assert "not from real photos" in capsys.readouterr().out
    assert run.recall >= 0.8 and run.recall > run.recall_before
    assert len(read_checkpoint(run.checkpoint).record.data.classes) == 5
    assert not (run.folder / "final").exists()
    assert (run.folder / "report.html").read_text().partition("Synthetic views")[2].count(
        "<img"
    ) == 28
    scored = json.loads(output_of("eval", "--checkpoint", run.folder, "--json", "--precision=fp32"))
    assert (scored["question"], scored["recall@1"]) == ("made_views", pytest.approx(run.recall))
    first = {"checkpoint": run.folder / "38", "train_batch_size": 16, "num_workers": 2}
    resumed = tiny_run(catalogue, tmp_path / "again", **first, **options)
    assert tensor_bytes(resumed.checkpoint) == tensor_bytes(run.checkpoint)


@pytest.mark.parametrize("layout", ["among the pictures", "a test part", "queries"])
def test_sample_photos_are_sought_in_the_catalogue(layout, catalogue, tmp_path, capsys):
    data = tmp_path / "data"
    pictures, photos = {"a test part": ("train", "test"), "queries": ("gallery", "query")}.get(
        layout, ("", "")
    )
    shutil.copytree(catalogue, data / pictures)
    write_photos(data / photos, each=2)
    run = tiny_run(data, tmp_path / "out", total_iter_num=1, test_fraction=0.2)
    out = capsys.readouterr().out
    assert "query 10 images in 5 classes; gallery 5 images" in out
    assert ("new photos of the classes" if pictures else "no plain background") in out
    scores = evaluate(run.checkpoint, data, precision="fp32")
    assert (scores.queries, scores.recall[1]) == (10, pytest.approx(run.recall))


def test_whole_classes_can_be_held_out_too(catalogue, tmp_path):
    run = tiny_run(catalogue, tmp_path, total_iter_num=1, split="classes")
    assert len(read_checkpoint(run.checkpoint).record.data.classes) == 3
    assert evaluate(run.checkpoint).classes == 2


def test_what_is_taken_for_a_catalogue(patterns):
    plain = np.array([picture(colour, radius) for colour in COLOURS for radius in range(8, 14)])
    noise = np.random.default_rng(0).integers(256, size=plain.shape, dtype=np.uint8)

    def is_catalogue(pixels, each):
        return looks_like_catalogue(Dataset.from_arrays(pixels, np.arange(30) // each).train)

    assert is_catalogue(noise, 1) and is_catalogue(plain, 2)
    assert not is_catalogue(noise, 2) and not is_catalogue(plain, 6)
    assert not looks_like_catalogue(read_dataset(patterns).train)


def test_a_view_is_the_same_whichever_subset_reads_it(catalogue):
    pictures = read_dataset(catalogue).train
    views = training_views(pictures, 32)
    assert views.open(32) == pictures.open(1)
    assert views.take([35, 3]).open(0) == views.open(35) != views.open(34)
