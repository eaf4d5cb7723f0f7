import json
import re

import numpy as np
import paddle
import pytest
from PIL import Image

from metric_learning import Config, Dataset, InputError, RunError, train
from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import rows, saved_iterations, tensor_bytes, tiny_run, weights, write_classes

STAMP = r"^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] "


def test_counters_drive_lines_tests_and_saves(patterns, tmp_path, capsys):
    losses = []
    own = {"callbacks": [lambda event: losses.append(event.values.get("loss"))]}
    result = tiny_run(patterns, tmp_path, own, total_iter_num=7, enable_ce=True)
    out = capsys.readouterr().out
    losses = [loss for loss in losses if loss is not None]

    line = (
        r"trainbatch (\d+), lr 0\.\d{6}, loss (\d+\.\d{6}), acc1 \d\.\d{4}, acc5 \d\.\d{4}, time "
    )
    logged = re.findall(STAMP + line + r"\d+\.\d\d sec", out, re.M)
    assert [int(iteration) for iteration, _ in logged] == [2, 4, 6]
    assert float(logged[1][1]) == pytest.approx(np.mean(losses[2:4]), abs=1e-5)
    tests = re.findall(
        STAMP + r"test_img_num 18, trainbatch (\d+), test_recall \d\.\d{5}", out, re.M
    )
    assert tests == ["0", "3", "6", "7"]
    assert re.search(STAMP + r"testbatch 0, time \d+\.\d\d sec", out, re.M)
    assert saved_iterations(result.folder) == [3, 6, 7]
    assert out.splitlines()[-2:] == [
        f"kpis\ttrain_cost\t{np.mean(losses):.6f}",
        f"kpis\ttest_recall\t{result.recall:.6f}",
    ]
    log = (result.folder / "train.log").read_text()
    assert set(out.splitlines()) <= set(log.splitlines())
    assert re.search(r"backbone\.\S+ +64x3x3x3 +trained", log)
    held_out = json.loads((result.folder / "split.json").read_text())["test"]
    assert len(held_out) == 3 and held_out[0] in out
    assert not set(held_out) & set(read_checkpoint(result.checkpoint).record.data.classes)


@pytest.mark.parametrize("loss", ["softmax", "arcmargin", "triplet", "quadruplet", "eml", "npairs"])
def test_each_loss_learns_the_digits(loss, tmp_path, capsys):
    steps = 400 if loss == "quadruplet" else 150  # it learns from four images a batch
    options = {"total_iter_num": steps, "test_iter_step": steps, "max_test_count": 6}
    result = train(Config(loss_name=loss, model_save_dir=tmp_path, save_iter_step=0, **options))
    assert result.recall > result.recall_before + 0.3
    measure = "acc1" if loss in ("softmax", "arcmargin") else "recall"
    assert re.search(rf"loss -?[\d.]+, {measure} ", capsys.readouterr().out)


def test_zero_turns_tests_and_saves_off(patterns, tmp_path):
    result = tiny_run(patterns, tmp_path, test_iter_step=0, save_iter_step=0)
    assert (result.checkpoint, result.best, result.recall) == (None, None, None)
    assert not rows(result.folder, "test") and not saved_iterations(result.folder)


