"""`--teacher`, with a small DINOv2 and with Conv4."""

import json
import re
import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.linear_model import Ridge

from metric_learning import Config, Embedder, Index, train
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.metrics.ridge import ridge_regression
from metric_learning.models.table import MODELS
from metric_learning.readers.layouts import read_dataset, read_with_unlabelled
from metric_learning.training.data.views import ViewCache
from metric_learning.training.planning.plan import OwnParts, make_plan
from tests.commands import output_of, refusal
from tests.models.small_transformers import shrunk
from tests.runs import finish, rows, start, tensor_bytes, tiny_run, weights, write_classes

SHORT = {"train_batch_size": 8, "precision": "fp32", "test_fraction": 0.3, "display_iter_step": 1}


def flags(**options):
    return [f"--{name}={value}" for name, value in (SHORT | options).items()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="module")
def transformers(tmp_path_factory):
    """DINOv2-small is 64 wide here, and DINOv2-base twice as deep."""
    folder = tmp_path_factory.mktemp("weights")
    with pytest.MonkeyPatch.context() as patch:
        for model, depth in (("DINOv2-small", 8), ("DINOv2-base", 16)):
            entry, tensors = shrunk(model, depth)
            save_file(tensors, path := str(folder / f"{model}.safetensors"))
            patch.setitem(MODELS, model, replace(entry, pretrained=path))
        yield


@pytest.fixture(scope="module")
def teacher(transformers, data, tmp_path_factory):
    options = {"model": "DINOv2-small", "image_shape": "3,84,84", "whitening": 0.3}
    return tiny_run(data, tmp_path_factory.mktemp("teacher"), total_iter_num=1, **options)


@pytest.fixture(scope="module")
def conv_teacher(data, tmp_path_factory):
    return tiny_run(data, tmp_path_factory.mktemp("conv"), image_shape="3,32,32", whitening=0.3)


def taught(teacher, data, folder, **options):
    options = SHORT | {"total_iter_num": 4, "save_iter_step": 2} | options
    return train(Config(teacher=teacher.folder, data=data, model_save_dir=folder, **options))


def cosine(first, second, images):
    return (Embedder.load(first).embed(images) * Embedder.load(second).embed(images)).sum(1).mean()


def test_a_student_is_cheaper_learns_and_is_compared_with_its_teacher(teacher, data, tmp_path):
    words = flags(total_iter_num=60, save_iter_step=60, lr=3e-4, crop_scale="0.9,1")
    said = output_of(
        "train", "--teacher", teacher.folder, "--data", data, "--model_save_dir", tmp_path, *words
    )
    run = tmp_path / "DINOv2-small"
    assert read_checkpoint(run / "60").config.image_shape == (3, 56, 56)
    untaught = taught(teacher, data, tmp_path / "untaught", total_iter_num=0).checkpoint
    assert cosine(run, teacher.folder, data) > cosine(untaught, teacher.folder, data) + 0.05
    compared = json.loads((run / "teacher.json").read_text())
    assert compared["teacher"]["recall@1"] == pytest.approx(teacher.recall)
    assert compared["student"]["recall@1"] == pytest.approx(rows(run, "test")[-1]["recall@1"])
    assert f"{compared['teacher']['milliseconds']:.1f}" in said.split("ms a photo")[1]
    np.testing.assert_array_equal(
        weights(run / "60")["whitening.matrix"],
        weights(teacher.checkpoint, "whitening")["whitening.matrix"],
    )


@pytest.mark.parametrize("cached_views", [0, 1])
def test_the_loss_is_the_cosine_of_the_vectors_that_users_get(teacher, tmp_path, cached_views):
    photos = write_classes(tmp_path / "photos", classes=2, each=4)
    plain = {"crop_scale": (1, 1), "flip": False, "image_shape": (3, 42, 42), "test_fraction": 0}
    plain |= {"cached_views": cached_views}
    first = taught(teacher, photos, tmp_path / "a", total_iter_num=0, **plain)
    run = taught(teacher, photos, tmp_path / "b", total_iter_num=1, **plain)
    expected = 1 - cosine(first.checkpoint, teacher.folder, photos)
    assert rows(run.folder, "train")[0]["loss"] == pytest.approx(expected, abs=0.01)
    assert expected > 0.05


