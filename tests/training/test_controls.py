"""What `best` follows, epochs, the summary, and the user's own code."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from metric_learning import Config, Dataset, InputError, train
from metric_learning.checkpoint import format as record
from metric_learning.checkpoint.format import Progress, read_checkpoint
from metric_learning.training.progress import record_test
from metric_learning.training.testing import tester
from tests.runs import rows, saved_iterations, tiny_run


@pytest.mark.parametrize(("best_by", "sign"), [("map@r", 1), ("loss", -1)])
def test_best_follows_the_chosen_figure(best_by, sign, patterns, tmp_path):
    options = {"loss_name": "triplet", "test_iter_step": 1, "total_iter_num": 12}
    result = tiny_run(patterns, tmp_path, validation_fraction=0.4, best_by=best_by, **options)
    top = max(rows(result.folder, "validation"), key=lambda row: sign * row[best_by])
    assert read_checkpoint(result.best).iteration == top["iteration"]


@pytest.mark.parametrize(("best_by", "best"), [("recall@1", 1), ("map@r", 2), ("loss", 3)])
def test_patience_and_plateau_follow_it_too_and_pass_over_a_collapse(best_by, best):
    config = Config(best_by=best_by, test_iter_step=1, lr_strategy="plateau", plateau_patience=1)
    progress = Progress()
    plan = SimpleNamespace(config=config, progress=progress, dataset=Dataset(""))
    for iteration, (recall, map_at_r, loss) in enumerate(
        [(0.9, 0.1, 2), (0.5, 0.5, 1), (0.1, 0.2, 0.5), (1, 1, 0)], 1
    ):
        figures = {"recall": recall, "test_recall": 0, "map_at_r": map_at_r, "loss": loss}
        tested = record.Tested(iteration=iteration, is_collapsed=iteration == 4, **figures)
        record_test(plan, tested)
    assert progress.best.iteration == best
    assert progress.tests_since_best == progress.plateau_cuts == 4 - best


@pytest.mark.parametrize(("fraction", "cause"), [(0, "validation part"), (0.4, "pair loss")])
def test_a_loss_that_cannot_be_followed_is_refused(fraction, cause, patterns, tmp_path):
    with pytest.raises(InputError, match=cause):
        tiny_run(patterns, tmp_path, best_by="loss", validation_fraction=fraction)


def test_epochs_in_options_lines_and_events(patterns, tmp_path, capsys):
    """An epoch is 42 images, so three batches of 14."""
    options = {"test_epoch_step": 1, "save_epoch_step": 2, "lr_epoch_steps": "1,2", "epochs": 3}
    config = Config(
        **{"model": "Conv4", "image_shape": "3,16,16", "data": patterns, "test_fraction": 0.3},
        **{"train_batch_size": 14, "display_iter_step": 3, "warmup_iter_num": 0},
        **{"model_save_dir": tmp_path, "checkpoint": "latest"} | options,
    )
    events = []
    run = train(config, callbacks=[events.append]).folder
    assert [(e.iteration, e.epoch) for e in events if e.kind == "epoch"] == [(3, 1), (6, 2), (9, 3)]
    assert all(event.epoch == pytest.approx(event.iteration / 3) for event in events)
    assert [row["iteration"] for row in rows(run, "test")] == [0, 3, 6, 9]
    assert saved_iterations(run) == [6, 9]
    assert [row["lr"] for row in rows(run, "train")] == pytest.approx([5e-3, 5e-4, 5e-5])
    out = capsys.readouterr().out
    assert len(re.findall(r"trainbatch 6, .*, epoch 2\.00$", out, re.M)) == 2
    assert re.search(r"^Total time: \d\d:\d\d$", out, re.M)
    assert re.search(r"^The first answer is right for [\d.]+% of the queries", out, re.M)
    assert re.search(r"from the flags: [^:]*test_iter_step=3", (run / "train.log").read_text())
    assert train(config).iteration == 9  # the same line resumes


def test_the_users_project_is_saved_when_asked_for(patterns, tmp_path, monkeypatch):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    git("init")
    with pytest.raises(InputError, match="no commit"):
        tiny_run(patterns, tmp_path / "a", save_code=True)
    (project / "train.py").write_text("lr = 1\n")
    git("add", ".")
    git("commit", "-m", "First")
    git("config", "color.diff", "always")
    (project / "train.py").write_text("lr = 2\n")
    (project / "notes.txt").write_text("private")

    assert not list(tiny_run(patterns, tmp_path / "a", total_iter_num=0).folder.glob("project*"))
    saved = tiny_run(patterns, tmp_path / "b", total_iter_num=0, save_code=True).folder
    text = (saved / "project.diff").read_text()
    assert text.startswith(f"commit {git('rev-parse', 'HEAD')}untracked notes.txt\n")
    assert "private" not in text
    git("checkout", ".")
    git("apply", saved / "project.diff")
    assert (project / "train.py").read_text() == "lr = 2\n"


def test_a_test_is_calibrated_once_for_best_and_its_iteration(patterns, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(tester, "calibration_files", lambda *_: calls.append(1) or {"mark": b"1"})
    result = tiny_run(patterns, tmp_path, total_iter_num=0)
    assert len(calls) == 1
    assert all((folder / "mark").exists() for folder in (result.best, result.checkpoint))