def test_config_yaml_repeats_a_run_in_the_next_free_folder(patterns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = tiny_run(patterns, None, loss_name="triplet", margin=0.3, num_workers=0)
    again = train(Config(config=first.folder / "config.yaml", num_workers=3, with_mem_opt=False))
    assert (str(first.folder), str(again.folder)) == ("output/Conv4", "output2/Conv4")
    assert tensor_bytes(again.checkpoint) == tensor_bytes(first.checkpoint)
    with pytest.raises(InputError, match="--checkpoint latest"):
        tiny_run(patterns, "output")
    other = tiny_run(patterns, None, loss_name="triplet", margin=0.3, seed=1)
    assert tensor_bytes(other.checkpoint) != tensor_bytes(first.checkpoint)


@pytest.mark.parametrize("static", [False, True])
def test_the_callers_mode_is_left_alone(static, patterns, tmp_path):
    (paddle.enable_static if static else paddle.disable_static)()
    try:
        tiny_run(patterns, tmp_path, total_iter_num=1)
        assert paddle.in_dynamic_mode() != static
    finally:
        paddle.disable_static()


@pytest.mark.parametrize("options", [{}, {"loss_name": "triplet"}, {"train_batch_size": 32}])
def test_ten_images_with_odd_labels_train(options, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(10, 12, 12), dtype=np.uint8)
    data = Dataset.from_arrays(images, [62, 1262, 7, 8, 9] * 2)
    config = Config(model="Conv4", total_iter_num=2, model_save_dir=tmp_path, **options)
    record = read_checkpoint(train(config, data=data).checkpoint).record
    assert {*record.data.classes, *record.data.split["test"]} == {"62", "1262", "7", "8", "9"}


def test_a_classification_checkpoint_starts_a_pair_run(patterns, tmp_path, caplog):
    first = tiny_run(patterns, tmp_path / "a")
    caplog.set_level("INFO")
    options = {"pretrained_model": str(first.checkpoint), "loss_name": "eml", "total_iter_num": 0}
    second = weights(tiny_run(patterns, tmp_path / "b", **options).checkpoint)
    assert "skipped loss.arcmargin.centres" in caplog.text
    assert all(np.array_equal(weights(first.checkpoint)[name], second[name]) for name in second)


def test_a_starting_checkpoint_brings_its_architecture(patterns, tmp_path):
    blocks = {"block_channels": "8,8,16,16", "block_convs": "1,2,1,1"}
    first = tiny_run(
        patterns, tmp_path / "a", embedding_size=7, bn_neck=True, total_iter_num=1, **blocks
    )
    options = {"pretrained_model": first.folder, "total_iter_num": 0, "test_fraction": 0.3}
    second = train(Config(data=patterns, model_save_dir=tmp_path / "b", **options))
    assert (
        tensor_bytes(second.checkpoint)["weights.safetensors"]
        == (first.checkpoint / "weights.safetensors").read_bytes()
    )


def test_weights_that_do_not_match_are_refused_and_leave_no_run(patterns, tmp_path):
    from safetensors.numpy import save_file

    save_file({"other": np.zeros(3, np.float32)}, tmp_path / "w.safetensors")
    for source, cause in (("w.safetensors", "nothing in"), ("typo.safetensors", "no such file")):
        with pytest.raises(InputError, match=cause):
            tiny_run(patterns, tmp_path / "out", pretrained_model=str(tmp_path / source))
    assert not (tmp_path / "out").exists()


def test_frozen_stages_and_statistics_stay_as_they_were(patterns, tmp_path):
    before = weights(tiny_run(patterns, tmp_path / "a", total_iter_num=0).checkpoint)
    after = weights(tiny_run(patterns, tmp_path / "b", frozen_stages=2, freeze_bn=True).checkpoint)
    for name in before:
        is_frozen = "running_" in name or re.search(r"\.[01]\.", name)
        assert np.array_equal(before[name], after[name]) == bool(is_frozen), name


def test_a_nan_stops_the_run_and_leaves_the_last_good_checkpoint(patterns, tmp_path):
    stages = [{"after": 3, "lr": 1e30}]
    with pytest.raises(RunError, match="--lr"):
        tiny_run(patterns, tmp_path, loss_name="softmax", optimizer="momentum", stages=stages)
    assert saved_iterations(tmp_path / "Conv4") == [3]
    assert all(np.isfinite(each).all() for each in weights(tmp_path / "Conv4" / "3").values())


def test_a_collapse_is_warned_of_and_is_never_best(tmp_path, caplog, capsys):
    for path in write_classes(tmp_path / "data").rglob("*.png"):
        Image.new("RGB", (16, 16), "grey").save(path)
    result = tiny_run(tmp_path / "data", tmp_path / "out", freeze_bn=True)
    assert caplog.text.count("collapsed") == 1
    assert result.best is None and "score means nothing" in capsys.readouterr().out


def test_the_test_part_never_chooses_best(patterns, tmp_path):
    result = tiny_run(patterns, tmp_path, freeze_bn=True, lr=1e-12)
    assert result.recall == result.recall_before
    assert read_checkpoint(result.best).iteration == result.iteration


def test_the_kpi_lines_do_not_depend_on_how_often_the_log_prints(patterns, tmp_path, capsys):
    printed = []
    for step in (1, 4):
        tiny_run(patterns, tmp_path / str(step), enable_ce=True, display_iter_step=step)
        printed.append(capsys.readouterr().out.splitlines()[-2:])
    assert printed[0] == printed[1] and printed[0][0].startswith("kpis")


def test_iteration_0_stays_best_if_training_does_not_help(patterns, tmp_path, capsys):
    result = tiny_run(patterns, tmp_path, freeze_bn=True, lr=1e-12, validation_fraction=0.3)
    assert read_checkpoint(result.best).iteration == 0
    assert "best is iteration 0, picked on the validation" in capsys.readouterr().out


def test_advice_comes_only_where_the_data_calls_for_it(patterns, tmp_path, capsys):
    tiny_run(patterns, tmp_path / "still", freeze_bn=True, lr=1e-12)
    assert not re.search("lower --lr|boxes|--config", capsys.readouterr().out)
    noise = np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8)
    own = {"data": Dataset.from_arrays(noise, np.arange(60) // 6)}
    tiny_run(None, tmp_path / "quick", own, config="quick")
    assert "without --config quick, may do much better" in capsys.readouterr().out


def test_no_test_falls_just_before_the_last_unless_asked_for(patterns, tmp_path, capsys):
    tiny_run(patterns, tmp_path, total_iter_num=103, test_iter_step=None, save_iter_step=103)
    tested = re.findall(r"test_img_num 18, trainbatch (\d+)", capsys.readouterr().out)
    assert tested == ["0", "52", "103"]


def test_a_few_test_batches_keep_every_query_answerable(patterns, tmp_path, capsys):
    tiny_run(patterns, tmp_path, max_test_count=2, test_batch_size=3, total_iter_num=0)
    assert "test_img_num 6," in capsys.readouterr().out


def backbone_with_batch_norms():
    nn = paddle.nn
    norms = nn.BatchNorm2D(3), nn.BatchNorm(3), nn.AdaptiveAvgPool2D(1), nn.Flatten()
    return nn.Sequential(*norms, nn.Linear(3, 5), nn.BatchNorm1D(5))


@pytest.mark.parametrize("freeze_bn", [False, True])
def test_an_own_backbones_statistics_are_averaged_or_frozen(freeze_bn, patterns, tmp_path):
    own = {"backbone": backbone_with_batch_norms}
    options = {"model": "Custom", "ema_decay": 0.2, "save_iter_step": 1, "freeze_bn": freeze_bn}
    run = tiny_run(patterns, tmp_path, own, **options).folder
    earlier, later = weights(run / "5", "averaged"), weights(run / "6", "averaged")
    current = weights(run / "6")
    names = [name for name in current if name.endswith(("._mean", "._variance"))]
    assert len(names) == 6 == (run / "train.log").read_text().count(" statistics\n")
    for name in names:
        assert np.array_equal(current[name], weights(run / "5")[name]) == freeze_bn
        expected = 0.2 * earlier[name] + 0.8 * current[name]
        np.testing.assert_allclose(later[name], expected, atol=1e-6)


def test_an_own_backbone_loss_and_transform(patterns, tmp_path):
    def backbone():
        layers = paddle.nn.AdaptiveAvgPool2D(1), paddle.nn.Flatten(), paddle.nn.Dropout(0.2)
        return paddle.nn.Sequential(*layers, paddle.nn.Linear(3, 5))

    own = {
        "backbone": backbone,
        "loss": lambda embeddings, labels: (embeddings - 1).square().mean(),
        "transform": lambda image, rng: image.rotate(rng.uniform(-9, 9)),
    }
    options = {"model": "Custom", "total_iter_num": 30, "save_iter_step": 15, "lr": 0.05}
    whole = tiny_run(patterns, tmp_path / "a", own, **options)
    losses = [row["loss"] for row in rows(whole.folder, "train")]
    assert losses[-1] < 0.8 * losses[0]
    rest = tiny_run(patterns, tmp_path / "b", own, checkpoint=whole.folder / "15", **options)
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)
    with pytest.raises(InputError, match="backbone="):
        train(Config(checkpoint=whole.checkpoint), loss=own["loss"])
    with pytest.raises(InputError, match="loss="):
        train(Config(checkpoint=whole.checkpoint), backbone=backbone)
