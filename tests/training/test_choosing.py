"""The choice of weights, geometry and effort, with small backbones in place of the real ones."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load_file, save_file

from metric_learning import Config, Embedder, evaluate, train
from metric_learning.evaluation import choosing
from metric_learning.evaluation.choosing import Candidate, choose_backbone, class_precisions
from metric_learning.models.table import MODELS, REGISTER_TOKENS
from metric_learning.readers.images import Images
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.planning.plan import OwnParts, make_plan
from metric_learning.training.tasks.choices import frame
from tests.commands import refusal, run_command
from tests.models.small_transformers import shrunk
from tests.runs import tensor_bytes, weights, write_classes

SHORT = {"total_iter_num": 2, "train_batch_size": 8, "precision": "fp32", "test_iter_step": 0}


@pytest.fixture(scope="module")
def small_weights(tmp_path_factory):
    """Weights that see the whole picture, and weights with registers that see one pixel a patch."""
    folder = tmp_path_factory.mktemp("weights")
    entry, tensors = shrunk("DINOv2-small", depth=10)
    projection = "backbone.embeddings.patch_embeddings.projection.weight"
    narrow = np.zeros_like(tensors[projection])
    narrow[:, 0, 0, 0] = tensors[projection][:, 0, 0, 0]
    registers = np.zeros((1, 4, entry.variant.width), np.float32)
    paths = {name: str(folder / f"{name}.safetensors") for name in ("seeing", "narrow")}
    save_file(tensors, paths["seeing"])
    save_file(tensors | {projection: narrow, REGISTER_TOKENS: registers}, paths["narrow"])
    pooled, tensors = shrunk("SigLIP2-base")
    save_file(tensors, str(folder / "pooled.safetensors"))
    return entry, pooled, paths | {"pooled": str(folder / "pooled.safetensors")}


@pytest.fixture
def with_weights(small_weights, monkeypatch):
    entry, pooled, paths = small_weights

    def as_small(usual, *others, siglip="absent.safetensors"):
        small = replace(pooled, pretrained=paths.get(siglip, siglip))
        for name in ("SigLIP2-base", "SigLIP2-base-384"):
            monkeypatch.setitem(MODELS, name, small)
        usual, *others = (paths.get(name, name) for name in (usual, *others))
        small = replace(entry, pretrained=usual, other_weights=tuple(others))
        monkeypatch.setitem(MODELS, "DINOv2-small", small)
        return paths

    return as_small


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    write_classes(folder / "train", classes=12, each=4)
    write_classes(folder / "test", classes=3, each=3, seed=1)
    for each in [*(folder / "test").iterdir()]:
        each.rename(each.with_name(f"other {each.name}"))
    return folder


def plan_of(data, tmp_path, **options):
    return make_plan(Config(data=data, model_save_dir=tmp_path, **SHORT | options), OwnParts())


@pytest.mark.parametrize("order", [("seeing", "narrow"), ("narrow", "seeing")])
def test_the_weights_that_tell_classes_apart_are_chosen(with_weights, data, tmp_path, order):
    paths = with_weights(*order)
    plan = plan_of(data, tmp_path, image_shape="3,28,28")
    assert plan.config.pretrained_model == paths["seeing"]
    assert plan.architecture.register_tokens == 0


def test_the_choice_is_printed_and_saved_and_a_resume_keeps_it(
    with_weights, data, tmp_path, monkeypatch
):
    paths = with_weights("narrow", "seeing")
    flags = [f"--{name}={value}" for name, value in SHORT.items()]
    flags += ["--data", data, "--image_shape=3,28,28", "--save_iter_step=1"]
    out, _ = run_command("train", *flags, "--model_save_dir", tmp_path / "a")
    run = tmp_path / "a" / "DINOv2-small"
    saved = json.loads((run / "choice.json").read_text())
    assert saved["chosen"]["pretrained_model"] == paths["seeing"]
    scores = {each["pretrained_model"]: each["map@r"] for each in saved["candidates"]}
    assert scores[paths["seeing"]] > scores[paths["narrow"]]
    assert "chosen: Using DINOv2-small, by MAP@R" in out

    monkeypatch.setattr(choosing.Choice, "compare", lambda *_: pytest.fail("it chose again"))
    whole = tensor_bytes(run / "2")
    shutil.rmtree(run / "2")
    run_command("train", *flags, "--model_save_dir", tmp_path / "a", "--checkpoint", "latest")
    assert tensor_bytes(run / "2") == whole
    assert json.loads((run / "choice.json").read_text()) == saved
    repeated = train(Config(config=run / "config.yaml", model_save_dir=tmp_path / "b"))
    assert tensor_bytes(repeated.checkpoint) == whole


def test_the_test_part_plays_no_role(with_weights, data, tmp_path):
    with_weights("seeing", "narrow")
    changed = shutil.copytree(data, tmp_path / "changed")
    for path in (changed / "test").glob("*/*.png"):
        Image.open(path).resize((90, 10)).save(path)
    one, other = (plan_of(each, tmp_path, config="quick").task.chosen for each in (data, changed))
    assert one.record == other.record


def test_what_tells_wide_photos_apart_is_not_cropped_off(with_weights, tmp_path):
    with_weights("seeing")
    rng = np.random.default_rng(0)
    for label in range(10):
        ends = rng.integers(256, size=3)
        (tmp_path / "wide" / str(label)).mkdir(parents=True)
        for index in range(3):
            pixels = np.tile(ends.astype(np.uint8), (20, 60, 1))
            pixels[:, 18:42] = rng.integers(256, size=(20, 24, 3))
            Image.fromarray(pixels).save(tmp_path / "wide" / str(label) / f"{index}.png")
    plan = plan_of(tmp_path / "wide", tmp_path, test_fraction=0)
    assert "crop" in {each["resize_mode"] for each in plan.task.chosen.record["candidates"]}
    assert plan.config.resize_mode == "stretch"


def test_too_few_classes_mean_the_default_as_a_guess(with_weights, data, tmp_path):
    with_weights("seeing", siglip="pooled")
    plan = plan_of(data / "test", tmp_path, test_fraction=0)
    assert plan.config.model == "SigLIP2-base" and "a guess" in plan.task.chosen.summary


def test_siglip_tunes_only_its_pooling_and_sees_each_photo_once(
    with_weights, data, tmp_path, monkeypatch
):
    paths, read, plain = with_weights("absent.safetensors", siglip="pooled"), [], BatchReader.plain
    monkeypatch.setattr(
        BatchReader, "plain", lambda self, images: read.extend(images.paths) or plain(self, images)
    )
    options = SHORT | {"test_iter_step": 2, "image_shape": "3,112,112", "blend_holdout": 0.25}
    run = train(Config(data=data, model_save_dir=tmp_path, **options))
    assert sorted(read) == sorted(map(str, (data / "test").glob("*/*.png")))
    first, last = load_file(paths["pooled"]), weights(run.checkpoint)
    changed = {name.split(".")[1] for name in first if not np.array_equal(first[name], last[name])}
    assert changed == {"head", "layernorm"}
    assert evaluate(run.checkpoint, precision="fp32").recall[1] == pytest.approx(run.recall)


def test_what_the_user_gives_is_not_chosen(with_weights, data, tmp_path):
    paths = with_weights("narrow", "seeing")
    fixed = {"image_shape": (3, 28, 42), "resize_mode": "pad", "whitening": 0.1, "flip": True}
    fixed |= {"pretrained_model": paths["narrow"], "lr": 0.25}
    config = plan_of(data, tmp_path, **fixed).config
    assert {name: getattr(config, name) for name in fixed} == fixed
    alone = plan_of(data, tmp_path, model="DINOv2-small")
    assert (alone.task.chosen, alone.config.pretrained_model) == (None, paths["narrow"])


def test_weights_that_cannot_be_had_are_left_out_unless_all_are(
    with_weights, data, tmp_path, caplog
):
    paths = with_weights("narrow", str(tmp_path / "absent.safetensors"))
    plan = plan_of(data, tmp_path, image_shape="3,28,28")
    assert plan.config.pretrained_model == paths["narrow"]
    assert "left out" in caplog.text
    with_weights(str(tmp_path / "absent.safetensors"))
    assert "absent.safetensors" in refusal("train", "--data", data, "--model_save_dir", tmp_path)


def test_hard_data_gets_a_larger_size_unless_the_user_gave_one(
    with_weights, data, tmp_path, monkeypatch
):
    with_weights("seeing")
    noise = np.random.default_rng(0).normal(size=(48, 64)).astype(np.float32)
    monkeypatch.setattr(Embedder, "embed", lambda *_: noise)
    options = {"config": "best", "model": "DINOv2-small"}
    config = plan_of(data, tmp_path, **options).config
    assert 0.9 < np.prod(config.image_shape[1:]) / 392**2 <= 1 and not config.flip
    assert plan_of(data, tmp_path, **options, image_shape="3,28,28").config.image_shape[1] == 28


def test_best_may_end_on_another_backbone_and_latest_finds_it(
    with_weights, data, tmp_path, monkeypatch
):
    paths = with_weights("narrow")
    monkeypatch.setitem(
        MODELS, "DINOv2-base", replace(MODELS["DINOv2-small"], pretrained=paths["seeing"])
    )
    options = SHORT | {"config": "best", "image_shape": "3,28,28", "checkpoint": "latest"}
    first = train(Config(data=data, model_save_dir=tmp_path, **options))
    assert first.checkpoint == tmp_path / "DINOv2-base" / "2"
    second = train(Config(data=data, model_save_dir=tmp_path, **options | {"total_iter_num": 3}))
    assert second.checkpoint == tmp_path / "DINOv2-base" / "3"
    assert Embedder.load(second.checkpoint).width == 64


@given(st.sampled_from(["DINOv2-small", "SigLIP2-base"]), st.integers(20, 600), st.floats(0.05, 20))
def test_a_frame_is_of_whole_patches_and_costs_no_more_than_its_square(model, side, aspect):
    patch = MODELS[model].side_multiple
    _, height, width = frame(model, side, aspect)
    assert height % patch == width % patch == 0 < min(height, width)
    assert height * width <= (round(side / patch) * patch) ** 2 or min(height, width) == patch


@pytest.mark.parametrize(
    ("noises", "labelled", "order", "winner"),
    [
        ((1.5, 0.5), True, 1, "DINOv2-small"),
        ((0.5, 1.5), True, 1, "SigLIP2-base"),
        ((0.5, 0.5), True, 1, "SigLIP2-base"),
        ((9, 9), True, 1, "DINOv2-small"),
        ((1.8, 9), True, -1, "DINOv2-small"),
        ((0.5, 9), True, -1, "SigLIP2-base"),
        ((1.5, 0.5), False, 1, "DINOv2-small"),
        ((0.5, 1.5), False, 1, "SigLIP2-base"),
    ],
)
def test_the_clearer_backbone_wins_and_near_chance_the_smaller(
    with_weights, monkeypatch, noises, labelled, order, winner
):
    with_weights("seeing", siglip="pooled")
    wider = replace(MODELS["SigLIP2-base"].variant, width=128)
    monkeypatch.setitem(MODELS, "SigLIP2-base", replace(MODELS["SigLIP2-base"], variant=wider))
    rng, classes = np.random.default_rng(0), np.arange(60).repeat(3)
    centres = rng.normal(size=(60, 32))[classes]
    vectors = dict(zip(choosing.BACKBONES, (rng.normal(centres, x) for x in noises), strict=True))
    monkeypatch.setattr(Embedder, "embed", lambda self, x: vectors[self.model.name][x.rows])
    pixels = rng.integers(256, size=(180, 8, 8, 3), dtype=np.uint8)
    images = Images.from_arrays(pixels, classes.astype(str) if labelled else None)
    choice = choose_backbone(images, None, map(Candidate.usual, choosing.BACKBONES[::order]))
    assert (choice.embedder.model.name, choice.is_guess) == (winner, not labelled)
    np.testing.assert_array_equal(choice.vectors, vectors[winner][choice.rows])


def test_whitening_cannot_flatter_a_candidate_that_knows_nothing():
    """Whitened by their own classes, these vectors would score 1."""
    labels, noises = np.arange(20).repeat(4), np.random.default_rng(0).normal(size=(10, 80, 384))
    images = Images(list(map(str, range(80))), labels.astype(str))
    share_of_positives = 3 / 39
    assert np.mean([class_precisions(images, noise) for noise in noises]) < share_of_positives
