import json
import shutil

import numpy as np
import pytest

from metric_learning import Config, InputError, train
from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import rows, saved_iterations, tensor_bytes, tiny_run, weights, write_classes

VARIANTS = {
    "plain": {},
    "momentum": {"optimizer": "momentum", "lr_steps": "2,5", "loss_name": "softmax"},
    "memory": {"optimizer": "adam", "loss_name": "contrastive", "memory_size": 16},
    "turned": {"loss_name": "supcon", "turned_classes": True},
    "views": {"frozen_stages": 2, "cached_views": 2, "whitening": 0.5},
    "all": {
        "accumulation_steps": 2,
        "clip_norm": 0.5,
        "ema_decay": 0.9,
        "lr_strategy": "plateau",
        "plateau_patience": 1,
        "test_iter_step": 1,
        "stages": [
            {"after": 2, "train_batch_size": 4},
            {"after": 4, "image_shape": "3,12,12", "lr": 0.01},
        ],
    },
}


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_resuming_gives_the_same_bits(options, patterns, tmp_path):
    whole = tiny_run(patterns, tmp_path / "whole", **options)
    rest = train(Config(checkpoint=whole.folder / "3", model_save_dir=tmp_path / "rest"))
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)
    assert rows(rest.folder) == rows(whole.folder)
    progress = [read_checkpoint(each.checkpoint).record.progress for each in (rest, whole)]
    assert progress[0] == progress[1]


@pytest.fixture(scope="module")
def finished(patterns, tmp_path_factory):
    return tiny_run(patterns, tmp_path_factory.mktemp("finished")).folder


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(finished, tmp_path / "saved" / "Conv4")


def test_a_longer_run_goes_on_in_its_folder(run):
    result = train(Config(checkpoint=run, total_iter_num=8))
    assert result.folder == run and saved_iterations(run) == [3, 6, 8]
    assert [row["iteration"] for row in rows(run, "test")] == [0, 3, 6, 8]


def test_a_finished_run_only_repeats_its_summary(run, patterns, capsys):
    before = (run / "6" / "checkpoint.json").stat().st_mtime_ns
    tiny_run(patterns, run.parent, checkpoint="latest", enable_ce=True)
    out = capsys.readouterr().out
    assert "trainbatch" not in out and "kpis\ttrain_cost" in out
    assert (run / "6" / "checkpoint.json").stat().st_mtime_ns == before


def test_latest_takes_the_stopped_run_in_a_later_folder(run, patterns):
    for folder in ("output", "output2"):
        shutil.copytree(run, f"{folder}/Conv4", copy_function=shutil.copy)
    shutil.rmtree("output2/Conv4/6")
    result = tiny_run(patterns, None, checkpoint="latest")
    assert result.checkpoint.parts == ("output2", "Conv4", "6")
    assert tensor_bytes(result.checkpoint) == tensor_bytes(run / "6")


def test_a_changed_course_never_overwrites_later_checkpoints(run):
    before = tensor_bytes(run / "6")
    assert train(Config(checkpoint=run / "3", lr=0.5)).folder.parts == ("output", "Conv4")
    with pytest.raises(InputError, match="would overwrite"):
        train(Config(checkpoint=run / "3", lr=0.5, model_save_dir=run.parent))
    assert tensor_bytes(run / "6") == before


@pytest.mark.parametrize("damaged", ["weights.safetensors", "checkpoint.json"])
def test_a_damaged_newest_checkpoint_is_named_and_passed_over(damaged, run, finished, caplog):
    content = bytearray((run / "6" / damaged).read_bytes())
    content[-1] ^= 1
    (run / "6" / damaged).write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        train(Config(checkpoint=run / "6"))
    train(Config(checkpoint="latest", model_save_dir=run.parent))
    assert f"{run / '6'} is damaged" in caplog.text
    assert tensor_bytes(run / "6") == tensor_bytes(finished / "6")
    assert rows(run) == rows(finished)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"model": "ResNet18"}, "cannot change"),
        ({"seed": 4}, "cannot change"),
        ({"optimizer": "momentum"}, "--reset_optimizer"),
        ({"loss_name": "softmax"}, "--reset_classifier"),
        ({"total_iter_num": 2}, "--reset_counter"),
        ({"image_shape": "3,64,64"}, "--image_shape"),
    ],
)
def test_what_a_resume_refuses(options, fix, run):
    with pytest.raises(InputError, match=fix):
        train(Config(checkpoint=run, **options))


def test_resets(run):
    def reset(name, **options):
        config = Config(checkpoint=run, model_save_dir=name, **{name: True}, **options)
        return train(config).checkpoint

    fresh = weights(reset("reset_optimizer"), "optimizer")
    assert not any(each.any() for name, each in fresh.items() if "moment" in name)
    saved, changed = weights(run / "6"), weights(reset("reset_classifier"))
    differing = [name for name in saved if not np.array_equal(saved[name], changed[name])]
    assert differing == ["loss.arcmargin.centres"]
    restarted = reset("reset_counter", total_iter_num=0)
    assert restarted.name == "0" and tensor_bytes(restarted) == tensor_bytes(run / "6")


def test_moved_data_resumes_and_changed_data_must_be_asked_for(run, tmp_path):
    moved = write_classes(tmp_path / "moved")
    train(Config(checkpoint=run, data=moved, total_iter_num=7))
    next(moved.rglob("*.png")).unlink()
    with pytest.raises(InputError, match="--allow_changed_data"):
        train(Config(checkpoint=run, total_iter_num=8))
    assert train(Config(checkpoint=run, total_iter_num=8, allow_changed_data=True)).iteration == 8


def test_a_loss_list_that_lacks_an_option_resumes(patterns, tmp_path):
    whole = tiny_run(patterns, tmp_path / "whole", losses=["softmax", "eml"])
    path = whole.folder / "3" / "checkpoint.json"
    record = json.loads(path.read_text())
    del record["options"]["losses"][1]["embedding_length"]
    path.write_text(json.dumps(record))
    rest = train(Config(checkpoint=path.parent, model_save_dir=tmp_path / "rest"))
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)


def test_a_record_that_lacks_an_option_opens_and_a_newer_one_is_refused(run):
    path = run / "6" / "checkpoint.json"
    record = json.loads(path.read_text())
    del record["options"]["ema_decay"]
    path.write_text(json.dumps(record))
    assert read_checkpoint(run / "6").config.ema_decay == 0
    path.write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        train(Config(checkpoint=run))


def test_keeping_and_mirroring(patterns, tmp_path):
    options = {"keep_checkpoints": 3, "keep_optimizer_states": 1, "save_iter_step": 1}
    result = tiny_run(patterns, tmp_path / "a", mirror_dir=tmp_path / "mirror", **options)
    for folder in (result.folder, tmp_path / "mirror" / "Conv4"):
        assert saved_iterations(folder) == [4, 5, 6]
        with_state = {path.parent.name for path in folder.glob("*/optimizer.safetensors")}
        assert with_state == {"6", "best"}
        for name in ("4", "6", "best"):
            read_checkpoint(folder / name).verify()
            assert tensor_bytes(folder / name) == tensor_bytes(result.folder / name)
    with pytest.raises(InputError, match="--reset_optimizer"):
        train(Config(checkpoint=result.folder / "4"))
