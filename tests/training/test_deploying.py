"""The model to deploy and the one after it: photo splits, --final, and what a child remembers."""

import json
import shutil

import pytest

from metric_learning import Config, Embedder, InputError, evaluate, train
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.checkpoint.lineage import trained_photos
from tests.commands import output_of
from tests.runs import tensor_bytes, tiny_run, write_classes


def data_of(checkpoint):
    return read_checkpoint(checkpoint).record.data


def test_a_split_of_photos_trains_every_class_and_eval_finds_it_again(photos, tmp_path, capsys):
    run = tiny_run(photos, tmp_path, split="photos")
    out = capsys.readouterr().out
    assert "new photos of the classes" in out and f"--checkpoint {run.folder} --final" in out
    held_out = json.loads((run.folder / "split.json").read_text())["test_photos"]
    assert len(data_of(run.checkpoint).classes) == 10 and len(held_out) == 20
    assert len(trained_photos(data_of(run.checkpoint))) == 40
    scores = evaluate(run.checkpoint, photos.rename(tmp_path / "moved"), precision="fp32")
    assert (scores.queries, scores.recall[1]) == (20, pytest.approx(run.recall))
    assert scores.as_dict()["question"] == "new_photos"


def test_only_split_seed_changes_the_split_but_an_old_config_keeps_its_own(run, patterns, tmp_path):
    def held_out(name, **options):
        return data_of(
            tiny_run(patterns, tmp_path / name, total_iter_num=0, **options).checkpoint
        ).split

    other = held_out("a", split_seed=1)
    assert held_out("b", seed=1) == data_of(run.checkpoint).split != other
    (tmp_path / "config.yaml").write_text("format_version: 1\nseed: 1\n")
    assert held_out("c", config=tmp_path / "config.yaml") == other


def test_final_trains_on_everything_and_carries_the_measurement(patterns, tmp_path, capsys):
    run = tiny_run(patterns, tmp_path, final=True, enable_ce=True, mirror_dir=tmp_path / "mirror")
    assert capsys.readouterr().out.splitlines()[-1] == f"kpis\ttest_recall\t{run.recall:.6f}"
    final, measured = read_checkpoint(run.checkpoint), read_checkpoint(run.folder / "6")
    assert final.folder == run.folder / "final" / "9"  # 6 iterations on 42 images, 9 on 60
    assert (tmp_path / "mirror/Conv4/final/9").is_dir()
    assert len(final.record.data.classes) == 10 and len(trained_photos(final.record.data)) == 60
    assert final.record.data.measured.recall == measured.record.progress.last.test_recall
    for name in ("calibration.json", "strangers.safetensors"):
        assert final.read(name) == measured.read(name)
    assert Embedder.load(tmp_path / "Conv4").model.data == final.record.data
    printed = output_of("eval", "--checkpoint", run.folder)
    assert "trained on 60 of the 60 photos" in printed and f"was {run.recall:.4f}" in printed
    with pytest.raises(InputError, match="final model"):
        train(Config(checkpoint=run.checkpoint))


def test_final_can_follow_a_run_resumes_exactly_and_never_goes_stale(patterns, tmp_path, caplog):
    run = tiny_run(patterns, tmp_path)
    measured = tensor_bytes(run.checkpoint)
    last = train(Config(checkpoint=run.folder, final=True)).checkpoint
    whole = tensor_bytes(last)
    shutil.rmtree(last)
    assert Embedder.load(run.folder).model.data.measured is None
    assert "unfinished" in caplog.text
    tiny_run(patterns, tmp_path, checkpoint="latest", final=True)
    assert tensor_bytes(last) == whole and tensor_bytes(run.checkpoint) == measured
    longer = train(Config(checkpoint=run.folder, total_iter_num=7, final=True))
    assert data_of(longer.checkpoint).measured.iteration == 7
    assert tensor_bytes(run.folder / "final-old1" / "9") == whole


@pytest.mark.parametrize(
    "options", [{"test_fraction": 0}, {"save_iter_step": 0}, {"lr_strategy": "plateau"}]
)
def test_final_is_refused_before_the_work_where_it_could_not_follow(options, patterns, tmp_path):
    with pytest.raises(InputError, match="--final"):
        tiny_run(patterns, tmp_path / "out", final=True, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"test_fraction": 0}, {"split": "photos"}])
def test_no_class_is_kept_back_where_all_are_to_train(options, run, tmp_path):
    from metric_learning.training.planning.plan import OwnParts, make_plan

    data = write_classes(tmp_path / "data", seed=1)
    shape = {"model": "Conv4", "pretrained_model": run.checkpoint, "model_save_dir": tmp_path}
    assert make_plan(Config(data=data, config="photos", **shape), OwnParts()).config.blend_holdout
    plan = make_plan(Config(data=data, config="photos", **shape, **options), OwnParts())
    assert plan.config.blend_holdout == 0


def test_a_child_remembers_what_its_parent_trained_on(run, patterns, tmp_path):
    others = write_classes(tmp_path / "others", classes=5, seed=1)
    for folder in [*others.iterdir()]:
        folder.rename(folder.with_name(f"other {folder.name}"))
    child = tiny_run(others, tmp_path / "a", pretrained_model=run.checkpoint, whitening=0)
    data, parent = data_of(child.checkpoint), data_of(run.checkpoint)
    assert set(data.classes) == {*parent.classes, *data.class_rows} and len(data.class_rows) == 3
    assert trained_photos(data) > trained_photos(parent)
    assert "trained on 42 of the 60 photos" in str(evaluate(child.checkpoint, patterns))
    rest = {"checkpoint": child.folder / "3", "whitening": 0}
    assert data_of(tiny_run(others, tmp_path / "b", **rest).checkpoint) == data


def test_before_is_the_parent_as_deployed_on_classes_that_it_never_saw(run, patterns, tmp_path):
    child = tiny_run(patterns, tmp_path, pretrained_model=run.checkpoint, split_seed=5)
    assert data_of(child.checkpoint).split == data_of(run.checkpoint).split
    before, deployed = (read_checkpoint(r.checkpoint).record.progress for r in (child, run))
    assert before.first.recall == deployed.last.recall
    assert before.first.map_at_r == pytest.approx(deployed.last.map_at_r, abs=1e-6)