def test_a_student_of_the_teachers_size_sees_the_same_views(teacher, data, tmp_path):
    run = taught(teacher, data, tmp_path, image_shape=(3, 84, 84), cached_views=0, color_jitter=0.3)
    assert rows(run.folder, "train")[0]["loss"] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"cached_views": 0, "kept_tokens": 0.5, "blocks": 6}])
def test_a_resume_and_a_repeat_give_the_same_bits(teacher, data, tmp_path, options):
    run = taught(teacher, data, tmp_path / "whole", **options)
    resumed = train(Config(checkpoint=run.folder / "2", model_save_dir=tmp_path / "resumed"))
    repeated = train(Config(config=run.folder / "config.yaml", model_save_dir=tmp_path / "again"))
    assert tensor_bytes(resumed.checkpoint) == tensor_bytes(run.checkpoint)
    assert tensor_bytes(repeated.checkpoint) == tensor_bytes(run.checkpoint)


def test_a_resume_takes_a_moved_teacher_and_refuses_another(conv_teacher, data, tmp_path):
    shutil.copytree(conv_teacher.checkpoint, tmp_path / "here")
    run = taught(replace(conv_teacher, folder=tmp_path / "here"), data, tmp_path / "run")
    (tmp_path / "here").rename(tmp_path / "there")
    resume = "train", "--checkpoint", run.folder / "2", "--model_save_dir", tmp_path / "resumed"
    assert "--teacher: " in refusal(*resume)
    assert "did not learn from" in refusal(*resume, "--teacher", conv_teacher.folder / "3")
    output_of(*resume, "--teacher", tmp_path / "there")
    assert tensor_bytes(tmp_path / "resumed/Conv4/4") == tensor_bytes(run.checkpoint)


def test_two_ranks_share_the_teachers_work(conv_teacher, data, tmp_path):
    options = {"freeze_bn": True, "total_iter_num": 2, "image_shape": "3,16,16"}
    alone = taught(conv_teacher, data, tmp_path / "one", **options)
    words = flags(teacher=conv_teacher.folder, data=data, model_save_dir=tmp_path, **options)
    finish(start(["train", *words, "--devices=2"]))
    losses = ([x["loss"] for x in rows(run, "train")] for run in (alone.folder, tmp_path / "Conv4"))
    np.testing.assert_allclose(*losses, atol=1e-4)


def test_unlabelled_photos_train_unless_they_are_copies_of_test_photos(teacher, data, tmp_path):
    paths = sorted(data.rglob("*.png"))
    extra = sorted(write_classes(tmp_path / "more", classes=1, each=7, seed=5).rglob("*.png"))
    copies = [shutil.copy(path, tmp_path / f"copy {n}.png") for n, path in enumerate(paths)]
    lines = [f"{path},{path.parent.name}" for path in paths] + [f"{x}," for x in extra + copies]
    (tmp_path / "all.csv").write_text("\n".join(["path,label", *lines]))
    options = SHORT | {"teacher": teacher.folder, "image_shape": (3, 42, 42)}
    plan = make_plan(Config(data=tmp_path / "all.csv", **options), OwnParts())
    assert set(map(str, extra)) <= set(plan.images.paths)
    assert len(plan.images) == 2 * 7 * 6 + 7 and len(plan.dataset.test.query) == 3 * 6
    assert not set(plan.dataset.test.query.labels) & set(plan.task.teacher.data.classes)
    assert not any("left out" in note for note in plan.dataset.notes())


