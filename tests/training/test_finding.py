import json
import re

import numpy as np
import paddle
import pytest
from PIL import Image

from metric_learning import Config, Index, InputError, evaluate, train
from metric_learning.losses.boxes import box_loss
from metric_learning.readers.scenes import SceneAugment, cell_targets
from tests.commands import output_of
from tests.runs import COMMAND, finish, start, tensor_bytes, weights

TINY = {
    "task": "find",
    "model": "Conv4",
    "block_channels": "16,16,16,16",
    "image_shape": "3,32,32",
    "train_batch_size": 8,
    "total_iter_num": 4,
    "precision": "fp32",
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Photos of one or two bright things on noise. The boxes have no labels."""
    folder, rng = tmp_path_factory.mktemp("boxed"), np.random.default_rng(0)
    rows = ["path,xmin,ymin,xmax,ymax"]
    for number in range(40):
        pixels = rng.integers(120, size=(6, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        for start_x in (0, 32)[: rng.integers(1, 3)]:
            left, top = start_x + rng.integers(10), rng.integers(24)
            right, bottom = left + rng.integers(12, 22), top + rng.integers(12, 22)
            pixels[top:bottom, left:right] = rng.integers(170, 256, 3)
            rows.append(f"{number}.png,{left},{top},{right},{bottom}")
        Image.fromarray(pixels).save(folder / f"{number}.png")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder / "boxes.csv"


def finder_run(data, save_dir, **options):
    return train(Config(**TINY | {"data": data, "model_save_dir": save_dir} | options))


def flags(data, save_dir, **options):
    options = TINY | {"data": data, "model_save_dir": save_dir} | options
    return ["train", *(f"--{name}={value}" for name, value in options.items())]


def test_it_learns_and_eval_repeats_its_score_on_the_held_out_photos(table, tmp_path):
    printed = output_of(*flags(table, tmp_path, total_iter_num=100, enable_ce=True))
    logged = float(re.search(r"test_img_num 8, trainbatch 100, test_ap50 (\S+)\n", printed)[1])
    assert logged > 0.8
    assert printed.splitlines()[-1].startswith("kpis\ttest_ap50\t")
    scores = json.loads(output_of("eval", "--checkpoint", tmp_path, "--json"))
    assert (scores["photos"], scores["ap50"]) == (8, pytest.approx(logged, abs=1e-4))
    assert min(scores["precision"], scores["recall"]) > 0.7
    assert "<polygon" in (tmp_path / "Conv4" / "report.html").read_text()


@pytest.mark.parametrize("more", [{"ema_decay": 0.9}, {"frozen_stages": 2, "cached_views": 2}])
def test_a_resume_and_a_repeat_are_exact(table, tmp_path, more):
    whole = finder_run(table, tmp_path / "whole", save_iter_step=2, **more)
    resumed = train(Config(checkpoint=whole.folder / "2", model_save_dir=tmp_path / "resumed"))
    again = train(Config(config=whole.folder / "config.yaml", model_save_dir=tmp_path / "again"))
    assert tensor_bytes(whole.checkpoint) == tensor_bytes(resumed.checkpoint)
    assert tensor_bytes(whole.checkpoint) == tensor_bytes(again.checkpoint)


def test_a_resnet_can_be_the_backbone(table, tmp_path):
    options = {"model": "ResNet18", "pretrained_model": "none", "image_shape": "3,40,56"}
    assert finder_run(table, tmp_path, total_iter_num=1, **options).recall is not None


def test_two_ranks_share_the_batches_and_the_test(table, tmp_path):
    finish(start(flags(table, tmp_path, devices=2, total_iter_num=30), COMMAND))
    rows = (tmp_path / "Conv4" / "metrics.jsonl").read_text().splitlines()
    ap50 = json.loads(rows[-1])["ap50"]
    assert 0 < ap50 == pytest.approx(evaluate(tmp_path).values["ap50"], abs=1e-3)


def test_without_boxes_it_pastes_scenes_and_says_so(patterns, tmp_path, monkeypatch):
    monkeypatch.setattr("metric_learning.training.tasks.find.MOST_SCENES", 16)
    printed = output_of(*flags(patterns, tmp_path))
    assert "train 16 pasted scenes" in printed
    assert "This score is from pasted scenes" in printed


def test_an_index_s_boxes_are_training_data(table, run, tmp_path):
    index = Index(tmp_path / "index", run.checkpoint)
    for number in range(6):
        for box in ((0, 0, 20, 20), (30, 10, 60, 40)):
            index.add((table.parent / f"{number}.png").read_bytes(), labels="thing", box=box)
    printed = output_of(*flags(tmp_path / "index", tmp_path / "run"))
    assert "train 5 photos with 10 things; test 1 photo with 2 things" in printed


def test_a_finder_starts_from_a_finder_only(table, run, tmp_path):
    first = finder_run(table, tmp_path / "first")
    start_from = {"pretrained_model": first.checkpoint, "total_iter_num": 0}
    second = finder_run(table, tmp_path / "second", **start_from)
    name = "finder.output.weight"
    assert np.array_equal(weights(first.checkpoint)[name], weights(second.checkpoint)[name])
    with pytest.raises(InputError, match="is an embedding model"):
        finder_run(table, tmp_path / "third", pretrained_model=run.checkpoint)
    with pytest.raises(InputError, match="is a finder"):
        train(Config(data=table, pretrained_model=first.checkpoint, model_save_dir=tmp_path))


def test_a_pretrained_backbone_learns_slower_than_the_head(table, tmp_path):
    """Adam's first step moves a weight by its learning rate."""
    first = finder_run(table, tmp_path / "first")
    options = {"total_iter_num": 1, "frozen_stages": 0, "weight_decay": 0, "ema_decay": 0}
    second = finder_run(table, tmp_path / "second", pretrained_model=first.checkpoint, **options)
    before, after = weights(first.checkpoint), weights(second.checkpoint)
    matrices = [name for name in before if before[name].ndim > 1]
    steps = {name: np.abs(after[name] - before[name]).max() for name in matrices}
    in_backbone = max(step for name, step in steps.items() if name.startswith("backbone."))
    assert in_backbone / steps["finder.output.weight"] == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize(
    "option", [{"loss_name": "triplet"}, {"config": "quick"}, {"resize_mode": "crop"}, {"final": 1}]
)
def test_options_of_embeddings_are_refused(table, tmp_path, option):
    with pytest.raises(InputError, match="is not for --task find"):
        finder_run(table, tmp_path, **option)


@pytest.mark.parametrize("seed", range(20))
def test_a_view_s_box_stays_on_its_thing(seed):
    pixels = np.zeros((600, 900, 3), np.uint8)
    pixels[100:220, 500:560] = 255
    augment = SceneAugment((3, 64, 96), (0.3, 1), flip=True, color_jitter=0.2)
    thing = np.array([[500.0, 100, 560, 220]])
    view, [box], [crowd] = augment(pixels, thing, thing, np.random.default_rng(seed))
    assert crowd.clip(0, 1) == pytest.approx(box)
    ys, xs = np.nonzero(view[..., 0] > 100)
    seen = xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
    assert box * (96, 64, 96, 64) == pytest.approx(seen, abs=1)


def test_each_thing_gets_cells_of_equal_weight_however_small():
    boxes = np.array([[0.1, 0.1, 0.9, 0.9], [0.3, 0.3, 0.31, 0.31]], np.float32)
    targets = cell_targets(boxes, boxes[:0], 16, 16)
    for box in boxes:
        own = targets[(targets[:, :4] == box).all(axis=1)]
        assert (own[:, 4].max(), own[:, 5].sum()) == pytest.approx((1, 1))


def test_a_box_found_in_a_crowd_is_no_error():
    thing, crowd = np.array([[0.6, 0.6, 0.9, 0.9]]), np.array([[0, 0, 0.5, 0.5]])

    def loss(crowds, corner_logit):
        cells = np.tile(np.float32([0.5, 0.5, 1, 1, -3]), (16, 1))
        cells[0, 4] = corner_logit
        with paddle.base.dygraph.guard():
            tensors = map(paddle.to_tensor, (cells, cell_targets(thing, crowds, 4, 4)))
            return float(box_loss(*tensors)["loss"])

    assert loss(crowd, 5) == loss(crowd, -5)
    assert loss(crowd[:0], 5) > loss(crowd[:0], -5) + 1