@pytest.mark.parametrize("parts", [[""], ["train", "test"]])
def test_photos_beside_the_class_folders_are_the_unlabelled_ones(tmp_path, parts):
    for part in parts:
        write_classes(tmp_path / part, classes=3, each=2)
    expected = read_dataset(tmp_path).fingerprint()
    loose = shutil.copy(tmp_path / parts[0] / "class 0/0.png", tmp_path / parts[0] / "loose.png")
    dataset, unlabelled = read_with_unlabelled(tmp_path)
    assert dataset.fingerprint() == expected and unlabelled.paths == [str(loose)]


def test_the_wait_for_the_views_is_no_part_of_the_time_left(teacher, data, tmp_path, monkeypatch):
    clock, compute = SimpleNamespace(now=0), ViewCache._computed

    def slowly(*arguments):
        clock.now += 3600
        return compute(*arguments)

    monkeypatch.setattr(ViewCache, "_computed", slowly)
    timer = SimpleNamespace(perf_counter=lambda: clock.now + time.perf_counter())
    monkeypatch.setattr("metric_learning.training.loop.time", timer)
    log = (
        taught(teacher, data, tmp_path, image_shape=(3, 42, 42)).folder / "train.log"
    ).read_text()
    assert clock.now and re.search(r"trainbatch 1, .* left \d\d:\d\d, ", log)


def test_a_folder_without_labels_is_enough(teacher, tmp_path):
    photos = write_classes(tmp_path / "photos", classes=1, each=12) / "class 0"
    run = taught(teacher, photos, tmp_path / "run")
    compared = json.loads((run.folder / "teacher.json").read_text())
    assert [[*row] for row in compared.values()] == [["milliseconds"]] * 2
    learnt = read_checkpoint(run.checkpoint).record.data
    assert learnt.classes == read_checkpoint(teacher.checkpoint).record.data.classes


def test_a_smaller_backbone_starts_from_a_fitted_neck(transformers, data, tmp_path):
    options = {"model": "DINOv2-base", "image_shape": "3,56,56", "embedding_size": 24}
    large = tiny_run(data, tmp_path / "large", total_iter_num=1, **options)
    run = taught(large, data, tmp_path / "small", model="DINOv2-small", total_iter_num=0)
    assert Embedder.load(run.folder).width == 24
    assert cosine(run.folder, large.folder, data) > 0.8


def test_a_final_student_fills_an_index_and_exports(teacher, data, tmp_path):
    options = {"image_shape": (3, 56, 56), "kept_tokens": 0.6, "blocks": 6, "final": True}
    run = taught(teacher, data, tmp_path / "run", **options)
    student = Embedder.load(run.checkpoint, precision="fp32")
    student.export(tmp_path / "exported", format="onnx")
    vectors = student.embed(data)
    np.testing.assert_allclose(Embedder.load(tmp_path / "exported").embed(data), vectors, atol=0.02)
    Index(tmp_path / "index", student).add(data)
    reopened = Index(tmp_path / "index", precision="fp32")
    np.testing.assert_allclose(reopened.embed(data), vectors, atol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--loss_name=triplet"], "--loss_name (from the flags) does not go with --teacher"),
        (["--config=quick"], "--config (from the flags) does not go with --teacher"),
        (["--embedding_size=7"], "follows from its teacher"),
        (["--task=find"], "--teacher (from the flags) is not for --task find"),
        (["--model=ResNet18", "--blocks=2"], "is for an embedding from a transformer"),
        (["--blocks=9"], "DINOv2-small has 8"),
        (["--teacher=nowhere"], "is no checkpoint"),
    ],
)
def test_what_cannot_work_is_refused(teacher, data, tmp_path, words, message):
    named = [] if "--teacher" in words[0] else ["--teacher", teacher.folder]
    assert message in refusal("train", *named, "--data", data, "--model_save_dir", tmp_path, *words)


def test_the_fitted_layer_is_a_ridge_regression():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(3, 2, (30, 40)), rng.normal(size=(30, 5))
    weight, bias = ridge_regression(features, targets, 0.05)
    penalty = 0.05 * len(features) * features.var(axis=0).mean()
    expected = Ridge(penalty).fit(features, targets)
    np.testing.assert_allclose(features @ weight + bias, expected.predict(features), atol=1e-3)
